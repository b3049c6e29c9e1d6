from functools import partial

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete
from gymnasium.utils.env_checker import check_env
from gymnasium.wrappers import TransformReward

import parlkit
from parlkit import Spaces, Step, UsageError
from parlkit.envs import EnvSource, Goals
from parlkit.replay import HindsightMemory

from support.envs import Reach
from support.runs import StopAt, assert_same_weights, short_run

POINT = Box(-1, 1, (3,))
SPACES = Spaces(Dict({"achieved_goal": POINT, "desired_goal": POINT}), Discrete(2))


def one_row_only(achieved, desired, info):
    return 0.0 if max(abs(float(a) - float(d)) for a, d in zip(achieved, desired, strict=True)) < 0.5 else -1.0


REWARDS = {
    "batched": lambda achieved, desired, info: (np.abs(achieved - desired).max(axis=-1) < 0.5) - 1.0,
    "as a column": lambda achieved, desired, info: (np.abs(achieved - desired).max(axis=-1, keepdims=True) < 0.5) - 1.0,
    "collapses a batch": lambda achieved, desired, info: (np.abs(achieved - desired).max() < 0.5) - 1.0,
    "reduces the first axis": lambda achieved, desired, info: (np.abs(achieved - desired).max(axis=0) < 0.5) - 1.0,
    "one row only": one_row_only,
}


@pytest.mark.parametrize("name", REWARDS)
@pytest.mark.parametrize("size", [1, 3, 50])
def test_any_kind_of_compute_reward_gives_what_a_loop_over_rows_gives(name, size):
    calls, rng = [], np.random.default_rng(1)
    goals = Goals(SPACES, lambda *pair: calls.append(1) or REWARDS[name](*pair), lambda *_: False)
    for _ in range(10):
        calls.clear()
        achieved, desired = rng.uniform(-0.5, 0.5, (2, size, 3))
        reward, ends = goals.outcome(achieved, desired)
        assert reward.tolist() == [one_row_only(a, d, {}) for a, d in zip(achieved, desired, strict=True)]
        assert ends.tolist() == [False] * size
    assert len(calls) == (1 if name in ("batched", "as a column") else size)


def step_to(achieved, reward, terminated=False):
    obs = {"achieved_goal": np.float32(achieved), "desired_goal": np.zeros(3, np.float32)}
    return Step.single(obs, 0, reward, obs, terminated, False)


def test_a_threshold_replaces_the_envs_reward():
    goals = Goals.within(SPACES, 0.5)
    assert [goals.reconcile(step_to([0.3, y, 0], 7.0)).reward.item() for y in (0.39, 0.41)] == [0, -1]


def test_with_no_compute_terminated_goals_end_episodes_once_the_env_has_ended_at_one():
    goals, pair = Goals(SPACES, REWARDS["batched"]), (np.float32([[0, 0, 0], [1, 1, 1]]), np.zeros((2, 3)))
    goals.reconcile(step_to([0, 0, 0], 0))
    goals.reconcile(step_to([1, 1, 1], -1, terminated=True))  # a crash
    assert goals.outcome(*pair)[1].tolist() == [False, False]
    goals.reconcile(step_to([0, 0, 0], 0, terminated=True))
    assert goals.outcome(*pair)[1].tolist() == [True, False]


def test_a_threshold_leaves_the_envs_own_terminations():
    goals = EnvSource("parlkit/BitFlip-v0", {"bits": 2}).goals(threshold=1)
    reward, ends = goals.outcome(np.int8([[0, 0], [0, 1], [1, 1]]), np.zeros((3, 2), np.int8))
    assert (reward.tolist(), ends.tolist()) == ([0, 0, -1], [True, False, False])


class Missing(Reach):
    def compute_reward(self, achieved_goal, desired_goal, info):
        raise NotImplementedError


class NeedsInfo(Reach):
    def compute_reward(self, achieved_goal, desired_goal, info):
        return -info["effort"]


class Dense(Reach):
    def compute_reward(self, achieved_goal, desired_goal, info):
        return -np.abs(achieved_goal - desired_goal).sum(axis=-1)


class AlwaysOver(Reach):
    def compute_terminated(self, achieved_goal, desired_goal, info):
        return True


class EndsNearby(Dense):
    def step(self, action):
        obs, *_, truncated, _ = super().step(action)
        reward = float(self.compute_reward(self.point, self.goal, {}))
        return obs, reward, reward > -0.5, truncated, {"is_success": reward > -0.5}


class EndsOnAClock(Dense):
    def step(self, action):
        obs, *_, truncated, _ = super().step(action)
        return obs, float(self.compute_reward(self.point, self.goal, {})), truncated, False, {"is_success": truncated}


class Parking(EndsNearby):
    """As highway-env's: it ends near its goal, and its step pays for a crash, which compute_reward leaves out."""

    def step(self, action):
        obs, reward, parked, truncated, info = super().step(action)
        crashed = not parked and action[0] > 0.4
        return obs, reward - 5 * crashed, parked or crashed, truncated, info


def saying_success(env):
    class SaysSuccess(env):
        def step(self, action):
            *outcome, info = super().step(action)
            return *outcome, {"success": info["is_success"]}

    return SaysSuccess


@pytest.mark.parametrize("env", [Parking, saying_success(Parking)])
def test_a_term_that_compute_reward_lacks_is_kept_for_every_goal_and_success_is_learned(env, capsys):
    memory = short_run(env, "sac", steps=400, warmup=390, mem_size=400, n_step=1, engine="eager").agent.memory
    assert capsys.readouterr().err.count("Hindsight keeps the difference") == 1
    batch = memory.sample(2000, 0.9, np.random.default_rng(0))
    achieved, desired = (batch.next_obs[:, leaf.columns] for leaf in (memory.goals.achieved, memory.goals.desired))
    computed = -np.abs(achieved - desired).sum(axis=1)
    crashed = memory.get(batch.rows, 0.9).reward < -5
    np.testing.assert_allclose(batch.reward, computed - 5 * crashed, atol=1e-5)
    assert crashed.any() and not batch.discount[crashed | (computed > -0.4)].any()
    assert batch.discount[~crashed & (computed < -0.5)].all()


@pytest.mark.parametrize(
    ("env", "message"),
    [(AlwaysOver, "Make step use compute_terminated"), (EndsOnAClock, r"Give it a compute_terminated\(")],
)
def test_endings_that_the_goals_dont_explain_say_what_to_add(env, message):
    with pytest.raises(UsageError, match=message):
        short_run(env, "ddpg")


def test_such_an_ending_under_the_name_success_gets_one_warning(capsys):
    short_run(saying_success(EndsOnAClock), "ddpg")
    assert capsys.readouterr().err.count("Give it a compute_terminated(") == 1


class Lopsided(Reach):
    observation_space = Dict({**Reach.observation_space.spaces, "desired_goal": Box(-1, 1, (1, 2))})

    def observe(self):
        return super().observe() | {"desired_goal": self.goal[None]}


@pytest.mark.parametrize(
    ("env", "message"),
    [
        (Missing, r"Missing has goals but no compute_reward. Add compute_reward\(achieved_goal, desired_goal, info\)"),
        (NeedsInfo, r"failed with an empty info \(KeyError: 'effort'\).*from the two goals alone"),
        (Dense, r"step paid (0|-1) where its compute_reward gives -\d.*Make step return"),
    ],
)
def test_a_missing_or_inconsistent_goal_function_says_what_to_add_and_both_ways_round_it_work(env, message):
    with pytest.raises(UsageError, match=f"{message}.*--goal_threshold.*--her off"):
        short_run(env, "ddpg")
    assert isinstance(short_run(env, "ddpg", steps=60, goal_threshold=0.1).agent.memory, HindsightMemory)
    assert not isinstance(short_run(env, "ddpg", steps=60, her="off").agent.memory, HindsightMemory)


@pytest.mark.parametrize(("env", "message"), [("Pendulum-v1", "keys achieved_goal and"), (Lopsided, "same space")])
def test_hindsight_is_refused_where_goals_cant_be_swapped(env, message):
    with pytest.raises(UsageError, match=message):
        short_run(env, "ddpg", her="future")


class Effort(gymnasium.RewardWrapper):
    def step(self, action):
        self.effort = float(np.square(action).sum())
        return super().step(action)

    def reward(self, reward):
        return reward - self.effort


def test_a_relabelled_reward_goes_through_the_wrappers_that_need_no_step_to_go_by():
    cents, fee = (partial(TransformReward, func=func) for func in (lambda r: 100 * r, lambda r: r - 5))
    goals = EnvSource(Reach, wrappers=[cents, Effort, fee]).goals()
    assert goals.outcome(np.zeros((2, 2)), np.float32([[0, 0], [1, 1]]))[0].tolist() == [-5, -105]
    assert short_run(Reach, "ddpg", wrappers=[cents]).agent.memory.goals.has_extra_term is False


def test_a_vector_env_lends_its_members_goal_functions():
    source = EnvSource(partial(gymnasium.vector.SyncVectorEnv, [Reach] * 2))
    assert source.goals().outcome(np.zeros((2, 2)), np.float32([[0, 0], [1, 1]]))[0].tolist() == [0, -1]


def test_bit_flip_is_a_sound_env_that_the_right_flips_solve():
    env = gymnasium.make("parlkit/BitFlip-v0", render_mode="rgb_array")
    check_env(env.unwrapped)
    obs, _ = env.reset(seed=0)
    outcomes = [env.step(bit)[1:] for bit in np.flatnonzero(obs["achieved_goal"] != obs["desired_goal"])]
    assert outcomes[-2:] == [(-1, False, False, {"is_success": False}), (0, True, False, {"is_success": True})]
    env.reset(seed=0)
    assert [env.step(0)[3] for _ in range(20)] == [False] * 19 + [True]


def test_fetch_needs_no_import_resumes_exactly_and_reports_success(capsys):
    whole = short_run("FetchPush-v4", "ddpg", steps=220, eval_every=0)
    short_run("FetchPush-v4", "ddpg", steps=220, eval_every=0, logdir="run", hooks=[StopAt(130)])
    assert_same_weights(parlkit.train("ddpg", logdir="run", resume=True, quiet=True).agent, whole.agent)
    assert "success_rate" in whole.result and isinstance(whole.agent.memory, HindsightMemory)
    assert {*capsys.readouterr().err.splitlines()} == {
        "parlkit: warning: --eval_episodes has no effect with --eval_every 0.",
        "parlkit: Resuming run from step 130.",
    }
