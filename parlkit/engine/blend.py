"""Target syncs."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import paddle

from parlkit.engine import onednn
from parlkit.engine.tensors import HostViews, on_host


class Blend:
    """Moves target tensors towards source tensors: target = decay * target + (1 - decay) * source."""

    def __init__(self, source: Sequence[paddle.Tensor], target: Sequence[paddle.Tensor]) -> None:
        self._source, self._target = HostViews(source), HostViews(target)
        self._on_host = on_host([*source, *target])
        self._calls, self._fused = 0, False
        self._decay = np.zeros((), np.float32)
        self._bound: tuple[Any, Any, list[onednn.Bound]] = None, None, []  # the views, and the passes over them

    def __reduce__(self) -> tuple[Any, ...]:
        return Blend, (self._source.tensors, self._target.tensors)  # a copy must look at the copied tensors

    def __call__(self, decay: float) -> None:
        self._calls += 1
        if self._calls == 2:  # the passes round as NumPy does, and making them doesn't pay for a single call
            alike = all(x.dtype == paddle.float32 for x in (*self._source.tensors, *self._target.tensors))
            self._fused = self._on_host and alike and onednn.suits_passes(sum(x.size for x in self._source()))
        if not self._on_host:
            for new, old in zip(self._source.tensors, self._target.tensors, strict=True):
                blended = decay and paddle.is_floating_point(old)
                old.set_value((decay * old + (1 - decay) * new if blended else new).detach())
        elif decay and self._fused:
            self._in_one_pass(decay)
        else:
            for new, old in zip(self._source(), self._target(), strict=True):
                if decay and old.dtype.kind == "f":
                    old -= new
                    old *= decay
                    old += new
                else:
                    old[...] = new

    def _in_one_pass(self, decay: float) -> None:
        source, target = self._source(), self._target()
        self._decay[()] = decay
        with onednn.Threads(1):
            if source is not self._bound[0] or target is not self._bound[1]:
                passes = [
                    onednn.one_pass(old, old, ("subtract", new), ("multiply", self._decay), ("add", new))
                    for new, old in zip(source, target, strict=True)
                    if old.size
                ]
                self._bound = source, target, passes
            for each in self._bound[2]:
                each()
