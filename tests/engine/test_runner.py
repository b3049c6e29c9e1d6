"""What the engine keeps true, whichever way it runs a function."""

import collections
import copy
import functools
import gc
import inspect
import signal
import types

import numpy as np
import paddle
import pytest
from paddle import nn

from parlkit import UsageError, engine
from parlkit.engine import Adam, Engine
from parlkit.errors import RunError

from support.models import Branching, Net, WithBatchNorm, WithDropout
from support.runs import AUTO, COMPILES, needs_compiler

X = np.random.default_rng(0).normal(size=(5, 4)).astype(np.float32)
COMPILED = Engine(AUTO)


def eagerly(fn, x=X):
    return fn(paddle.to_tensor(x)).numpy()


def assert_follows(function, fn, x=X):
    np.testing.assert_allclose(function(x), eagerly(fn, x), rtol=1e-5, atol=1e-6)


def test_a_function_takes_arrays_tensors_and_none_and_returns_what_it_returned():
    function = COMPILED.function(lambda x, y, z: (x + y.astype("float32"), x.sum()) if z is None else x)
    total, scalar = function(X.astype(np.float64), paddle.ones([4], "int32"), None)
    np.testing.assert_allclose(total, X + 1)
    assert scalar.shape == () and function.compiled == COMPILES


def test_results_are_not_overwritten_by_the_next_call():
    function = COMPILED.function(lambda x: 2 * x)
    first = function(X)
    function(X + 1)
    np.testing.assert_array_equal(first, 2 * X)


@needs_compiler
def test_any_batch_size_works_and_old_graphs_make_way():
    model = Net()
    function = COMPILED.function(model)
    for size in [*range(1, 40), 1]:
        assert_follows(function, model, np.ones((size, 4), np.float32))
    assert len(function._variants) <= 32


def move_by_paddles_optimizer(model):
    model(paddle.to_tensor(X)).sum().backward()
    paddle.optimizer.SGD(0.5, model.parameters()).step()


CHANGES = {
    "set_weights": lambda model: model.set_weights(Net().get_weights()),
    "set_state_dict": lambda model: model.set_state_dict(Net().state_dict()),
    "paddle's optimizer": move_by_paddles_optimizer,
    "new memory": lambda model: paddle.randn([4, 8])._share_buffer_to(model.first.weight),
    "a round trip through float64": lambda model: (
        model.to(dtype="float64").to(dtype="float32").set_weights(Net().get_weights())
    ),
    "a new parameter": lambda model: setattr(model.second, "weight", model.create_parameter([8, 2])),
    "a new layer": lambda model: setattr(model, "second", nn.Linear(8, 2)),
    "a hook": lambda model: model.first.register_forward_post_hook(lambda layer, inputs, out: 3 * out),
}


@pytest.mark.parametrize("change", CHANGES)
@needs_compiler
def test_a_change_to_the_model_is_seen_at_the_next_call(change):
    model = Net()
    function = COMPILED.function(model)
    before = function(X)
    CHANGES[change](model)
    assert_follows(function, model)
    assert not np.allclose(function(X), before)


GAIN = 1.0


class Knobs(Net):
    def __init__(self):
        super().__init__()
        self.temperature, self.offsets, self.options = 1.0, np.zeros(2, np.float32), {"power": 1.0}

    def forward(self, obs):
        out = GAIN * super().forward(obs) / self.temperature + paddle.to_tensor(self.offsets)
        return out * self.options["power"] + (0 if self.training else 5)


@pytest.mark.parametrize("knob", ["attribute", "array", "dict", "mode", "global"])
@needs_compiler
def test_python_values_are_not_frozen_into_the_graph(knob, monkeypatch):
    model = Knobs()
    function = COMPILED.function(model)
    before = function(X)
    {
        "attribute": lambda: setattr(model, "temperature", 0.5),
        "array": lambda: model.offsets.fill(2),
        "dict": lambda: model.options.update(power=3.0),
        "mode": model.eval,
        "global": lambda: monkeypatch.setitem(globals(), "GAIN", 2.0),
    }[knob]()
    assert_follows(function, model)
    assert not np.allclose(function(X), before)


@needs_compiler
def test_an_owners_attribute_and_a_closure_variable_are_watched():
    class Owner:
        def __init__(self):
            self.gain, self.calls, self.row = 1.0, 0, paddle.arange(4).astype("float32")

        def fn(self, x):
            return self.row * x * self.gain + x * self.row

    owner, shift = Owner(), 0.0
    method, closure = COMPILED.function(owner.fn), COMPILED.function(lambda x: x + shift)
    for value in range(20):
        owner.calls, owner.gain, shift = value, float(value % 2), float(value % 3)
        assert_follows(method, owner.fn)
        np.testing.assert_allclose(closure(X), X + shift)


@needs_compiler
def test_a_value_that_keeps_changing_ends_in_the_eager_engine(capsys):
    model = Knobs()
    function = engine.function(model)
    for step in range(12):
        model.temperature = 1.0 + step
        assert_follows(function, model)
    assert not function.compiled
    assert capsys.readouterr().err.count("keeps changing") == 1


class Remembers(Net):
    calls = 0

    def forward(self, obs):
        self.calls += 1
        return super().forward(obs)


class Exotic(Net):
    def forward(self, obs):
        return super().forward(paddle.i0e(obs))


class Peeks(Net):
    def forward(self, obs):
        return super().forward(obs) * float(obs.numpy().std())


class Jitters(Net):
    def forward(self, obs):
        return super().forward(obs) + np.random.default_rng().uniform(1, 1e3)


@pytest.mark.parametrize(
    ("kind", "reason"),
    [
        (Branching, "Python branch"),
        (Exotic, "no entry for the operation i0e"),
        (Peeks, "out of Paddle"),
        (Remembers, "changes calls as it runs"),
        (Jitters, "NumPy's random generator"),
    ],
)
@needs_compiler
def test_what_cant_be_compiled_trains_eagerly_and_says_why_once(kind, reason, capsys):
    model = kind()
    before = model.get_weights()
    step = engine.minimize(lambda x: model(x).square().mean(), model.parameters(), Adam())
    for _ in range(3):
        step(X)
    lines = capsys.readouterr().err.splitlines()
    assert len(lines) == 1 and reason in lines[0] and "eagerly" in lines[0]
    source, first = inspect.getsourcelines(kind.forward)
    culprit = first + (1 if kind is Remembers else len(source) - 1)
    assert lines[0].endswith(f"at {inspect.getsourcefile(kind)}:{culprit}.")
    assert not np.array_equal(model.get_weights()["second.weight"], before["second.weight"])
    assert getattr(model, "calls", 3) == 3
    if kind is Jitters:
        function = COMPILED.function(model)
        assert (function(X) != function(X)).all() and f"runs eagerly: it draws from {reason}" in capsys.readouterr().err
    else:
        with pytest.raises(UsageError, match=reason):
            COMPILED.function(model)(X)
    assert COMPILED.function(Net())(X).shape == (5, 2)  # a failed trace leaves Paddle usable


@needs_compiler
def test_another_paddle_runs_eagerly(monkeypatch, capsys):
    monkeypatch.setattr(paddle, "__version__", "2.6.2")
    model = Net()
    assert_follows(engine.function(model), model)
    assert "this is 2.6.2" in capsys.readouterr().err


@needs_compiler
def test_dropout_and_batch_norm_compile_in_evaluation_mode():
    for model in (WithDropout(), WithBatchNorm()):
        model.eval()
        assert_follows(COMPILED.function(model), model)


@pytest.mark.parametrize("mode", ["compiled", "eager"])
def test_two_losses_with_two_optimizers_and_noise_as_an_input(mode):
    """An actor climbs a critic that is learning -(action - 0.5) ** 2, and neither moves the other's weights."""
    paddle.seed(0)
    actor, critic, rng = nn.Linear(1, 1), Net(1, 1), np.random.default_rng(0)
    chosen = Engine(mode)
    fit = chosen.minimize(lambda a: (critic(a) + (a - 0.5) ** 2).square().mean(), critic.parameters(), Adam(0.02))
    climb = chosen.minimize(lambda s, noise: -critic(actor(s) + noise).mean(), actor.parameters(), Adam(0.01))
    for _ in range(400):
        fit(rng.uniform(-1, 2, (32, 1)))
    fitted = critic.get_weights()
    for _ in range(200):
        climb(np.zeros((32, 1)), rng.normal(0, 0.1, (32, 1)))
    assert actor.bias.item() == pytest.approx(0.5, abs=0.15)
    np.testing.assert_equal(dict(critic.get_weights()), dict(fitted))


@pytest.mark.parametrize("mode", ["compiled", "eager"])
def test_unused_and_frozen_parameters_stay_put(mode):
    model, unused = Net(), nn.Linear(2, 2)
    parameters = [*model.parameters(), *unused.parameters()]
    step = Engine(mode).minimize(lambda x: model(x).square().mean(), parameters, Adam(0.1))
    step(X)
    model.first.weight.stop_gradient = True
    before = [parameter.numpy() for parameter in parameters]
    step(X)
    moved = [not np.array_equal(p.numpy(), old) for p, old in zip(parameters, before, strict=True)]
    assert moved == [False, True, True, True, False, False]
    model.first.weight.stop_gradient = False
    step(X)
    assert not np.array_equal(model.first.weight.numpy(), before[0])


@pytest.mark.parametrize("mode", ["compiled", "eager"])
def test_a_gradient_that_is_not_finite_changes_nothing(mode):
    model = Net()
    step = Engine(mode).minimize(lambda x: model(x).square().mean(), model.parameters(), Adam())
    step(X)
    before = model.get_weights()
    with pytest.raises(RunError, match="update 2 is not finite"):
        step(X * np.nan)
    np.testing.assert_equal(dict(model.get_weights()), dict(before))


def test_a_copy_trains_its_own_weights():
    class Owner:
        def __init__(self):
            self.model = Net()
            self.step = COMPILED.minimize(self.loss, self.model.parameters(), Adam(0.1))

        def loss(self, x):
            return self.model(x).square().mean()

    original = Owner()
    original.step(X)
    twin, before = copy.deepcopy(original), original.model.get_weights()
    twin.step(X)
    np.testing.assert_equal(dict(original.model.get_weights()), dict(before))
    original.step(X)
    np.testing.assert_equal(dict(original.model.get_weights()), dict(twin.model.get_weights()))


class LambdaOwner:
    def __init__(self, mode, wrap=lambda loss: loss):
        model = Net()
        self.step = Engine(mode).minimize(wrap(lambda x: model(x).square().mean()), model.parameters(), Adam(0.1))
        self.predict = Engine(mode).function(lambda x: self.model(x))
        self.model = model


@pytest.mark.parametrize("mode", [AUTO, "eager"])
@pytest.mark.parametrize("wrap", [lambda f: f, functools.partial, lambda f: lambda x, f=f: f(x)])
def test_a_copy_whose_loss_is_a_lambda_trains_its_own_weights(mode, wrap):
    original = LambdaOwner(mode, wrap)
    original.step(X)
    twin, before = copy.deepcopy(original), original.predict(X)
    twin.step(X)
    np.testing.assert_array_equal(original.predict(X), before)
    assert not np.allclose(twin.predict(X), before)
    original.step(X)
    np.testing.assert_array_equal(original.predict(X), twin.predict(X))


@pytest.mark.parametrize("mode", [AUTO, "eager"])
def test_a_copy_whose_loss_uses_the_originals_model_is_refused(mode, monkeypatch):
    monkeypatch.setitem(globals(), "OPTIONS", Net())
    twin = copy.deepcopy(Engine(mode).minimize(lambda x: OPTIONS(x).mean(), OPTIONS.parameters(), Adam()))
    with pytest.raises(UsageError, match="still uses the original's parameters"):
        twin(X)


def test_misuse_is_named():
    model = Net()
    with pytest.raises(UsageError, match="one number"):
        engine.minimize(model, model.parameters(), Adam())(X)
    with pytest.raises(UsageError, match=r"parlkit\.engine\.Adam"):
        engine.minimize(model, model.parameters(), paddle.optimizer.Adam(parameters=model.parameters()))
    with pytest.raises(UsageError, match="no engine 'fast'"):
        Engine("fast")


@needs_compiler
def test_garbage_collection_and_signals_during_a_trace_are_no_part_of_the_function(monkeypatch):
    class Bystander:
        calls = 0

        def note(self, *_):
            self.calls += 1

        def handle(self, number, frame):
            self.calls += 1

    def fn(x):
        [[] for _ in range(5_000)]
        return 2 * paddle.ones_like(x) * x

    # Paddle's code is taken to have no side effects, so a signal that arrives in it is not the function's doing.
    interrupted = {"__name__": "paddle", "signal": signal, "ones_like": paddle.ones_like}
    exec("def interrupted(x):\n    signal.raise_signal(signal.SIGALRM)\n    return ones_like(x)", interrupted)
    monkeypatch.setattr(paddle, "ones_like", interrupted["interrupted"])
    bystander, function = Bystander(), COMPILED.function(fn)
    gc.callbacks.append(bystander.note)
    previous, thresholds = signal.signal(signal.SIGALRM, bystander.handle), gc.get_threshold()
    gc.set_threshold(700)
    try:
        np.testing.assert_array_equal(function(X), 2 * X)
    finally:
        signal.signal(signal.SIGALRM, previous)
        gc.callbacks.remove(bystander.note)
        gc.set_threshold(*thresholds)
    assert function.compiled and bystander.calls > 2


class Options:
    gain = 1.0


OPTIONS, configuration = Options(), types.ModuleType("configuration")
configuration.gain = 1.0


class Configured(Net):
    gain = 1.0

    def forward(self, obs):
        return super().forward(obs) * self.gain * OPTIONS.gain * configuration.gain


@pytest.mark.parametrize(
    "owner", [Configured, Options, OPTIONS, configuration], ids=["self", "class", "object", "module"]
)
@needs_compiler
def test_values_kept_in_a_class_a_global_object_or_a_module_are_not_frozen_either(owner, monkeypatch):
    model = Configured()
    function = COMPILED.function(model)
    before = function(X)
    monkeypatch.setattr(owner, "gain", 3.0)
    np.testing.assert_allclose(function(X), 3 * before, rtol=1e-5)
    monkeypatch.undo()
    vars(OPTIONS).clear()


@needs_compiler
@pytest.mark.parametrize("mode", ["compiled", "eager"])
def test_outputs_come_back_under_their_names(mode):
    pair = collections.namedtuple("Pair", "total more")
    function = Engine(mode).function(lambda x: pair(x.sum(), {"low": x.min(), "high": x.max()}))
    for x in (X, X + 1):
        result = function(x)
        assert result.total == pytest.approx(x.sum(), abs=1e-5) and result.more == {"low": x.min(), "high": x.max()}
