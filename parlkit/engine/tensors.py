"""Moves values between Paddle and NumPy, without a copy where both can share the memory."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from functools import cache, lru_cache
from operator import attrgetter
from types import SimpleNamespace
from typing import TypeAlias

import numpy as np
import paddle
from numpy.typing import ArrayLike

from parlkit.engine.locking import MODEL_LOCK
from parlkit.errors import UsageError, require
from parlkit.notices import warn

Array: TypeAlias = np.ndarray | paddle.Tensor

_NETWORK_DTYPES = {"f": np.float32, "i": np.int64, "u": np.int64, "b": np.bool_}
_address = paddle.Tensor.data_ptr
borrowed_device = ContextVar[str | None]("borrowed_device", default=None)  # of the `on_device` block in progress
is_frozen = attrgetter("stop_gradient")
cpu_generator = paddle.base.core.default_cpu_generator  # `set_rng_state` can't be given a device in Paddle 2.6


def as_array(value: ArrayLike | Array) -> np.ndarray:
    return value.numpy() if isinstance(value, paddle.Tensor) else np.asarray(value)


def as_input(value: ArrayLike | Array) -> np.ndarray:
    """An array in the dtype that networks get: float32, int64 or bool."""
    array = as_array(value)
    if array.dtype.kind not in _NETWORK_DTYPES:  # not `require`: naming a dtype is slow
        raise UsageError(f"Expected numbers, but got an array of {array.dtype}.")
    return array.astype(_NETWORK_DTYPES[array.dtype.kind], copy=False)


@lru_cache(typed=True)  # Paddle is slow to name one
def numpy_dtype(dtype: paddle.dtype) -> np.dtype:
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
        addresses = [*map(_address, self.tensors)]
        if addresses != self._addresses:
            self._views = [_view(tensor) for tensor in self.tensors]
            self._addresses = addresses
        return self._views

    def __reduce__(self) -> tuple[type, tuple[list[paddle.Tensor]]]:
        return HostViews, (self.tensors,)  # a copy must look at the copied tensors


def _view(tensor: paddle.Tensor) -> np.ndarray:
    require(
        on_host([tensor]),
        "A tensor that was on the CPU has moved to another device, or is no longer contiguous. Move the Model first, "
        "and then make its Algorithm.",
    )
    interface = {
        "version": 3,
        "shape": tuple(tensor.shape),
        "typestr": numpy_dtype(tensor.dtype).str,
        "data": (tensor.data_ptr(), False),
    }
    # The array keeps `owner` alive, so its address is never freed under it, nor reused by another tensor.
    return np.asarray(SimpleNamespace(__array_interface__=interface, owner=tensor.detach()))


def assign(tensor: paddle.Tensor, array: np.ndarray) -> None:
    """Give a tensor new values where it is. `set_value` alone would move it to the default device."""
    array = array.astype(numpy_dtype(tensor.dtype), copy=False)
    if on_host([tensor]):
        _view(tensor)[...] = array
        return
    with _default_device(f"gpu:{tensor.place.gpu_device_id()}" if tensor.place.is_gpu_place() else "cpu"):
        tensor.set_value(array)


class Assigner:
    """`assign`, for a small tensor that gets new values at every update."""

    def __init__(self, tensor: paddle.Tensor) -> None:
        self._tensor, self._views = tensor, HostViews([tensor]) if on_host([tensor]) else None

    def __call__(self, values: ArrayLike) -> None:
        if self._views is None:
            assign(self._tensor, np.asarray(values))
        else:
            self._views()[0][...] = values


class inference:  # not a `contextmanager`, whose own state would add to the guards of every acting function
    """Hold a model in evaluation mode, so that acting draws no dropout and moves no batch statistics.

    The mode is a flag that threads share, so meanwhile the engine runs no other thread's Python code.

    Args:
        model: the layer to hold, with all its sublayers.
        differentiable: whether gradients must pass its recurrent layers, which in that mode keep nothing for them.
            Those then stay in training mode.
    """

    def __init__(self, model: paddle.nn.Layer, differentiable: bool = False) -> None:
        self._model, self._differentiable = model, differentiable

    def __enter__(self) -> None:
        with ExitStack() as undo:
            undo.enter_context(MODEL_LOCK)
            for layer in [layer for layer in self._model.sublayers(include_self=True) if layer.training]:
                if not (self._differentiable and isinstance(layer, paddle.nn.layer.rnn.RNNBase)):
                    undo.callback(vars(layer).update, training=True)
                    vars(layer)["training"] = False
            self._undo = undo.pop_all()

    def __exit__(self, *_: object) -> None:
        self._undo.close()


def use_device(device: str) -> None:
    """Make `device` the place of all tensors made from now on."""
    paddle.set_device(_usable(device))


@contextmanager
def on_device(device: str) -> Iterator[None]:
    """Make tensors on `device` within this block only. The engine's functions that are made in it go on using it."""
    usable = _usable(device)
    token = borrowed_device.set(usable)
    try:
        with _default_device(usable):
            yield
    finally:
        borrowed_device.reset(token)


@contextmanager
def _default_device(device: str) -> Iterator[None]:
    with MODEL_LOCK:
        before = paddle.get_device()
        if device not in (before, before.partition(":")[0]):
            paddle.set_device(device)
        try:
            yield
        finally:
            if paddle.get_device() != before:
                paddle.set_device(before)


def _usable(device: str) -> str:
    require(device in ("auto", "cpu", "gpu"), f"There is no device {device!r}. Choose from: auto, cpu, gpu.")
    if device == "cpu":
        return "cpu"
    has_gpu = paddle.is_compiled_with_cuda() and paddle.device.cuda.device_count() > 0
    require(
        has_gpu or device != "gpu",
        "Paddle sees no GPU. Check the driver with nvidia-smi, or use --device cpu."
        if paddle.is_compiled_with_cuda()
        else "This Paddle has no GPU support. Use --device cpu, or run `pip uninstall paddlepaddle` and then, in "
        "parlkit's folder, `PARLKIT_PADDLE=gpu pip install .`, which installs paddlepaddle-gpu.",
    )
    if has_gpu and not _has_cudnn():
        missing = (
            f"Paddle sees a GPU, but can't load cuDNN. Install cuDNN {paddle.version.cudnn()} for CUDA "
            f"{paddle.version.cuda()}, and put its folder on LD_LIBRARY_PATH (on Windows, PATH)."
        )
        require(device != "gpu", f"{missing} Or use --device cpu.")
        warn(f"{missing} Until then, parlkit uses the CPU.")
        return "cpu"
    return "gpu" if has_gpu else "cpu"


def _has_cudnn() -> bool:
    try:
        return bool(paddle.device.get_cudnn_version())
    except (RuntimeError, OSError, ValueError):  # the kinds that Paddle's loader raises
        return False


def seed_generators(seed: int) -> None:
    """`paddle.seed`, without its search for other devices where Paddle has none."""
    _seeder()(seed)


@cache
def _seeder() -> Callable[[int], object]:
    return paddle.seed if paddle.is_compiled_with_cuda() else cpu_generator().manual_seed


@contextmanager
def random_state_kept() -> Iterator[None]:
    """Put Paddle's generators for the CPU and for each GPU back as they were, at the end of this block."""
    state, on_gpus = cpu_generator().get_state(), paddle.get_cuda_rng_state()
    try:
        yield
    finally:
        cpu_generator().set_state(state)
        paddle.set_cuda_rng_state(on_gpus)
