"""Connects to a Ray cluster, or starts a private Ray that speaks to this machine alone."""

import atexit
import logging
import os
import secrets
import shutil
import site
import socket
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from types import ModuleType
from urllib.parse import urlsplit

from parlkit.errors import UsageError, import_extra, require

PRIVATE = "local"
_PRIVATE_MARK = "parlkit_private"  # a resource that only our private Ray has
_SECONDS_TO_ANSWER, _SECONDS_TO_JOIN = 5, 18
_STORE_BYTES = 300_000_000  # only batches in flight, weights and pieces of files pass through it
_TOKEN = secrets.token_hex(32)  # keeps the machine's other users out. Ray reads it only once in a process
_REMEDY = "Give the HOST:PORT that `ray start --head` printed, and run this on one of the cluster's nodes."


def import_ray() -> ModuleType:
    return import_extra("ray", "ray", "Running on Ray")


@contextmanager
def connected(address: str | None, cpus: int) -> Iterator[ModuleType]:
    """Yields the module `ray`. A connection that the user's program had made is used, and left open."""
    ray = import_ray()
    ours = not ray.is_initialized()
    try:
        yield connect(address, cpus)
    finally:
        if ours and ray.is_initialized():
            ray.shutdown()


def connect(address: str | None, cpus: int) -> ModuleType:
    """`cpus` is what a private Ray offers."""
    ray = import_ray()
    if ray.is_initialized():
        return ray
    if address in (None, PRIVATE):
        _start_private(ray, cpus)
    else:
        _join(ray, str(address))
    return ray


def node_resources(ray: ModuleType) -> list[dict[str, float]]:
    """What each live node offers in all, such as `CPU`, `GPU` and `memory`."""
    return [node["Resources"] for node in ray.nodes() if node["Alive"]]


def is_private(ray: ModuleType) -> bool:
    """Whether it is our private Ray, which no node can join."""
    return any(_PRIVATE_MARK in resources for resources in node_resources(ray))


def refusal(address: str) -> str | None:
    """Why nothing answers there, if nothing does."""
    try:
        parts = urlsplit(f"//{address}")
        host, port = parts.hostname, parts.port
    except ValueError:
        host = port = None
    require(host and port, f"{address!r} is not a Ray address. {_REMEDY}")
    try:
        socket.create_connection((host, port), _SECONDS_TO_ANSWER).close()
    except (OSError, UnicodeError) as error:
        return getattr(error, "strerror", None) or str(error)
    return None


def _start_private(ray: ModuleType, cpus: int) -> None:
    """Left alone, Ray listens on the machine's outward address. It also asks cloud metadata services where it is,
    even with its usage reports off, unless it finds a cluster's description in the home folder.
    """
    from unittest import mock  # late, since it brings in asyncio

    home = tempfile.mkdtemp(prefix="parlkit-ray-")
    atexit.register(shutil.rmtree, home, ignore_errors=True)
    Path(home, "ray_bootstrap_config.yaml").write_text("{}\n")
    quiet = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
    quiet |= {"HOME": home, "USERPROFILE": home, "PYTHONUSERBASE": site.getuserbase()}
    quiet |= {"RAY_AUTH_TOKEN": os.environ.get("RAY_AUTH_TOKEN", _TOKEN)}
    quiet |= {"RAY_prestart_worker_first_driver": "0", "RAY_enable_worker_prestart": "0"}  # ours would not use them
    real = {name: os.environ[name] for name in ("HOME", "USERPROFILE") if name in os.environ}  # for the user's envs
    with mock.patch.dict(os.environ, quiet), mock.patch("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False):
        ray.init(
            address=PRIVATE,
            _node_ip_address="127.0.0.1",
            include_dashboard=False,
            num_cpus=cpus,
            num_gpus=0,  # naming both keeps it from asking a cloud about accelerators
            resources={"TPU": 0, _PRIVATE_MARK: 1},
            object_store_memory=_STORE_BYTES,
            runtime_env={"env_vars": real},
            logging_level=logging.ERROR,
        )


def _join(ray: ModuleType, address: str) -> None:
    """In a thread, because Ray would go on trying for minutes, as may a name server."""
    faults: list[Exception] = []

    def attempt() -> None:
        try:
            if address != "auto" and (reason := refusal(address)):
                raise ConnectionError(reason)
            ray.init(address=address, logging_level=logging.ERROR)
        except Exception as error:
            faults.append(error)

    thread = threading.Thread(target=attempt, daemon=True)
    thread.start()
    thread.join(_SECONDS_TO_JOIN)
    if thread.is_alive():
        with suppress(Exception):
            atexit.unregister(ray.shutdown)  # it would wait for that thread
        faults.append(TimeoutError(f"no cluster answered in {_SECONDS_TO_JOIN} seconds"))
    if faults and isinstance(faults[0], UsageError):
        raise faults[0]
    if faults:
        reason = " ".join(str(faults[0]).split())[:300].rstrip(".")
        raise UsageError(f"Can't reach Ray at {address}: {reason}. {_REMEDY}") from faults[0]
