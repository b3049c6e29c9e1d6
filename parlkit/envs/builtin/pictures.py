"""Draws the built-in envs, as grids of coloured cells."""

import numpy as np

FLOOR, WALL, AGENT, GOLD, GREEN = (235, 235, 235), (60, 60, 60), (40, 100, 220), (240, 190, 30), (50, 160, 80)


def cells(colours: np.ndarray, side: int = 16) -> np.ndarray:
    """A picture from (rows, columns, 3) colours, with a black line around each cell."""
    cell = np.pad(np.ones((side - 2, side - 2, 1), np.uint8), [(1, 1), (1, 1), (0, 0)])
    return np.kron(colours.astype(np.uint8), cell)
