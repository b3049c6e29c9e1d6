"""Adam's arithmetic on the CPU, in place. It goes a block at a time, so that a block's passes find it in the cache."""

from collections.abc import Iterator, Sequence

import numpy as np

from parlkit.engine.onednn import library as onednn
from parlkit.engine.onednn.openmp import Threads

Parameters = Sequence[tuple[np.ndarray, slice]]  # those that move, flat, each with its span in the moments


def descent(
    first: np.ndarray, second: np.ndarray, parameters: Parameters, betas: tuple[float, float], threads: int
) -> "InNumPy | InOneDNN":
    """A function of (gradient, lr, epsilon) that sets

    first = beta1 * first + gradient, second = beta2 * second + gradient^2,
    parameters -= lr * first / (sqrt(second) + epsilon).
    """
    if onednn.suits_passes(len(first)):
        return InOneDNN(first, second, parameters, betas, threads)
    return InNumPy(first, second, parameters, betas)


def _blocks(count: int, size: int, parameters: Parameters) -> Iterator[tuple[slice, Parameters]]:
    """Each block, and the pieces of the parameters in it, with their spans in the block."""
    for start in range(0, count, size):
        stop = min(start + size, count)
        pieces = [
            (flat[low - span.start : high - span.start], slice(low - start, high - start))
            for flat, span in parameters
            if (low := max(span.start, start)) < (high := min(span.stop, stop))
        ]
        yield slice(start, stop), pieces


class InNumPy:
    _BLOCK = 2**15

    def __init__(
        self, first: np.ndarray, second: np.ndarray, parameters: Parameters, betas: tuple[float, float]
    ) -> None:
        self._scalars = [np.array(x, np.float32) for x in (*betas, 0, 0)]  # NumPy takes these faster than numbers
        change = np.empty(min(self._BLOCK, len(first)), np.float32)
        self._blocks = [
            (block, first[block], second[block], change[: len(first[block])], [(x, change[at]) for x, at in pieces])
            for block, pieces in _blocks(len(first), self._BLOCK, parameters)
        ]

    def __call__(self, gradient: np.ndarray, lr: float, epsilon: float) -> None:
        beta1, beta2, step, least = self._scalars
        step[()], least[()] = lr, epsilon
        for block, first, second, change, pieces in self._blocks:
            own = gradient[block]
            first *= beta1
            first += own
            second *= beta2
            second += np.square(own, change)
            np.sqrt(second, change)
            change += least
            np.divide(first, change, change)
            change *= step
            for piece, part in pieces:
                piece -= part


class InOneDNN:
    """Three passes in place of nine."""

    _BLOCK = 2**17  # for each thread

    def __init__(
        self, first: np.ndarray, second: np.ndarray, parameters: Parameters, betas: tuple[float, float], threads: int
    ) -> None:
        self._threads, self._passes = threads, []
        self._gradient = np.empty_like(first)  # until the first call brings one
        self._readers: list[tuple[onednn.Bound, slice]] = []  # the passes that read it, and the block that they read
        beta1, one, self._step, self._least = (np.array(x, np.float32) for x in (betas[0], 1, 0, 0))
        with Threads(threads):
            for block, pieces in _blocks(len(first), self._BLOCK * threads, parameters):
                m, v, g = first[block], second[block], self._gradient[block]
                self._passes.append(onednn.one_pass(m, m, ("multiply", beta1), ("add", g)))
                self._passes.append(onednn.one_pass(v, g, ("multiply", g), ("accumulate", betas[1])))
                self._readers += [(each, block) for each in self._passes[-2:]]
                for piece, at in pieces:
                    scale = ("multiply", one), ("sqrt", None), ("add", self._least), ("reciprocal", None)
                    change = ("multiply", m[at]), ("multiply", self._step), ("accumulate", 1)
                    self._passes.append(onednn.one_pass(piece, v[at], *scale, *change))

    def __call__(self, gradient: np.ndarray, lr: float, epsilon: float) -> None:
        if gradient is not self._gradient:
            if gradient.shape != self._gradient.shape:
                raise ValueError(f"The gradient has shape {gradient.shape}, not {self._gradient.shape}.")
            gradient = np.ascontiguousarray(gradient, np.float32)
            for each, block in self._readers:
                each.replace(self._gradient[block], gradient[block])
            self._gradient = gradient
        self._step[()], self._least[()] = -lr, epsilon
        with Threads(self._threads):
            for each in self._passes:
                each()
