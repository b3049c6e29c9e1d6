"""Turn-based games and competing teams, from the env to the export."""

import csv
import json
import os
from functools import partial
from pathlib import Path

import numpy as np
import onnxruntime
import paddle
import pytest
from gymnasium import spaces

import parlkit
from parlkit import UsageError
from parlkit.agents.sides import Sides
from parlkit.algorithms.base.distributions import Distribution
from parlkit.envs import Episode
from parlkit.training import Record
from parlkit.training.games.ratings import rating

from support.games import Duel, Nim, Pennies, Scripted, Unequal, perfect_nim
from support.runs import ROOT, StopAt, assert_same_weights, needs_compiler, run_cli, start_python
from support.teams import needs_registry

SMALL = {"hidden": (32,), "num_envs": 8, "eval_episodes": 20, "final_episodes": 40, "log_every": 500, "quiet": True}
SIZES = {"ppo": {"update_every": 128, "batch_size": 64}, "a2c": {"update_every": 64}}
Q_SIZES = {"update_every": 8, "batch_size": 64, "warmup": 200, "mem_size": 2_000, "sync_every": 20}


def self_play(algorithm, env, steps=1_000, **more):
    return parlkit.train(algorithm, env, steps=steps, **SMALL | SIZES.get(algorithm, Q_SIZES) | more)


class Rows(parlkit.Hook):
    def __init__(self):
        self.rows = []

    def on_step(self, run, step):
        columns = step.env, step.obs["own"][:, 0], step.reward, step.next_obs["own"][:, 0]
        self.rows += zip(*columns, step.terminated, step.truncated, strict=True)


def scripted_rows(algorithm, cut_off=False, **more):
    hook, plain = Rows(), {"num_envs": 1, "random_opening": 0, "past_opponents": 0, "eval_every": 0} | more
    return self_play(algorithm, partial(Scripted, cut_off), hooks=[hook], **plain), hook.rows


@pytest.mark.parametrize("algorithm", ["ppo", "dqn"])
def test_a_transition_runs_from_a_seats_move_to_its_next_with_the_rewards_between(algorithm):
    by_hand = [  # the seat, what it saw, its rewards, what it saw next, and whether its game ended
        (0, 100, 1, 101, False, False),
        (1, 202, 8, 204, False, False),  # the 7 came before its first move
        (0, 101, 2 + 4 + 16, 105, False, False),
        (2, 303, 32 + 64, 303, True, False),
        (0, 105, 128, 105, True, False),
        (1, 204, 256, 204, True, False),
    ]
    assert scripted_rows(algorithm, steps=300)[1][:12] == by_hand * 2


def test_a_seat_that_is_cut_off_bootstraps_from_its_own_last_observation():
    last = scripted_rows("dqn", cut_off=True, steps=300)[1][4:6]
    assert last == [(0, 105, 128, 106, False, True), (1, 204, 256, 206, False, True)]


@pytest.mark.parametrize("algorithm", ["ppo", "dqn"])
def test_the_learned_values_are_each_seats_own_returns(algorithm):
    agent = scripted_rows(algorithm, steps=6_000, lr=0.01, hidden=(64, 64))[0].agent
    obs = {"seat": np.array([0, 0, 0, 1, 1, 2]), "own": np.float32([[100], [101], [105], [202], [204], [303]])}
    features = paddle.to_tensor(agent.encoder(agent.spaces.observations.pack(obs)))
    model = agent.alg.model
    values = model.value(features).numpy().ravel() if algorithm == "ppo" else model(features).numpy().max(axis=1)
    assert agent.alg.popart.in_env_units(values) == pytest.approx([151, 150, 128, 264, 256, 96], abs=15)


def test_no_seat_sees_anothers_observation_with_openings_and_past_opponents_either():
    _, rows = scripted_rows("ppo", num_envs=4, random_opening=1, past_opponents=0.5, steps=2_000)
    assert all(seen // 100 == later // 100 == 1 + row % 3 for row, seen, _, later, *_ in rows)
    shown = []
    parlkit.evaluate(lambda obs: shown.append(obs.item()) or 0, Scripted, 3)
    assert shown == [100, 101, 105, 202, 204, 303]


@pytest.mark.parametrize("algorithm", ["ppo", "a2c", "dqn", "qrdqn"])
def test_self_play_solves_nim(algorithm):
    run = self_play(algorithm, Nim, 5_000, eval_every=2_500)
    assert parlkit.evaluate(parlkit.load(run), Nim, 4, opponent=perfect_nim).by_seat == {
        "first": (2, 0, 0),
        "second": (0, 0, 2),
    }
    assert run.result["elo"] > 150 and run.result["env_steps"] > 1.2 * run.steps
    assert run.result["matches"]["random"]["first"] == {"wins": 20, "draws": 0, "losses": 0}
    assert "As second, against earlier policies: won" in str(run)
    with (run.path / "metrics.csv").open() as file:
        assert {"eval/elo", "eval/random/first/wins", "eval/earlier/second/losses"} < set(next(csv.reader(file)))


def test_a_fixed_opponent_takes_the_other_seats_and_is_exploited():
    def timid(stones):
        return 0

    run = self_play("dqn", Nim, 3_000, opponent=timid)
    assert run.result["matches"]["opponent"]["second"]["wins"] == 20  # which no one could against good play
    assert run.result["matches"].keys() == {"opponent", "random"} and run.result["return_mean"] == 1


@pytest.mark.parametrize(("algorithm", "continuous"), [("ppo", False), ("dqn", False), ("ppo", True)])
def test_seats_may_have_different_spaces(algorithm, continuous):
    run = self_play(algorithm, partial(Unequal, continuous), 8_000, lr=0.01)
    agent = parlkit.load(run)
    assert [agent.predict({"small": secret}) for secret in (0, 1)] == [{"small": 0}, {"small": 1}]
    named = [agent.predict({"large": np.float32([secret, 0])})["large"] for secret in range(4)]
    assert np.ravel(named) == pytest.approx(range(4), abs=0.5)


@pytest.mark.parametrize(
    ("algorithm", "more"), [("ppo", {}), ("dqn", {}), ("ppo", {"preset": "hidden-information", "past_opponents": 0.5})]
)
def test_a_resume_is_exact_with_the_pool_and_the_ratings(algorithm, more):
    whole = self_play(algorithm, Nim, 2_400, eval_every=800, **more)
    self_play(algorithm, Nim, 2_400, eval_every=800, logdir="parts", hooks=[StopAt(1_700)], **more)
    resumed = parlkit.train(algorithm, Nim, logdir="parts", resume=True, quiet=True)
    assert_same_weights(whole.agent, resumed.agent)
    assert whole.agent.steps == resumed.agent.steps and len(resumed.envs._pool) >= 19


@needs_compiler
def test_with_hidden_information_it_mixes_its_actions_and_so_does_its_export():
    run = self_play("ppo", Pennies, 40_000, preset="hidden-information", num_envs=64, update_every=256, magnet=1.0)
    agent, (path,) = parlkit.load(run), parlkit.export(run, "policy.onnx")
    session, rng = onnxruntime.InferenceSession(path), np.random.default_rng(0)
    for seat, name in enumerate(Pennies.possible_agents):
        feed = {"obs.own": np.zeros(999, int), "obs.seat": np.full(999, seat), "noise": rng.random((999, 2), "f")}
        tails = [agent.predict({name: 0})[name] for _ in range(999)], session.run(None, feed)[0]
        assert np.mean(tails, axis=1) == pytest.approx([2 / 3, 2 / 3], abs=0.1)
    assert json.loads(session.get_modelmeta().custom_metadata_map["seats"]) == ["hider", "seeker"]
    assert parlkit.evaluate(agent, Pennies, 20) == parlkit.evaluate(agent, Pennies, 20)


def test_the_divergence_from_the_magnet_matches_a_hand_worked_one():
    ours, theirs = (Distribution(paddle.to_tensor([each]).log(), (2,), None) for each in ([0.5, 0.5], [0.25, 0.75]))
    assert ours.divergence(theirs).item() == pytest.approx(0.5 * np.log(2) + 0.5 * np.log(2 / 3))


def games(*leads):
    return [Episode(0, lead / 2, 1, None, seat="a", rivals=(-lead / 2,)) for lead in leads]


def test_ratings_and_intervals_match_hand_worked_ones():
    assert rating([(0, games(*[1] * 8, 0))]) == pytest.approx(400 * np.log10(9), abs=0.1)  # 9 of 10, with the draw
    assert rating([(100, games(1, -1)), (100, games(0))]) == 100
    assert rating([(0, games(9, -1, -1))]) > 0  # one large pot outweighs two small ones
    assert Record(8, 0, 2).interval(8) == pytest.approx((0.490, 0.943), abs=1e-3)


@pytest.mark.parametrize(
    ("returns", "sides", "cooperate"),
    [
        ([[1, -1, 0], [0, 2, -2]], ["a", "b", "c"], False),
        ([[1, 1, -1], [-2, -2, 2]], ["ab", "c"], False),
        ([[1, 1, 1], [2, 2, 2]], [], True),
        ([[1, 2, 1], [5, 4, 6]], [], False),
        ([[1, 0, 0], [0, 1, 0]], [], False),
    ],
)
def test_the_returns_show_who_is_on_which_side(returns, sides, cooperate):
    seen = Sides("abc", returns)
    assert seen.zero_sum() == list(map(tuple, sides)) and seen.cooperate() == cooperate


class Crowded(Scripted):
    """It is cut off, shows a set in one array that it reuses, and has masks and a number in its infos."""

    def __init__(self, sizes=(1, 1, 1)):
        super().__init__(cut_off=True)
        self.shown, self.sizes = np.zeros((2, 1), "f"), dict(zip("abc", sizes, strict=True))

    def observation_space(self, agent):
        return spaces.Sequence(spaces.Box(0, 400, (self.sizes[agent],)), stack=True)

    def observe(self, agent):
        self.shown[:] = super().observe(agent)
        return self.shown if self.sizes[agent] == 1 else self.shown.repeat(self.sizes[agent], axis=1)

    def move(self, mover, action):
        self.infos = {name: {"clock": 5, "action_mask": [1, self.time < 5]} for name in self.agents}
        return super().move(mover, action)


def test_a_seat_that_is_cut_off_keeps_its_own_last_set_and_mask():
    class Last(parlkit.Hook):
        def on_step(self, run, step):
            if step.truncated.any():
                self.seen = step.next_obs["own"]["entities"][:, 0, 0].tolist(), step.next_mask.tolist()

    plain = {"num_envs": 1, "random_opening": 0, "past_opponents": 0, "log_info": ["clock"]}
    run = self_play("dqn", Crowded, 30, hooks=[last := Last()], pick_from="obs", **plain)
    assert last.seen == ([106, 206], [[True, False]] * 2)
    assert run.result["info"] == {"clock": 5} and run.metrics["train/info/clock"].max() == 5


def test_seats_may_observe_different_sets_and_need_no_mask_to_pick():
    class Unmasked(Crowded):
        move = Scripted.move

    assert self_play("ppo", partial(Crowded, (1, 2, 3)), 300).agent.predict({"b": np.ones((5, 2))}, {"b": [0, 1]})
    assert self_play("dqn", Unmasked, 300, pick_from="obs").agent.predict({"a": np.ones((1, 1))}) == {"a": 0}


def test_a_rule_with_state_resumes_exactly_as_an_opponent():
    class Alternating:
        def reset(self):
            self.moves = 0

        def predict(self, stones):
            self.moves += 1
            return int(self.moves % 2 == 0 and stones > 1)

    whole = self_play("dqn", Nim, opponent=Alternating(), eval_every=300)
    self_play("dqn", Nim, opponent=Alternating(), eval_every=300, logdir="parts", hooks=[StopAt(500)])
    resumed = parlkit.train("dqn", Nim, opponent=Alternating(), logdir="parts", resume=True, quiet=True)
    assert_same_weights(whole.agent, resumed.agent)


def test_a_run_with_a_model_of_its_own_can_be_the_opponent(capsys):
    Path("own.py").write_text(
        "import paddle, parlkit\nclass Net(parlkit.Model):\n    def __init__(self, obs_dim, act_dim):\n"
        "        super().__init__()\n        self.q = paddle.nn.Linear(obs_dim, act_dim)\n"
        "    def forward(self, obs):\n        return self.q(obs)\n"
    )
    first = self_play("dqn", Nim, 300, model="own.py:Net", logdir="first")
    assert "opponent" in self_play("dqn", Nim, 300, model="own.py:Net", opponent=first).result["matches"]
    self_play("ppo", Nim, 300, logdir="plain")
    words = "--env", "support.games:Nim", "--opponent", "first", "--model", "own.py:Net"
    assert run_cli(capsys, "eval", "plain", *words)[0] == 0


def test_partners_are_one_side_whatever_a_win_pays():
    class Pairs(Scripted):
        def move(self, mover, action):
            super().move(mover, action)
            won = int(self.rng.integers(2))
            return {"a": won, "c": won, "b": 1 - won} if self.time == 3 else {}

    records = self_play("ppo", Pairs).result["matches"]["random"]
    assert records.keys() == {"a, c", "b"} and records["a, c"]["wins"] and not records["a, c"]["draws"]


def test_a_rule_gets_its_own_seats_mask_and_may_not_leave_its_own_actions():
    sizes = set()
    parlkit.evaluate(lambda obs, mask: sizes.add(len(mask)) or 0, Unequal, 2)
    assert sizes == {2, 4}
    with pytest.raises(UsageError, match="The controller gave"):
        parlkit.evaluate(lambda obs: 7, partial(Unequal, True), 2)


def test_a_game_whose_seats_cooperate_is_scored_by_its_return():
    run = self_play("ppo", partial(Nim, (3, 3)))
    assert run.result["return_mean"] == 3 and "elo" not in run.result and not run.remarks


@pytest.mark.parametrize("sides", [[["red"], ["blue"]], [["red_0", "red_1"], ["blue_0"]]])
def test_competing_teams_play_matches_and_get_no_false_warning(sides, capsys):
    env = partial(Duel, sides)
    run = parlkit.train("mappo", env, steps=4_000, eval_every=2_000, final_episodes=40, quiet=True)
    assert "warning" not in capsys.readouterr().err and run.result["elo"] > 150  # a perfect side has about 190
    found = parlkit.evaluate(parlkit.load(run), env, 40)
    assert found.by_seat.keys() == set(map(", ".join, sides)) and found.mean == pytest.approx(4, abs=1)
    assert parlkit.evaluate(parlkit.load(run), env, 4, opponent=parlkit.load(run)).mean == 0


def test_teams_whose_returns_do_not_cancel_play_matches_against_a_named_opponent():
    class Tilted(Duel):
        def step(self, actions):
            obs, rewards, *rest = super().step(actions)
            return obs, rewards | {"red": rewards["red"] + 0.1}, *rest

    short = {"steps": 1_000, "final_episodes": 4, "quiet": True}
    assert "elo" not in parlkit.train("mappo", Tilted, **short).result
    assert parlkit.train("mappo", Tilted, opponent="random", **short).result["matches"]["random"].keys() == {
        "red",
        "blue",
    }


def test_the_best_policy_and_a_sweeps_ranking_go_by_elo(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT / "tests"), prepend=os.pathsep)

    class Forgetting(parlkit.Hook):
        def on_evaluation(self, run, evaluation):
            self.kept = getattr(self, "kept", None) or evaluation.elo
            run.agent.set_weights({name: 0 * x for name, x in run.agent.get_weights().items()})

    hook = Forgetting()
    run = self_play("ppo", Nim, 4_100, eval_every=4_000, hooks=[hook])
    assert f"Elo, {run._scores._latest_success:.4g}, is below the best one's, {hook.kept:.4g}" in str(run)
    shared = SMALL | SIZES["ppo"] | {"steps": 2_000, "grid": {"lr": [1e-9, 3e-3]}, "seeds": [0], "workers": 1}
    best, other = parlkit.sweep("ppo", "support.games:Nim", **shared)
    assert best.settings["lr"] == 3e-3 and best.score == -other.score > 20  # by their games with each other


def test_eval_gives_each_seats_record_against_any_opponent(capsys):
    self_play("ppo", "support.games:Nim", 3_000, logdir="run")
    for opponent in "random", "run", "support.games:perfect_nim":
        status, out, _ = run_cli(capsys, "eval", "run", "--env", "support.games:Nim", "--opponent", opponent)
        assert status == 0 and f"As second, against {opponent}: won" in out and "over 200 episodes" in out
    assert "won 100 (96.3% to 100.0%), drew 0 (0.0% to 3.7%)" in out


@needs_registry
@needs_compiler
def test_a_person_plays_the_examples_policy_at_the_terminal():
    process = start_python(ROOT / "examples/games/play.py", "--steps", 2_100, "--logdir", "run", stdin=-1)
    out, err = process.communicate("x\n" + "\n".join("123456789" * 9), timeout=200)
    assert process.returncode == 0 and "Pick one of" in out and out.endswith(("win.\n", "wins.\n", "draw.\n")), err
    assert parlkit.export("run", "policy.onnx") and Path("policy.onnx").exists()


@pytest.mark.parametrize(
    ("attempt", "fault"),
    [
        (lambda: self_play("ppo", Nim, recurrent="gru"), "Put the history in the observation"),
        (lambda: self_play("dqn", Nim, budget=9_000), "--budget can't be used in a turn-based game"),
        (lambda: self_play("ppo", Nim, 200).agent.predict(3), r"predict\({agent: obs}\)"),
        (lambda: self_play("ppo", Nim, 200).agent.predict({"third": 3}), "Its seats are first, second"),
        (lambda: parlkit.evaluate(lambda obs: 0, "CartPole-v1", opponent="random"), "needs a turn-based game"),
        (lambda: parlkit.compare(perfect_nim, perfect_nim, Nim), "Give the other as --opponent"),
        (lambda: parlkit.collect(perfect_nim, "log.hdf5", 9, env=Nim), "this is a game"),
    ],
)
def test_a_mistake_is_explained(attempt, fault):
    with pytest.raises(UsageError, match=fault):
        attempt()
