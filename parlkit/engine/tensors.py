"""Moves values between Paddle and NumPy, without a copy where both can share the memory."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from operator import attrgetter
from types import SimpleNamespace
from typing import Any

import numpy as np
import paddle

from parlkit.errors import UsageError, require

_NETWORK_DTYPES = {"f": np.float32, "i": np.int64, "u": np.int64, "b": np.bool_}
_address = paddle.Tensor.data_ptr
is_frozen = attrgetter("stop_gradient")


def as_array(value: Any) -> np.ndarray:
    return value.numpy() if isinstance(value, paddle.Tensor) else np.asarray(value)


def as_input(value: Any) -> np.ndarray:
    """An array in the dtype that networks get: float32, int64 or bool."""
    array = as_array(value)
    if array.dtype.kind not in _NETWORK_DTYPES:  # not `require`: naming a dtype is slow
        raise UsageError(f"Expected numbers, but got an array of {array.dtype}.")
    return array.astype(_NETWORK_DTYPES[array.dtype.kind], copy=False)


def numpy_dtype(dtype: Any) -> np.dtype:
    """The NumPy twin of a Paddle dtype."""
    return np.dtype({"fp32": "float32", "fp64": "float64"}.get(dtype.name.lower(), dtype.name.lower()))


def on_host(tensors: Sequence[paddle.Tensor]) -> bool:
    return all(tensor.place.is_cpu_place() and tensor.is_contiguous() for tensor in tensors)


class HostViews:
    """Writable arrays over the memory of CPU tensors. They are made anew when a tensor has moved."""

    def __init__(self, tensors: Sequence[paddle.Tensor]) -> None:
        self.tensors = list(tensors)
        self._addresses: list[int] | None = None
        self._views: list[np.ndarray] = []

    def __call__(self) -> list[np.ndarray]:
        """The current views: the very same list for as long as no tensor moves."""
        addresses = list(map(_address, self.tensors))
        if addresses != self._addresses:
            self._addresses, self._views = addresses, [_view(tensor) for tensor in self.tensors]
        return self._views

    def __reduce__(self) -> tuple[type, tuple[list[paddle.Tensor]]]:
        return HostViews, (self.tensors,)  # a copy must look at the copied tensors


def _view(tensor: paddle.Tensor) -> np.ndarray:
    interface = {
        "version": 3,
        "shape": tuple(tensor.shape),
        "typestr": numpy_dtype(tensor.dtype).str,
        "data": (tensor.data_ptr(), False),
    }
    # The array keeps `owner` alive, so its address is never freed under it, nor reused by another tensor.
    return np.asarray(SimpleNamespace(__array_interface__=interface, owner=tensor.detach()))


@contextmanager
def inference(model: paddle.nn.Layer) -> Iterator[None]:
    """Hold a model in evaluation mode, so that acting draws no dropout and moves no batch statistics."""
    training = [layer for layer in model.sublayers(include_self=True) if layer.training]
    for layer in training:
        vars(layer)["training"] = False
    try:
        yield
    finally:
        for layer in training:
            vars(layer)["training"] = True


def use_device(device: str) -> None:
    """Make `device` (auto, cpu or gpu) the place of all tensors made from now on."""
    has_gpu = paddle.is_compiled_with_cuda() and paddle.device.cuda.device_count() > 0
    require(
        has_gpu or device != "gpu",
        "Paddle sees no GPU. Check the driver with nvidia-smi, or use --device cpu."
        if paddle.is_compiled_with_cuda()
        else "This Paddle has no GPU support. Use --device cpu, or run `pip uninstall paddlepaddle` and then, in "
        "parlkit's folder, `PARLKIT_PADDLE=gpu pip install .`, which installs paddlepaddle-gpu.",
    )
    paddle.set_device("gpu" if has_gpu and device != "cpu" else "cpu")


@contextmanager
def random_state_kept() -> Iterator[None]:
    """Of Paddle's generator for the CPU. `set_rng_state` can't be given a device in Paddle 2.6."""
    generator = paddle.base.core.default_cpu_generator()
    state = generator.get_state()
    try:
        yield
    finally:
        generator.set_state(state)
