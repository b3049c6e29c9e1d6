"""Networks, in plain `paddle.nn`."""

from parlkit.models.model import Model
from parlkit.models.q import QModel

__all__ = ["Model", "QModel"]
