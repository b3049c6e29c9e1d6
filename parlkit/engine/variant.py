"""Compiles a function for arguments of one form and shape, and one state of the Python values that it reads."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import paddle

from parlkit.engine.audit import AUDIT_GROWTH, Outcome, State, difference, jittered, near_enough
from parlkit.engine.eager import Eager, Result
from parlkit.engine.guards.checks import Origin
from parlkit.engine.guards.observer import Observer
from parlkit.engine.onednn import library as onednn
from parlkit.engine.onednn.stages import NothingToFuse, worth_fusing
from parlkit.engine.session import Session
from parlkit.engine.source import definition
from parlkit.engine.tensors import as_input, cpu_generator, is_frozen
from parlkit.engine.tracing.program import NotCompilable, Program, Unguarded
from parlkit.engine.tracing.trace import trace
from parlkit.engine.trees import Form, Inputs, take_apart
from parlkit.errors import UsageError
from parlkit.tree import Tree

INFINITE_AUDITS = 16  # after this many have found that a function's infinities are eager's too, it masks with them


class Variant:
    """Making one is the function's first call. It runs eagerly and is watched, so a fault in the function shows as
    Paddle's own error, and a function with side effects is never run a second time for a trace.
    """

    gradient: np.ndarray  # where each compiled call leaves it

    def __init__(self, eager: Eager, arrays: Inputs, form: Form | None) -> None:
        self._eager, self._parameters, self._form = eager, eager.parameters, form
        self._frozen = list(map(is_frozen, eager.parameters))
        self._generator_before = cpu_generator().get_state()
        observer = Observer()
        if form:
            observer.reach.add(form.reachable())
        self.result = eager(arrays, form, observer)
        """Of the latest call that ran eagerly or was audited."""
        self._observer: Observer | None = observer
        self.guards, self.has_side_effects = observer.reach.guards, observer.has_side_effects
        self.session: Session | None = None  # None: it runs eagerly
        self.load: Callable[[Sequence[Tree]], bool] = lambda _: False
        """Copies a call's arguments into the session, if they are like those that it was made for."""
        self.calls, self._next_audit, self._infinite_audits = 1, AUDIT_GROWTH, 0
        self.agreed_at = 0  # the number of the latest call or update at which it agreed with eager

    def holds(self) -> bool:
        same_frozen = not self._parameters or self._frozen == list(map(is_frozen, self._parameters))
        return same_frozen and self.guards.unchanged()

    def compile(self, arrays: Inputs, threads: int, half: bool, without_onednn: Callable[[str], None]) -> None:
        """Build a session that does what the first call did, and let its result stand for that call."""
        observer, self._observer = self._observer, None
        assert observer is not None
        try:
            if observer.refusal:
                raise observer.refusal
            program = self._trace(arrays, observer)
            check = partial(self._adopt, arrays, observer)
            large = worth_fusing(program)
            try:
                if large:
                    return check(Session(program, arrays, self._parameters, threads, fuse=True, half=half))
            except NothingToFuse:
                pass
            except Exception as error:  # ONNX Runtime alone may yet do it
                failure = _summary(error)
                check(Session(program, arrays, self._parameters, threads))
                return without_onednn(failure)
            # A small graph gains nothing from threads, and they would fight oneDNN's.
            threads = 1 if not large and threads > 1 and onednn.available() else threads
            return check(Session(program, arrays, self._parameters, threads))
        except (NotCompilable, IndexOutOfRange):
            raise
        except Exception as error:  # Paddle's autodiff and ONNX Runtime raise many kinds, and eager has worked
            raise NotCompilable(f"compiling failed ({_summary(error)})") from error
        finally:
            observer.reach.tensors.clear()

    def run(self, steady: bool = False) -> list[np.ndarray] | None:
        """The compiled outputs for the loaded arguments. None, with nothing changed, if this call needs an audit."""
        session = self.session
        if session is None or self.calls + 1 >= self._next_audit:
            return None
        try:
            outputs = session.run(steady)
            if session.finite() or (self._infinite_audits >= INFINITE_AUDITS and not session.has_nan()):
                self.calls += 1
                return outputs
        except Exception:  # the audit shows whether eager Paddle raises too
            pass
        session.undo()
        return None

    def audit(self, arrays: Inputs) -> str | None:
        """Make this call both ways, and say how they differ. `result` and all state are then those of the compiled
        call if they agree, so an audit changes nothing, and else those of the eager one.
        """
        session = self.session
        assert session is not None
        before = State.of(session)
        self.result = self._eager(arrays, self._form)
        expected = Outcome(*self.result[1:], State.of(session))
        actual, fault = self._repeat(session, arrays, before, expected)
        if fault and not _all_finite(arrays):
            return None  # the two may treat such inputs differently, and eager has the say
        if fault and actual and actual.finite() and expected.finite() and self._agrees_nearby(arrays, before):
            actual, fault = self._repeat(session, arrays, before, None)
        if fault:
            expected.state.restore()
            return fault
        assert actual is not None
        self.result = Result(self.result.build, actual.outputs, actual.gradient)
        self._infinite_audits += not session.finite() and not session.has_nan()
        self.calls += 1
        self._next_audit = 1
        while self._next_audit <= self.calls:
            self._next_audit *= AUDIT_GROWTH
        return None

    def _agrees_nearby(self, arrays: Inputs, before: State) -> bool:
        """Whether the difference was a near tie, such as in an argmax, that the two rounded in different ways."""
        assert self.session is not None
        before.restore()
        arrays = jittered(arrays)
        expected = Outcome(*self._eager(arrays, self._form)[1:], State.of(self.session))
        return self._repeat(self.session, arrays, before, expected)[1] is None

    def _repeat(
        self, session: Session, arrays: Inputs, before: State, expected: Outcome | None
    ) -> tuple[Outcome | None, str | None]:
        """Run compiled from the state `before`. If that differs from `expected`, the state is left as expected."""
        before.restore()
        actual, fault = None, None
        try:
            session.load(arrays)
            actual = Outcome(session.run(in_float32=True), session.gradient, State.of(session))
            fault = expected and difference(expected, actual, self._parameters)
            if session.half and not fault:
                before.restore()
                exact, actual = actual, Outcome(session.run(), session.gradient, State.of(session))
                fault = None if near_enough(exact, actual) else "other numbers in bfloat16"
            fault = fault and f"its compiled form gives {fault} than eager Paddle"
        except NotCompilable as reason:
            fault = str(reason)
        except Exception as error:
            fault = f"its compiled form failed ({_summary(error)})"
            if "out of data bounds" in str(error):  # eager Paddle has read memory outside the table
                raise IndexOutOfRange(
                    f"An index is out of range, as for an Embedding or a gather, in the function at "
                    f"{definition(self._eager.fn)}. Check the indices against the size of the table."
                ) from error
        if fault and expected:
            expected.state.restore()
        return actual, fault

    def _trace(self, arrays: Inputs, observer: Observer) -> Program:
        specs = [None if x is None else (x.shape, as_input(x).dtype) for x in arrays]
        written, fn, form = observer.written(), self._eager.fn, self._form
        try:
            program = trace(partial(_call_with_trees, fn, form) if form else fn, specs, self._parameters)
        finally:
            if change := self.guards.change():
                self.guards.undo()
        if change:
            raise NotCompilable(f"it assigns to {change.name} as it runs", change.where)
        if any(id(each) not in observer.reach.tensors for each in [*(x for x, _ in program.captured), *program.peeked]):
            raise Unguarded("it uses a tensor that it gets in a way that can't be guarded")
        if not set(map(id, written)) <= {id(tensor) for tensor, _ in program.writes}:
            raise Unguarded("it writes to a tensor in a way that can't be traced")
        for tensor in program.peeked:
            origin = Origin("a tensor's value, taken into Python,", definition(self._eager.fn))
            self.guards.add_reading(partial(_contents, tensor), origin)
        return program

    def _adopt(self, arrays: Inputs, observer: Observer, session: Session) -> None:
        contents = list(map(observer.contents_before, session.written))
        before = State(session.written, contents, self._generator_before if session.draws_random else None)
        actual, fault = self._repeat(session, arrays, before, Outcome(*self.result[1:], State.of(session)))
        if fault and _all_finite(arrays):
            raise NotCompilable(fault)
        self.session, self.gradient = session, session.gradient
        self.load = partial(_load_trees, session, self._form) if self._form else session.load
        if actual and not fault:
            self.result = Result(self.result.build, actual.outputs, actual.gradient)
        if fault or not session.finite():  # little was learned from this call
            self._next_audit = 2


class IndexOutOfRange(UsageError):
    """Eager Paddle doesn't check every index, and reads whatever lies there."""


def _call_with_trees(fn: Callable[..., Tree], form: Form, *inputs: object) -> Tree:
    return fn(*form.put_together(inputs))


def _load_trees(session: Session, form: Form, arguments: Sequence[Tree]) -> bool:
    arrays, given = take_apart(arguments)
    return given == form and session.load(arrays)


def _summary(error: Exception) -> str:
    return str(error).strip().partition("\n")[0][:200]


def _contents(tensor: paddle.Tensor) -> bytes:
    return tensor.numpy().tobytes()


def _all_finite(arrays: Inputs) -> bool:
    return all(x is None or np.isfinite(x).all() for x in arrays)
