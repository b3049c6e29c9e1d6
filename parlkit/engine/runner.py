"""Decides, call by call, whether a function runs compiled or eagerly, and keeps the two in agreement."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import paddle

from parlkit.engine import onednn
from parlkit.engine.adam import Adam
from parlkit.engine.guards import Guards
from parlkit.engine.outputs import Packing
from parlkit.engine.program import NotCompilable, Program
from parlkit.engine.session import Session
from parlkit.engine.stages import NothingToFuse, worth_fusing
from parlkit.engine.tensors import as_input, is_frozen
from parlkit.engine.trace import Spec, other_paddle, trace
from parlkit.errors import UsageError, require
from parlkit.notices import inform

MAX_VARIANTS = 32  # graphs kept for one function; the oldest makes way
MAX_STATES = 8  # graphs for one set of shapes, past which the function counts as ever-changing
_inform_once = cache(inform)


class _Variant(NamedTuple):
    """How to run one set of shapes, for as long as the state that was read stays the same."""

    guards: Guards
    frozen: list[bool]
    session: Session | None  # None: eagerly


class _Runner:
    def __init__(self, fn: Callable[..., Any], parameters: list[paddle.Tensor], mode: str, threads: int) -> None:
        self._fn, self._parameters, self._mode, self._threads = fn, parameters, mode, threads
        self._variants: dict[tuple[Any, ...], list[_Variant]] = {}
        self._latest: _Variant | None = None
        self._name = getattr(fn, "__qualname__", type(fn).__name__)
        self._remarks: set[str] = set()
        self._always_eager = mode == "eager"
        self._packing = Packing()
        self.compiled: bool | None = None
        """Whether the last call ran compiled. None before the first."""

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_variants": {}, "_latest": None}  # a copy compiles anew, on its own tensors

    def _run(self, arguments: Sequence[Any]) -> tuple[Any, Any]:
        """The function's result, as arrays, and the flat gradient of its first output."""
        latest = self._latest
        if latest and latest.session and latest.session.load(arguments) and self._holds(latest):  # nearly always
            outputs, gradient = latest.session.run(), latest.session.gradient
        else:
            self._latest = None
            arrays = [x if x is None or type(x) is np.ndarray else as_input(x) for x in arguments]
            outputs, gradient = self._eager(arrays) if self._always_eager else self._dispatch(arrays)
        return self._packing.pack(outputs), gradient

    def _holds(self, variant: _Variant) -> bool:
        return variant.frozen == list(map(is_frozen, self._parameters)) and variant.guards.unchanged()

    def _dispatch(self, arrays: list[Any]) -> tuple[list[np.ndarray], Any]:
        key = tuple([None if x is None else (x.shape, x.dtype) for x in arrays])
        frozen = list(map(is_frozen, self._parameters))
        for variant in self._variants.get(key, ()):
            if self._holds(variant):
                self._latest = variant
                return self._eager(arrays) if variant.session is None else self._compiled(variant.session, arrays)

        # Eager goes first: a fault in the function then shows as Paddle's own error, with its traceback.
        expected = self._eager(arrays)
        variants, guards = self._variants.setdefault(key, []), Guards()
        if len(self._variants) > MAX_VARIANTS:
            del self._variants[next(iter(self._variants))]
        try:
            if len(variants) >= MAX_STATES:
                self._always_eager = self._mode == "auto"
                raise NotCompilable("a Python value that it reads keeps changing (a tensor or an input compiles)")
            session, result = self._compile(arrays, guards, expected)
        except NotCompilable as reason:
            self._refuse(str(reason))
            variants.insert(0, _Variant(guards, frozen, None))
            return expected
        variants.insert(0, _Variant(guards, frozen, session))
        return result

    def _compile(
        self, arrays: list[Any], guards: Guards, expected: Any
    ) -> tuple[Session, tuple[list[np.ndarray], Any]]:
        """A session that does what eager did, and its result."""
        try:
            program = self._trace(arrays, guards)
            large = worth_fusing(program)
            if large and (fused := self._fused(program, arrays, expected)):
                return fused
            # A small graph gains nothing from threads, and they would fight oneDNN's.
            threads = 1 if not large and self._threads > 1 and onednn.available() else self._threads
            return self._checked(Session(program, arrays, self._parameters, threads), arrays, expected)
        except NotCompilable:
            raise
        except Exception as error:  # Paddle's autodiff and ONNX Runtime raise many kinds, and eager has worked
            raise NotCompilable(f"compiling failed ({_summary(error)})") from error

    def _fused(self, program: Program, arrays: list[Any], expected: Any) -> tuple[Session, Any] | None:
        try:
            session = Session(program, arrays, self._parameters, self._threads, fuse=True)
            return self._checked(session, arrays, expected)
        except NothingToFuse:
            return None
        except Exception as error:  # ONNX Runtime alone may yet do it
            self._remark("runs without oneDNN", _summary(error))
            return None

    def _checked(self, session: Session, arrays: list[Any], expected: Any) -> tuple[Session, Any]:
        result = self._compiled(session, arrays)
        _compare(expected, result, self._parameters)
        return session, result

    def _trace(self, arrays: list[Any], guards: Guards) -> Program:
        def guarded(*inputs: Any) -> Any:
            with guards.recording(self._fn):
                return self._fn(*inputs)

        try:
            program = trace(guarded, _specs(arrays), self._parameters)
        finally:
            assigns = not guards.unchanged()
            if assigns:
                guards.undo()
                self._always_eager = self._mode == "auto"
        if assigns:
            raise NotCompilable("it assigns to an attribute as it runs")
        return program

    def _refuse(self, reason: str) -> None:
        self.compiled = False
        if self._mode == "compiled":
            raise UsageError(f"{self._name} can't be compiled: {reason}. Use the auto or the eager engine.") from None
        if other_paddle():
            self._always_eager = True
            _inform_once(f"Everything runs eagerly, which is slower: {reason}.")
        else:
            self._remark("runs eagerly", reason)

    def _remark(self, how: str, reason: str) -> None:
        line = f"{self._name} {how}, which is slower: {reason}."
        if line not in self._remarks:
            self._remarks.add(line)
            inform(line)

    def _compiled(self, session: Session, arrays: list[Any]) -> tuple[list[np.ndarray], Any]:
        self.compiled = True
        session.load(arrays)
        return session.run(), session.gradient

    def _eager(self, arrays: list[Any]) -> tuple[list[np.ndarray], Any]:
        self.compiled = False
        tensors = [None if x is None else paddle.to_tensor(as_input(x)) for x in arrays]
        with paddle.set_grad_enabled(bool(self._parameters)):
            result = self._fn(*tensors)
        self._packing, outputs = Packing.of(result)
        require(
            all(isinstance(output, paddle.Tensor) for output in outputs),
            "A function on the engine must return a tensor or a tuple of tensors, which may end with a dict of more.",
        )
        return [output.numpy() for output in outputs], self._gradient(outputs[0]) if self._parameters else None

    def _gradient(self, loss: paddle.Tensor) -> paddle.Tensor:
        require(math.prod(loss.shape) == 1, f"A loss must be one number, not shape {loss.shape}. Take its mean.")
        trainable = [parameter for parameter in self._parameters if not parameter.stop_gradient]
        require(
            trainable and not loss.stop_gradient,
            "The loss depends on no trainable parameter. Check for detach, no_grad and stop_gradient.",
        )
        found = dict(zip(map(id, trainable), paddle.grad(loss, trainable, allow_unused=True), strict=True))
        parts = [paddle.zeros_like(p) if found.get(id(p)) is None else found[id(p)] for p in self._parameters]
        return paddle.concat([part.reshape([-1]) for part in parts])


class Function(_Runner):
    """A Paddle function that takes arrays (or tensors, or None) and returns arrays."""

    def __init__(self, fn: Callable[..., Any], mode: str, threads: int) -> None:
        super().__init__(fn, [], mode, threads)

    def __call__(self, *arguments: Any) -> Any:
        return self._run(arguments)[0]


class GradientStep(_Runner):
    """A loss, of which each call also takes one optimiser step. It returns what the loss returns."""

    def __init__(
        self, loss: Callable[..., Any], parameters: list[paddle.Tensor], optimizer: Adam, mode: str, threads: int
    ) -> None:
        require(isinstance(optimizer, Adam), "The engine steps with parlkit.engine.Adam. Pass one of those.")
        super().__init__(loss, parameters, mode, threads)
        self.optimizer = optimizer
        optimizer.attach(parameters)
        optimizer.threads = threads
        self._skipping = False
        self._trusted: Session | None = None

    def __call__(self, *arguments: Any) -> Any:
        session = self._trusted
        if session and session.load(arguments):
            outputs = session.run(steady=True)
            self.optimizer.apply(session.gradient, steady=True)
            return self._packing.pack(outputs)
        result, gradient = self._run(arguments)
        self.optimizer.apply(gradient.numpy() if self.optimizer.on_host and not self.compiled else gradient)
        self._trusted = self._latest.session if self._skipping and self._latest else None
        return result

    @contextmanager
    def skip_guards(self) -> Iterator[None]:
        """Check the guards at the first call in this block only. Nothing but the weights' values may change in it."""
        self._skipping = True
        try:
            yield
        finally:
            self._skipping, self._trusted = False, None

    steadily = skip_guards  # its first name

    def each(self, calls: Iterable[Sequence[Any]]) -> list[Any]:
        """Take one step for each set of arguments, checking the guards at the first only.

        Args:
            calls: the arguments of each step.
        """
        with self.skip_guards():
            return [self(*arguments) for arguments in calls]


def _summary(error: Exception) -> str:
    return str(error).strip().partition("\n")[0][:200]


def _specs(arrays: list[Any]) -> list[Spec | None]:
    return [None if x is None else (x.shape, as_input(x).dtype) for x in arrays]


def _compare(expected: tuple[Any, Any], actual: tuple[Any, Any], parameters: list[paddle.Tensor]) -> None:
    """Refuse a graph that doesn't do what eager did.

    The bounds allow for rounding, and in the gradient for a ReLU or an argmax that rounding tips over.
    """
    pairs = [(want, got, 1e-3) for want, got in zip(expected[0], actual[0], strict=True)]
    if any(want.shape != got.shape for want, got, _ in pairs):
        raise NotCompilable("its traced form gives other shapes than eager Paddle")
    if not all(np.isfinite(want).all() for want in expected[0]):
        return  # nothing to learn from this batch; the optimiser reports it
    floor = 1e-5 * max(1.0, *(float(np.abs(want.astype(float)).max(initial=0)) for want in expected[0]))
    if parameters:
        cuts = np.cumsum([math.prod(parameter.shape) for parameter in parameters])[:-1]
        parts = zip(np.split(expected[1].numpy(), cuts), np.split(actual[1], cuts), strict=True)
        pairs += [(want, got, 2e-2) for want, got in parts]
    for want, got, tolerance in pairs:
        want = want.astype(float)
        if not np.linalg.norm(want - got) <= tolerance * np.linalg.norm(want) + floor * math.sqrt(want.size):
            raise NotCompilable("its traced form gives other numbers than eager Paddle")
