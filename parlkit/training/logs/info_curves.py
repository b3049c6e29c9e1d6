"""The curves that `--log_info` asks for."""

from collections.abc import Iterable, Sequence
from statistics import fmean

import numpy as np

from parlkit.envs.infos import Info, looked_up


class InfoMeans:
    """The mean of some keys of `info`, over the steps that have them. A dot leads into a nested dict."""

    def __init__(self, keys: Sequence[str]) -> None:
        self._values: dict[str, list[float]] = {key: [] for key in keys}
        self.never_seen = set(keys)

    def add(self, infos: Iterable[Info]) -> None:
        for info in infos:
            for key, values in self._values.items():
                value = looked_up(info, key)
                if isinstance(value, int | float | np.generic | np.ndarray) and np.asarray(value).dtype.kind in "biuf":
                    values.append(float(np.asarray(value).mean()))

    def take(self) -> dict[str, float]:
        """The means since the last call."""
        means = {key: fmean(values) for key, values in self._values.items() if values}
        self._values, self.never_seen = {key: [] for key in self._values}, self.never_seen - means.keys()
        return means

    def curves(self, prefix: str) -> dict[str, float]:
        """The same, by their curves' names."""
        return {" ".join(f"{prefix}/info/{key}".split()): mean for key, mean in self.take().items()}
