"""Chooses how a network's outputs stand for an env's actions."""

from typing import Any

import numpy as np
from gymnasium import spaces

from parlkit.envs.spaces.actions import BoxActions, DiscreteActions, choices_of, is_integer_box, joined
from parlkit.envs.spaces.factored import FactoredActions
from parlkit.envs.spaces.nesting import Nesting
from parlkit.errors import require

ActionLayout = DiscreteActions | BoxActions | FactoredActions


def action_layout(space: spaces.Space[Any], round_actions: bool, factored: bool, locked_too: bool) -> ActionLayout:
    """Whole numbers in a Box are choices, unless `round_actions` or they lie beside continuous ones.

    Several choices are numbered together, unless `factored` or there are continuous parts too.
    """
    nesting = Nesting(space) if isinstance(space, spaces.Tuple | spaces.Dict) else None
    parts: list[Any] = [part for _, part in nesting.parts] if nesting else [space]
    require(
        parts
        and all(isinstance(x, spaces.Box | spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary) for x in parts),
        f"parlkit can't act in {space}. Wrap the env so that its actions are Discrete, MultiDiscrete or Box.",
    )
    boxes = [part for part in parts if isinstance(part, spaces.Box)]
    if not factored and all(map(is_integer_box, boxes)) and not (round_actions and len(boxes) == len(parts)):
        if not nesting:
            return DiscreteActions(space)
        starts, counts = (joined(each) for each in zip(*map(choices_of, parts), strict=True))
        return DiscreteActions(spaces.MultiDiscrete(counts, start=starts), nesting)
    if factored or len(boxes) < len(parts):
        return FactoredActions(parts, nesting, locked_too)
    if not nesting:
        return BoxActions(parts[0], locked_too=locked_too)
    low, high = (joined([getattr(part, side) for part in parts]).astype(float) for side in ("low", "high"))
    whole = joined([np.full(part.shape, is_integer_box(part)) for part in parts])
    return BoxActions(spaces.Box(low, high, dtype=np.float64), nesting, whole, locked_too)
