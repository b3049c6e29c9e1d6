"""Puts parameters side by side in memory, so that an optimiser or a soft update takes many in one pass."""

import math
from collections.abc import Iterable, Sequence

import numpy as np
import paddle
from numpy.lib.stride_tricks import as_strided

from parlkit.engine.tensors import HostViews, on_host


def pack(parameters: Sequence[paddle.Tensor]) -> None:
    """Move a new Model's parameters into one buffer. A view that was taken of one before would be left behind."""
    own = [each for each in parameters if each.dtype == paddle.float32 and on_host([each]) and math.prod(each.shape)]
    sizes = [math.prod(each.shape) for each in own]
    buffer = HostViews([paddle.to_tensor(np.zeros(sum(sizes), np.float32), place=paddle.CPUPlace())])()[0]
    start = 0
    for parameter, size in zip(own, sizes, strict=True):
        part = buffer[start : start + size]
        part[...] = parameter.numpy().reshape(-1)
        # Not a slice of a tensor, whose `numpy` would copy the whole buffer.
        paddle.base.core.eager.Tensor(value=part, place=paddle.CPUPlace(), zero_copy=True)._share_buffer_to(parameter)
        start += size


def follows(array: np.ndarray, before: np.ndarray) -> bool:
    """Whether one contiguous array starts where another ends."""
    return array.dtype == before.dtype and array.ctypes.data == before.ctypes.data + before.nbytes


def extended(before: np.ndarray, array: np.ndarray) -> np.ndarray:
    """A flat view of both, if `array` follows `before`. The caller keeps `array` alive."""
    return as_strided(before, (before.size + array.size,), (before.itemsize,))


def joined(pairs: Iterable[tuple[np.ndarray, np.ndarray]]) -> list[tuple[np.ndarray, np.ndarray]]:
    """As few pairs of flat arrays as cover the same memory."""
    runs: list[tuple[np.ndarray, np.ndarray]] = []
    for first, second in pairs:
        if runs and follows(first, runs[-1][0]) and follows(second, runs[-1][1]):
            runs[-1] = extended(runs[-1][0], first), extended(runs[-1][1], second)
        else:
            runs.append((first.reshape(-1), second.reshape(-1)))
    return runs
