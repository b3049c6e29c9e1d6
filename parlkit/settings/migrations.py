"""The settings of the first release whose defaults have changed since. Its runs keep them, and so do the presets
that were tuned with them.
"""

from collections.abc import Mapping
from typing import Any

from parlkit.settings.base import fields_of

_UNNORMALIZED: dict[str, Any] = {"layer_norm": False, "normalize_values": False}
Q_DEFAULTS = _UNNORMALIZED | {"dueling": False}
ACTOR_CRITIC_DEFAULTS = _UNNORMALIZED | {"warmup_hold": 1}
UNRECORDED = ACTOR_CRITIC_DEFAULTS  # it had none of these


def completed(cls: type, recorded: Mapping[str, Any]) -> dict[str, Any]:
    """A run's settings as they were in effect, with those that did not exist when it began."""
    values = {name: value for name, value in UNRECORDED.items() if name in fields_of(cls)} | dict(recorded)
    if values.get("actors") and values.get("practice"):  # actors have never practised
        values["practice"] = 0.0
    return values
