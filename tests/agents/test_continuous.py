import numpy as np
import pytest
from gymnasium.spaces import Box

from parlkit import Spaces, UsageError
from parlkit.agents import ActionNoise, ContinuousAgent
from parlkit.algorithms import DDPG, SAC, TD3
from parlkit.models import ActorCritic

from support.envs import Dial, Reach
from support.runs import short_run

SPACES = Spaces.of(Dial())


def test_each_dimension_maps_by_its_own_bounds_and_noise_is_centred_on_the_policy():
    model = ActorCritic(1, 2, (4,))
    model.set_weights({name: 0 * weight for name, weight in model.get_weights().items()})
    agent = ContinuousAgent(DDPG(model), SPACES, exploration=ActionNoise(0.2), seed=0)
    assert agent.predict([1]).tolist() == pytest.approx([7.55, -1.5])
    actions = agent.act(np.ones((5000, 1)), explore=True)
    np.testing.assert_allclose([actions.mean(axis=0), actions.std(axis=0)], [[7.55, -1.5], [1.49, 0.1]], rtol=0.03)


@pytest.mark.parametrize("theta", [1, 0.25])
def test_a_gaussian_policy_keeps_its_spread_when_its_samples_are_correlated(theta):
    model = ActorCritic(1, 2, (4,), twin=True, gaussian=True)
    weights = {name: 0 * weight for name, weight in model.get_weights().items()}
    model.set_weights(
        weights | {"actor.head.bias": np.float32([0.3, 0]), "actor.log_std_head.bias": np.float32([-1, -2])}
    )
    agent = ContinuousAgent(SAC(model), SPACES, exploration=ActionNoise(0, theta=theta), seed=0)
    steps = [SPACES.actions.from_env(agent.act(np.ones((2000, 1)), explore=True)) for _ in range(15)]
    before, last = np.arctanh(steps[-2:])
    np.testing.assert_allclose([last.mean(axis=0), last.std(axis=0)], [[0.3, 0], np.exp([-1, -2])], atol=0.02)
    assert np.corrcoef(before[:, 0], last[:, 0])[0, 1] == pytest.approx(1 - theta, abs=0.06)


def test_warm_up_and_policy_actions_are_stored_in_the_same_units():
    agent = short_run(Dial, "ddpg", steps=200, warmup=100, noise=0, lr=1e-9).agent
    batch = agent.memory.get(np.arange(200), 0.9)
    assert batch.action[:100].min(axis=0).max() < -0.9 < 0.9 < batch.action[:100].max(axis=0).min() <= 1
    np.testing.assert_allclose(batch.action[-5:], agent.alg.act(agent.encoder(batch.obs[-5:])), atol=0.05)


class OneGoal(Reach):
    def observe(self):
        self.goal = np.float32([0.5, 0.5])
        return super().observe()


def test_the_goals_normaliser_sees_relabelled_goals_too():
    plain, relabelling = (
        short_run(OneGoal, "ddpg", her=her, normalize="running").agent.encoder for her in ("off", "future")
    )
    assert plain.shift[2:].tolist() == [0.5, 0.5] and (relabelling.shift[2:] < 0.45).all()


@pytest.mark.parametrize(
    ("cls", "model", "fault"),
    [
        (DDPG, {"act_dim": 3}, r"policy .* must return one tensor of shape \(batch, 2\). .* returns \(2, 3\)"),
        (DDPG, {"act_dim": 2, "twin": True}, r"value .* must return one tensor of shape \(batch, 1\)"),
        (TD3, {"act_dim": 2}, r"value .* must return two tensors of shape \(batch, 1\)"),
        (SAC, {"act_dim": 2, "twin": True}, r"policy .* must return two tensors of shape \(batch, 2\)"),
    ],
)
def test_a_wrong_output_is_an_error_that_states_the_right_one(cls, model, fault):
    with pytest.raises(UsageError, match=fault):
        ContinuousAgent(cls(ActorCritic(1, **model)), SPACES)


def test_infinite_bounds_and_masks_are_refused():
    with pytest.raises(UsageError, match="infinite bounds"):
        ContinuousAgent(DDPG(ActorCritic(1, 2)), Spaces(SPACES.observation, Box(0, np.inf, (2,))))
    with pytest.raises(UsageError, match="discrete actions only"):
        ContinuousAgent(DDPG(ActorCritic(1, 2)), SPACES).predict([1], mask=[True, False])
