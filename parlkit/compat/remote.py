"""`parl.connect` and `parl.remote_class`, on Ray actors."""

import inspect
import os
import pickle
import sys
from collections.abc import Callable, Sequence
from functools import partial
from operator import methodcaller
from types import ModuleType
from typing import Any, ClassVar

from parlkit.compat import install
from parlkit.distributed import cluster
from parlkit.distributed.serialization import pack
from parlkit.errors import require
from parlkit.notices import inform, warn

_LOOPBACK = ("localhost", "127.0.0.1")


def connect(master_address: str, distributed_files: Sequence[str] = ()) -> None:
    """Join the Ray cluster there. If the address is this machine's own and nothing listens, start a private Ray.

    The program's code travels by itself. Any other files must be on every node, at the same paths.
    """
    absent = master_address.rpartition(":")[0] in _LOOPBACK and cluster.refusal(master_address)
    if absent:
        inform(f"Nothing listens at {master_address}, so the workers run on a private Ray on this machine.")
    cluster.connect(None if absent else master_address, os.cpu_count() or 1)


def remote_class(cls: type | None = None, *, wait: bool = True, max_memory: float | None = None, n_gpu: int = 0) -> Any:
    """Each instance of the class lives in a worker. Without `wait`, its methods return futures that have `get`.

    `max_memory` is in MB. It is reserved on the worker's node, and not enforced.
    """
    if cls is None:
        return partial(remote_class, wait=wait, max_memory=max_memory, n_gpu=n_gpu)
    require(isinstance(cls, type), f"remote_class decorates a class, not {cls!r}.")
    needs = {"num_gpus": n_gpu, **({"memory": int(max_memory * 2**20)} if max_memory else {})}
    names = {"_original": cls, "_waits": wait, "_needs": needs, "__doc__": cls.__doc__, "__module__": cls.__module__}
    return type(cls.__name__, (_Proxy,), names)


def _check_room(ray: ModuleType, name: str, needs: dict[str, int]) -> None:
    """Ray would wait in silence for a node that has what the worker needs."""
    gpus, memory = needs["num_gpus"], needs.get("memory", 0)
    if any(node.get("GPU", 0) >= gpus and node.get("memory", 0) >= memory for node in cluster.node_resources(ray)):
        return
    amounts = {f"n_gpu={gpus}": gpus, f"max_memory={memory / 2**20:g}": memory}
    asked = " and ".join(text for text, amount in amounts.items() if amount)
    require(
        not cluster.is_private(ray),
        f"{name} asks for {asked}, which the private Ray can't give: it has no GPUs, and only this machine's memory. "
        "Ask for less, or run `ray start --head --port PORT` and connect to that.",
    )
    warn(f"{name} asks for {asked}, which no node of the cluster has. It waits until such a node joins.")


def _packed(value: object) -> bytes:
    """In a worker, a decorated class's name stands for the class itself, as `super(Name, self)` needs."""

    def undecorated(item: Any) -> Any:
        is_proxy = isinstance(item, type) and issubclass(item, _Proxy) and item is not _Proxy
        return (_same, (item._original,)) if is_proxy else None

    return pack(value, undecorated)


def _same(value: object) -> object:
    return value


class _Worker:
    def __init__(self, gym: str, packed: bytes) -> None:
        install(gym)
        cls, args, kwargs = pickle.loads(packed)
        self._instance = cls(*args, **kwargs)

    def run(self, packed: bytes) -> bytes:
        """Call a function on the instance."""
        function, *arguments = pickle.loads(packed)
        return _packed(function(self._instance, *arguments))


class _Future:
    def __init__(self, reference: object) -> None:
        self._reference = reference

    def get(self, block: bool = True, timeout: float | None = None) -> object:
        """The result. What the method raised is raised here, with the worker's traceback."""
        return pickle.loads(cluster.import_ray().get(self._reference, timeout=timeout if block else 0))

    def get_nowait(self) -> object:
        return self.get(block=False)

    def empty(self) -> bool:
        return not cluster.import_ray().wait([self._reference], timeout=0)[0]


class _Proxy:
    _original: ClassVar[type]
    _waits: ClassVar[bool]
    _needs: ClassVar[dict[str, int]]

    def __init__(self, *args: object, **kwargs: object) -> None:
        ray = cluster.import_ray()
        require(ray.is_initialized(), f"Call parl.connect(address) before you make a {type(self).__name__}.")
        _check_room(ray, type(self).__name__, self._needs)
        # Next to no CPU, so that making more workers than there are cores never waits for ever.
        worker = ray.remote(num_cpus=0.01, scheduling_strategy="SPREAD", **self._needs)(_Worker)
        gym = sys.modules["gym"].__version__.rpartition(".")[0]
        vars(self)["_worker"] = worker.remote(gym, _packed((self._original, args, kwargs)))
        if self._waits:
            self._ask(hasattr, "__class__").get()  # it raises what the constructor did

    def __getattr__(self, name: str) -> Any:
        if name == "_worker" or name.startswith("__"):
            raise AttributeError(name)
        if inspect.isroutine(getattr(self._original, name, None)):
            return partial(self._call, name)
        return self._ask(getattr, name).get()

    def __setattr__(self, name: str, value: object) -> None:
        self._ask(setattr, name, value).get()

    def _call(self, name: str, /, *args: object, **kwargs: object) -> object:
        result = self._ask(methodcaller(name, *args, **kwargs))
        return result.get() if self._waits else result

    def _ask(self, function: Callable[..., object], *arguments: object) -> _Future:
        return _Future(self._worker.run.remote(_packed((function, *arguments))))
