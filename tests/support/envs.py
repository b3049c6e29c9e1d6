"""Tiny envs, each with one awkward habit."""

import os
import sys
from typing import ClassVar

import gymnasium
import numpy as np
from gymnasium import spaces


class Counter(gymnasium.Env):
    """Observes (episode, step), pays 1, and ends after `length` steps."""

    observation_space = spaces.Box(0, 1e6, (2,), np.float32)
    action_space = spaces.Discrete(2)

    def __init__(self, length=3, ending="terminated", in_place=False):
        self.length, self.ending, self.in_place = length, ending, in_place
        self.episode, self.buffer = -1, np.zeros(2, np.float32)

    def observe(self):
        self.buffer[:] = self.episode, self.time
        return self.buffer if self.in_place else self.buffer.copy()

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.episode, self.time = self.episode + 1, 0
        return self.observe(), {}

    def step(self, action):
        self.time += 1
        ended = self.time == self.length
        return self.observe(), 1.0, ended and self.ending != "truncated", ended and self.ending != "terminated", {}


class OneState(Counter):
    observation_space = spaces.Box(-1, 1, (2,), np.float32)

    def observe(self):
        return np.zeros(2, np.float32)


class OneStateBox(OneState):
    action_space = spaces.Box(-1, 1, (1,))


class Quiz(gymnasium.Env):
    """One step: see one of `questions`, and get 1 for its entry in `answers`."""

    def __init__(self, observation_space, questions, action_space=None, answers=None):
        self.observation_space, self.questions = observation_space, questions
        self.action_space = action_space or spaces.Discrete(len(questions))
        self.answers = answers or list(range(len(questions)))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.index = self.np_random.integers(len(self.questions))
        return self.questions[self.index], {}

    def step(self, action):
        assert self.action_space.contains(action), action
        return self.questions[self.index], float(np.array_equal(action, self.answers[self.index])), True, False, {}


class Corridor(gymnasium.Env):
    """Walk right to be paid. Action 2 is a leap that would be best, but is legal on even cells only."""

    observation_space = spaces.Discrete(7)
    action_space = spaces.Discrete(3)
    metadata: ClassVar = {"render_modes": ["rgb_array"], "render_fps": 5}

    def __init__(self, render_mode=None):
        self.render_mode = render_mode

    def info(self):
        legal = [0, 0, 0] if self.cell == 6 else [1, 1, self.cell % 2 == 0]
        return {"action_mask": np.array(legal, np.int8), "is_success": self.cell == 6}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cell, self.time = int(self.np_random.integers(3)), 0
        return self.cell, self.info()

    def step(self, action):
        assert self.info()["action_mask"][action], f"action {action} is illegal in cell {self.cell}"
        self.cell, self.time = min(6, max(0, self.cell + (-1, 1, 3)[action])), self.time + 1
        return self.cell, float(self.cell == 6), self.cell == 6, self.time == 12, self.info()

    def best(self):
        return 1 if self.cell % 2 else 2

    def render(self):
        picture = np.zeros((15, 70, 3), np.uint8)
        picture[:, 10 * self.cell : 10 * self.cell + 10] = 255
        return picture


class Dial(gymnasium.Env):
    """One step: see a sign, and turn two dials with lopsided ranges to that sign's setting."""

    observation_space = spaces.Box(-1, 1, (1,), np.float32)
    action_space = spaces.Box(np.float32([0.1, -2]), np.float32([15, -1]))
    settings: ClassVar = {-1: (3, -1.2), 1: (12, -1.7)}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.sign = int(self.np_random.choice([-1, 1]))
        return np.float32([self.sign]), {}

    def step(self, action):
        assert self.action_space.contains(action), action
        miss = (action - self.settings[self.sign]) / [14.9, 1]
        return np.float32([self.sign]), -10 * float(miss @ miss), True, False, {}

    def best(self):
        return np.float32(self.settings[self.sign])


class Reach(gymnasium.Env):
    """A point has 6 steps to be at a small goal, which random play almost never is."""

    observation_space = spaces.Dict({key: spaces.Box(-1, 1, (2,)) for key in ("achieved_goal", "desired_goal")})
    action_space = spaces.Box(-0.5, 0.5, (2,))

    def observe(self):
        return {"achieved_goal": self.point, "desired_goal": self.goal}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        (self.point, self.goal), self.time = self.np_random.uniform(-0.8, 0.8, (2, 2)).astype(np.float32), 0
        return self.observe(), {}

    def step(self, action):
        self.point, self.time = (self.point + action).clip(-1, 1), self.time + 1
        reward = float(Reach.compute_reward(self, self.point, self.goal, {}))
        return self.observe(), reward, False, self.time == 6, {"is_success": reward == 0}

    def compute_reward(self, achieved_goal, desired_goal, info):
        return (np.linalg.norm(achieved_goal - desired_goal, axis=-1) < 0.15) - 1.0


class Clinic(gymnasium.Env):
    """Five patients in turn each need a drug for their illness, 4 mg for each kg, and days that depend on severity.

    Each part of a prescription earns up to 1, so the best return is 15.
    """

    observation_space = spaces.Dict(illness=spaces.Discrete(3), kg=spaces.Box(40, 110), severity=spaces.Discrete(2))
    action_space = spaces.Dict(
        drug=spaces.Discrete(3, start=1), mg=spaces.Box(0, 500), days=spaces.Box(1, 10, dtype=int)
    )

    def admit(self):
        rng = self.np_random
        self.patient = {
            "illness": rng.integers(3),
            "kg": np.float32(rng.uniform(40, 110, 1)),
            "severity": rng.integers(2),
        }
        return self.patient

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.seen = 0
        return self.admit(), {}

    def step(self, action):
        assert self.action_space.contains(action), action
        reward = float(action["drug"] == 3 - self.patient["illness"])
        reward += 1 - abs(action["mg"] - 4 * self.patient["kg"]).item() / 200
        reward += 1 - abs(action["days"] - 3 - 4 * self.patient["severity"]).item() / 4
        self.seen += 1
        return self.admit(), reward, False, self.seen == 5, {}


class Faulty(Counter):
    """Goes wrong at its `at`-th step, in the way that `fault` names."""

    def __init__(self, fault, at=37, value=np.nan):
        super().__init__(length=10)
        self.fault, self.at, self.value, self.steps = fault, at, value, 0

    def step(self, action):
        obs, reward, *rest = super().step(action)
        self.steps += 1
        if self.steps == self.at:
            if self.fault == "raise":
                raise OSError("the simulator is on fire")
            if self.fault == "die":
                os._exit(7)
            obs, reward = (np.array([0, self.value]), reward) if self.fault == "obs" else (obs, self.value)
        return obs, reward, *rest


class Unseeded(Counter):
    """Ignores its seed, so it can't be replayed."""

    def observe(self):
        return np.random.default_rng().random(2, np.float32)


gymnasium.register("Uninstalled-v0", "no_such_simulator:Env")
for _env in (Counter, OneState, Corridor, Faulty, Unseeded):
    gymnasium.register(f"{_env.__name__}-v0", f"support.envs:{_env.__name__}")


class Noting(Counter):
    def step(self, action):
        return *super().step(action)[:4], {"time": self.time, "frame": sys._getframe()}


class Recall(gymnasium.Env):
    """A sign is shown once. 2 to 4 steps later comes a signal, and the action of that sign pays 1, or the other 0.

    Discrete action 2 is masked at the signal. A continuous one should be 4 plus the sign, and 4 pays 0.5.
    """

    observation_space = spaces.Dict(sign=spaces.Box(-1, 1, (1,)), signal=spaces.Discrete(2))

    def __init__(self, continuous=False):
        self.continuous = continuous
        self.action_space = spaces.Box(2, 6, (1,)) if continuous else spaces.Discrete(3)

    def show(self, sign):
        info = {} if self.continuous else {"action_mask": np.array([1, 1, self.left != 0], bool)}
        return {"sign": np.float32([sign]), "signal": int(self.left == 0)}, info

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.sign, self.left = int(self.np_random.choice([-1, 1])), int(self.np_random.integers(2, 5))
        return self.show(self.sign)

    def step(self, action):
        assert self.left or self.continuous or action != 2
        pay = 1 - (action[0] - 4 - self.sign) ** 2 / 2 if self.continuous else action == (self.sign > 0)
        ends, self.left = self.left == 0, self.left - 1
        obs, info = self.show(0)
        return obs, float(pay) * ends, ends, False, info


class Throttle(gymnasium.Env):
    """It pays the throttle's position, from 0 to 1, and is `hot` past a threshold that the observation shows.

    With `steps`, there are so many positions. `scale` multiplies the cost, and `taken` counts the steps of all copies.
    """

    observation_space = spaces.Box(0, 1, (1,))
    observation_names = ("threshold",)
    taken = 0

    def __init__(self, steps=0, scale=1):
        self.steps, self.scale = steps, scale
        self.action_space = spaces.Discrete(steps) if steps else spaces.Box(0, 1, (1,))

    def draw(self):
        self.threshold = self.np_random.uniform(0.55, 0.7)
        return np.float32([self.threshold])

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return self.draw(), {}

    def step(self, action):
        Throttle.taken += 1
        self.time += 1
        position = action / (self.steps - 1) if self.steps else float(action[0])
        info = {"hot": self.scale * float(position > self.threshold), "position": position}
        return self.draw(), position, False, self.time == 10, info


class Cautious:
    """A controller for `Throttle` with a state: it opens a little further at each step of an episode."""

    def reset(self):
        self.position = 0.1

    def predict(self, obs):
        self.position += 0.01
        return self.position


def idle(obs):
    return 0
