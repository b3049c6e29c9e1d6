"""Sets the threads of the OpenMP that runs Paddle's oneDNN, and then puts back the program's own settings."""

import ctypes
import sys
from functools import cache
from pathlib import Path
from typing import Any

import paddle

_SPIN_MILLISECONDS = 1  # for which an idle thread waits before it sleeps. Intel's 200 would take a core from the envs


def beside_paddle(name: str) -> Any:
    """A shared library that Paddle ships, or None."""
    try:
        return ctypes.CDLL(str(Path(paddle.__file__).with_name("libs") / name))
    except OSError:
        return None


@cache
def library() -> Any:
    """As the linker does, it prefers an OpenMP that the program has made global. None off Linux."""
    if sys.platform != "linux":
        return None
    loaded = ctypes.CDLL(None)
    return loaded if hasattr(loaded, "omp_set_num_threads") else beside_paddle("libiomp5.so")


@cache
def _granted(count: int) -> int:
    """The size of a team that asks for `count`, which variables such as OMP_THREAD_LIMIT may cut."""
    openmp, sizes = library(), []
    note = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(lambda _: sizes.append(openmp.omp_get_num_threads()))
    openmp.GOMP_parallel(note, None, count, 0)
    return sizes[0]


class Threads:
    """In its block, teams have a fixed size. Given fewer threads than it planned for, oneDNN hangs or skips work."""

    def __init__(self, count: int) -> None:
        self._count, self._openmp = count, library()

    def __enter__(self) -> None:
        openmp = self._openmp
        self._before = [(openmp.omp_set_num_threads, openmp.omp_get_max_threads())]
        if self._count > 1:
            self._before.append((openmp.omp_set_dynamic, openmp.omp_get_dynamic()))
            openmp.omp_set_dynamic(0)
            if hasattr(openmp, "kmp_set_blocktime"):
                self._before.append((openmp.kmp_set_blocktime, openmp.kmp_get_blocktime()))
                openmp.kmp_set_blocktime(_SPIN_MILLISECONDS)
        openmp.omp_set_num_threads(_granted(self._count) if self._count > 1 else 1)

    def __exit__(self, *error: object) -> None:
        for setter, value in self._before:
            setter(value)
