"""Teams learn from rewards that come at the end, also after an agent has left."""

from functools import partial

import numpy as np
import pytest

import parlkit
from parlkit.agents.teams.credit import Credit

from support.runs import ROOT, StopAt, assert_same_weights, small
from support.teams import Differ

GAMES = ROOT / "benchmarks" / "tasks" / "late_rewards.py"


class Script(Differ):
    """Each row has the two agents' rewards, with None for one that is away. The last row ends the episode."""

    states = 9

    def __init__(self, rows):
        self.rows = [{a: x for a, x in zip(self.possible_agents, row, strict=True) if x is not None} for row in rows]

    def step(self, actions):
        self.at += 1
        self.agents = list(self.rows[self.at]) if self.at < len(self.rows) else []
        listed = {*actions, *self.agents}
        ends = {name: name not in self.agents for name in listed}
        return dict.fromkeys(listed, self.at), self.rows[self.at - 1], ends, dict.fromkeys(listed, False), {}


def train(algorithm, env, **settings):
    return parlkit.train(algorithm, env, **small(algorithm) | {"eval_every": 0} | settings)


def second_agents_steps(algorithm, rows, steps, **settings):
    """Its stored rewards and discounts."""
    options = {"gamma": 0.5, "num_envs": 1, "share_weights": False, "steps": steps}
    team = train(algorithm, partial(Script, rows), **options | settings).agent
    if algorithm == "mappo":
        batch = team.agents[1].memory.rollout(0.5)
        return list(zip(batch.reward, batch.discount, strict=True))
    batch = team._as_the_algorithm_takes(team.memory.get(np.arange(steps), 0.5))
    return list(zip(*(each[batch.weight[:, 1] > 0, 1] for each in (batch.reward, batch.discount)), strict=True))


def test_mappo_invests_on_its_defaults():
    run = parlkit.train("mappo", f"{GAMES}:Invest", steps=16_000, eval_every=0, final_episodes=1, quiet=True)
    assert run.result["return_mean"] == pytest.approx(10)


@pytest.mark.parametrize(("game", "best"), [("Sacrifice", 8), ("Wager", 10)])
@pytest.mark.parametrize("algorithm", ["mappo", "maddpg"])
def test_an_agent_learns_from_a_reward_that_comes_after_it_has_left(algorithm, game, best):
    own = {"steps": 800} if algorithm == "mappo" else {"steps": 600, "batch_size": 32, "num_envs": 2, "mem_size": 600}
    run = train(algorithm, f"{GAMES}:{game}", lr=0.02, final_episodes=20, **own)
    assert run.result["return_mean"] == best


@pytest.mark.parametrize("algorithm", ["mappo", "maddpg"])
@pytest.mark.parametrize(
    ("rows", "settings", "expected"),
    [
        ([(0, 0), (1, 1), (8, None), (32, None)], {}, [(0, 0.5), (1 + 4 / 2 + 16 / 4, 0)]),
        ([(0, 0), (1, 1), (8, None), (32, None)], {"shared_reward": False}, [(0, 0.5), (1, 0)]),
        ([(0, 0), (1, -1), (8, None), (32, None)], {}, [(0, 0.5), (-1, 0)]),
        ([(0, 0), (3, -1), (8, None), (32, None)], {"shared_reward": True}, [(0, 0.5), (1 + 4 / 2 + 16 / 4, 0)]),
        ([(1, 1), (1, 1), (1, None), (1, None)], {}, [(1, 0.5), (1, 0)]),
    ],
    ids=["shared", "told that it is not", "rivals", "told that it is", "a reward for staying alive"],
)
def test_one_that_has_left_gets_a_share_of_later_rewards_only_if_the_team_shares_them(
    algorithm, rows, settings, expected
):
    assert second_agents_steps(algorithm, rows, 4, **settings) == expected


@pytest.mark.parametrize("algorithm", ["mappo", "maddpg"])
def test_each_agents_own_reward_is_clipped(algorithm):
    assert second_agents_steps(algorithm, [(9, -5), (-9, 0.5)], 2, clip_rewards=True) == [(-1, 0.5), (0.5, 0)]


def test_an_absence_lasts_across_rollouts_and_leads_to_the_step_at_which_the_agent_returns():
    rows = [(0, 0), (1, 1), *[(0, None)] * 3, (64, None), (3, 3), (5, 5)]
    found = second_agents_steps("mappo", rows, 8, update_every=5, batch_size=2)
    assert found == [(1 + 32 / 2**4, 1 / 2**5), (3, 0.5), (5, 0)]


@pytest.mark.parametrize("algorithm", ["mappo", "maddpg"])
def test_a_run_resumes_exactly_while_an_agent_is_away(algorithm):
    env, options = partial(Script, [(0, 0), (1, 1), *[(2, None)] * 6]), {"num_envs": 1, "steps": 100}
    whole = train(algorithm, env, **options)
    train(algorithm, env, logdir="run", hooks=[StopAt(60)], **options)
    assert_same_weights(parlkit.train(algorithm, env, logdir="run", resume=True, quiet=True).agent, whole.agent)


def test_the_first_step_at_which_agents_are_paid_differently_settles_it_for_good():
    credit, everyone = Credit(), np.ones((1, 2), bool)
    for rewards, shared in [((0, 0), False), ((1, 1), True), ((1, 0), False), ((2, 2), False)]:
        credit.observe(np.array([rewards], float), everyone)
        assert credit.shared == shared
