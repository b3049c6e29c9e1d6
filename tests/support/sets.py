"""One tiny task, in each form that a set can take."""

import gymnasium
import numpy as np
from gymnasium import spaces

ITEM = spaces.Box(0, 100, (2,))
FORMS = {
    "sequence": {"pick_from": "obs"},
    "tuples": {"pick_from": "1"},
    "dict": {"pick_from": "items"},
    "table": {"pick_from": "items", "entities": ("items:present",)},
    "graph": {"pick_from": "obs"},
}


def shown(form, items, links=None, room=6, padding=0):
    """An observation of these (N, 2) items. A graph has (E, 3) links: two nodes and a length."""
    items = np.float32(items).reshape(-1, 2)
    if form == "table":
        table = np.full((max(room, len(items)), 2), padding, np.float32)
        table[: len(items)] = items
        return {"items": table, "present": np.int8(np.arange(len(table)) < len(items))}
    if form == "graph":
        links = np.reshape(() if links is None else links, (-1, 3))
        return spaces.GraphInstance(items, np.float32(links[:, 2:]), np.int64(links[:, :2]))
    if form == "tuples":
        return 1, tuple({"size": item, "kind": 0} for item in items)
    return items if form == "sequence" else {"items": items, "clock": np.float32([0.5])}


class Largest(gymnasium.Env):
    """It pays for picking the item whose first number is largest. With `continuous`, for naming the mean of those."""

    def __init__(self, form="sequence", room=6, continuous=False):
        self.form, self.room, self.continuous = form, room, continuous
        self.action_space = spaces.Box(0, 100, (1,)) if continuous else spaces.Discrete(room)
        stacked = spaces.Sequence(ITEM, stack=True)
        self.observation_space = {
            "sequence": stacked,
            "tuples": spaces.Tuple(
                [spaces.Discrete(2), spaces.Sequence(spaces.Dict(size=ITEM, kind=spaces.Discrete(2)))]
            ),
            "dict": spaces.Dict(items=stacked, clock=spaces.Box(0, 1, (1,))),
            "table": spaces.Dict(items=spaces.Box(0, 100, (room, 2)), present=spaces.MultiBinary(room)),
            "graph": spaces.Graph(ITEM, spaces.Box(0, 9, (1,))),
        }[form]

    def draw(self):
        self.items = self.np_random.uniform(0, 100, (count := self.np_random.integers(2, self.room + 1), 2))
        return shown(self.form, self.items, self.np_random.integers(min(count, 9), size=(count, 3)), self.room)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return self.draw(), {}

    def step(self, action):
        sizes, self.time = self.items[:, 0], self.time + 1
        reward = -abs(action[0] - sizes.mean()) if self.continuous else sizes[action] - sizes.max()
        return self.draw(), float(reward), self.time == 5, False, {}
