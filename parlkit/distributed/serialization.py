"""Packs live objects for another machine, with the user's own code inside.

These are pickles. They pass only between the processes of one Ray job, and are never read from a file.
"""

import io
import sys
import sysconfig
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

import cloudpickle
import numpy as np
import paddle
from gymnasium.envs.registration import EnvSpec, load_env_creator

from parlkit.errors import UsageError

Reducer = Callable[[Any], Any]  # gives what `__reduce__` would, or None to leave the object to pickle
_REGISTRY_LOCK = threading.RLock()  # cloudpickle has one registry for all threads


def pack(value: Any, special: Reducer = lambda _: None) -> bytes:
    """`pickle.loads` opens it wherever parlkit and the installed packages that it uses are."""

    class Packer(cloudpickle.Pickler):
        def reducer_override(self, item: Any) -> Any:
            return special(item) or _reduced(item, own) or super().reducer_override(item)

    try:
        with _users_modules_by_value() as own:
            Packer(packed := io.BytesIO()).dump(value)
    except Exception as error:
        raise UsageError(
            f"Your code can't be sent to Ray's workers: {error}. Keep open files, locks and connections out of the "
            "Model and of your modules' globals: open them in the env's constructor."
        ) from error
    return packed.getvalue()


@contextmanager
def _users_modules_by_value() -> Iterator[dict[str, ModuleType]]:
    with _REGISTRY_LOCK:
        known, loaded = cloudpickle.list_registry_pickle_by_value(), list(sys.modules.items())
        own = {name: module for name, module in loaded if name not in known and _is_users(name, module)}
        for module in own.values():
            cloudpickle.register_pickle_by_value(module)
        try:
            yield own
        finally:
            for module in own.values():
                cloudpickle.unregister_pickle_by_value(module)


def _is_users(name: str, module: ModuleType) -> bool:
    names = getattr(module, "__dict__", {})
    if not _is_users_file(str(names.get("__file__"))):
        return False
    return names.get("__name__") == name and name.partition(".")[0] not in ("parlkit", "__main__")


@cache  # each call of a remote actor asks this of every loaded module
def _is_users_file(file: str) -> bool:
    """Whether it is Python source that was not installed, so that another machine may lack it."""
    installed = "site-packages" in file or "dist-packages" in file
    return file.endswith(".py") and not installed and not Path(file).is_relative_to(sysconfig.get_path("stdlib"))


def _reduced(item: Any, own: dict[str, ModuleType]) -> Any:
    if isinstance(item, paddle.Tensor):
        return _tensor, (item.numpy(), hasattr(item, "trainable"), item.stop_gradient)
    if isinstance(item, EnvSpec) and isinstance(item.entry_point, str) and item.entry_point.split(":")[0] in own:
        return EnvSpec, (item.id,), vars(item) | {"entry_point": load_env_creator(item.entry_point)}
    return None


def _tensor(array: np.ndarray, is_parameter: bool, stop_gradient: bool) -> paddle.Tensor:
    if is_parameter:
        tensor = paddle.create_parameter(array.shape, array.dtype.name, is_bias=True)
        tensor.set_value(array)
    else:
        tensor = paddle.to_tensor(array)
    tensor.stop_gradient = stop_gradient
    return tensor
