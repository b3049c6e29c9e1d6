import json
import math
import re
import sys
from pathlib import Path

import gymnasium
import numpy as np
import pytest

import parlkit
from parlkit import UsageError, recipes
from parlkit.recipes import DQNSettings, resolve
from parlkit.recipes.registry import BUILT_IN
from parlkit.replay import FrameMemory

from support.logs import log_play
from support.runs import AUTO, ROOT, StopAt, assert_same_weights


@pytest.mark.parametrize(("algorithm", "name"), [(a, name) for a, cls in BUILT_IN.items() for name in cls.presets])
def test_every_preset_is_valid(algorithm, name):
    data = {"data": log_play("CartPole-v1", steps=9)} if BUILT_IN[algorithm].unit == "updates" else {}
    env = {"env": "mpe2.simple_v3:parallel_env"} if algorithm in ("mappo", "qmix") else {}  # theirs needs Python 3.11
    assert recipes.resolve(BUILT_IN[algorithm], {"preset": name} | data | env).preset == name


@pytest.mark.parametrize(
    ("env", "preset"),
    [("Acrobot-v1", "Acrobot-v1"), ("CartPole", "CartPole-v1"), ("Blackjack-v1", "tabular"), ("ALE/Qbert-v5", "atari")],
)
def test_the_env_or_its_kind_picks_the_preset(env, preset):
    assert recipes.resolve(recipes.DQNSettings, {"env": env}).preset == preset


def test_a_misspelt_setting_is_named():
    with pytest.raises(UsageError, match=r"no setting 'gama'\. Did you mean gamma"):
        parlkit.train("dqn", gama=0.5)


def weight_shapes(run):
    return [weight.shape for name, weight in run.agent.get_weights().items() if name.endswith("weight")]


def test_the_dqn_reference_is_paddles_example():
    run = parlkit.train("dqn", preset="reference", steps=1400, final_episodes=1, quiet=True)
    assert weight_shapes(run) == [(2, 256), (256, 128), (128, 3)]
    assert [type(layer).__name__ for layer in run.agent.alg.model.torso][1::2] == ["ReLU", "Tanh"]
    assert run.agent.exploration.epsilon == pytest.approx(1 - 1400e-6) and run.result["updates"] == 99


def test_the_pong_reference_builds_the_wide_network_and_updates_it():
    limits = {"steps": 208, "eval_every": 0, "stop_value": None, "final_episodes": 1, "eval_max_steps": 5}
    run = parlkit.train("qrdqn", preset="reference", updates_per_round=1, batch_size=4, quiet=True, **limits)
    convolutions = [(128, 4, 8, 8), (128, 128, 4, 4), (512, 128, 3, 3)]
    assert weight_shapes(run) == [*convolutions, (512 * 7 * 7, 512), (512, 512), (512, 6 * 64)]
    assert run.agent.exploration.epsilon == pytest.approx(0.05 + 0.95 * math.exp(-208 / 250_000))
    assert (run.result["updates"], run.result["engine"]) == (2, AUTO)


@pytest.mark.parametrize("algorithm", ["dqn", "qrdqn"])
def test_atari_trains_on_a_frame_memory_and_resumes_exactly(algorithm, capsys):
    settings = {"steps": 900, "warmup": 700, "num_envs": 2, "eval_every": 0, "final_episodes": 1, "eval_max_steps": 20}
    settings["mem_size"] = 100_000
    whole = parlkit.train(algorithm, "ALE/Breakout-v5", quiet=True, **settings)
    assert "The replay memory will take 0.19 GB" in capsys.readouterr().err
    parlkit.train(algorithm, "ALE/Breakout-v5", logdir="run", hooks=[StopAt(780)], quiet=True, **settings)
    assert_same_weights(parlkit.train(algorithm, logdir="run", resume=True, quiet=True).agent, whole.agent)
    assert isinstance(whole.agent.memory, FrameMemory) and whole.result["engine"] == AUTO


def test_the_fetch_reference_updates_40_times_after_each_episode():
    run = parlkit.train("ddpg", preset="reference", steps=101, final_episodes=1, eval_every=0, video="none", quiet=True)
    assert weight_shapes(run) == [(31, 256), *[(256, 256)] * 2, (256, 4), (35, 256), *[(256, 256)] * 2, (256, 1)]
    assert run.result["updates"] == 80 and run.agent.memory.strategy == "future"


def test_a_robot_without_its_extra_names_the_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "gymnasium_robotics", None)
    monkeypatch.delitem(gymnasium.registry, "FetchSlide-v4", raising=False)
    with pytest.raises(UsageError, match=r'pip install "\.\[robotics\]"'):
        parlkit.train("ddpg", "FetchSlide-v4")


@pytest.mark.parametrize(("gamma", "clip"), [(0.98, (-50, 0)), (0.99, (-100, 0)), (1, ())])
def test_a_presets_target_clip_follows_gamma(gamma, clip):
    assert recipes.resolve(recipes.DDPGSettings, {"preset": "reference", "gamma": gamma}).target_clip == clip


@pytest.mark.parametrize("algorithm", ["dqn", "qrdqn", "hdqn", "ddpg", "td3", "sac"])
def test_a_reference_preset_has_nothing_that_its_paper_lacks(algorithm):
    settings = vars(recipes.resolve(BUILT_IN[algorithm], {"preset": "reference"}))
    assert (settings["normalize_values"], settings["layer_norm"]) == (False, False)
    assert (settings.get("dueling", False), settings.get("warmup_hold", 1), settings.get("bins", 0)) == (False, 1, 0)


@pytest.mark.parametrize(("steps", "warmup"), [(4_000, 1_000), (40_000, 2_000), (600_000, 5_000)])
def test_a_short_run_on_a_goal_env_has_a_short_warm_up(steps, warmup):
    assert recipes.resolve(recipes.SACSettings, {"preset": "goal", "steps": steps}).warmup == warmup


@pytest.mark.parametrize("algorithm", BUILT_IN)
def test_an_envs_own_preset_sets_only_the_runs_length_and_its_logging(algorithm):
    presets, length = (
        BUILT_IN[algorithm].presets,
        {"steps", "eval_every", "eval_episodes", "final_episodes", "log_every"},
    )
    kinds = [presets[name] for name in ("default", "goal") if name in presets]
    for name in [name for name in presets if re.search(r"-v\d+$", name) and name != "MountainCar-v0"]:
        rest = [{key: each[key] for key in each.keys() - length} for each in (presets[name], *kinds)]
        assert rest[0] in rest[1:], name


@pytest.mark.parametrize("path", sorted((ROOT / "examples").rglob("*.toml")), ids=lambda path: path.name)
def test_an_examples_file_of_settings_is_valid(path):
    assert recipes.resolve(BUILT_IN[path.parent.name], {"config": path}).algorithm == path.parent.name


@pytest.mark.parametrize(("steps", "warmup"), [(15_000, 1_000), (50_000, 2_500), (1_000_000, 5_000)])
def test_sac_warms_up_for_a_twentieth_of_a_short_run(steps, warmup):
    assert recipes.resolve(recipes.SACSettings, {"preset": "default", "steps": steps}).warmup == warmup


def test_scalar_critics_get_the_settings_that_suit_them():
    class Own(recipes.SACSettings):
        def make_algorithm(self, model, spaces):
            raise NotImplementedError

    def chosen(recipe=recipes.SACSettings, **given):
        settings = recipes.resolve(recipe, {"env": "Pendulum-v1", **given})
        return settings.bins, settings.n_step, settings.tau, settings.policy_freq, settings.normalize

    own_model = {"model": "parlkit.models:ActorCritic"}
    assert chosen() == chosen(**own_model, bins=51) == chosen(Own, bins=51) == (51, 3, 0.04, 2, "sparse")
    assert chosen(bins=0) == chosen(**own_model) == chosen(Own) == chosen(preset="scalar") == (0, 1, 0.005, 1, "auto")
    assert chosen(bins=0, tau=0.1)[2] == 0.1
    assert chosen(preset="goal") == (0, 2, 0.01, 1, "robust")


@pytest.mark.parametrize("recipe", [recipes.DDPGSettings, recipes.SACSettings])
def test_noise_is_correlated_only_with_categorical_critics_that_start_from_nothing(recipe):
    changes = {}, {"bins": 0}, {"preset": "reference"}, {"preset": "goal"}, {"data": ["log.csv"]}
    kinds = [recipes.resolve(recipe, {"env": "Pendulum-v1"} | each).noise_kind for each in changes]
    assert kinds == ["ou", *["gaussian"] * 4]


def test_categorical_critics_get_a_warm_up_that_repeats_actions_only_if_there_is_one():
    givens = [{"env": "Pendulum-v1"}, *({"env": "Hopper-v5"} | each for each in ({}, {"warmup_hold": 9}, {"bins": 0}))]
    assert [recipes.resolve(recipes.SACSettings, given).warmup_hold for given in givens] == [40, 1, 9, 40]


@pytest.mark.parametrize("recipe", [recipes.DDPGSettings, recipes.TD3Settings, recipes.SACSettings])
def test_the_actor_critics_share_their_defaults_and_a_subclass_keeps_its_own(recipe):
    class Own(recipe):
        presets = {"default": {}}  # noqa: RUF012
        lr: float = 2e-3
        warmup_hold: int = 7

    def chosen(cls, **given):
        settings = recipes.resolve(cls, {"env": "Hopper-v5", **given})
        return settings.bins, settings.n_step, settings.lr, settings.warmup_hold

    assert chosen(recipe) == (51, 3, 2e-3, 1) and chosen(recipe, bins=0) == (0, 1, 1e-3, 40)
    assert chosen(Own) == (51, 3, 2e-3, 7) and chosen(Own, bins=0) == (0, 1, 2e-3, 7)


@pytest.mark.parametrize(("limit", "gamma"), [(20, 0.96), (100, 0.98), (10_000, 0.995)])
def test_the_goal_preset_looks_ahead_for_half_of_the_time_limit(limit, gamma):
    given = {"env": "PointMaze_UMaze-v3", "env_kwargs": {"max_episode_steps": limit}}
    assert recipes.resolve(recipes.DDPGSettings, given).gamma == gamma
    assert recipes.resolve(recipes.DDPGSettings, given | {"gamma": 0.9}).gamma == 0.9


def test_a_classic_control_or_box2d_preset_has_a_published_result_or_only_sets_the_length():
    results = (ROOT / "docs/results/control.md").read_text()
    tuned = [
        (algorithm, name)
        for algorithm, cls in BUILT_IN.items()
        for name, preset in cls.presets.items()
        if name in gymnasium.registry and re.search("classic_control|box2d", str(gymnasium.spec(name).entry_point))
        if preset.keys() - {"steps"}
    ]
    assert tuned and all(re.search(rf"\| {env} \| {algorithm}(, preset)? \|", results) for algorithm, env in tuned)


def test_a_model_of_ones_own_gets_the_achieved_goal_as_it_is():
    class Own(recipes.DDPGSettings):
        def make_model(self, spaces):
            raise NotImplementedError

    def offset(recipe, **given):
        return recipes.resolve(recipe, {"env": "FetchReach-v4", **given}).goal_offset

    assert offset(recipes.DDPGSettings) and offset(
        recipes.DDPGSettings, model="parlkit.models:ActorCritic", goal_offset=True
    )
    assert not offset(recipes.DDPGSettings, model="parlkit.models:ActorCritic") and not offset(Own)


@pytest.mark.parametrize(("preset", "discount"), [("default", 0.99), ("reference", 0)])
def test_only_dqns_reference_takes_a_time_limit_for_a_terminal(preset, discount):
    settings = {"steps": 200, "n_step": 1, "final_episodes": 1, "quiet": True}
    memory = parlkit.train("dqn", "MountainCar-v0", preset=preset, **settings).agent.memory
    assert memory.get(np.array([198, 199]), 0.99).discount == pytest.approx([0.99, discount])


def test_practice_is_not_offered_with_actors_and_a_run_that_resumes_with_them_goes_on_without_it():
    given = {"env": "Pendulum-v1", "preset": "goal"}
    assert [recipes.resolve(recipes.DDPGSettings, given | {"actors": n}).practice for n in (0, 2)] == [0.5, 0]
    with pytest.raises(UsageError, match="Give --practice 0"):
        recipes.resolve(recipes.DDPGSettings, given | {"actors": 2, "practice": 0.5})
    Path("run").mkdir()
    for then, now in [({"actors": 2}, {}), ({}, {"actors": 2})]:
        saved = {"version": 2, "algorithm": "ddpg", "spaces": {}, "settings": given | then | {"practice": 0.5}}
        Path("run/config.json").write_text(json.dumps(saved))
        assert recipes.resolve(recipes.DDPGSettings, {"logdir": "run", "resume": True} | now).practice == 0


def test_the_atari_preset_gives_bins_only_to_the_built_in_model_and_loss():
    class Own(DQNSettings):
        def make_algorithm(self, model, spaces):
            return super().make_algorithm(model, spaces)

    pong = {"env": "ALE/Pong-v5"}
    assert resolve(DQNSettings, pong).bins == resolve(Own, pong | {"bins": 51}).bins == 51
    assert resolve(Own, pong).bins == resolve(DQNSettings, pong | {"model": "support.models:Net"}).bins == 0
