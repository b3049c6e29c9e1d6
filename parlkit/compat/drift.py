"""Restores the behaviours that PARL programs rely on, and that NumPy and Paddle have since dropped."""

from collections.abc import Callable, Iterator
from functools import partial, wraps
from typing import Any

import numpy as np
import paddle
from paddle.base.reader import DataLoader as _OldDataLoader

ARRAY_MAKERS = ("zeros", "ones", "empty", "full")


class _Scalar(np.ndarray):
    """A 0-d array that `[0]` reads, as in `loss.numpy()[0]`. Paddle gave such results the shape [1] until 2.5."""

    def __getitem__(self, index: Any) -> Any:
        plain = self.view(np.ndarray)
        return plain[() if not plain.ndim and isinstance(index, int) and index in (0, -1) else index]

    def __iter__(self) -> Iterator[Any]:
        return iter(self.view(np.ndarray))

    def __format__(self, spec: str) -> str:
        return format(self.view(np.ndarray), spec)

    def __repr__(self) -> str:
        return repr(self.view(np.ndarray))

    def __array_wrap__(self, array: np.ndarray, *_: Any) -> Any:
        return array.view(np.ndarray)[()]  # what is computed from it is ordinary


def _taking_none(make: Callable[..., np.ndarray]) -> Callable[..., np.ndarray]:
    """NumPy used to read the shape None as (), the shape of a scalar."""

    @wraps(make)
    def lenient(shape: Any, *args: Any, **kwargs: Any) -> np.ndarray:
        return make(() if shape is None else shape, *args, **kwargs)

    return lenient


def undo() -> None:
    for name, kind in {"float": float, "int": int, "bool": bool, "object": object}.items():
        vars(np).setdefault(name, kind)  # np.float and the like
    for name in ARRAY_MAKERS:
        setattr(np, name, _taking_none(getattr(np, name)))

    # Paddle still has this loader, but no longer under its public name.
    paddle.io.DataLoader.from_generator = staticmethod(partial(_OldDataLoader.from_generator, return_list=True))

    to_array = paddle.Tensor.numpy

    def numpy(tensor: paddle.Tensor, *args: Any) -> np.ndarray:
        array = to_array(tensor, *args)
        return array if array.ndim else array.view(_Scalar)

    def converter(kind: type) -> Callable[[paddle.Tensor], Any]:
        return lambda tensor: kind(to_array(tensor).item())  # NumPy 2.4 refuses float() of the shape [1]

    paddle.Tensor.numpy, paddle.Tensor.__float__, paddle.Tensor.__int__ = numpy, converter(float), converter(int)
