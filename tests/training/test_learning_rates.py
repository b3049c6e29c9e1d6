"""The learning rate follows the run's progress, however many gradient steps an update takes."""

import pytest

from parlkit import algorithms, recipes, training
from parlkit.training.logs.metrics import read_metrics

from support.runs import StopAt, assert_same_weights, short_run, small

LINEAR = {"lr": 0.01, "log_every": 20, "eval_every": 0, "eval_max_steps": 5}


class Thrice(algorithms.DQN):
    def update(self, batch):
        return [algorithms.DQN.update(self, batch) for _ in range(3)][-1]


class ThriceSettings(recipes.DQNSettings):
    def make_algorithm(self, model, spaces):
        return Thrice(model, **self.learner_options())


def thrice(hooks=(), **settings):
    settings = recipes.resolve(ThriceSettings, small("dqn") | LINEAR | {"env": "CartPole-v1"} | settings)
    return training.train_online(settings.new_agent(source := settings.make_source()), source, settings, hooks)


def assert_falls_with_the_steps(run, curve, since=0):
    settings = vars(run.settings)
    start, end, every = settings.get("warmup", 0), settings[run.settings.unit], settings.get("update_every", 1)
    rows = [row for row in read_metrics(run.path / "metrics.csv") if row["step"] > max(start, since)]
    expected = [0.01 * (end - row["step"]) / (end - start) for row in rows]
    assert [row[curve] for row in rows] == pytest.approx(expected, abs=0.01 * 2 * every / (end - start))
    assert len(rows) > 2 and rows[-1][curve] > 0


def test_an_update_of_several_gradient_steps_learns_to_the_end_and_resumes_exactly():
    whole = thrice()
    assert_falls_with_the_steps(whole, "train/lr")
    thrice([StopAt(121)], logdir="run")
    assert_same_weights(thrice(logdir="run", resume=True).agent, whole.agent)
    assert_falls_with_the_steps(thrice(logdir="run", resume=True, steps=400), "train/lr", since=300)


@pytest.mark.parametrize(
    ("algorithm", "settings", "curves"),
    [
        ("ppo", {"target_kl": 1e-9, "epochs": 8, "update_every": 16, "warmup": 16, "steps": 208}, ["lr"]),
        ("mappo", {"target_kl": 1e-9, "epochs": 8, "update_every": 16, "warmup": 16, "steps": 208}, None),
        ("hdqn", {"meta_every": 8, "update_every": 2, "updates_per_round": 1}, ["meta_lr", "controller_lr"]),
        ("td3bc-continuous", {"updates": 100}, ["actor_lr", "critic_lr"]),
    ],
)
def test_every_optimisers_rate_falls_over_the_whole_run(algorithm, settings, curves):
    run = short_run(algorithm=algorithm, **LINEAR | settings)
    logged = [name for name in read_metrics(run.path / "metrics.csv")[-1] if name.endswith("lr")]
    assert logged and (curves is None or set(logged) == {f"train/{curve}" for curve in curves})
    for curve in logged:
        assert_falls_with_the_steps(run, curve)


def test_a_run_that_ends_by_its_episodes_reaches_the_end_of_its_schedule():
    run = short_run(steps=100_000, max_episodes=5, **LINEAR)
    assert run.steps < 1_000 and run.agent.alg.optimizer.get_lr() < 1e-6


def test_in_a_loop_with_no_run_the_rate_spans_the_planned_updates():
    lr = recipes.DQNSettings(steps=1_200, warmup=1_000, update_every=2, lr=0.5).make_lr()
    assert [lr(count) for count in (0, 50, 100)] == [0.5, 0.25, 0]
