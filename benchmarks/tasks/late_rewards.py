"""Small PettingZoo envs that pay at the end, for teams.py. `best` is the highest mean sum of the agents' returns."""

import numpy as np
from gymnasium.spaces import Box, Discrete
from pettingzoo import ParallelEnv


class _Game(ParallelEnv):
    """A subclass writes `start`, `see` and `play`, which returns the rewards and may add to `leaving`."""

    possible_agents, metadata = ["agent_0", "agent_1"], {}
    features, choices, rng = 2, 2, np.random.default_rng()

    def observation_space(self, agent):
        return Box(-100, 100, (self.features,))

    def action_space(self, agent):
        return Discrete(self.choices)

    def reset(self, seed=None, options=None):
        self.rng = self.rng if seed is None else np.random.default_rng(seed)
        self.agents, self.time = self.possible_agents[:], 0
        self.start()
        return {name: np.float32(self.see(name)) for name in self.agents}, {name: {} for name in self.agents}

    def step(self, actions):
        self.time += 1
        self.last, present = self.time == self.max_cycles, self.agents
        self.leaving = set(present) if self.last else set()
        rewards = self.play(actions)
        self.agents = [name for name in present if name not in self.leaving]
        obs = {name: np.float32(self.see(name)) for name in present}
        terminated = {name: name in self.leaving for name in present}
        return obs, rewards, terminated, dict.fromkeys(present, False), {name: {} for name in present}


class Invest(_Game):
    """Action 1 costs an agent 0.1, and the last of 25 steps repays 0.3 for each."""

    max_cycles, best = 25, 10

    def start(self):
        self.saved = dict.fromkeys(self.agents, 0)

    def see(self, name):
        return self.time, self.saved[name]

    def play(self, actions):
        self.saved = {name: count + actions[name] for name, count in self.saved.items()}
        return {name: -0.1 * actions[name] + 0.3 * self.saved[name] * self.last for name in actions}


class Sacrifice(_Game):
    """All who are present get the same reward. If the decoy leaves at once, that is -1, and 10 at the third step."""

    possible_agents, max_cycles, best = ["decoy", "runner"], 3, 8

    def start(self):
        self.gone = False

    def see(self, name):
        return self.time, self.gone

    def play(self, actions):
        if self.time == 1 and actions["decoy"] == 1:
            self.gone, self.leaving = True, {"decoy"}
            return dict.fromkeys(actions, -1.0)
        return dict.fromkeys(actions, 10.0 * self.gone * self.last)


class Wager(_Game):
    """The second agent acts once and leaves. A step later it is paid 10, if its action was the bit that it saw."""

    features, max_cycles, best = 1, 2, 10

    def start(self):
        self.bit = self.rng.integers(2)

    def see(self, name):
        return [self.bit if name == "agent_1" and self.time == 0 else self.rng.integers(2)]

    def play(self, actions):
        if self.last:
            return {"agent_0": 0.0, "agent_1": 10.0 * self.right}
        self.right, self.leaving = actions["agent_1"] == self.bit, {"agent_1"}
        return dict.fromkeys(actions, 0.0)


class Couriers(_Game):
    """Three couriers walk a street of 7 doors, and each may once leave its parcel at a door, and go home.

    A fourth agent stays at the depot. At the last of 40 steps, those who are present share 1 for each parcel that is at
    its own door.
    """

    possible_agents = ["courier_0", "courier_1", "courier_2", "depot"]  # noqa: RUF012
    features, choices, max_cycles, best = 3, 3, 40, 3

    def start(self):
        self.at, self.door = (dict(zip(self.agents, self.rng.integers(7, size=4), strict=True)) for _ in range(2))
        self.delivered = 0

    def see(self, name):
        return self.time, self.door[name] - self.at[name], self.delivered

    def play(self, actions):
        for name in actions.keys() - {"depot"}:
            if actions[name] == 2:
                self.leaving.add(name)
                self.delivered += int(self.at[name] == self.door[name])
            else:
                self.at[name] = min(max(self.at[name] + 2 * actions[name] - 1, 0), 6)
        return dict.fromkeys(actions, self.delivered * self.last / len(actions))
