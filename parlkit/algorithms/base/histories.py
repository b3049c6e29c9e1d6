"""Every Engine takes a `History`, so these names go once nothing imports them from here."""

from parlkit.engine import Engine as HistoryEngine
from parlkit.engine.trees import as_tensors

__all__ = ["HistoryEngine", "as_tensors"]
