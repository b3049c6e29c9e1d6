"""Options, and what each of h-DQN's two learners is taught."""

from functools import partial
from pathlib import Path

import gymnasium
import numpy as np
import onnxruntime
import pytest
from gymnasium.spaces import Box, Dict, Discrete
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from gymnasium.wrappers import TransformObservation

import parlkit
from parlkit import Spaces, Step, UsageError, export
from parlkit.agents import EpsilonGreedy, HierarchicalAgent
from parlkit.agents.hierarchy.conditioning import controller_spaces
from parlkit.algorithms import DQN, HDQN
from parlkit.envs import Regions, Subgoals
from parlkit.models import QModel
from parlkit.replay import ReplayMemory
from parlkit.training.logs.metrics import read_metrics

from support.envs import Counter, Quiz
from support.runs import ROOT, StopAt, assert_same_weights, needs_compiler, short_run

LINE = Spaces(Box(0, 100, (1,), np.float32), Discrete(2))


def line_agent(*marks, discount_steps=True, **options):
    """Its subgoals are these points on a line, and it prefers the earlier ones."""
    meta, controller = QModel(1, len(marks), ()), QModel(1 + len(marks), 2, (4,))
    meta.set_weights({"head.weight": np.zeros((1, len(marks))), "head.bias": -np.arange(len(marks))})
    return HierarchicalAgent(
        HDQN(DQN(meta, gamma=0.5), DQN(controller, gamma=0.9), discount_steps=discount_steps),
        LINE,
        Subgoals(len(marks), lambda obs, index: obs[0] == marks[index]),
        memory=ReplayMemory(50),
        meta_memory=ReplayMemory(50),
        meta_exploration=EpsilonGreedy(0),
        normalize="none",
        **options,
    )


def walk(agent, rewards, ending=None):
    """From 0, one place further at each step."""
    for place, reward in enumerate(rewards):
        obs, last = np.float32([place]), place == len(rewards) - 1
        ends = (last and ending == "terminated", last and ending == "truncated")
        agent.observe(Step.single(obs, agent.sample(obs), reward, obs + 1, *ends))


def stored(learner):
    return learner.memory.get(np.arange(len(learner.memory)), learner.alg.gamma)


@pytest.mark.parametrize(
    ("discount_steps", "reward", "discount"), [(True, 1 + 0.5 * 2 + 0.25 * 8, 0.5**3), (False, 1 + 2 + 8, 0.5)]
)
def test_a_three_step_option_is_one_meta_transition(discount_steps, reward, discount):
    agent = line_agent(3, 9, discount_steps=discount_steps)
    walk(agent, [1, 2, 8, 100])
    batch = stored(agent.meta)
    assert (batch.obs.tolist(), batch.action.tolist(), batch.next_obs.tolist()) == ([[0]], [0], [[3]])
    assert (batch.reward.tolist(), batch.discount.tolist()) == ([reward], [discount])
    assert batch.next_mask.tolist() == [[False, True]]


def test_reaching_a_subgoal_pays_1_and_ends_the_controllers_bootstrapping():
    agent = line_agent(3, 9)
    walk(agent, [5, 5, 5, 5])
    batch = stored(agent.controller)
    assert batch.obs.tolist() == [[0, 0], [1, 0], [2, 0], [3, 1]]  # the place, and the subgoal
    assert batch.next_obs.tolist() == [[1, 0], [2, 0], [3, 0], [4, 1]]
    assert batch.reward.tolist() == [0, 0, 1, 0]
    assert batch.discount.tolist() == pytest.approx([0.9, 0.9, 0, 0.9])


def test_the_controller_learns_each_step_for_other_subgoals_too():
    agent = line_agent(9, 2, 7, other_subgoals=5)
    walk(agent, [0, 0])
    batch = stored(agent.controller)
    rows = sorted(zip(*batch.obs.T.tolist(), batch.reward.tolist(), (batch.discount == 0).tolist(), strict=True))
    assert rows == [
        (place, goal, (place, goal) == (1, 1), (place, goal) == (1, 1)) for place in (0, 1) for goal in (0, 1, 2)
    ]
    assert (agent.steps, agent.controller.steps, len(agent.meta.memory)) == (2, 2, 0)


def test_an_override_of_the_controllers_observe_sees_all_that_it_learns():
    agent, rewards = line_agent(9, 2, other_subgoals=1), []
    observe = agent.controller.observe
    agent.controller.observe = lambda step: (rewards.extend(step.reward), observe(step))
    walk(agent, [0, 0])
    assert rewards == stored(agent.controller).reward.tolist() == [0, 0, 0, 1]


@pytest.mark.parametrize(("ending", "bootstraps"), [("terminated", False), ("truncated", True)])
def test_an_episodes_end_ends_the_option(ending, bootstraps):
    agent = line_agent(9)
    walk(agent, [0, 4], ending)
    assert (stored(agent.meta).reward.tolist(), stored(agent.meta).discount.tolist()) == ([2], [0.25 * bootstraps])
    assert stored(agent.controller).discount[-1] == pytest.approx(0.9 * bootstraps)


def test_an_unreachable_subgoal_times_out_and_every_option_is_kept():
    agent = line_agent(-1, option_steps=2)
    walk(agent, [0] * 7)
    assert stored(agent.meta).obs.ravel().tolist() == [0, 2, 4]
    assert stored(agent.controller).discount.all() and agent.scalars()["subgoal_success/0"] == 0


def test_a_subgoal_that_holds_is_passed_over_unless_all_do():
    agent = line_agent(0, 5)
    agent.predict(np.float32([0]))
    assert agent.subgoal() == "1"
    run = short_run("CartPole-v1", "hdqn", subgoals=Subgoals(2, lambda obs, index: True))
    assert run.agent.meta.memory.added == run.steps


def test_greedy_play_keeps_its_subgoal_until_it_is_reached_or_reset():
    agent, pursued = line_agent(2, 5), []
    for place in (0, 1, 2, 3, 4):
        agent.predict(np.float32([place]))
        pursued.append(agent.subgoal())
    agent.reset()
    agent.predict(np.float32([4]))
    assert [*pursued, agent.subgoal()] == ["0", "0", "1", "1", "1", "0"]


@pytest.mark.parametrize("mode", list(AutoresetMode))
def test_no_option_spans_two_episodes_in_any_autoreset_mode(mode):
    def make():
        return SyncVectorEnv([partial(Counter, 3), partial(Counter, 5)], autoreset_mode=mode)

    batch = stored(short_run(make, "hdqn", subgoals=Subgoals(1, lambda obs, _: obs[1] == 2)).agent.meta)
    assert (batch.obs[:, 0] == batch.next_obs[:, 0]).all()
    assert set(zip(batch.obs[:, 1], batch.next_obs[:, 1], strict=True)) == {(0, 2), (2, 3), (2, 5)}


def test_it_learns_from_images():
    images = np.zeros((2, 7, 7, 3), np.uint8)
    images[1, :3, :3] = 255
    make = partial(Quiz, Box(0, 255, (7, 7, 3), np.uint8), list(images))
    with pytest.raises(UsageError, match="Give your own with --subgoals"):
        short_run(make, "hdqn")
    run = short_run(make, "hdqn", subgoals=Subgoals(2, lambda obs, index: obs.any() == index))
    assert controller_spaces(run.agent.spaces, 2).obs_dim == (5, 7, 7)
    batch = stored(run.agent.controller)
    assert (batch.obs[:, 3:].reshape(len(batch.obs), 2, -1).mean(axis=2).sum(axis=1) == 255).all()
    assert (batch.reward == (batch.obs[:, 0, 0, 0] == batch.obs[:, 4, 0, 0])).all()


def test_a_subgoal_that_is_an_object_in_the_image_reaches_the_controller_as_its_mask():
    images = np.zeros((2, 7, 9, 3), np.uint8)
    images[1, :3, :3] = 255
    make, masks = partial(Quiz, Box(0, 255, (7, 9, 3), np.uint8), list(images)), np.eye(63)[[0, 5, 62]].reshape(3, 7, 9)
    objects = partial(Subgoals, 3, lambda obs, index: obs.any() == index)
    run = short_run(make, "hdqn", subgoals=objects(masks=masks), other_subgoals=2, meta_every=4)
    batch = stored(run.agent.controller)
    lit = batch.obs[:, 3].reshape(-1, 63)
    assert batch.obs.shape[1] == 4 and (lit.sum(axis=1) == 255).all() and set(lit.argmax(axis=1)) == {0, 5, 62}
    assert not batch.reward[lit.argmax(axis=1) == 62].any() and batch.reward.any()
    assert run.agent.meta.updates == -(-run.agent.controller.updates // 4)
    assert_same_weights(parlkit.load(run.path, subgoals=objects(masks=masks)), run.agent)

    with pytest.raises(UsageError, match="have other masks"):
        parlkit.load(run.path, subgoals=objects(masks=masks[::-1]))
    with pytest.raises(UsageError, match="masks are 9 by 7"):
        short_run(make, "hdqn", subgoals=objects(masks=masks.transpose(0, 2, 1)))
    with pytest.raises(UsageError, match="same mask"):
        objects(masks=masks[[0, 0, 1]])


def test_montezumas_objects_are_reached_when_the_screen_shows_it(monkeypatch):
    monkeypatch.syspath_prepend(ROOT)
    from examples.hdqn.montezuma_pixels import MontezumaPixels

    env = MontezumaPixels()

    def after(*actions):
        obs = [env.step(action)[0] for action in actions][-1]
        return [
            name for name, holds in zip(env.subgoals.names, env.subgoals.holding(obs[None])[0], strict=True) if holds
        ]

    env.reset(seed=0)
    assert after(0) == [] and after(*[4] * 7) == ["middle ladder"]
    env.reset(seed=0)
    env.ale.setRAM(65, 2)  # the key is held
    assert after(2, 5, 0, 0, 0, 0, 2, 2, 2) == ["right doorstep"]
    while not (outcome := env.step(2))[2]:
        assert not env.subgoals.holding(outcome[0][None])[0, -1]
    assert outcome[1] == 300 and env.subgoals.holding(outcome[0][None])[0, -1]


def leaning(obs, index):
    return (obs[2] > 0) == index


class Upper(QModel):
    pass


def test_the_users_code_is_asked_for_again_and_regions_are_not():
    own = {"subgoals": Subgoals(["left", "=right"], leaning), "meta_model": Upper}
    whole = short_run("CartPole-v1", "hdqn", **own)
    assert (type(whole.agent.alg.meta.model), type(whole.agent.alg.controller.model)) == (Upper, QModel)
    assert {"subgoal_choice/right", "subgoal_success/left", "train/meta_loss", "train/controller_loss"} <= set(
        read_metrics(whole.path / "metrics.csv")[-1]
    )
    assert_same_weights(parlkit.load(whole.path, **own), whole.agent)
    short_run("CartPole-v1", "hdqn", logdir="run", hooks=[StopAt(120)], **own)
    for name in own:
        rest = {key: value for key, value in own.items() if key != name}
        for attempt in (partial(parlkit.load, "run"), partial(parlkit.train, "hdqn", logdir="run", resume=True)):
            with pytest.raises(UsageError, match=f"--{name}"):
                attempt(**rest)
    with pytest.raises(UsageError, match="other subgoals"):
        parlkit.load("run", meta_model=Upper, subgoals=Subgoals(2, leaning))
    assert_same_weights(parlkit.train("hdqn", logdir="run", resume=True, quiet=True, **own).agent, whole.agent)

    regions = Regions(whole.agent.spaces.observation, {"left": {2: (-np.inf, 0)}, "right": {2: (0, np.inf)}})
    assert_same_weights(short_run("CartPole-v1", "hdqn", subgoals=regions).path, whole.agent)


@needs_compiler
def test_the_two_exported_policies_play_as_the_agent_does():
    agent = parlkit.load(short_run("parlkit/KeyDoor-v0", "hdqn", option_steps=3, lr=0.01).path)
    export(agent, Path("policy.onnx"))
    meta, controller = (onnxruntime.InferenceSession(f"policy.{name}.onnx") for name in ("meta", "controller"))
    env = gymnasium.make("parlkit/KeyDoor-v0")
    obs, goal, age = env.reset(seed=0)[0], None, 0
    for _ in range(100):
        holding = agent.subgoals.holding(obs[None])
        if goal is None or holding[0, goal[0]] or age == 3:
            goal, age = meta.run(None, {"obs": obs[None], "mask": ~holding})[0], 0
        action, age = controller.run(None, {"obs.state": obs[None], "obs.subgoal": goal})[0][0], age + 1
        assert action == agent.predict(obs) and agent.subgoal() == agent.subgoals.names[goal[0]]
        obs = env.step(env.np_random.integers(4))[0]


def test_it_remembers_by_its_subgoal_what_the_chain_does_not_show():
    run = parlkit.train("hdqn", "parlkit/StochasticChain20-v0", eval_every=0, final_episodes=1, quiet=True)
    agent = parlkit.load(run.path)
    assert [agent.predict(state) for state in (2, 3, 4, 5, 6, 5, 4, 3, 2)] == [1] * 4 + [0] * 5


def test_failing_epsilon_explores_only_for_subgoals_that_fail():
    agent = line_agent(3, failing_epsilon=1.0, exploration=EpsilonGreedy(0), seed=0)

    def tried():
        return {agent.sample(np.float32([0])) for _ in range(30)}

    assert tried() == {0, 1}
    agent.reset()
    walk(agent, [0, 0, 0])
    assert tried() == {agent.predict(np.float32([0]))}


def test_an_option_resumes_whatever_the_order_of_the_envs_keys():
    def env():
        space = Dict(cart=Box(-np.inf, np.inf, (2,)), pole=Box(-np.inf, np.inf, (2,)))
        return TransformObservation(
            gymnasium.make("CartPole-v1"), lambda obs: {"pole": obs[2:], "cart": obs[:2]}, space
        )

    own = {"subgoals": Subgoals(2, lambda obs, index: False), "steps": 40, "option_steps": 5}
    whole = short_run(env, "hdqn", **own)
    short_run(env, "hdqn", logdir="run", hooks=[StopAt(2)], **own)
    resumed = short_run(env, "hdqn", logdir="run", resume=True, **own)
    np.testing.assert_equal(resumed.agent.get_state(), whole.agent.get_state())
