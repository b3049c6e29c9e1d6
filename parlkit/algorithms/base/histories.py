"""Lets any loss or policy take a `History` where it takes observations, so that it has one definition for both."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

import numpy as np
import paddle

from parlkit.data import History
from parlkit.engine import Engine, Function, GradientStep, Optimizer
from parlkit.engine.tensors import as_input
from parlkit.errors import require

_SHARED = 4  # the arrays that all the histories of a call have in common
_EVERY_ROW = np.zeros((), bool)  # stands for a history whose `rows` is None


def as_tensors(obs: Any) -> Any:
    """A batch of observations, or a History, for a call in eager Paddle."""
    if not isinstance(obs, History):
        return paddle.to_tensor(as_input(obs))
    tensors = [array if array is None else paddle.to_tensor(array) for array in _taken_apart([obs])]
    return _put_together(lambda history: history, *tensors)


class HistoryEngine(Engine):
    """Its functions and gradient steps take histories too."""

    def function(self, fn: Callable[..., Any]) -> Function:
        return _named(_Function(partial(_put_together, fn), self.mode, self.threads), fn)

    def minimize(
        self, loss: Callable[..., Any], parameters: Iterable[paddle.Tensor], optimizer: Optimizer
    ) -> GradientStep:
        whole = partial(_put_together, loss)
        return _named(_GradientStep(whole, list(parameters), optimizer, self.mode, self.threads), loss)


class _Function(Function):
    def __call__(self, *arguments: Any) -> Any:
        return super().__call__(*_taken_apart(arguments))


class _GradientStep(GradientStep):
    def __call__(self, *arguments: Any) -> Any:
        return super().__call__(*_taken_apart(arguments))


def _named(runner: Any, fn: Callable[..., Any]) -> Any:
    runner._name = getattr(fn, "__qualname__", runner._name)
    return runner


def _taken_apart(arguments: Sequence[Any]) -> list[Any]:
    """The shared arrays, each argument that is not a history, and then the rows of each that is.

    A graph is kept for each set of shapes, so the burn-in travels as a shape.
    """
    histories = [each for each in arguments if isinstance(each, History)]
    shared: list[Any] = [None] * _SHARED
    for first in histories[:1]:
        require(all(each.obs is first.obs for each in histories), "A call takes the histories of one batch only.")
        shared = [first.obs, first.state, first.continues, np.zeros(first.burn_in, bool) if first.burn_in else None]
    plain = [None if isinstance(each, History) else each for each in arguments]
    rows = [(_EVERY_ROW if x.rows is None else x.rows) if isinstance(x, History) else None for x in arguments]
    return shared + plain + rows


def _put_together(fn: Callable[..., Any], obs: Any, state: Any, continues: Any, burn_in: Any, *rest: Any) -> Any:
    results: dict[int, Any] = {}
    steps, arguments = 0 if burn_in is None else burn_in.shape[0], list(rest[: len(rest) // 2])
    for index, rows in enumerate(rest[len(arguments) :]):
        if rows is not None:
            arguments[index] = History(obs, state, continues, rows if rows.ndim else None, steps, results)
    return fn(*arguments)
