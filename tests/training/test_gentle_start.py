"""Runs that start from a controller, a policy or a log."""

from functools import partial

import numpy as np
import paddle
import pytest

import parlkit
from parlkit import UsageError
from parlkit.algorithms import DDPG, DQN
from parlkit.algorithms.base.anchors import anchor_for
from parlkit.data import Batch

from support.envs import Cautious, Throttle, idle
from support.runs import AUTO, StopAt, assert_same_weights, short_run

FIVE = partial(Throttle, 5)


class Positions(parlkit.Hook):
    def __init__(self):
        self.taken, self.hot, self.greedy = [], [], {}

    def on_step(self, run, step):
        self.taken += [info["position"] for info in step.info]
        self.hot += [info["hot"] for info in step.info]
        if run.steps in (200, 230):
            self.greedy[run.steps] = parlkit.evaluate(run.agent, run.source, 1, info="position").mean_of("position")


class OneWeight(parlkit.Model):
    """The action is the weight, and Q = 3 * action. As a Q network, it gives (weight, 0)."""

    def __init__(self):
        super().__init__()
        self.weight, self.slope = (
            self.create_parameter([1], default_initializer=paddle.nn.initializer.Constant(x)) for x in (0.1, 3)
        )

    def forward(self, obs):
        return paddle.concat([self.policy(obs), 0 * obs], axis=1)

    def policy(self, obs):
        return self.weight + 0 * obs

    def value(self, obs, action):
        return self.slope * action

    def get_actor_params(self):
        return [self.weight]

    def get_critic_params(self):
        return [self.slope]


def test_the_actors_anchored_loss_is_as_worked_by_hand():
    algorithm, obs = DDPG(OneWeight(), engine="eager"), paddle.zeros([2, 1])
    anchor = anchor_for(algorithm, 0.02, True)
    algorithm.model.weight.set_value(np.float32([0.3]))
    loss, _ = anchor._loss(obs, paddle.to_tensor([[0.05], [-0.05]]), obs)
    assert loss.item() == pytest.approx(-0.9 / 3 + 0.2**2 / 0.04)


def test_the_trailing_actor_halts_before_the_learning_rate_has_run_out():
    class Trail(parlkit.Hook):
        def __init__(self):
            self.sums = {}

        def on_step(self, run, step):
            self.sums[run.steps] = run.agent.alg.anchor._trailing.get_actor_params()[0].sum().item()

    short_run(Throttle, "td3", controller=lambda obs: [0.2], steps=550, warmup=50, hooks=[trail := Trail()])
    assert trail.sums[300] != trail.sums[400] and trail.sums[510] == trail.sums[550]


def test_the_q_networks_anchored_loss_is_as_worked_by_hand():
    algorithm, obs = DQN(OneWeight(), engine="eager"), paddle.zeros([1, 1])
    algorithm.model.weight.set_value(np.float32([-0.5]))  # the target network still prefers action 0
    inputs = (*Batch(obs, paddle.to_tensor([1]), paddle.zeros([1]), paddle.zeros([1]), obs)[:7],)
    loss, _ = anchor_for(algorithm, 0.02, True)._loss(obs, None, None, *inputs)
    assert loss.item() == pytest.approx(0.05 * (0.02 + 0.5))


@pytest.mark.parametrize("algorithm", ["td3", "sac", "ddpg"])
def test_learning_starts_at_the_controllers_level_and_improves_within_the_limit(algorithm):
    settings = {"steps": 1_200, "warmup": 200, "mem_size": 1_200, "gamma": 0.2, "lr": 3e-3}
    run = short_run(
        Throttle, algorithm, controller=Cautious, limit={"hot": 0.05}, hooks=[seen := Positions()], **settings
    )
    assert np.mean(seen.taken[:200]) == pytest.approx(0.155, abs=0.01)
    assert seen.greedy[200] == pytest.approx(0.155, abs=0.02)  # the copy
    assert seen.greedy[230] - seen.greedy[200] < 0.05 * (1 + 60 * 0.015) + 0.02  # the lead, and the trail of 60 updates
    assert np.mean(seen.hot) <= 0.05
    found = parlkit.evaluate(parlkit.load(run), Throttle, 30, seed=7, info="hot")
    assert found.mean > 3.5 and found.mean_of("hot") <= 0.1 and run.result["engine"] == AUTO


@pytest.mark.parametrize("algorithm", ["dqn", "qrdqn", "munchausen"])
def test_discrete_actions_start_from_a_controller_too(algorithm):
    settings = {"steps": 1_000, "warmup": 300, "mem_size": 1_000, "gamma": 0.2, "lr": 3e-3, "eval_every": 0}
    run = short_run(FIVE, algorithm, controller=idle, limit={"hot": 0.1}, hooks=[seen := Positions()], **settings)
    assert np.mean(np.equal(seen.taken[:300], 0)) > 0.85 and np.mean(seen.hot) <= 0.1
    assert parlkit.evaluate(run, FIVE, 3).mean == 5  # the highest position that is never hot


def test_the_controller_takes_over_while_the_limit_is_being_broken():
    class Reckless(Positions):
        def on_update(self, run, stats):
            run.agent.set_weights(run.agent.get_weights() | {"actor.head.bias": np.float32([9])})

    run = short_run(Throttle, "td3", controller=Cautious, limit={"hot": 0.02}, steps=1_000, hooks=[seen := Reckless()])
    assert 0 < np.convolve(seen.hot, np.ones(300)).max() <= 0.02 * 300 + 1
    assert run.result["controller_steps"] >= 970 and run.result["within_limits"] is False


class Remembering(Cautious):
    """Its state outlasts an episode, so it saves that itself."""

    position = 0.1

    def reset(self):
        self.position *= 0.7

    def get_state(self):
        return {"position": self.position}

    def set_state(self, state):
        self.position = state["position"]


@pytest.mark.parametrize("stop", [34, 124])
@pytest.mark.parametrize(("controller", "envs"), [(Cautious, 1), (Cautious, 2), (Remembering, 2)])
def test_a_resume_is_exact_with_the_controllers_state(controller, envs, stop):
    settings = {"controller": controller, "limit": {"position": 0.16}, "steps": 200, "eval_every": 0, "num_envs": envs}
    whole = short_run(Throttle, "td3", hooks=[unbroken := Positions()], **settings)
    short_run(Throttle, "td3", logdir="parts", hooks=[seen := Positions(), StopAt(stop)], **settings)
    resumed = parlkit.train("td3", Throttle, controller=controller, logdir="parts", resume=True, hooks=[seen])
    assert seen.taken == unbroken.taken
    assert_same_weights(whole.agent, resumed.agent)


def test_a_saved_run_can_be_the_controller_and_a_named_one_is_not_imported_on_a_resume():
    first = short_run(Throttle, "td3", controller="support.envs:Cautious", logdir="first")
    with pytest.raises(UsageError, match="--controller"):
        parlkit.train("td3", Throttle, logdir="first", resume=True, steps=400)
    short_run(Throttle, "sac", controller="first", noise=0.0, hooks=[seen := Positions(), StopAt(50)])
    assert np.mean(seen.taken) == pytest.approx(parlkit.evaluate(first, Throttle).mean / 10, abs=0.02)


@pytest.mark.parametrize("algorithm", ["td3", "sac"])
@pytest.mark.parametrize("start", ["data", "init_from"])
def test_a_log_or_a_policy_gets_no_random_warm_up_and_no_jump(algorithm, start):
    log = parlkit.collect(Cautious, "log.hdf5", 300, env=Throttle, noise=0.05)
    clone = {"hidden": (16,), "updates": 500, "lr": 0.01, "quiet": True, "final_episodes": 1}
    given = log if start == "data" else parlkit.train("bc", Throttle, data=log, **clone)
    short_run(Throttle, algorithm, steps=150, mem_size=600, hooks=[seen := Positions()], **{start: given})
    assert np.abs(np.subtract(seen.taken, 0.155)).max() < 0.25


def test_with_no_anchor_a_run_on_a_log_warms_up_at_random():
    log = parlkit.collect(Cautious, "log.hdf5", 100, env=Throttle)
    short_run(Throttle, "td3", data=log, anchor=0, warmup_hold=1, hooks=[seen := Positions(), StopAt(50)])
    assert max(seen.taken) > 0.9


def test_logged_rows_are_not_overwritten():
    log = parlkit.collect(lambda obs: 0.875, "log.hdf5", 50, env=Throttle)
    memory = short_run(Throttle, "td3", data=log, mem_size=100, steps=420, anchor=0, n_step=1).agent.memory
    assert np.sum(memory.get(np.arange(100), 0.9).reward == 0.875) == 50


def test_an_on_policy_actor_waits_for_its_values():
    first = short_run(Throttle, "ppo")
    after = short_run(Throttle, "ppo", init_from=first, steps=64, warmup=0, eval_every=0)
    assert after.agent.updates and parlkit.evaluate(after, Throttle).mean != 0
    one = short_run(Throttle, "ppo", init_from=first, steps=32, warmup=0, eval_every=0)
    before, now = first.agent.get_weights(), one.agent.get_weights()
    moved = {name.partition(".")[0] for name in before if not np.array_equal(before[name], now[name])}
    assert one.agent.updates == 1 and moved == {"critic"}
