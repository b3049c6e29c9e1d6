"""The soft (Polyak) update of a target network."""

from collections.abc import Sequence
from operator import is_

import numpy as np
import paddle

from parlkit.engine.onednn import library as onednn
from parlkit.engine.onednn.openmp import Threads
from parlkit.engine.optim.flat import joined
from parlkit.engine.tensors import HostViews, on_host

BufferPair = tuple[dict[str, paddle.Tensor], dict[str, paddle.Tensor], str]


class SoftUpdate:
    """Moves target tensors towards source tensors: target = decay * target + (1 - decay) * source.

    Args:
        source: the tensors of the network that learns.
        target: those of its target network, in the same order.
        buffers: further pairs, each as the source's table of buffers, the target's, and a name in both. They are
            looked up at each call, since a layer may assign a new tensor to a buffer.
    """

    def __init__(
        self, source: Sequence[paddle.Tensor], target: Sequence[paddle.Tensor], buffers: Sequence[BufferPair] = ()
    ) -> None:
        self._fixed, self._buffers = (list(source), list(target)), list(buffers)
        self._found: list[paddle.Tensor] | None = None  # the buffers' tensors, as last seen
        self.threads = 1  # set it before the first call
        self._views: tuple[object, object] = None, None
        self._pairs: list[tuple[np.ndarray, np.ndarray]] = []
        self._passes: list[onednn.Bound] | None = None
        self._decay = np.zeros((), np.float32)

    def __reduce__(self) -> tuple[object, ...]:
        """A copy must look at the copied tensors."""
        return SoftUpdate, (*self._fixed, self._buffers), {"threads": self.threads}

    def __call__(self, decay: float) -> None:
        """Take one step.

        Args:
            decay: the weight of the target's old values, from 0 to 1. With 0 the source is copied.
        """
        if self._found is None or (self._buffers and not all(map(is_, self._buffer_tensors(), self._found))):
            self._look_up()
        if not self._on_host:
            for new, old in zip(self._source.tensors, self._target.tensors, strict=True):
                soft = decay and paddle.is_floating_point(old)
                old.set_value((decay * old + (1 - decay) * new if soft else new).detach())
            return
        source, target = self._source(), self._target()
        if source is not self._views[0] or target is not self._views[1]:
            self._views, self._passes = (source, target), None
            both = zip(source, target, strict=True)
            self._pairs = joined((new, old) for new, old in both if old.size and not np.may_share_memory(new, old))
        elif decay and self._passes is None:  # they round as NumPy does, and don't pay for a single call
            self._passes = self._fused()
        if decay and self._passes:
            self._decay[()] = decay
            with Threads(self.threads):
                for each in self._passes:
                    each()
            return
        for new, old in self._pairs:
            if decay and old.dtype.kind == "f":
                old -= new
                old *= decay
                old += new
            else:
                old[...] = new

    def _buffer_tensors(self) -> list[paddle.Tensor]:
        return [table.get(name) for *tables, name in self._buffers for table in tables]

    def _look_up(self) -> None:
        self._found = self._buffer_tensors()
        pairs = [pair for pair in zip(self._found[::2], self._found[1::2], strict=True) if _alike(*pair)]
        source, target = ([*fixed, *(pair[side] for pair in pairs)] for side, fixed in enumerate(self._fixed))
        self._source, self._target = HostViews(source), HostViews(target)
        self._on_host = on_host([*source, *target])

    def _fused(self) -> list[onednn.Bound]:
        alike = all(new.dtype == old.dtype == np.float32 for new, old in self._pairs)
        if not alike or not onednn.suits_passes(sum(old.size for _, old in self._pairs)):
            return []
        with Threads(self.threads):
            return [
                onednn.one_pass(old, old, ("subtract", new), ("multiply", self._decay), ("add", new))
                for new, old in self._pairs
            ]


def _alike(new: paddle.Tensor | None, old: paddle.Tensor | None) -> bool:
    """A tensor that a layer merely keeps, such as its last output, may be missing or of another batch size."""
    return new is not None and old is not None and new.shape == old.shape and new.dtype == old.dtype
