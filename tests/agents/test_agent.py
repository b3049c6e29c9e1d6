"""The Agent layer in a user's own loop."""

import gymnasium
import numpy as np
import paddle
import psutil
import pytest
from gymnasium.spaces import Box, Discrete

import parlkit
from parlkit import Spaces, Step, UsageError, storage
from parlkit.agents import EpsilonGreedy, QAgent
from parlkit.algorithms import DQN, QRDQN
from parlkit.models import QModel
from parlkit.replay import Priorities, ReplayMemory

from support.models import Net, Table, TooWide, WithBatchNorm, WithDropout
from support.runs import AUTO, assert_same_weights, needs_compiler, short_run

SPACES = Spaces(Box(-9, 9, (4,)), Discrete(2))
OBS = np.random.default_rng(0).normal(size=(200, 4)).astype(np.float32)


def fed(model, **options):
    agent = QAgent(DQN(model), SPACES, **{"memory": ReplayMemory(100), "seed": 0} | options)
    for obs in OBS:
        agent.observe(Step.single(obs, agent.sample(obs), obs[0], -obs, False, False))
    return agent


def test_parls_own_agent_saves_to_the_exact_path_and_restores_the_target_too(tmp_path):
    class Mine(parlkit.Agent):
        def predict(self, obs):
            return int(self.alg.predict(paddle.to_tensor(obs)).argmax())

    saved, restored = Mine(DQN(Net())), Mine(DQN(Net()))
    saved.save("new/folder/model.ckpt")
    restored.restore("new/folder/model.ckpt")
    assert [path.name for path in (tmp_path / "new/folder").iterdir()] == ["model.ckpt"]
    assert_same_weights(restored.alg.target_model, saved)
    assert [restored.predict(obs) for obs in OBS] == [saved.predict(obs) for obs in OBS]
    with pytest.raises(AssertionError, match="don't fit"):
        Mine(DQN(Net(4, 3))).restore("new/folder/model.ckpt")


def test_saving_keeps_the_normaliser():
    saved, restored = fed(Net()), QAgent(DQN(Net()), SPACES)
    saved.save("agent")
    restored.restore("agent")
    np.testing.assert_array_equal(restored.q_values(OBS), saved.q_values(OBS))


def test_an_inference_model_reproduces_forward_and_leaves_the_model_trainable():
    agent = fed(Net())
    agent.save_inference_model("out/net", [[None, 4]], ["float32"])
    expected = agent.alg.model(paddle.to_tensor(OBS))
    np.testing.assert_allclose(paddle.jit.load("out/net")(paddle.to_tensor(OBS)), expected, atol=1e-5)
    agent.update()
    assert agent.engine == AUTO


@pytest.mark.parametrize("kind", [WithDropout, WithBatchNorm])
@needs_compiler
def test_acting_is_in_evaluation_mode_and_compiled(kind):
    agent = fed(kind())
    before = agent.get_weights()
    np.testing.assert_array_equal(agent.q_values(OBS), agent.q_values(OBS))
    np.testing.assert_equal(dict(agent.get_weights()), dict(before))
    assert agent.alg.act.compiled and agent.alg.model.training


def test_predict_speaks_the_envs_actions_and_obeys_a_mask():
    spaces = Spaces(Discrete(2), Discrete(3, start=-1))
    agent = QAgent(DQN(Table([[3, 2, 1], [1, 2, 3]])), spaces, exploration=EpsilonGreedy(1.0), seed=0)
    assert [agent.predict(0), agent.predict(1), agent.predict(0, mask=[0, 1, 1])] == [-1, 1, 0]
    assert type(agent.predict(0)) is int
    assert {agent.sample(0, mask=[1, 0, 1]) for _ in range(50)} == {-1, 1}
    with pytest.raises(UsageError, match="allows no action"):
        agent.predict(0, mask=[0, 0, 0])


def test_learn_takes_env_units_and_keeps_the_sync_cadence():
    agent = QAgent(DQN(Table([[0, 0], [4, 4]]), 0.5), Spaces(Discrete(2), Discrete(2, start=7)), sync_every=2)
    assert agent.learn([0], [8], [1], [1], [False]) == (1 + 0.5 * 4) ** 2
    assert agent.get_weights()["rows"][0, 1] > 0 == agent.alg.target_model.rows[0, 1].item()
    agent.learn([0], [8], [1], [1], [False])
    assert_same_weights(agent, agent.alg.target_model)


def test_td_errors_become_priorities():
    agent = fed(Net(), memory=ReplayMemory(100, priorities=Priorities(alpha=1.0)), batch_size=1)
    error = agent.update().td_error
    leaves = agent.memory.priorities.get_state()["leaves"][:100]
    assert leaves[leaves != 1] == pytest.approx(abs(error), abs=1e-5)


def test_a_model_of_the_wrong_shape_is_told_the_right_one():
    with pytest.raises(UsageError, match=r"shape \(batch, 2\)\. For a batch of 2 it returns \(2, 3\)"):
        QAgent(DQN(TooWide(4, 2)), SPACES)
    with pytest.raises(UsageError, match=r"shape \(batch, 2, quantiles\)"):
        QAgent(QRDQN(Net()), SPACES)
    with pytest.raises(UsageError, match=r"observations of shape \(batch, 4\), and failed"):
        QAgent(DQN(Net(5)), SPACES)
    with pytest.raises(UsageError, match="continuous"):
        QAgent(DQN(Net(3, 1)), Spaces.of(gymnasium.make("Pendulum-v1")))


def test_a_long_life_does_not_grow_resident_memory():
    agent = fed(QModel(4, 2), memory=ReplayMemory(100, 3, Priorities()))
    agent.update()
    agent.predict(OBS[0])
    before = psutil.Process().memory_info().rss
    for step in range(50_000):
        agent.predict(OBS[step % 200])
        if step % 5 == 0:
            agent.update()
    assert psutil.Process().memory_info().rss - before < 20e6


@pytest.mark.parametrize("engine", ["compiled", "eager"])
def test_a_round_of_updates_equals_as_many_single_ones_across_target_syncs(engine):
    first, second = (short_run(engine=engine, steps=100).agent for _ in range(2))
    singly, together = [first.update() for _ in range(20)], second.update_many(20)
    np.testing.assert_equal(list(map(tuple, together)), list(map(tuple, singly)))
    np.testing.assert_equal(second.get_state(), first.get_state())


def test_a_round_of_updates_goes_through_an_update_that_the_user_has_overridden():
    agent, calls = short_run(steps=100).agent, []
    for owner in (agent.alg, agent):
        owner.update = lambda *batch, own=owner.update, owner=owner: calls.append(owner) or own(*batch)
        agent.update_many(3)
        assert calls.count(owner) == 3


def large_memory(priorities=None):
    """An agent whose memory is large beside its batches, so that it draws several at once."""
    paddle.seed(0)
    return fed(Net(), memory=ReplayMemory(200, priorities=priorities), batch_size=3)


@pytest.mark.parametrize("prioritized", [False, True])
def test_a_checkpoint_keeps_the_batches_that_were_drawn_ahead(prioritized, tmp_path):
    first, second = (large_memory(Priorities() if prioritized else None) for _ in range(2))
    first.update_many(3)
    assert first._drawn
    storage.save(tmp_path / "state", {"agent": first.get_state(), "memory": first.memory.get_state()})
    saved = storage.load(tmp_path / "state")
    second.set_state(saved["agent"])
    second.memory.set_state(saved["memory"])
    first.update_many(20)
    for _ in range(20):
        second.update()
    assert_same_weights(first, second)


def test_each_batch_that_is_drawn_ahead_has_its_own_importance_weights():
    agent = large_memory(Priorities(alpha=1, beta=1))
    errors = np.arange(1.0, 201)
    agent.memory.priorities.update(np.arange(200), errors)
    batches = agent._next_batches(8)
    assert len(batches) == 8
    for batch in batches:
        np.testing.assert_allclose(batch.weight, errors[batch.rows].min() / errors[batch.rows], rtol=1e-5)
