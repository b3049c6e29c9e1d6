"""A controller goes wherever a policy can, and two can be compared."""

import json
import re
from functools import partial
from pathlib import Path

import gymnasium
import numpy as np
import onnxruntime
import pytest
from gymnasium import spaces

import parlkit
from parlkit import UsageError
from parlkit.training import behaviour
from parlkit.training.evaluation import as_actor

from support.envs import Cautious, Corridor, Throttle, idle
from support.runs import needs_compiler, run_cli, short_run

THROTTLE, CAUTIOUS = "support.envs:Throttle", "support.envs:Cautious"


class Nested(gymnasium.Env):
    observation_space = spaces.Dict(level=spaces.Box(0, 1, (2,)), mode=spaces.Discrete(3))
    action_space = spaces.Dict(gear=spaces.Discrete(3, start=1), power=spaces.Box(0, 5, (2,)))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return {"mode": self.np_random.integers(3), "level": self.np_random.random(2, np.float32)}, {}

    def step(self, action):
        return self.reset()[0], float(action["gear"] + action["power"].sum()), True, False, {}


def geared(obs):
    return {"gear": 2, "power": [1, 9]}


@pytest.mark.parametrize("controller", [Cautious, Cautious()])
@pytest.mark.parametrize("env", [Throttle, lambda: gymnasium.vector.SyncVectorEnv([Throttle] * 3)])
def test_a_controller_is_reset_for_each_episode_and_has_a_state_for_each_env(controller, env):
    assert parlkit.evaluate(controller, env, 7).returns == pytest.approx([1.55] * 7)


def test_a_controller_may_have_nested_spaces_and_its_numbers_are_clipped():
    assert parlkit.evaluate(geared, Nested, 2).mean == 8
    assert str(
        parlkit.compare(geared, lambda obs: {"gear": obs["mode"] + 1, "power": obs["level"]}, Nested, report="a.html")
    )
    assert Path("a.html").read_text().count("<img") == 3


def test_a_controller_gets_the_mask_if_it_asks():
    assert parlkit.evaluate(lambda obs, mask: 2 if mask[2] else 1, Corridor, 3).success_rate == 1
    with pytest.raises(UsageError, match="the mask forbids"):
        parlkit.evaluate(lambda obs: 2, Corridor, 3)


@pytest.mark.parametrize(
    ("controller", "env"),
    [(lambda obs: None, Throttle), (lambda obs: [0, 1], Throttle), (lambda obs: 1.5, partial(Throttle, 3))],
)
def test_an_action_outside_the_space_is_explained(controller, env):
    with pytest.raises(UsageError, match="The controller gave"):
        parlkit.evaluate(controller, env)


def test_the_commands_score_log_and_estimate_a_controller(capsys):
    _, out, _ = run_cli(capsys, "eval", CAUTIOUS, "--env", THROTTLE, "--limit", "position=0.1", "--info", "hot")
    assert out.startswith("Outside the limits: position per step 0.155") and "return 1.55 " in out
    words = ["--transitions", "500", "--epsilon", "1", "--info", "position", "--out", "log.hdf5"]
    assert run_cli(capsys, "collect", CAUTIOUS, "--env", THROTTLE, *words)[0] == 0
    data = parlkit.datasets.load("log.hdf5", extras=["position"])
    np.testing.assert_allclose(data.extras["position"], data.reward)
    assert parlkit.recipes.estimate(Cautious, data, gamma=0.5, updates=1_500).value == pytest.approx(0.26, abs=0.06)
    assert "doesn't know its env" in run_cli(capsys, "eval", CAUTIOUS)[2]
    assert "no network to export" in run_cli(capsys, "export", CAUTIOUS, "--out", "a.onnx")[2]


def test_a_comparison_pairs_the_episodes():
    def at(offset):
        return lambda obs: obs[0] + offset

    found = parlkit.compare(at(0.01), at(-0.02), Throttle, episode_limit={"hot": 3}, info=["position"])
    gain, hot, position = found.differences
    assert [gain.first - gain.second, gain.low, gain.high] == pytest.approx([0.3] * 3, abs=1e-5)
    assert found.evaluations[0].std > 0.1, "or pairing would show nothing"
    assert hot == ("hot per episode", 10, 0, 10, 10, 3) and position.low == pytest.approx(0.03, abs=1e-5)
    assert "(first) breaks the limit on hot per episode" in str(found) and "(first) has the higher return" in str(found)


def test_the_interval_of_a_difference_has_the_width_of_its_standard_error():
    found = parlkit.compare(lambda obs: obs[0], lambda obs: 0.625, Throttle, 200)
    gain, error = found.differences[0], 0.15 * (10 / 12) ** 0.5 / 200**0.5
    assert gain.high - gain.low == pytest.approx(2 * 1.96 * error, rel=0.15) and "neither" in found.verdict()


def test_a_report_is_one_page_in_which_users_text_stays_text(capsys):
    run = short_run(Throttle, "td3", limit={"hot": 0.1}, logdir="<b>$_$")
    status, out, err = run_cli(capsys, "eval", run.path, "--against", CAUTIOUS, "--env", THROTTLE, "--report", "r.html")
    assert status == 0 and "hot per step" in out and "warning" not in err, err
    page = Path("r.html").read_text()
    assert "&lt;b&gt;$_$" in page and "<b>" not in page and "<script" not in page
    assert [link[:10] for link in re.findall(r'(?:src|href)="(.*?)"', page)] == ["data:image"] * 3


def test_runs_of_different_algorithms_are_compared_on_the_firsts_env():
    first, second = short_run(algorithm="dqn"), short_run("CartPole-v1", "ppo")
    found = parlkit.compare(first, second.path, episodes=4, report="r.html")
    assert [each.returns for each in found.evaluations] == [
        parlkit.evaluate(run, "CartPole-v1", 4).returns for run in (first, second)
    ]


def test_a_response_varies_one_input_and_resets_the_state():
    layout = parlkit.Spaces.of(Nested())
    observations = {"level": np.random.default_rng(0).random((50, 2), np.float32), "mode": np.arange(50) % 3}
    actor = as_actor(lambda obs: {"gear": obs["mode"] + 1, "power": 2 * obs["level"]}, layout)
    inputs = behaviour.inputs_of(layout, ())
    assert [each.name for each in inputs] == ["obs.level[0]", "obs.level[1]", "obs.mode"]
    values, actions = behaviour.response(actor, observations, None, inputs[1])
    np.testing.assert_allclose(actions[..., 2], np.broadcast_to(2 * values[:, None], actions.shape[:2]))
    assert not np.ptp(actions[..., 1], axis=0).any() and np.ptp(actions[0, :, 1])
    layout = parlkit.Spaces.of(Throttle())
    varied = behaviour.inputs_of(layout, ())[0]
    assert behaviour.response(as_actor(Cautious, layout), np.eye(9, 1), None, varied)[1] == pytest.approx(0.11)


@pytest.mark.parametrize(
    ("words", "fault"),
    [("--report r.html", "Add --against"), ("--against support.envs:idle --report r.pdf", "an .html file")],
)
def test_a_mistake_in_a_comparison_is_explained(capsys, words, fault):
    status, _, err = run_cli(capsys, "eval", CAUTIOUS, "--env", THROTTLE, *words.split())
    assert status == 2 and fault in err


@needs_compiler
def test_an_exports_metadata_names_its_inputs_its_outputs_and_their_ranges():
    run = short_run(Throttle, "td3", controller=idle)
    (path,) = parlkit.export(run, "policy.onnx")
    about = onnxruntime.InferenceSession(path).get_modelmeta().custom_metadata_map
    box = {"type": "Box", "shape": [1], "dtype": "float32", "low": 0, "high": 1}
    assert json.loads(about["inputs"]) == {"obs": box | {"columns": ["threshold"]}}
    assert json.loads(about["outputs"]) == {"action": box}
    assert f"inputs: {about['inputs']}\n" in parlkit.export(run, "policy", "paddle")[-1].read_text()
