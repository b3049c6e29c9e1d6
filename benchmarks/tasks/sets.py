"""Tasks whose observations are sets or graphs, and whose actions pick an entity."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Discrete, Graph, GraphInstance, Sequence


class Jobs(gymnasium.Env):
    """One machine and a queue of jobs, each with a length, a slack and a weight. Waiting and lateness both cost.

    Args:
        room: the longest queue.
    """

    observation_space = Sequence(Box(np.float32([0, -500, 0]), np.float32([20, 100, 10])), stack=True)

    def __init__(self, room: int = 12, first: tuple[int, int] = (3, 8)) -> None:
        self.room, self.first, self.action_space = room, first, Discrete(room)

    def arrivals(self, count: int) -> np.ndarray:
        return self.np_random.uniform([1, 5, 1], [10, 60, 5], (count, 3))

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        self.time, self.queue = 0, self.arrivals(self.np_random.integers(*self.first))
        return np.float32(self.queue), {}

    def step(self, action: int) -> tuple[np.ndarray, float, bool, bool, dict]:
        (length, slack, weight), waiting = self.queue[action], np.delete(self.queue, action, axis=0)
        cost = length * waiting[:, 2].sum() + 2 * weight * max(0, length - slack)
        waiting[:, 1] = np.maximum(waiting[:, 1] - length, -500)
        queue = np.concatenate([waiting, self.arrivals(self.np_random.poisson(0.17 * length))])[: self.room]
        self.time, self.queue = self.time + 1, queue if len(queue) else self.arrivals(1)
        return np.float32(self.queue), -cost, False, self.time >= 50, {}


def long_queues() -> Jobs:
    return Jobs(36, (9, 24))


def shortest_weighted_first(jobs: np.ndarray) -> int:
    """Smith's rule."""
    return int(np.argmax(jobs[:, 2] / jobs[:, 0]))


class Routing(gymnasium.Env):
    """Carry a packet over a random network, new in each episode. An action is the next node, and costs its delay.

    A node shows only whether the packet is there, and whether it is the target.
    """

    def __init__(self, nodes: int = 12, with_edges: bool = True) -> None:
        self.count, self.with_edges, self.action_space = nodes, with_edges, Discrete(nodes)
        node = Box(0, 1, (2,))
        self.observation_space = Graph(node, Box(1, 3, (1,))) if with_edges else Sequence(node, stack=True)

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple[Any, dict]:
        super().reset(seed=seed)
        rng, count = self.np_random, self.count
        ring = rng.permutation(count)
        pairs = np.concatenate([np.column_stack([ring, np.roll(ring, 1)]), rng.integers(count, size=(count // 2, 2))])
        self.links = np.unique(np.sort(pairs[pairs[:, 0] != pairs[:, 1]]), axis=0)
        self.delays = rng.uniform(1, 3, (len(self.links), 1)).astype(np.float32)
        self.matrix = np.full((count, count), np.inf)
        self.matrix[tuple(self.links.T)] = self.matrix[tuple(self.links.T[::-1])] = self.delays[:, 0]
        (self.here, self.target), self.time = rng.choice(count, 2, replace=False), 0
        return self.observe()

    def observe(self) -> tuple[Any, dict]:
        nodes = np.zeros((self.count, 2), np.float32)
        nodes[self.here, 0] = nodes[self.target, 1] = 1
        obs = GraphInstance(nodes, self.delays, self.links) if self.with_edges else nodes
        return obs, {"action_mask": np.isfinite(self.matrix[self.here])}

    def step(self, action: int) -> tuple[Any, float, bool, bool, dict]:
        delay, self.here, self.time = self.matrix[self.here, action], action, self.time + 1
        obs, info = self.observe()
        return obs, -delay, self.here == self.target, self.time >= 2 * self.count, info


def shortest_path(graph: GraphInstance) -> int:
    """The next node, by Bellman and Ford."""
    count, (here, target) = len(graph.nodes), graph.nodes.argmax(axis=0)
    delays, left = np.full((count, count), np.inf), np.where(np.arange(count) == target, 0, np.inf)
    delays[tuple(graph.edge_links.T)] = delays[tuple(graph.edge_links.T[::-1])] = graph.edges[:, 0]
    for _ in range(count):
        left = np.minimum(left, (delays + left).min(axis=1))
    return int(np.argmin(delays[here] + left))
