"""The loop: its cadences, its hooks, what it logs and what it warns of."""

import json
from collections import Counter as Tally
from functools import partial

import gymnasium
import imageio.v2 as imageio
import pytest
from visualdl import LogReader

import parlkit
from parlkit import UsageError
from parlkit.training.logs.metrics import read_metrics

from support.envs import Corridor, Counter, OneState
from support.runs import AUTO, assert_same_weights, short_run


class Recorder(parlkit.Hook):
    def __init__(self):
        self.events, self.evaluations = Tally(), []

    def on_step(self, run, step):
        self.events["step"] += len(step.reward)

    def on_update(self, run, stats):
        self.events["update"] += 1

    def on_episode(self, run, episode):
        self.events["episode"] += 1
        run.log("mine/episodes", self.events["episode"])

    def on_evaluation(self, run, evaluation):
        self.evaluations.append((evaluation.mean, run.steps, run.agent.get_weights()))

    def on_end(self, run):
        self.events["end"] += 1


@pytest.mark.parametrize("num_envs", [1, 4])
def test_hooks_see_every_event_and_can_log(num_envs):
    hook = Recorder()
    run = short_run(Counter, num_envs=num_envs, warmup=100, update_every=10, updates_per_round=3, hooks=[hook])
    # The round that the last step earns is left for a resume.
    assert hook.events == {"step": 300, "update": 19 * 3, "episode": 100, "end": 1}
    assert [step for _, step, _ in hook.evaluations] == [100, 200, 300]
    assert read_metrics(run.path / "metrics.csv")[-1]["mine/episodes"] == 100


def test_a_curves_name_cannot_be_a_formula():
    class Sly(parlkit.Hook):
        def on_step(self, run, step):
            run.log("=SUM(A1)", 1)

    with pytest.raises(UsageError, match="Can't log"):
        short_run(hooks=[Sly()])


def test_the_folder_holds_the_config_the_curves_and_the_result():
    run = short_run(algorithm="qrdqn")
    result = json.loads((run.path / "result.json").read_text())
    assert result == run.result and (result["steps"], result["updates"], result["engine"]) == (300, 124, AUTO)
    assert result["seconds"] > 0 and result["return_mean"] > 5 and result["return_std"] >= 0
    reader = LogReader(file_path=str(run.path / "vdlrecords.run.log"))
    curves = {"train/return", "eval/return", "train/loss", "train/q", "train/epsilon", "time/steps_per_second"}
    assert curves <= set(reader.get_tags()["scalar"]) and curves <= set(read_metrics(run.path / "metrics.csv")[-1])
    assert sum(reader.get_data("histogram", "eval/return_distribution")[-1].histogram.hist) == 16
    shown = {entry.name: entry for entry in reader.get_data("hyper_parameters", "hparam")[0].hparam.hparamInfos}
    assert (shown["batch_size"].int_value, shown["env"].string_value) == (16, "CartPole-v1")
    assert "double_q" not in shown  # a default would only widen the table


def test_load_gives_the_last_policy_unless_asked_for_the_best():
    class Spoiling(parlkit.Hook):
        def on_step(self, run, step):
            if run.steps > 990:  # with no weights it always pushes left
                run.agent.set_weights({name: 0 * array for name, array in run.agent.get_weights().items()})

    hook = Recorder()
    run = short_run(steps=1000, lr=0.01, eval_every=50, hooks=[hook, Spoiling()])
    _, step, weights = max(hook.evaluations, key=lambda entry: entry[:2])
    assert step < 1000
    assert_same_weights(run.path, run.agent)
    run.agent.set_weights(weights)
    assert_same_weights(parlkit.load(run.path, checkpoint="best"), run.agent)


def test_stop_value_and_max_episodes_end_a_run():
    run = short_run(Corridor, steps=5000, lr=0.02, stop_value=1, logdir="run")
    assert run.steps < 5000 and read_metrics(run.path / "metrics.csv")[-1]["eval/return"] == 1
    assert parlkit.train("dqn", Corridor, logdir="run", resume=True, quiet=True).steps == run.steps
    assert short_run(Counter, max_episodes=7).steps == 21


class Inflates(parlkit.Hook):
    def on_start(self, run):
        run.agent.set_weights({name: weight + 9 for name, weight in run.agent.get_weights().items()})


@pytest.mark.parametrize(
    ("env", "settings", "warning"),
    [
        ("CartPole-v1", {"steps": 50}, "ends before its warm-up of 50 steps"),
        ("MountainCar-v0", {"hold_exponent": None}, "Every reward in 300 steps was -1"),
        (partial(OneState, -1), {"steps": 1000, "eval_max_steps": 5}, "An episode has not ended in 1,000 steps"),
        (OneState, {"hooks": [Inflates()], "gamma": 0.5}, "allow at most 2 in size: the values are diverging"),
    ],
)
def test_the_usual_reasons_for_not_learning_are_each_said_once(env, settings, warning, capsys):
    short_run(env, **settings)
    assert capsys.readouterr().err.count(warning) == 1


@pytest.mark.parametrize("env", ["CartPole-v1", Corridor, "parlkit/BitFlip-v0"])
def test_a_healthy_run_gets_no_warning(env, capsys):
    short_run(env, steps=1000)
    assert capsys.readouterr().err == ""


def test_the_video_is_of_the_best_final_episode():
    class RanksEpisodes(Corridor):
        def step(self, action):
            return self.cell, float(self.cell), True, False, {}

    gymnasium.register("RanksEpisodes-v0", RanksEpisodes)
    for seed in range(3):
        run = short_run("RanksEpisodes-v0", steps=4, final_episodes=12, num_envs=2, threads=2, video="gif", seed=seed)
        assert run.result["return_std"] > 0 and imageio.imread(run.path / "best-episode.gif")[0, 25, 0] == 255
