"""A recipe that a user writes gets all that the built-in ones get."""

import ast
import copy
import importlib
import json
import pickle
import re
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import gymnasium
import numpy as np
import paddle
import pytest

import parlkit
from parlkit import UsageError, agents, cli, engine, models, recipes
from parlkit.algorithms import DDPG, DQN, SAC, TD3, ActorCriticLearner, ActorCriticStats, losses
from parlkit.recipes import DQNSettings, groups, setting
from parlkit.recipes.registry import find_recipe
from parlkit.training.logs.metrics import read_metrics

from support.logs import log_play
from support.models import Net
from support.runs import (
    COMPILES,
    MUNCHAUSEN,
    ROOT,
    StopAt,
    assert_same_weights,
    flags,
    run_cli,
    run_python,
    short_run,
    small,
)


def train(recipe, env="CartPole-v1", **settings):
    return parlkit.train(recipe, env, **small("dqn" if env == "CartPole-v1" else "sac") | {"steps": 100} | settings)


def test_the_example_uses_public_names_only():
    tree = ast.parse(Path(MUNCHAUSEN.rpartition(":")[0]).read_text())
    for node in [node for node in tree.body if isinstance(node, ast.ImportFrom) and "parlkit" in node.module]:
        assert node.module.count(".") == 1 and {each.name for each in node.names} <= {
            *importlib.import_module(node.module).__all__
        }
    assert not [
        node.attr
        for node in ast.walk(tree)
        if isinstance(node, ast.Attribute) and node.attr[:2] != "__" and node.attr[0] == "_"
    ]


@pytest.mark.parametrize("mode", ["compiled", "eager"])
def test_munchausens_loss_and_gradient_by_hand(mode):
    """Q is [ln 1, ln 3, 9] / 2 everywhere, and T is 1/2. With the last action illegal, pi is [1/4, 3/4]."""
    model, q = models.QModel(1, 3, ()), np.log([1, 3, np.exp(9)]) / 2
    model.set_weights({"head.weight": np.zeros((1, 3)), "head.bias": q})
    recipe = find_recipe(MUNCHAUSEN)(temperature=0.5, lr=0.1, lr_schedule="constant", adam_epsilon=1, engine=mode)
    obs, legal = np.zeros((1, 1), np.float32), np.array([[True, True, False]])
    batch = parlkit.Batch(obs, np.array([0]), np.float32([1]), np.float32([0.5]), obs, legal, None, legal)
    stats = recipe.make_algorithm(model, None).update(batch)
    bonus = 0.9 * np.log(1 / 4) / 2
    error = 1 + bonus + 0.5 * np.log(4) / 2
    assert (stats.bonus, stats.td_error[0], stats.loss) == pytest.approx((bonus, error, error**2), abs=1e-5)
    step = 0.1 * 2 * error / (2 * error + 1)  # Adam's first is lr * g / (|g| + epsilon)
    np.testing.assert_allclose(model.get_weights()["head.bias"], q + np.array([step, 0, 0]), atol=1e-5)


def test_every_command_takes_a_users_recipe_and_none_imports_it_unasked(capsys):
    words = ["--env", "CartPole-v1", *flags(temperature=0.1, steps=120)]
    status, _, err = run_cli(capsys, "train", MUNCHAUSEN, *words, "--logdir", "run")
    config = json.loads(Path("run/config.json").read_text())
    assert status == 0 and "warning" not in err and "train/bonus" in read_metrics(Path("run/metrics.csv"))[-1]
    assert (config["algorithm"], config["classes"]["Algorithm"]) == ("munchausen", "MunchausenDQN")
    assert (config["settings"]["preset"], config["settings"]["temperature"]) == ("CartPole-v1", 0.1)
    assert "the temperature T" in run_cli(capsys, "train", MUNCHAUSEN, "--help")[1]

    export = ["export", "run", "--out", "policy", "--format", "onnx" if COMPILES else "paddle"]
    for command in (["eval", "run"], ["collect", "run", "--out", "log.hdf5", "--transitions", 20], export):
        status, _, err = run_cli(capsys, *command)
        assert status == 2 and "--algorithm file.py:Class" in err
        assert run_cli(capsys, *command, "--algorithm", MUNCHAUSEN)[::2] == (0, "")
    assert "Name the recipe that trained it" in run_cli(capsys, "eval", "run", "--algorithm=dqn")[2]
    assert "is a munchausen run, not dqn" in run_cli(capsys, "train", "dqn", "--resume", "--logdir", "run")[2]
    assert run_cli(capsys, "train", MUNCHAUSEN, "--resume", "--logdir", "run", "--steps", 140)[0] == 0

    sweep = ["sweep", MUNCHAUSEN, "--env", "CartPole-v1", *flags(steps=120), "--grid", "temperature=0.1", "--seeds", 0]
    assert run_cli(capsys, *sweep, "--logdir", "sweep")[0] == 0
    swept = parlkit.load("sweep/trial-000/seed-0", algorithm=find_recipe(MUNCHAUSEN))
    assert_same_weights(swept, short_run(algorithm="munchausen", temperature=0.1, steps=120).agent)


def test_a_package_offers_a_recipe_through_an_entry_point(capsys, monkeypatch, tmp_path):
    shutil.copy(MUNCHAUSEN.rpartition(":")[0], "baron.py")
    Path("baron-1.dist-info").mkdir()
    Path("baron-1.dist-info/METADATA").write_text("Name: baron\nVersion: 1\n")
    Path("baron-1.dist-info/entry_points.txt").write_text("[parlkit.recipes]\nmunchausen = baron:Munchausen\n")
    monkeypatch.syspath_prepend(tmp_path)
    assert "installed, from baron" in run_cli(capsys, "train", "--help")[1]
    assert run_cli(capsys, "train", "munchausen", *flags(steps=60), "--logdir", "run")[0] == 0
    assert run_cli(capsys, "eval", "run")[0] == 2  # a file never causes an import
    assert run_cli(capsys, "eval", "run", "--algorithm", "munchausen", "--episodes", 1)[0] == 0


def test_a_copied_example_with_another_algorithm_is_not_resumed_as_dqn(capsys):
    script = (ROOT / "examples/dqn/train.py").read_text().replace("= DQN(", "= Mine(")
    Path("mine.py").write_text(script.replace("@cli.command", "class Mine(DQN):\n    pass\n\n\n@cli.command"))
    run_python("mine.py", *flags(steps=60), "--logdir", "run")
    before = Path("run/config.json").read_text()
    status, _, err = run_cli(capsys, "train", "dqn", "--resume", "--logdir", "run", "--steps", 80)
    assert status == 2 and "Algorithm Mine, and would go on with parlkit.DQN" in err
    assert Path("run/config.json").read_text() == before and Path("run/result.json").exists()
    parlkit.load("run")
    assert "trained with the Algorithm Mine, and now has parlkit.DQN" in capsys.readouterr().err
    assert "Resuming" in run_python("mine.py", "--resume", "--logdir", "run", "--steps", 80)[1]


def test_a_subclass_that_changes_the_wiring_is_not_taken_for_its_parent():
    class Tanh(DQNSettings):
        def make_model(self, spaces):
            return self.build_model(models.QModel, spaces, activation="tanh")

    class Wider(DQNSettings):
        hidden = (32,)

    run = train(Tanh)
    with pytest.raises(UsageError, match="your own algorithm, tanh"):
        parlkit.load(run)
    assert_same_weights(parlkit.load(run, algorithm=Tanh), run.agent)
    assert Wider.algorithm == "dqn"


def test_plain_python_declares_settings_and_defaults(capsys):
    class Mine(DQNSettings):  # no decorator
        n_step = 2  # CartPole's preset has 5
        lr: float = 0.25
        bonus: float = 1.5
        kind: "Literal[1, 2]" = setting(1, "which")

    class Slow(DQNSettings):
        gamma = 0.5

    class Both(Mine, Slow):
        pass

    settings = cli.parse_settings(Both, ["--env", "CartPole-v1", "--bonus", "2", "--kind", "2"])
    assert (settings.n_step, settings.lr, settings.bonus, settings.kind, settings.gamma) == (2, 0.25, 2.0, 2, 0.5)
    assert settings.dueling and not capsys.readouterr().err  # the rest of the preset holds
    with pytest.raises(UsageError, match="--lr must be above 0 and at most 1"):
        Mine(lr=2)


def test_slips_in_a_recipe_are_named(capsys):
    class Slips(DQNSettings):
        learning_rate = 0.1

        def make_algoritm(self, model, spaces):
            pass

    err = capsys.readouterr().err
    assert "Slips.learning_rate is not a setting" in err and "Did you mean make_algorithm?" in err
    for body, fault in [
        ({"presets": {"default": {"gama": 0.5}}}, "preset default of dqn has no setting 'gama'"),
        ({"__annotations__": {"size": int}}, "Give size of Mine one"),
        ({"__annotations__": {"where": Path}, "where": Path()}, "Give it one of bool, int"),
    ]:
        with pytest.raises(UsageError, match=fault):
            parlkit.train(type("Mine", (DQNSettings,), body), preset="default")
    with pytest.raises(UsageError, match="DQN is not a recipe"):
        parlkit.train(DQN)
    with pytest.raises(UsageError, match="has no make_algorithm"):
        parlkit.train(recipes.QRecipe)


class Regression(parlkit.Algorithm):
    """It inherits from none of the learners: Q fits the n-step reward."""

    gamma = 0.9

    def __init__(self, model, lr):
        super().__init__(model)
        self.optimizer = engine.Adam(lr)
        self.step, self.act = engine.minimize(self.loss, model.parameters(), self.optimizer), engine.function(model)

    def loss(self, obs, action, reward):
        return (losses.at_action(self.model(obs), action) - reward).square().mean()

    def update(self, batch):
        return {"misfit": self.step(batch.obs, batch.action, batch.reward), "count": np.float32(2)}

    def q_values(self, obs):
        return self.model(obs)

    def output_shape(self, actions):
        return "batch", actions

    def sync_target(self):
        pass


class Wiring(groups.Optimizer, groups.Network, groups.Normalization):
    critic: str | None = setting(None, "more code of the user's", code=True)

    def make_model(self, spaces):
        return self.build_model(self.code_of("critic") or models.QModel, spaces)

    def make_algorithm(self, model, spaces):
        return Regression(model, self.make_lr())

    def make_agent(self, algorithm, spaces, memory):
        return agents.QAgent(algorithm, spaces, memory=memory, **self.agent_options())


@dataclass(frozen=True, kw_only=True)
class Online(Wiring, groups.Replay, recipes.OnlineRecipe):
    algorithm = "regression"


class Offline(Wiring, recipes.OfflineRecipe):
    pass


@pytest.mark.parametrize("recipe", [Online, Offline])
def test_a_recipe_made_of_groups_trains_resumes_loads_and_exports(recipe):
    own = {"steps": 100, "warmup": 20} if recipe is Online else {"updates": 100, "data": log_play("CartPole-v1")}
    own |= {"critic": models.QModel, "final_episodes": 1, "quiet": True}
    whole = parlkit.train(recipe, "CartPole-v1", **own)
    parlkit.train(recipe, "CartPole-v1", logdir="run", hooks=[StopAt(60)], **own)
    with pytest.raises(UsageError, match="Give --critic again"):
        parlkit.train(recipe, logdir="run", resume=True)
    parlkit.train(recipe, logdir="run", resume=True, critic=models.QModel, quiet=True)
    with pytest.raises(UsageError, match="name it with --critic"):
        parlkit.load("run", algorithm=recipe)
    assert_same_weights(parlkit.load("run", algorithm=recipe, critic=models.QModel), whole.agent)
    row = read_metrics(whole.path / "metrics.csv")[-1]
    assert row["train/misfit"] > 0 and row["train/count"] == 2
    assert parlkit.export("run", "policy", "paddle", algorithm=recipe, critic=models.QModel)


class Gaussian(ActorCriticLearner):
    gaussian = True

    def critic_loss(self, obs, action, reward):
        return losses.critic_regression([self.model.value(obs, action)], reward, None)

    def actor_loss(self, obs):
        return -self.model.value(obs, self.action(obs)).mean()

    def update(self, batch):
        loss, q, error = self.critic_step(*batch[:3])
        return ActorCriticStats(loss.item(), q.item(), error, self.actor_step(batch.obs).item())


def test_any_gaussian_policy_is_sampled_when_it_explores():
    model = models.ActorCritic(3, 1, (), gaussian=True)
    weights = {name: 0 * array for name, array in model.get_weights().items()}
    model.set_weights(weights | {"actor.head.bias": [0.2], "actor.log_std_head.bias": [np.log(0.5)]})
    algorithm = Gaussian(model, 0.9, 0.1, engine.Adam(), engine.Adam(), "auto")
    agent = agents.ContinuousAgent(algorithm, parlkit.envs.EnvSource("Pendulum-v1").spaces, seed=0)
    drawn = np.arctanh(agent.act(np.zeros((4000, 3)), explore=True) / 2)
    assert (drawn.mean(), drawn.std()) == pytest.approx((0.2, 0.5), abs=0.02)
    assert agent.predict(np.zeros(3)) == pytest.approx(2 * np.tanh(0.2))


def with_extras(recipe, cls, **extras):
    """The recipe, with an algorithm whose losses return these too."""

    def longer(name):
        def loss(self, *inputs):
            outputs = getattr(cls, name)(self, *inputs)
            return *(outputs if isinstance(outputs, tuple) else [outputs]), extras[name](inputs[0])

        return loss

    mine = type("Mine", (cls,), {name: longer(name) for name in extras})

    class Extras(recipe):
        def make_algorithm(self, model, spaces):
            return mine(model, engine=self.make_engine())

    return Extras


def seven(obs):
    return paddle.full_like(obs, 7)


@pytest.mark.parametrize("mode", ["compiled", "eager"])
@pytest.mark.parametrize(
    ("recipe", "cls", "extras", "curves"),
    [
        (DQNSettings, DQN, {"loss": seven}, ["extra_1"]),
        (DQNSettings, DQN, {"loss": lambda obs: {"a": seven(obs), "b": seven(obs).max()}}, ["a", "b"]),
        (recipes.HDQNSettings, DQN, {"loss": lambda obs: {"a": seven(obs)}}, ["meta_a", "controller_a"]),
        (recipes.DDPGSettings, DDPG, {"actor_loss": lambda obs: {"entropy": seven(obs)}}, ["entropy"]),
        (recipes.TD3Settings, TD3, {"critic_loss": seven, "actor_loss": seven}, ["extra_1", "actor_extra_1"]),
        (recipes.SACSettings, SAC, {"critic_loss": seven}, ["extra_1"]),
    ],
)
def test_further_outputs_of_a_loss_become_curves(recipe, cls, extras, curves, mode):
    env = "CartPole-v1" if cls is DQN else "Pendulum-v1"
    run = train(with_extras(recipe, cls, **extras), env, steps=62, update_every=4, updates_per_round=2, engine=mode)
    row = read_metrics(run.path / "metrics.csv")[-1]
    assert [row[f"train/{name}"] for name in curves] == [7] * len(curves) and run.result["engine"] == mode


@pytest.mark.parametrize(("name", "fault"), [("q", "algorithm's own statistics"), ("my loss", "can't be named")])
def test_a_statistic_with_an_unusable_name_is_refused(name, fault):
    with pytest.raises(UsageError, match=fault):
        train(with_extras(DQNSettings, DQN, loss=lambda obs: {name: seven(obs)}), engine="eager")


def test_settings_are_plain_data():
    settings = recipes.resolve(DQNSettings, {"model": models.QModel, "env": lambda: gymnasium.make("CartPole-v1")})
    assert DQNSettings(**json.loads(json.dumps(vars(settings)))) == pickle.loads(pickle.dumps(settings)) == settings
    assert copy.deepcopy(settings) == settings and copy.copy(settings).code_of("model") is models.QModel


def test_a_recipes_own_default_beats_the_presets_that_it_inherits_however_it_is_written():
    class OneStep:
        n_step = 1

    class Mixed(OneStep, DQNSettings):
        pass

    class Extended(DQNSettings):
        n_step = 1
        presets = DQNSettings.presets | {"Acrobot-v1": {"n_step": 7}}

    steps = [recipes.resolve(cls, {"preset": "atari"}).n_step for cls in (DQNSettings, Mixed, Extended)]
    assert steps == [3, 1, 1] and recipes.resolve(Extended, {"env": "Acrobot-v1"}).n_step == 7


def test_a_recipes_own_model_is_seeded_and_need_not_be_named_again():
    class Builds(DQNSettings):
        def make_model(self, spaces):
            return Net(spaces.obs_dim, spaces.act_dim)

    class Names(DQNSettings):
        algorithm, model = "names", Net

    first = train(Builds, steps=2, seed=1).agent
    train(Names, steps=2, seed=1, logdir="run")
    parlkit.train(Names, logdir="run", resume=True, quiet=True)
    assert_same_weights(first, parlkit.load("run", algorithm=Names))


def test_a_network_that_a_script_built_otherwise_is_not_loaded_in_silence(capsys):
    settings = recipes.resolve(DQNSettings, {"steps": 2, "final_episodes": 1, "logdir": "run", "quiet": True})
    source = settings.make_source()
    agent = settings.make_agent(
        DQN(models.QModel(2, 3, activation="tanh")), source.spaces, settings.make_memory(source)
    )
    parlkit.training.train_online(agent, source, settings)
    parlkit.load("run")
    assert "the layers Linear, Tanh, and now has Linear, ReLU" in capsys.readouterr().err


def test_a_statistic_named_like_a_standard_curve_gets_its_own():
    run = train(with_extras(DQNSettings, DQN, loss=lambda obs: {"length": seven(obs)}), engine="eager")
    row = read_metrics(run.path / "metrics.csv")[-1]
    assert row["train/update_length"] == 7 < row["train/length"]


def test_a_recipes_own_settings_count_as_used_wherever_it_reads_them(capsys):
    class Mine(DQNSettings):
        horizon = setting(100, "sets gamma")
        late: int = 0
        never: int = 0

        def __post_init__(self):
            super().__post_init__()
            object.__setattr__(self, "gamma", 1 - 1 / self.horizon)

    class Reads(parlkit.Hook):
        def on_result(self, run):
            print(run.settings, run.settings.late)

    assert train(Mine, horizon=10, late=1, never=1, hooks=[Reads()], engine="eager").agent.alg.gamma == 0.9
    assert re.findall(r"--(\w+) has no effect", capsys.readouterr().err) == ["never"]
    with pytest.raises(UsageError, match="can't have a setting unit"):
        type("Clash", (DQNSettings,), {"__annotations__": {"unit": str}, "unit": "metres"})
