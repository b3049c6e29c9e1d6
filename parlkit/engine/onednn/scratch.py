"""Memory for the values that pass between stages. It is reused at once, while it is still in the cache."""

import math
import threading
import weakref
from collections import defaultdict

import numpy as np

from parlkit.engine.onnx.graph import Value

_LINE = 64  # bytes of a cache line


def aligned(nbytes: int) -> np.ndarray:
    block = np.zeros(nbytes + _LINE, np.uint8)
    return block[-block.ctypes.data % _LINE :][:nbytes]


class _Pool(threading.local):
    """Graphs that were compiled on one thread share its blocks, and so must take turns."""

    def __init__(self) -> None:
        self.blocks: weakref.WeakValueDictionary[tuple[int, int], np.ndarray] = weakref.WeakValueDictionary()
        self.lock = threading.Lock()


_pool = _Pool()


class Scratch:
    """One graph's plan of it, made stage by stage. Run the graph with `lock` held."""

    def __init__(self) -> None:
        self.lock = _pool.lock
        self._blocks: dict[int, list[np.ndarray]] = defaultdict(list)
        self._free: dict[int, list[np.ndarray]] = defaultdict(list)
        self._held: dict[str, np.ndarray] = {}

    def place(self, value: Value, over: str | None = None) -> np.ndarray:
        """`over` names a value of the same size whose memory it may take."""
        nbytes = math.prod(value.shape) * value.dtype.itemsize
        block = self._held[value.name] = self._held.pop(over) if over and over in self._held else self._take(nbytes)
        return block[:nbytes].view(value.dtype).reshape(value.shape)

    def release(self, name: str) -> None:
        """No later stage reads this value. One that lies elsewhere is ignored."""
        if (block := self._held.pop(name, None)) is not None:
            self._free[block.nbytes].append(block)

    def borrow(self, *nbytes: int) -> list[np.ndarray]:
        """Blocks for the present stage alone."""
        blocks = list(map(self._take, nbytes))
        for block in blocks:
            self._free[block.nbytes].append(block)
        return blocks

    def _take(self, least: int) -> np.ndarray:
        nbytes = 1 << max(least - 1, 1).bit_length()  # so that graphs of other shapes can share it
        if self._free[nbytes]:
            return self._free[nbytes].pop()
        block = _pool.blocks.setdefault((nbytes, len(self._blocks[nbytes])), aligned(nbytes))
        self._blocks[nbytes].append(block)
        return block
