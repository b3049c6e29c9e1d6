"""Small turn-based games, and a zero-sum one in which all act at once."""

import numpy as np
from gymnasium import spaces
from pettingzoo import AECEnv, ParallelEnv


class Table(AECEnv):
    metadata = {}  # noqa: RUF012

    def reset(self, seed=None, options=None):
        self.rng = np.random.default_rng(seed) if seed is not None else self.rng
        self.agents, self.time = list(self.possible_agents), 0
        self.agent_selection, self.infos = self.agents[0], {name: {} for name in self.agents}
        self.rewards, self._cumulative_rewards = dict.fromkeys(self.agents, 0), dict.fromkeys(self.agents, 0)
        self.terminations, self.truncations = dict.fromkeys(self.agents, False), dict.fromkeys(self.agents, False)
        self.deal()

    def deal(self):
        pass

    def step(self, action):
        mover = self.agent_selection
        if self.terminations[mover] or self.truncations[mover]:
            return self._was_dead_step(action)
        assert self.action_space(mover).contains(action)
        self._cumulative_rewards[mover] = 0
        self.rewards = dict.fromkeys(self.agents, 0) | self.move(mover, action)
        self.time += 1
        self._accumulate_rewards()
        self._deads_step_first()

    def end(self):
        self.terminations = dict.fromkeys(self.agents, True)


class Scripted(Table):
    """Whatever they do: `a` moves twice, each is paid on others' turns, and `c` is out before the end.

    A seat sees 100 times its own number, plus the time.
    """

    possible_agents = ("a", "b", "c")
    SCRIPT = (
        ("a", {"a": 1, "b": 7}),
        ("a", {"a": 2}),
        ("b", {"a": 4, "b": 8}),
        ("c", {"a": 16, "c": 32}),
        ("b", {"c": 64}),
        ("a", {"a": 128, "b": 256}),
    )

    def __init__(self, cut_off=False):
        self.cut_off = cut_off

    def observation_space(self, agent):
        return spaces.Box(0, 400, (1,))

    def action_space(self, agent):
        return spaces.Discrete(2)

    def observe(self, agent):
        return np.float32([100 * (1 + self.possible_agents.index(agent)) + self.time])

    def move(self, mover, action):
        if self.time == 4:
            self.terminations["c"] = True
        if self.time < 5:
            self.agent_selection = self.SCRIPT[self.time + 1][0]
        elif self.cut_off:
            self.truncations = dict.fromkeys(self.agents, True)
        else:
            self.end()
        return self.SCRIPT[self.time][1]


class Nim(Table):
    """Take 1 or 2 of 7 stones, and win with the last. The first seat wins by leaving a multiple of 3."""

    possible_agents = ("first", "second")

    def __init__(self, pays=(1, -1)):
        self.pays = pays

    def observation_space(self, agent):
        return spaces.Discrete(8)

    def action_space(self, agent):
        return spaces.Discrete(2)

    def deal(self):
        self.stones = 7

    def observe(self, agent):
        return self.stones

    def move(self, mover, action):
        assert action < self.stones
        self.stones -= action + 1
        other = self.agent_selection = self.possible_agents[mover == "first"]
        self.infos[other] = {"action_mask": np.int8([1, self.stones > 1])}
        if self.stones:
            return {}
        self.end()
        return dict(zip((mover, other), self.pays, strict=True))


def perfect_nim(stones):
    return int(stones % 3 == 2)


class Unequal(Table):
    """Each seat should name its own secret, and their spaces differ. The returns are their difference in success."""

    possible_agents = ("small", "large")

    def __init__(self, continuous=False):
        self.continuous = continuous

    def observation_space(self, agent):
        return spaces.Discrete(2) if agent == "small" else spaces.Box(0, 3, (2,))

    def action_space(self, agent):
        if agent == "small":
            return spaces.Discrete(2)
        return spaces.Box(0, 3, (1,)) if self.continuous else spaces.Discrete(4)

    def deal(self):
        self.secrets = {"small": int(self.rng.integers(2)), "large": int(self.rng.integers(4))}

    def observe(self, agent):
        return self.secrets[agent] if agent == "small" else np.float32([self.secrets[agent], 0])

    def move(self, mover, action):
        right = float(abs(np.sum(action) - self.secrets[mover]) < 0.5)
        other = self.agent_selection = self.possible_agents[mover == "small"]
        if mover == "large":
            self.end()
        return {mover: right, other: -right}


class Pennies(Table):
    """The second seat can't see the first's choice, and wins by matching it: 3 on heads, and 1 on tails.

    At the equilibrium, each picks heads a third of the time.
    """

    possible_agents = ("hider", "seeker")

    def observation_space(self, agent):
        return spaces.Discrete(1)

    def action_space(self, agent):
        return spaces.Discrete(2)

    def observe(self, agent):
        return 0

    def move(self, mover, action):
        if mover == "hider":
            self.hidden, self.agent_selection = action, "seeker"
            return {}
        self.end()
        gain = (3, 1)[action] if action == self.hidden else -1
        return {"seeker": gain, "hider": -gain}


class Duel(ParallelEnv):
    """For 8 steps, each side gains by repeating its first agent's bit, and the other loses as much."""

    metadata = {}  # noqa: RUF012

    def __init__(self, sides=(("red",), ("blue",))):
        self.sides, self.possible_agents = sides, [name for side in sides for name in side]

    def observation_space(self, agent):
        return spaces.Box(0, 1, (1,))

    def action_space(self, agent):
        return spaces.Discrete(2)

    def shown(self):
        self.bits = {name: int(self.rng.integers(2)) for name in self.possible_agents}
        return {name: np.float32([bit]) for name, bit in self.bits.items()}

    def reset(self, seed=None, options=None):
        self.rng = np.random.default_rng(seed) if seed is not None else self.rng
        self.time, self.agents = 0, list(self.possible_agents)
        return self.shown(), {}

    def step(self, actions):
        first, second = (float(actions[side[0]] == self.bits[side[0]]) for side in self.sides)
        rewards = dict.fromkeys(self.sides[0], first - second) | dict.fromkeys(self.sides[1], second - first)
        self.time, names = self.time + 1, self.agents
        self.agents = names if self.time < 8 else []
        return self.shown(), rewards, dict.fromkeys(names, self.time == 8), dict.fromkeys(names, False), {}
