"""`parl.utils.window_stat` and `parl.utils.time_stat`."""

import time
from collections import deque
from collections.abc import Callable

import numpy as np


class WindowStat:
    """The `mean`, `min` and `max` of the latest values, or None before the first."""

    def __init__(self, window_size: int) -> None:
        self.items: deque[float] = deque(maxlen=window_size)
        self.count = 0

    def add(self, obj: float) -> None:
        self.items.append(obj)
        self.count += 1

    def _of_items(self, summary: Callable[[list[float]], float]) -> float | None:
        return summary(list(self.items)) if self.items else None

    mean = property(lambda self: self._of_items(np.mean))
    min = property(lambda self: self._of_items(np.min))
    max = property(lambda self: self._of_items(np.max))


class TimeStat(WindowStat):
    """The same of the seconds that each `with` block takes."""

    def __init__(self, window_size: int = 1) -> None:
        super().__init__(window_size)

    def __enter__(self) -> None:
        self._started = time.perf_counter()

    def __exit__(self, *_: object) -> None:
        self.add(time.perf_counter() - self._started)
