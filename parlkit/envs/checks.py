"""Compares an env's first observations with the space that it declares."""

from collections.abc import Iterator

import numpy as np
from gymnasium.spaces import Box

from parlkit.envs.spaces.observations import NO_BOUND
from parlkit.envs.spaces.spaces import Spaces
from parlkit.errors import require
from parlkit.tree import Tree

CHECKED_STEPS = 50
_SLACK = 1e-3  # of the range between the bounds


def misfits(spaces: Spaces, observations: Tree) -> Iterator[tuple[str, str]]:
    """A part's name and a warning, for each that doesn't fit. A misfit that would destroy its values is refused."""
    pieces = spaces.observations.pieces
    spaces.observations.pack(observations)  # it refuses a wrong shape
    for piece, leaf in [(each, leaf) for each in pieces for leaf in each.leaves]:
        space, values = leaf.space, leaf.read(observations).astype(float)
        if not np.isfinite(values).all():
            continue  # the agent reports those, with their step
        low, high, whole = values.min(), values.max(), (values == values.round()).all()
        found = (
            f"{leaf.name} has {'values' if whole else 'fractions'} from {low:g} to {high:g}, but is declared as {space}"
        )
        require(whole or not leaf.categorical, f"{found}. Return whole numbers, or declare a Box.")
        if piece.dtype == np.uint8:
            require(
                low >= 0 and high <= 255 and (whole or high > 1),
                f"{found}, which can't hold them. Return whole numbers from 0 to 255, or declare a Box of float32.",
            )
            if not whole:
                yield leaf.name, f"{found}, so they are rounded down. Declare a Box of float32 to keep them."
        if isinstance(space, Box):
            floor, ceiling = space.low.astype(float).clip(-NO_BOUND), space.high.astype(float).clip(max=NO_BOUND)
            slack = _SLACK * np.where(ceiling - floor < NO_BOUND / 2, ceiling - floor, 1)
            if ((values < floor - slack) | (values > ceiling + slack)).any():
                yield leaf.name, f"{found}. Fix the env or its bounds, which --normalize bounds and images rely on."
