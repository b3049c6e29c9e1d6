"""Audits catch what guards and the first call miss, and change nothing when all is well."""

import numpy as np
import paddle
import pytest

from parlkit.engine import Adam, Engine, eager, variant
from parlkit.engine.onnx.ops import TABLE
from parlkit.errors import RunError

from support.engines import in_a_round
from support.models import Net, WithBatchNorm
from support.runs import needs_compiler

pytestmark = needs_compiler
X = np.random.default_rng(0).uniform(0.1, 1, size=(5, 4)).astype(np.float32)


@pytest.fixture
def eager_calls(monkeypatch):
    calls, run = [], eager.Eager.__call__
    monkeypatch.setattr(eager.Eager, "__call__", lambda *arguments: calls.append(1) or run(*arguments))
    return calls


def minimize(mode, loss, model=Net):
    paddle.seed(0)
    model = model()
    return model, Engine(mode).minimize(lambda x: loss(model, x), model.parameters(), Adam(0.01))


def test_audits_come_at_counts_that_grow_apart(eager_calls):
    function, audited = Engine("compiled").function(lambda x: 2 * x), []
    for call in range(1, 300):
        function(X)
        audited += [call] * len(eager_calls)
        eager_calls.clear()
    assert audited == [1, 4, 16, 64, 256]


@pytest.mark.parametrize("skipping", [False, True])
@pytest.mark.parametrize("mode", ["auto", "compiled"])
def test_a_failed_audit_falls_back_and_names_the_updates(mode, skipping, monkeypatch, capsys):
    monkeypatch.setitem(TABLE, "abs", lambda x: x)  # right for as long as the inputs are positive
    _, step = minimize(mode, lambda model, x: (model(x).mean(), x.abs()))
    calls = [X] * 10 + [-X] * 10
    results = in_a_round(step, calls) if skipping else list(map(step, calls))
    assert [bool((size > 0).all()) for _, size in results] == [True] * 10 + [False] * 5 + [True] * 5
    (line,) = capsys.readouterr().err.splitlines()
    assert "updates 5 to 15 may have differed" in line and f"{__file__}:" in line
    assert not step.compiled and step.optimizer.updates == 20


def test_a_function_names_the_calls(monkeypatch, capsys):
    monkeypatch.setitem(TABLE, "abs", lambda x: x)
    function = Engine().function(paddle.abs)
    results = [function(x) for x in (X, X, X, -X, -X)]
    np.testing.assert_array_equal(results, [X] * 5)
    assert "calls 2 to 3 may have differed" in capsys.readouterr().err


def test_an_output_that_is_not_finite_is_audited_at_once(monkeypatch):
    monkeypatch.setitem(TABLE, "abs", lambda x: (x * x.op("Sqrt")) / x.op("Sqrt"))
    function = Engine().function(paddle.abs)
    function(X)
    np.testing.assert_array_equal(function(-X), X)
    assert not function.compiled


def test_a_gradient_that_is_not_finite_is_audited_at_once(monkeypatch):
    monkeypatch.setitem(TABLE, "abs_grad", lambda x, out_grad: out_grad * x.op("Sqrt") / x.op("Sqrt"))

    def train(mode):
        model, step = minimize(mode, lambda model, x: (x * (model(x).square().mean() + 1)).abs().sum(), WithBatchNorm)
        in_a_round(step, [X, X, -X])
        return model.get_weights()

    compiled, expected = train("auto"), train("eager")
    for name in "norm._variance", "second.weight":
        # A weight may be near 0, so its tolerance is a thousandth of the step that a lost update would cost.
        np.testing.assert_allclose(compiled[name], expected[name], rtol=1e-4, atol=1e-5)


def test_eagers_own_infinities_are_no_fault_and_stop_being_audited(eager_calls, capsys):
    function = Engine("compiled").function(lambda x: paddle.where(x > 0.5, x, paddle.full_like(x, -np.inf)))
    for _ in range(50):
        np.testing.assert_array_equal(function(X), np.where(X > 0.5, X, -np.inf))
    assert function.compiled and not capsys.readouterr().err
    assert len(eager_calls) == 1 + variant.INFINITE_AUDITS


def test_one_bad_batch_doesnt_end_compiling():
    _, step = minimize(
        "compiled", lambda model, x: model(paddle.nn.functional.relu(x)).mean() + x.mean() * model(x).mean()
    )
    step(X)
    with pytest.raises(RunError, match="not finite"):
        step(X * np.nan)
    step(X)
    assert step.compiled


def test_a_near_tie_that_rounding_decides_is_no_fault(monkeypatch, capsys):
    monkeypatch.setitem(TABLE, "abs", lambda x: x * (1 + 1e-6))
    function = Engine("compiled").function(lambda x: paddle.stack([x[0], x[1].abs()]).argmax(0))
    for x in [X] * 3 + [X[[0] * 5]] * 2:
        function(x)
    assert function.compiled and not capsys.readouterr().err


class Restless(WithBatchNorm):
    def forward(self, obs):
        return super().forward(paddle.nn.functional.dropout(obs, 0.2))


def test_an_audit_changes_no_weight_buffer_or_draw(monkeypatch):
    def train(growth):
        monkeypatch.setattr(variant, "AUDIT_GROWTH", growth)
        model, step = minimize("compiled", lambda model, x: model(x).square().mean(), Restless)
        return [step(X) for _ in range(20)], dict(model.get_weights()), paddle.rand([1]).item()

    np.testing.assert_equal(train(2), train(1000))
