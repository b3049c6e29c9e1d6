import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary

import parlkit
from parlkit import UsageError
from parlkit.envs import Regions, Subgoals
from parlkit.envs.builtin.keydoor import DOORWAYS, WALLS

from support.runs import short_run


def holding(subgoals, observations):
    return [[subgoals.names[index] for index in np.flatnonzero(row)] for row in subgoals.holding(observations)]


def test_each_state_of_a_discrete_space_counts_from_its_start():
    assert holding(Regions.states(Discrete(3, start=-1)), np.array([-1, 1])) == [["obs = -1"], ["obs = 1"]]


def test_a_grid_covers_the_chosen_features_and_beyond_their_bounds():
    grid = Regions.grid(Box(np.float32([0, 0, -np.inf]), np.float32([3, 1, np.inf])), [0, 2], bins=3)
    assert len(grid) == 6
    assert holding(grid, np.float32([[1.5, 0, -7], [9, 0, 7]])) == [
        ["obs[0] 1 to 2, obs[2] below 0"],
        ["obs[0] above 2, obs[2] above 0"],
    ]


def test_the_default_slices_every_part_and_survives_saving():
    space = Dict(a=Discrete(2, start=5), b=Box(0, np.inf, (1,)), c=MultiBinary(1))
    slices = Regions.from_state(space, Regions.slices(space).get_state())
    observations = {"a": np.array([6]), "b": np.float32([[0.5]]), "c": np.int8([[1]])}
    assert holding(slices, observations) == [["obs.b[0] below 1", "obs.c[0] = 1", "obs.a = 6"]]


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Subgoals(0, max), "at least 1"),
        (lambda: Subgoals(max, 3), "their number or a list"),
        (lambda: Subgoals(["a", "a"], max), "name of its own"),
        (lambda: Regions.states(Discrete(90_000)), "limit is 1,000"),
        (lambda: Regions.grid(Box(0, 1, (40,)), range(40)), "limit is 1,000"),
        (lambda: Regions.grid(Box(0, 1, (2,)), [2]), "are 0 to 1"),
        (lambda: Regions(Box(0, 1, (2,)), {"top": {0: (1, 0)}}), "The region top"),
        (lambda: Regions(Box(0, 1, (2,)), {"top": {0: "high"}}), "The region top"),
    ],
)
def test_senseless_subgoals_are_refused(make, message):
    with pytest.raises(UsageError, match=message):
        make()


@pytest.mark.parametrize("answer", [None, 0.3, 2, "yes", np.nan, np.array([True, False]), KeyError("ram")])
def test_a_faulty_subgoal_function_is_named_before_any_work(answer, tmp_path):
    def at_ladder(obs, index):
        if isinstance(answer, Exception):
            raise answer
        return answer

    with pytest.raises(UsageError, match=r"function .*at_ladder (returned|raised KeyError).* for subgoal top"):
        short_run("CartPole-v1", "hdqn", subgoals=Subgoals(["top"], at_ladder), logdir="run")
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("env", "said"),
    [("CartPole-v1", "12 subgoals: obs[0] below -2.4"), ("MountainCar-v0", "slices"), ("FrozenLake-v1", "each state")],
)
def test_the_default_subgoals_are_named(env, said, capsys):
    assert parlkit.load(short_run(env, "hdqn", steps=80).path).subgoals.names
    assert said in capsys.readouterr().err


def play(env, policy, seed):
    obs, seen, done = env.reset(seed=seed)[0], [], False
    while not done:
        obs, reward, terminated, truncated, info = env.step(policy(obs, seen))
        seen, done = [*seen, obs], terminated or truncated
    return reward, len(seen), info


@pytest.mark.parametrize(
    ("name", "returns", "expected"), [("Chain", False, 0.208), ("Chain20", False, 0.057), ("Chain20", True, 0.191)]
)
def test_the_chain_pays_what_was_computed_for_it(name, returns, expected):
    env = gymnasium.make(f"parlkit/Stochastic{name}-v0")
    rewards = [play(env, lambda obs, seen: int(not (returns and 6 in seen)), seed)[0] for seed in range(6000)]
    assert np.mean(rewards) == pytest.approx(expected, abs=0.015)


def test_the_door_opens_only_with_the_key():
    env = gymnasium.make("parlkit/KeyDoor-v0", render_mode="rgb_array")
    assert WALLS.shape == (13, 13) and (~WALLS).sum() == 104 and not any(WALLS[cell] for cell in DOORWAYS.values())

    def towards(target, obs):
        distance = np.full(WALLS.shape, 999)
        distance[target] = 0
        for _ in range(25):
            around = np.array([np.roll(distance, shift, axis) for shift, axis in [(1, 0), (-1, 1), (-1, 0), (1, 1)]])
            distance = np.where(WALLS, 999, np.minimum(distance, around.min(axis=0) + 1))
        return around[:, obs[0], obs[1]].argmin()

    assert play(env, lambda obs, _: towards((1, 1), obs), 0) == (0, 200, {"is_success": False})
    reward, steps, info = play(env, lambda obs, _: towards((1, 1) if obs[2] else (11, 11), obs), 0)
    assert (reward, info) == (1, {"is_success": True}) and 32 <= steps < 60
    assert env.render().shape == (208, 208, 3)
    assert {tuple(env.reset()[0]) for _ in range(400)} == {(r, c, 0) for r in range(1, 6) for c in range(1, 6)}


def test_one_move_in_ten_slips():
    env = gymnasium.make("parlkit/KeyDoor-v0")
    moves = [(env.reset(seed=seed)[0], env.step(2)[0]) for seed in range(4000)]
    slipped = [after[0] != before[0] + 1 for before, after in moves if before[0] < 5]
    assert np.mean(slipped) == pytest.approx(0.1, abs=0.015)
