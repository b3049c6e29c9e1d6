"""The soft (Polyak) update of a target network."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import paddle

from parlkit.engine import onednn
from parlkit.engine.openmp import Threads
from parlkit.engine.tensors import HostViews, on_host


class SoftUpdate:
    """Moves target tensors towards source tensors: target = decay * target + (1 - decay) * source.

    Args:
        source: the tensors of the network that learns.
        target: those of its target network, in the same order.
    """

    def __init__(self, source: Sequence[paddle.Tensor], target: Sequence[paddle.Tensor]) -> None:
        self._source, self._target = HostViews(source), HostViews(target)
        self._on_host = on_host([*source, *target])
        self.threads = 1  # set it before the first call
        self._views: tuple[Any, Any] = None, None
        self._pairs: list[tuple[np.ndarray, np.ndarray]] = []
        self._passes: list[onednn.Bound] | None = None
        self._decay = np.zeros((), np.float32)

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy must look at the copied tensors."""
        return SoftUpdate, (self._source.tensors, self._target.tensors), {"threads": self.threads}

    def __call__(self, decay: float) -> None:
        """Take one step.

        Args:
            decay: the weight of the target's old values, from 0 to 1. With 0 the source is copied.
        """
        if not self._on_host:
            for new, old in zip(self._source.tensors, self._target.tensors, strict=True):
                soft = decay and paddle.is_floating_point(old)
                old.set_value((decay * old + (1 - decay) * new if soft else new).detach())
            return
        source, target = self._source(), self._target()
        if source is not self._views[0] or target is not self._views[1]:
            self._views, self._passes = (source, target), None
            both = zip(source, target, strict=True)
            self._pairs = [(new, old) for new, old in both if old.size and not np.may_share_memory(new, old)]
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

    def _fused(self) -> list[onednn.Bound]:
        alike = all(new.dtype == old.dtype == np.float32 for new, old in self._pairs)
        if not alike or not onednn.suits_passes(sum(old.size for _, old in self._pairs)):
            return []
        with Threads(self.threads):
            return [
                onednn.one_pass(old, old, ("subtract", new), ("multiply", self._decay), ("add", new))
                for new, old in self._pairs
            ]
