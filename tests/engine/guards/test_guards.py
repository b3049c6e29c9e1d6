"""No Python state is frozen into a graph, and none is touched more often than eager Paddle would touch it."""

import array
import collections
import contextlib
import contextvars
import dataclasses
import datetime
import enum
import functools
import itertools
import operator
import os
import random
import sys
import threading
import time
import types
import typing
import weakref

import numpy as np
import paddle
import pytest

from parlkit import engine
from parlkit.engine import Adam, Engine

from support.engines import in_a_round
from support.models import Net
from support.runs import needs_compiler

pytestmark = needs_compiler
X = np.arange(1, 7, dtype=np.float32).reshape(2, 3)
COMPILED = Engine("compiled")
GAIN = 1.0


@dataclasses.dataclass(slots=True)
class Slotted:
    g: float = 1.0


class Plain:
    def __init__(self):
        self.g = 1.0

    @property
    def through_a_property(self):
        return self.g

    def __getitem__(self, _):
        return self.g

    def __call__(self, x):
        return x * self.g


class Forwarding:
    def __init__(self, inner):
        self._inner = inner

    def __getattr__(self, name):
        return getattr(self._inner, name)


class AttrDict(dict):
    __getattr__ = dict.__getitem__


class Generic(Plain, typing.Generic[typing.AnyStr]):
    pass


def second_key(owner, first):
    return first + getattr(owner, NAME)["h"]


class Mode(enum.Enum):
    ONE, THREE = 1, 3


def helper_with_a_closure():
    gain = 1.0

    def change():
        nonlocal gain
        gain = 3.0

    return types.SimpleNamespace(get=lambda: gain, change=change)


def with_a_default(x, options={"g": 1.0}):  # noqa: B006
    return x * options["g"]


@contextlib.contextmanager
def giving(owner):
    yield owner.g


def matched(owner):
    match owner:
        case Plain(g=gain):
            return gain


def set_g(owner):
    owner.g = 3.0


def set_key(table):
    table["g"] = 3.0


def set_first(items):
    items[0] = 3


def set_tensor(tensor):
    tensor.set_value(np.full(tensor.shape, 3, np.float32))


def in_a_layer(tensor):
    layer = paddle.nn.Layer()
    layer.register_buffer("g", tensor)
    return layer


def weakly(owner):
    return types.SimpleNamespace(owner=owner, ref=weakref.ref(owner))


NAME = "g"
# Each is: what makes the state, how a function reads 1 from it, and what changes that to 3.
READS = {
    "a template's field": (Plain, lambda s: float("{0.g}".format(s)), set_g),  # noqa: UP030, UP032
    "a template's named field": (Plain, lambda s: float("{own.g}".format_map({"own": s})), set_g),
    "nested dicts": (lambda: {"loss": {"g": 1.0}}, lambda s: s["loss"]["g"], lambda s: set_key(s["loss"])),
    "a computed key": (lambda: {"g": 1.0}, lambda s: s[NAME], set_key),
    "a missing key": (dict, lambda s: s.get("g", 1.0), set_key),
    "a renamed key": (lambda: {"f": 3.0}, lambda s: s.get("g", 1.0), lambda s: s.update(g=s.pop("f"))),
    "a dict's order": (lambda: {1: 0, 3: 0}, lambda s: next(iter(s)), lambda s: s.update({1: s.pop(1)})),
    "an OrderedDict": (lambda: collections.OrderedDict(g=1.0), lambda s: s["g"], set_key),
    "its order": (
        lambda: collections.OrderedDict(a=1, b=3),
        lambda s: next(iter(s.values())),
        lambda s: s.move_to_end("a"),
    ),
    "a ChainMap": (lambda: collections.ChainMap({}, {"g": 1.0}), lambda s: s["g"], set_key),
    "a dict of attributes": (lambda: AttrDict(g=1.0), lambda s: s.g, set_key),
    "a deque": (lambda: collections.deque([1.0], maxlen=1), lambda s: s[-1], lambda s: s.append(3.0)),
    "a set": (lambda: {1}, max, lambda s: s.add(3)),
    "a list's length": (lambda: [None], len, lambda s: s.extend("ab")),
    "a list of objects": (lambda: [Plain()], lambda s: sum(each.g for each in s), lambda s: set_g(s[0])),
    "a list in a tuple": (lambda: ([1],), lambda s: s[0][0], lambda s: set_first(s[0])),
    "an array module's array": (lambda: array.array("d", [1]), lambda s: s[0], set_first),
    "a bytearray": (lambda: bytearray([1]), lambda s: s[0], set_first),
    "an array in a dict": (lambda: {"a": np.ones(2)}, lambda s: float(np.max(s["a"])), lambda s: set_first(s["a"])),
    "an array of objects": (lambda: np.array([1.0], object), lambda s: s[0], set_first),
    "an object in an array": (lambda: np.array([Slotted()]), lambda s: s[0].g, lambda s: set_g(s[0])),
    "a slots dataclass": (Slotted, lambda s: s.g, set_g),
    "asdict": (lambda: dataclasses.make_dataclass("D", ["g"])(1.0), lambda s: dataclasses.astuple(s)[0], set_g),
    "getattr": (Plain, lambda s: getattr(s, "g"), set_g),  # noqa: B009
    "getattr of a computed name": (Plain, lambda s: getattr(s, NAME), set_g),
    "getattr of a computed object": (lambda: [Slotted()], lambda s: getattr(s[0], NAME), lambda s: set_g(s[0])),
    "getattr with a default": (types.SimpleNamespace, lambda s: getattr(s, "g", 1.0), set_g),
    "getattr as a value": (lambda: [Plain()], lambda s: sum(map(getattr, s, [NAME])), lambda s: set_g(s[0])),
    "vars": (Plain, lambda s: sum(vars(s).values()), set_g),
    "__dict__": (Plain, lambda s: s.__dict__[NAME], set_g),
    "attrgetter": (Plain, operator.attrgetter("g"), set_g),
    "__getattr__": (lambda: Forwarding(Plain()), lambda s: s.g, lambda s: set_g(s._inner)),
    "__getitem__": (Plain, lambda s: s[0], set_g),
    "a property": (Plain, lambda s: s.through_a_property, set_g),
    "a match statement": (Plain, matched, set_g),
    "a context manager": (Plain, lambda s: contextlib.ExitStack().enter_context(giving(s)), set_g),
    "an enum": (lambda: [Mode.ONE], lambda s: s[0].value, lambda s: s.insert(0, Mode.THREE)),
    "a context variable": (lambda: contextvars.ContextVar("g", default=1), lambda s: s.get(), lambda s: s.set(3)),
    "a weak reference": (lambda: weakly(Plain()), lambda s: s.ref().g, lambda s: set_g(s.owner)),
    "a helper's closure": (helper_with_a_closure, lambda s: s.get(), lambda s: s.change()),
    "a partial": (lambda: functools.partial(lambda g: g, g=1.0), lambda s: s(), lambda s: set_key(s.keywords)),
    "a bound method": (lambda: Plain().__call__, lambda s: s(1), lambda s: set_g(s.__self__)),
    "a bound C method": (lambda: {"g": 1.0}.get, lambda s: s("g"), lambda s: set_key(s.__self__)),
    "a default": (lambda: with_a_default, lambda s: s(1), lambda s: set_key(s.__defaults__[0])),
    "a replaced method": (
        lambda: type("Own", (), {"get": lambda self: 1})(),
        lambda s: s.get(),
        lambda s: setattr(type(s), "get", lambda self: 3),
    ),
    "replaced code": (lambda: lambda: 1, lambda s: s(), lambda s: setattr(s, "__code__", (lambda: 3).__code__)),
    "a generic class": (Generic, lambda s: s.g, set_g),
    "a dict by a computed name too": (
        lambda: types.SimpleNamespace(g={"f": 0, "h": 1}),
        lambda s: second_key(s, s.g["f"]),
        lambda s: s.g.update(h=3),
    ),
    "a scheduler": (
        lambda: paddle.optimizer.lr.LambdaDecay(1.0, lambda epoch: 3.0**epoch),
        lambda s: s(),
        lambda s: s.step(),
    ),
    "its formula": (
        lambda: paddle.optimizer.lr.StepDecay(1.0, 2, 0.5),
        lambda s: 5 - 4 * s.get_lr(),
        lambda s: s.step(2),
    ),
    "item": (lambda: paddle.ones([1]), lambda s: s.item(), set_tensor),
    "float": (lambda: paddle.ones([]), float, set_tensor),
    "numpy": (lambda: paddle.ones([1]), lambda s: float(s.numpy()[0]), set_tensor),
    "if": (lambda: paddle.zeros([1]), lambda s: 3 if s else 1, set_tensor),
    "if, on an expression": (lambda: paddle.ones([1]), lambda s: 3 if 2 * s - s[0] > 2 else 1, set_tensor),
    "a buffer's item": (lambda: in_a_layer(paddle.ones([1])), lambda s: s.g.item(), lambda s: set_tensor(s.g)),
    "an equal tensor in its place": (
        lambda: [paddle.ones([1])],
        lambda s: s[0],
        lambda s: s.insert(0, s.pop().clone()) or set_tensor(s[0]),
    ),
}


@pytest.mark.parametrize("case", READS)
def test_a_changed_value_is_seen_at_the_next_call_and_stays_compiled(case):
    make, read, change = READS[case]
    state = make()
    function = COMPILED.function(lambda x: x * read(state))
    np.testing.assert_array_equal(function(X), X)
    change(state)
    np.testing.assert_array_equal(function(X), 3 * X)


def test_the_environment_and_a_module_imported_in_the_function_are_guarded(monkeypatch):
    def fn(x):
        import a_config_module

        return x * a_config_module.g * float(os.environ.get("A_GAIN", 1))

    monkeypatch.setitem(sys.modules, "a_config_module", module := types.ModuleType("a_config_module"))
    module.g = 1.0
    function = COMPILED.function(fn)
    function(X)
    module.g = 2.0
    np.testing.assert_array_equal(function(X), 2 * X)
    monkeypatch.setenv("A_GAIN", "3")
    np.testing.assert_array_equal(function(X), 6 * X)


def test_a_cached_tensor_compiles_and_a_cleared_cache_is_noticed():
    owner = Plain()
    gain = functools.lru_cache(lambda size: paddle.full([size], owner.g))
    gain(3)
    function = COMPILED.function(lambda x: x * gain(x.shape[1]))
    np.testing.assert_array_equal(function(X), X)
    set_g(owner)
    gain.cache_clear()
    np.testing.assert_array_equal(function(X), 3 * X)


def test_state_that_is_not_read_may_change_freely():
    class Owner:
        def __init__(self):
            self.config, self.rng, self.steps = {"g": 2.0, "step": 0}, np.random.default_rng(0), 0
            self.noisy, self.options = False, Plain()

        def fn(self, x):
            if self.noisy:
                x = x + self.rng.normal()
            return x * self.config["g"] * getattr(self, "absent", 1) * getattr(self.options, NAME)

    owner = Owner()
    function = COMPILED.function(owner.fn)
    for step in range(12):
        owner.steps = owner.config["step"] = step
        owner.config["g"] = float("2")  # equal, but another object
        setattr(owner, f"note_{step}", owner.rng.normal())
        np.testing.assert_array_equal(function(X), 2 * X)
    assert len(function._variants.popitem()[1]) == 1


def test_a_value_that_changes_seldom_stays_compiled(monkeypatch):
    monkeypatch.setattr("parlkit.engine.runner.CALLS_PER_STATE", 3)
    owner = Plain()
    function = COMPILED.function(owner)
    for call in range(36):
        owner.g = float(call // 3)
        np.testing.assert_array_equal(function(X), call // 3 * X)


def count(state):
    state.g += 1
    return state.g


def count_globally(_):
    global GAIN
    GAIN += 1
    return GAIN


def count_in_a_thread_local(state):
    state.g = getattr(state, "g", 0) + 1
    return state.g


def count_in_an_array(state):
    state[0] += 1
    return float(state[0])


def in_a_generator():
    yield from range(1, 100)


EFFECTS = {
    "a counter": (Plain, count),
    "a counter in slots": (Slotted, count),
    "a global counter": (lambda: globals().update(GAIN=1.0), count_globally),
    "an array's counter": (lambda: np.zeros(1), count_in_an_array),
    "a thread's counter": (threading.local, count_in_a_thread_local),
    "an appended list": (list, lambda s: s.append(0) or len(s)),
    "a rotated deque": (lambda: collections.deque([1, 2, 3]), lambda s: s.rotate() or s[0]),
    "a context variable": (lambda: contextvars.ContextVar("v", default=0), lambda s: s.set(s.get() + 1) and s.get()),
    "itertools.count": (itertools.count, next),
    "a generator": (in_a_generator, next),
    "an iterator": (lambda: iter([1, 1, 1, *range(9)]), next),
    "NumPy's global generator": (lambda: np.random.seed(0), lambda _: [1.0, 2.0][np.random.randint(2)]),
    "a little noise": (lambda: np.random.default_rng(0), lambda s: 1 + 1e-3 * s.normal()),
    "a generator's bound method": (lambda: np.random.RandomState(0).rand, lambda s: s()),
    "Python's global generator": (lambda: random.seed(0), lambda _: 2 if random.random() < 0.3 else 1),
    "a Random": (lambda: random.Random(0), lambda s: s.choice([1, 2, 3])),
    "seeding Paddle": (Plain, lambda _: paddle.seed(1) and paddle.rand([1])),
}


@pytest.mark.parametrize("case", EFFECTS)
def test_side_effects_and_draws_happen_exactly_once_a_call(case, capsys):
    make, effect = EFFECTS[case]

    def results(mode):
        state = make()
        function = Engine(mode).function(lambda x: x * effect(state))
        return [function(X) for _ in range(6)]

    np.testing.assert_array_equal(results("auto"), results("eager"))
    (line,) = capsys.readouterr().err.splitlines()
    assert "runs eagerly" in line and f"at {__file__}:" in line


@pytest.mark.parametrize(
    "outside",
    [
        lambda: time.time(),
        lambda: datetime.datetime.now().second,
        lambda: os.urandom(1)[0],
        lambda: os.path.getsize(__file__),
        lambda: print(end="") or 1,
        lambda: globals()["GAIN"],
        lambda: eval("GAIN"),
    ],
)
def test_a_function_that_reaches_outside_is_not_compiled(outside, capsys):
    function = COMPILED.function(lambda x: x * outside())
    function(X), function(X)
    (line,) = capsys.readouterr().err.splitlines()
    assert "warning" in line and "runs eagerly: it uses" in line and not function.compiled
    assert line.endswith(f"test_guards.py:{outside.__code__.co_firstlineno}.")


def test_another_function_of_the_engine_is_not_frozen():
    model = Net(3)
    inner = engine.function(model)
    outer = engine.function(lambda x: x.sum() * paddle.to_tensor(inner(X)))
    inner(X), outer(X)
    model.set_weights(Net(3).get_weights())
    np.testing.assert_allclose(outer(X), X.sum() * inner(X), rtol=1e-5)


@pytest.mark.parametrize(
    "read", [lambda step, p: p.item(), lambda step, p: step.optimizer.updates], ids=["item", "count"]
)
def test_skipping_guards_still_sees_what_a_step_itself_changes(read):
    def losses(mode):
        p = paddle.to_tensor([2.0], stop_gradient=False)
        step = Engine(mode).minimize(lambda x: (x * p).mean() * (1 + read(step, p)), [p], Adam(0.1))
        return in_a_round(step, [X] * 3)

    np.testing.assert_allclose(losses("auto"), losses("eager"), rtol=1e-5)


def test_a_debuggers_trace_function_is_put_back():
    def tracer(*_):
        return None

    before = sys.gettrace()
    sys.settrace(tracer)
    try:
        COMPILED.function(lambda x: 2 * x)(X)
        assert sys.gettrace() is tracer
    finally:
        sys.settrace(before)
