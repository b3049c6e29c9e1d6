"""Hand-written policies for two tasks of mpe2, for teams.py. Each agent acts on its own observation alone."""

from collections.abc import Callable
from itertools import permutations

import numpy as np

Policy = Callable[[str, np.ndarray], int]  # from an agent's name and observation
_COAST = 0.4  # with no more force, a particle comes to rest after this many times its velocity
_PUSHES = 0.2 * np.array([[0, 0], [-1, 0], [1, 0], [0, -1], [0, 1]])  # how each action moves that place of rest
_TOUCH = 0.3  # the distance at which two agents collide


def speak_and_listen(name: str, obs: np.ndarray) -> int:
    """The speaker says the goal's colour. The listener steers to that landmark, and until then to their middle."""
    if name.startswith("speaker"):
        return int(obs.argmax())
    velocity, landmarks, word = obs[:2], obs[2:8].reshape(3, 2), obs[8:]
    goal = landmarks[word.argmax()] if word.any() else landmarks.mean(axis=0)
    return int(_distances(_COAST * velocity + _PUSHES, goal).argmin())


def spread(name: str, obs: np.ndarray) -> int:
    """Steers to its landmark in the assignment of least total distance, and keeps clear of the other agents."""
    velocity, landmarks, others = obs[:2], obs[4:10].reshape(3, 2), obs[10:14].reshape(2, 2)
    agents = np.concatenate([[[0, 0]], others])
    assignment = min(permutations(range(3)), key=lambda order: _distances(landmarks[list(order)], agents).sum())
    rests = _COAST * velocity + _PUSHES
    overlap = sum(np.maximum(_TOUCH - _distances(rests, other), 0) for other in others)
    return int((_distances(rests, landmarks[assignment[0]]) + 2 * overlap).argmin())


def _distances(points: np.ndarray, to: np.ndarray) -> np.ndarray:
    return np.linalg.norm(points - to, axis=-1)
