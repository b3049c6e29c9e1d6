"""Compares a compiled call with an eager one, on the same inputs and from the same state."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import paddle

from parlkit.engine.session import Session
from parlkit.engine.tensors import Array, HostViews, as_array, cpu_generator
from parlkit.engine.trees import Inputs

AUDIT_GROWTH = 4  # a graph is audited at its calls 1, 4, 16, 64, ...


class State(NamedTuple):
    """What a call changes: the tensors that it writes, and Paddle's generator if it draws."""

    tensors: Sequence[paddle.Tensor]
    contents: list[np.ndarray]
    generator: object

    @staticmethod
    def of(session: Session) -> "State":
        generator = cpu_generator().get_state() if session.draws_random else None
        return State(session.written, [tensor.numpy() for tensor in session.written], generator)

    def restore(self) -> None:
        for view, contents in zip(HostViews(self.tensors)(), self.contents, strict=True):
            view[...] = contents
        if self.generator is not None:
            cpu_generator().set_state(self.generator)


class Outcome(NamedTuple):
    outputs: list[np.ndarray]
    gradient: Array  # flat, if there are parameters
    state: State

    def finite(self) -> bool:
        return all(np.isfinite(each).all() for each in self.outputs)


def difference(expected: Outcome, actual: Outcome, parameters: Sequence[paddle.Tensor]) -> str | None:
    """How the compiled outcome departs from the eager one, if it does.

    The bounds allow for rounding, and in the gradient for a ReLU or an argmax that rounding tips over.
    """
    wanted, got = [*expected.outputs, *expected.state.contents], [*actual.outputs, *actual.state.contents]
    if [each.shape for each in wanted] != [each.shape for each in got]:
        return "other shapes"
    if [each.dtype for each in wanted] != [each.dtype for each in got]:
        return "other dtypes"
    if expected.state.generator is not None and _next_draw(expected.state) != _next_draw(actual.state):
        return "other random draws"
    if not all(_close(want, have, 1e-3, 1e-5 * _scale(wanted, want)) for want, have in zip(wanted, got, strict=True)):
        return "other numbers"
    if not parameters:
        return None
    want, have = as_array(expected.gradient), actual.gradient
    if not np.isfinite(want).all() and not np.isfinite(have).all():
        return None  # the optimiser refuses both
    cuts = np.cumsum([math.prod(parameter.shape) for parameter in parameters])[:-1]
    floor = 1e-5 * _scale([*expected.outputs, want], want)
    parts = zip(np.split(want, cuts), np.split(have, cuts), strict=True)
    return None if all(_close(*pair, 2e-2, floor) for pair in parts) else "other gradients"


def near_enough(exact: Outcome, rounded: Outcome) -> bool:
    """Whether a call in bfloat16, which keeps 8 bits of each operand, gave about what it gives in float32.

    Gradients are left to the float32 call's audit: near a loss's minimum they are no larger than the rounding.
    """
    wanted, got = [*exact.outputs, *exact.state.contents], [*rounded.outputs, *rounded.state.contents]
    pairs = [(want, have) for want, have in zip(wanted, got, strict=True) if want.dtype.kind == "f"]
    return all(_close(want, have, 5e-2, 5e-2 * _scale(wanted, want)) for want, have in pairs)


def jittered(arrays: Inputs) -> Inputs:
    """The inputs, with each float moved by about 0.1%. That breaks a tie which rounding alone decides."""
    rng = np.random.default_rng(0)
    return [
        x if x is None or x.dtype.kind != "f" else np.asarray(x * rng.normal(1, 1e-3, x.shape), x.dtype) for x in arrays
    ]


def _scale(arrays: Sequence[np.ndarray], own: np.ndarray) -> float:
    """The size of the numbers in play, since a small result may be a difference of large ones."""
    if own.dtype.kind != "f":
        return 0.0
    sizes = [np.abs(each.astype(float)) for each in arrays if each.dtype.kind == "f"]
    return max(1.0, *(float(each[each < 1e8].max(initial=0)) for each in sizes))  # a larger one is a mask


def _close(want: np.ndarray, have: np.ndarray, tolerance: float, floor: float) -> bool:
    want, have = want.astype(float), have.astype(float)
    ordinary = np.abs(want) < 1e8
    if not np.allclose(have[~ordinary], want[~ordinary], rtol=10 * tolerance, equal_nan=True):
        return False
    norm = np.linalg.norm
    return bool(norm(want[ordinary] - have[ordinary]) <= tolerance * norm(want[ordinary]) + floor * want.size**0.5)


def _next_draw(state: State) -> list[int]:
    """Generator states can't be compared, but what they draw next can."""
    now = cpu_generator().get_state()
    cpu_generator().set_state(state.generator)
    try:
        return paddle.randint(0, 2**30, [2]).tolist()
    finally:
        cpu_generator().set_state(now)
