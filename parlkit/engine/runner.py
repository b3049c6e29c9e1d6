"""Decides, call by call, whether a function runs compiled or eagerly, and keeps the two in agreement."""

import threading
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, partial

import numpy as np
import paddle

from parlkit.engine.eager import Eager, Result
from parlkit.engine.locking import MODEL_LOCK
from parlkit.engine.optim.optimizers import Optimizer
from parlkit.engine.source import definition
from parlkit.engine.tensors import Array, as_array
from parlkit.engine.tracing.program import NotCompilable, Unguarded
from parlkit.engine.tracing.trace import other_paddle
from parlkit.engine.trees import Form, Inputs, inputs_of
from parlkit.engine.variant import Variant
from parlkit.errors import RunError, UsageError, require
from parlkit.notices import inform, warn
from parlkit.tree import Tree

MAX_VARIANTS = 32  # sets of shapes kept for one function; the oldest makes way
MAX_STATES = 8  # graphs kept for one set of shapes. A function that needs more in a short time is ever-changing
CALLS_PER_STATE = 200  # so many compiled calls pay for one more graph
_inform_once = cache(inform)


class _Runner:
    _unit = "calls"
    _half = False  # whether its large products are in bfloat16

    def __init__(self, fn: Callable[..., Tree], parameters: list[paddle.Tensor], mode: str, threads: int) -> None:
        self._eager, self._mode, self._threads = Eager(fn, parameters), mode, threads
        self._name = getattr(fn, "__qualname__", type(fn).__name__)
        self._remarks: set[str] = set()
        self._always_eager = mode == "eager"
        self.compiled: bool | None = None
        """Whether the last call ran compiled. None before the first."""
        self._may_draw = False
        self._forget()

    @property
    def draws_random(self) -> bool:
        """Whether a call may draw from Paddle's generator. False once all calls have compiled, and none has drawn."""
        return self._may_draw or self._always_eager or self.compiled is None

    def _forget(self) -> None:
        self._variants: dict[Hashable, list[Variant]] = {}
        self._latest: Variant | None = None
        self._dropped_calls = 0  # of the variants that have made way
        self._lock = threading.RLock()  # for the sessions' buffers. Take it after MODEL_LOCK, never before

    def __getstate__(self) -> dict[str, object]:
        own = ("_variants", "_latest", "_lock", "_trusted", "_views")  # a copy compiles anew, on its own tensors
        return {name: value for name, value in vars(self).items() if name not in own}

    def __setstate__(self, state: dict[str, object]) -> None:
        vars(self).update(state)
        self._forget()

    def _run(self, arguments: Sequence[Tree]) -> tuple[Tree, Array]:
        """The function's result, as arrays, and the flat gradient of its first output."""
        with self._lock:
            latest = self._latest
            if latest and latest.load(arguments) and latest.holds() and (outputs := latest.run()):  # nearly always
                self.compiled = True
                return latest.result.build(outputs), latest.gradient
        return self._run_slowly(arguments)

    def _run_slowly(self, arguments: Sequence[Tree], audit: bool = False) -> tuple[Tree, Array]:
        arrays, form = inputs_of(arguments)
        with MODEL_LOCK, self._lock:
            build, outputs, gradient = self._dispatch(arrays, form, audit)
            self.compiled = bool(self._latest and self._latest.session) and not isinstance(gradient, paddle.Tensor)
        return build(outputs), gradient

    def _dispatch(self, arrays: Inputs, form: Form | None, audit: bool) -> Result:
        self._latest = None
        if self._always_eager:
            return self._eager(arrays, form)
        if reason := other_paddle():
            self._refuse(NotCompilable(reason))
            return self._eager(arrays, form)
        key = form, *[None if x is None else (x.shape, x.dtype) for x in arrays]
        variants = self._variants.setdefault(key, [])
        variant = next((each for each in variants if each.holds()), None)
        if variant is None:
            return self._add_variant(variants, arrays, form)
        session = variant.session
        if session is None:
            return self._eager(arrays, form)
        if not audit and session.load(arrays) and (outputs := variant.run()) is not None:
            self._latest = variant
            return Result(variant.result.build, outputs, session.gradient)
        if not session.fits():
            variants.remove(variant)
            return self._add_variant(variants, arrays, form)
        done, calls = self._done(variant), variant.calls
        if fault := variant.audit(arrays):
            self._fail_audit(fault, variant.agreed_at + 1, done)
        else:
            self._latest = variant
            variant.agreed_at = done + 1 if variant.calls > calls else variant.agreed_at
        return variant.result

    def _add_variant(self, variants: list[Variant], arrays: Inputs, form: Form | None) -> Result:
        variant = Variant(self._eager, arrays, form)
        try:
            if variant.has_side_effects:
                self._always_eager = self._mode == "auto"
            elif len(variants) >= MAX_STATES:
                self._make_way(variants)
            variant.compile(arrays, self._threads, self._half, partial(self._remark, "runs without oneDNN"))
        except NotCompilable as reason:
            self._refuse(reason)
        variants.insert(0, variant)
        if len(self._variants) > MAX_VARIANTS:
            del self._variants[next(iter(self._variants))]
        variant.agreed_at = self._done(None) + 1
        self._latest = variant
        self._may_draw |= variant.session is None or variant.session.draws_random
        return variant.result

    def _make_way(self, variants: list[Variant]) -> None:
        """Drop the oldest graph, if the graphs so far have been used for long enough to be worth making more."""
        if self._dropped_calls + sum(each.calls for each in variants) >= CALLS_PER_STATE:
            self._dropped_calls += variants.pop().calls - CALLS_PER_STATE
            return
        self._always_eager = self._mode == "auto"
        name, where = variants[0].guards.change() or ("a parameter's stop_gradient", None)
        raise NotCompilable(f"{name} keeps changing, and it reads that (a tensor or an input compiles)", where)

    def _done(self, variant: Variant | None) -> int:
        """How many calls came before the one in progress."""
        return variant.calls if variant else 0

    def _fail_audit(self, fault: str, first: int, last: int) -> None:
        span = f"Its {self._unit} {first} to {last} may have differed from eager Paddle's."
        warn(
            f"{self._name} runs eagerly from now on, which is slower: in an audit, {fault}{self._at(None)}. "
            f"{span if first <= last else 'No earlier result is affected.'}"
        )
        self._always_eager = True

    def _refuse(self, reason: NotCompilable) -> None:
        self.compiled = False
        text = f"{reason}{self._at(reason.where)}"
        if self._mode == "compiled" and not isinstance(reason, Unguarded):
            raise UsageError(f"{self._name} can't be compiled: {text}. Use the auto or the eager engine.") from None
        if self._mode == "compiled":
            self._always_eager = True
            warn(f"{self._name} can't be compiled, and runs eagerly: {text}.")
        elif other_paddle():
            self._always_eager = True
            _inform_once(f"Everything runs eagerly, which is slower: {reason}.")
        else:
            self._remark("runs eagerly", text)

    def _at(self, where: str | None) -> str:
        where = where or definition(self._eager.fn)
        return f", at {where}" if where else ""

    def _remark(self, how: str, reason: str) -> None:
        line = f"{self._name} {how}, which is slower: {reason}."
        if line not in self._remarks:
            self._remarks.add(line)
            inform(line)


class Function(_Runner):
    """A Paddle function that takes and returns arrays, or trees of them. Threads may share it."""

    def __init__(self, fn: Callable[..., Tree], mode: str, threads: int) -> None:
        super().__init__(fn, [], mode, threads)

    def __call__(self, *arguments: Tree) -> Tree:
        """Run it."""
        return self._run(arguments)[0]


class GradientStep(_Runner):
    """A loss, of which each call also takes one optimiser step. It returns what the loss returns, as arrays."""

    _unit = "updates"

    def __init__(
        self,
        loss: Callable[..., Tree],
        parameters: list[paddle.Tensor],
        optimizer: Optimizer,
        mode: str,
        threads: int,
        half: bool = False,
    ) -> None:
        require(
            isinstance(optimizer, Optimizer),
            "The engine steps with parlkit.engine.Adam, AdamW, RMSProp or SGD. Pass one of those.",
        )
        super().__init__(loss, parameters, mode, threads)
        self.optimizer, self._half = optimizer, half
        optimizer.attach(parameters)
        optimizer.threads = threads

    def _forget(self) -> None:
        super()._forget()
        self._skipping = False
        self._trusted: Variant | None = None
        self._views: tuple[object, int] = None, 0  # of the weights at the last call, and the updates after it

    def __call__(self, *arguments: Tree) -> Tree:
        """Compute the loss, and take one step."""
        variant, outputs = self._trusted, None
        if variant and variant.load(arguments) and variant.guards.same_readings():
            outputs = variant.run(steady=True)
        if variant and outputs is not None:
            result, gradient = variant.result.build(outputs), variant.gradient
        else:
            self._trusted, before = None, self._latest
            result, gradient = self._run(arguments)
            # A graph that is new may read a value that each step changes, such as the optimiser's count.
            self._trusted = before if self._skipping and before is self._latest else None
        try:
            self._apply(gradient, steady=outputs is not None or self._is_as_before())
        except RunError:  # the gradient is not finite
            if not (self.compiled and self._latest and self._latest.session):
                raise
            self._latest.session.undo()
            self._latest.calls -= 1
            self._trusted = None
        else:
            return result
        result, gradient = self._run_slowly(arguments, audit=True)
        self._apply(gradient, steady=False)
        return result

    def _is_as_before(self) -> bool:
        """Whether this call's checks found the weights where they were at the last one, and the same ones frozen."""
        session = self._latest.session if self.compiled and self._latest else None
        (views, updates), self._views = self._views, (session and session.views, self.optimizer.updates + 1)
        return views is not None and views is self._views[0] and updates == self.optimizer.updates

    def _apply(self, gradient: Array, steady: bool) -> None:
        if type(gradient) is not np.ndarray and self.optimizer.on_host:
            gradient = as_array(gradient)
        self.optimizer.apply(gradient, steady)

    def _done(self, variant: Variant | None) -> int:
        return self.optimizer.updates

    @contextmanager
    def skip_guards(self) -> Iterator[None]:
        """Check the guards at the first call in this block only. Nothing but the weights' values may change in it."""
        self._skipping = True
        try:
            yield
        finally:
            self._skipping, self._trusted = False, None
