"""bfloat16 products in large layers."""

import json

import numpy as np
import paddle
import pytest

import parlkit
from parlkit import engine
from parlkit.engine import SGD, Engine
from parlkit.engine.onednn import stages
from parlkit.models import QModel
from parlkit.recipes import DQNSettings, SACSettings, resolve

from support.runs import assert_same_weights, needs_onednn, short_run

pytestmark = needs_onednn
needs_bfloat16 = pytest.mark.skipif(not engine.has_bfloat16(), reason="this CPU has no bfloat16 instructions")
WIDE = {"hidden": (256, 256), "batch_size": 128, "steps": 120, "eval_every": 0, "final_episodes": 1}


def claim_bfloat16(monkeypatch, claimed):
    for module in "engine", "engine.onednn.library", "training.choices":
        monkeypatch.setattr(f"parlkit.{module}.has_bfloat16", lambda: claimed)


@pytest.fixture
def halves(monkeypatch):
    """For each product that is compiled in bfloat16, its kind and its result's shape."""
    found, build = [], stages._kernels

    def noted(node, values, scratch):
        if node.attributes.get("half"):
            found.append((node.kind, values[node.writes[0]].shape))
        return build(node, values, scratch)

    monkeypatch.setattr(stages, "_kernels", noted)
    return found


def gradient_of(obs, precision):
    paddle.seed(0)
    model, optimizer = QModel(obs, 100, (128, 128)), SGD(1e-9)
    step = Engine("compiled", precision=precision).minimize(
        lambda x: model(x).square().mean(), model.parameters(), optimizer
    )
    step(np.random.default_rng(0).normal(size=(256, *np.atleast_1d(obs))))
    return optimizer.get_state()["velocity"]


@needs_bfloat16
@pytest.mark.parametrize("obs", [8, (4, 28, 28)])
def test_its_gradient_is_that_of_float32_but_for_rounding(obs, halves):
    exact, rounded = gradient_of(obs, "float32"), gradient_of(obs, "bfloat16")
    assert 1e-5 < np.linalg.norm(rounded - exact) / np.linalg.norm(exact) < 0.05
    assert ("dense", (256, 128)) in halves and ("dense", (256, 100)) not in halves  # the head's values
    assert obs == 8 or {kind for kind, _ in halves} > {"dense", "convolution", "image_grad", "filter_grad"}


@needs_bfloat16
def test_acting_is_in_float32(halves):
    Engine("compiled", precision="bfloat16").function(QModel(8, 3, (256, 256)))(np.ones((256, 8)))
    assert not halves


@needs_bfloat16
def test_an_audit_refuses_a_result_that_rounding_has_ruined():
    first, second = paddle.nn.Linear(256, 256), paddle.nn.Linear(256, 256)

    def loss(x):  # a small difference between large numbers
        return second(first(1e4 + x) - first(1e4 + 0 * x)).square().mean()

    step = Engine("auto", precision="bfloat16").minimize(loss, second.parameters(), SGD(1e-9))
    x = np.random.default_rng(0).normal(size=(256, 256))
    assert step(x) == pytest.approx(loss(paddle.to_tensor(x, "float32")).item(), rel=1e-2)


@pytest.mark.parametrize(
    ("recipe", "given", "expected"),
    [
        (DQNSettings, {"env": "ALE/Pong-v5"}, "bfloat16"),
        (DQNSettings, {"env": "ALE/Pong-v5", "model": "support.models:Net"}, "float32"),
        (DQNSettings, {"env": "CartPole-v1"}, "float32"),
        (SACSettings, {"hidden": (256, 256)}, "bfloat16"),
        (SACSettings, {"hidden": (256, 256), "precision": "float32"}, "float32"),
        (SACSettings, {"preset": "reference"}, "float32"),
        (SACSettings, {}, "float32"),
    ],
)
def test_auto_keeps_to_the_runs_that_were_measured_and_to_a_cpu_that_has_it(recipe, given, expected, monkeypatch):
    claim_bfloat16(monkeypatch, True)
    assert resolve(recipe, given).precision == expected
    claim_bfloat16(monkeypatch, False)
    assert resolve(recipe, given).precision == "float32"


@needs_bfloat16
def test_a_run_records_it_and_resumes_exactly_or_says_that_the_cpu_lacks_it(halves, monkeypatch, caplog):
    options = WIDE | {"lr_schedule": "constant"}
    whole = short_run(algorithm="sac", **options)
    assert halves and json.loads((whole.path / "config.json").read_text())["settings"]["precision"] == "bfloat16"
    assert whole.agent.engine == "compiled"
    resumed = parlkit.train(short_run(algorithm="sac", **options | {"steps": 80}), steps=120)
    assert_same_weights(resumed.agent, whole.agent)

    claim_bfloat16(monkeypatch, False)
    halves.clear()
    parlkit.train(resumed, steps=130)
    assert not halves and "bfloat16, which this machine lacks" in caplog.text
