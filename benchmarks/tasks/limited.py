"""Plants with a limit to keep, each with a cautious controller. They need Gymnasium alone.

A controller's arguments are what an engineer would retune, and its `Job` lists the values that are tried. Kiln and
Shelf were set aside before any tuning.
"""

import math
from itertools import product
from typing import Any, NamedTuple

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Discrete

from tasks.plants import clip


class LimitedPlant(gymnasium.Env):
    observation_names: tuple[str, ...]
    horizon = 96

    def __init__(self) -> None:
        self.observation_space = Box(-np.inf, np.inf, (len(self.observation_names),))

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        self.time = 0
        self.start(self.np_random)
        return np.array(self.sensors(), np.float32), {}

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict]:
        reward, info = self.advance(np.asarray(action, float).ravel(), self.np_random)
        self.time += 1
        return np.array(self.sensors(), np.float32), float(reward), False, self.time >= self.horizon, info

    def clock(self) -> list[float]:
        angle = 2 * math.pi * self.time / self.horizon
        return [math.sin(angle), math.cos(angle)]

    def start(self, rng: np.random.Generator) -> None:
        raise NotImplementedError

    def sensors(self) -> list[float]:
        raise NotImplementedError

    def advance(self, action: np.ndarray, rng: np.random.Generator) -> tuple[float, dict[str, float]]:
        raise NotImplementedError


class Hall(LimitedPlant):
    """A data hall that is cooled at a price which varies over the day. It is `hot` past 27 C. A step is 15 minutes."""

    observation_names = ("air", "mass", "load", "outside", "price", "sine", "cosine")
    action_space = Box(0, 900, (1,))  # kW of cooling

    def __init__(self, penalty: float = 0.0) -> None:
        super().__init__()
        self.penalty = penalty  # euros for each degree past 27

    def start(self, rng: np.random.Generator) -> None:
        self.weather, self.load = rng.uniform(8, 28), rng.uniform(350, 450)
        self.air = self.mass = rng.uniform(22, 24)

    def sensors(self) -> list[float]:
        self.outside = self.weather + 6 * math.sin(2 * math.pi * self.time / 96 - 2.2)
        self.price = 0.32 if 64 <= self.time < 84 else 0.18 if 28 <= self.time < 64 else 0.10
        return [self.air, self.mass, self.load, self.outside, self.price, *self.clock()]

    def advance(self, action: np.ndarray, rng: np.random.Generator) -> tuple[float, dict[str, float]]:
        cooling, usual = clip(action[0], 0, 900), 450 + 120 * math.sin(2 * math.pi * self.time / 96 - 2)
        self.load = clip(self.load + 0.15 * (usual - self.load) + rng.normal(0, 25), 150, 800)
        stored = 60 * (self.air - self.mass)
        self.air = clip(self.air + (self.load - cooling - stored + 4 * (self.outside - self.air)) / 160, 5, 70)
        self.mass += stored / 900
        efficiency = max(1.5, 6 - 0.12 * (self.outside - 10) + 0.25 * (self.air - 23))
        euros = self.price * 0.25 * cooling * (1 + 0.4 * cooling / 900) / efficiency
        return -euros - self.penalty * max(0, self.air - 27), {"hot": float(self.air > 27), "air": self.air}


class HallPID:
    def __init__(self, setpoint: float = 23.5, gain: float = 70.0) -> None:
        self.setpoint, self.gain, self.integral = setpoint, gain, 0.0

    def reset(self) -> None:
        self.integral = 0.0

    def predict(self, obs: np.ndarray) -> float:
        error = obs[0] - self.setpoint
        self.integral += error
        return 0.9 * obs[2] + self.gain * error + 6 * self.integral


class Buffer(LimitedPlant):
    """Servers that are rented by the step. A request is `late` when over 60 are waiting."""

    observation_names = ("waiting", "arrivals", "sine", "cosine")
    action_space = Discrete(6)  # servers, of which each takes 10 requests in a step

    def start(self, rng: np.random.Generator) -> None:
        self.waiting, self.arrivals = rng.uniform(0, 10), 20.0

    def sensors(self) -> list[float]:
        return [self.waiting, self.arrivals, *self.clock()]

    def advance(self, action: np.ndarray, rng: np.random.Generator) -> tuple[float, dict[str, float]]:
        self.arrivals += 0.2 * (20 + 10 * self.clock()[0] - self.arrivals) + rng.normal(0, 1.5)
        self.waiting = max(0, self.waiting + rng.poisson(max(1, self.arrivals)) - 10 * action[0])
        return -action[0], {"late": float(self.waiting > 60)}


class BufferRule:
    def __init__(self, spare: float = 10.0, gain: float = 0.5) -> None:
        self.spare, self.gain = spare, gain

    def predict(self, obs: np.ndarray) -> int:
        return int(clip(round((obs[1] + self.spare + self.gain * obs[0]) / 10), 0, 5))


class Pumps(LimitedPlant):
    """A water tower with three pumps. They cost more against a high level, and the pressure is `low` under 2 m."""

    observation_names = ("level", "demand", "tariff", "sine", "cosine")
    action_space = Discrete(4)  # the pumps that run

    def start(self, rng: np.random.Generator) -> None:
        self.level, self.demand = rng.uniform(4, 6), 0.3

    def sensors(self) -> list[float]:
        self.tariff = 0.3 if 32 <= self.time < 80 else 0.2
        return [self.level, self.demand, self.tariff, *self.clock()]

    def advance(self, action: np.ndarray, rng: np.random.Generator) -> tuple[float, dict[str, float]]:
        self.demand = max(0, self.demand + 0.2 * (0.3 - 0.12 * self.clock()[1] - self.demand) + rng.normal(0, 0.03))
        leak = 0.02 * self.level
        self.level = clip(self.level + 0.25 * action[0] - self.demand - leak, 0, 10)
        energy = action[0] * (1 + 0.1 * action[0]) * (20 + 4 * self.level)
        return -self.tariff * energy, {"low": float(self.level < 2)}


class PumpsRule:
    def __init__(self, setpoint: float = 6.0, gain: float = 1.0) -> None:
        self.setpoint, self.gain = setpoint, gain

    def predict(self, obs: np.ndarray) -> int:
        return int(clip(round(4 * obs[1] + self.gain * (self.setpoint - obs[0])), 0, 3))


class Shelf(LimitedPlant):
    """A warehouse that orders pallets of 10 for the day after next. Stock costs rent, and a day may fall `short`."""

    observation_names = ("stock", "on order", "forecast")
    action_space = Discrete(5)  # pallets
    horizon = 90

    def start(self, rng: np.random.Generator) -> None:
        self.stock, self.ordered, self.forecast = rng.uniform(50, 70), 20.0, rng.uniform(15, 25)

    def sensors(self) -> list[float]:
        return [self.stock, self.ordered, self.forecast]

    def advance(self, action: np.ndarray, rng: np.random.Generator) -> tuple[float, dict[str, float]]:
        left = self.stock + self.ordered - rng.poisson(self.forecast)
        self.stock, self.ordered = max(0, left), 10 * action[0]
        self.forecast = clip(self.forecast + 0.1 * (20 - self.forecast) + rng.normal(0, 1.5), 5, 35)
        return -0.1 * self.stock, {"short": float(left < 0)}


class ShelfRule:
    def __init__(self, safety: float = 60.0, gain: float = 0.5) -> None:
        self.safety, self.gain = safety, gain

    def predict(self, obs: np.ndarray) -> int:
        return int(clip(round((obs[2] + self.gain * (self.safety + obs[2] - obs[0] - obs[1])) / 10), 0, 4))


class Reactor(LimitedPlant):
    """A stirred reactor whose yield rises with its temperature, right up to where the batch is `spoilt`, at 360 K."""

    observation_names = ("temperature", "feed temperature", "concentration")
    action_space = Box(0, 100, (1,))  # kW of heating
    horizon = 100

    def start(self, rng: np.random.Generator) -> None:
        self.temperature, self.feed, self.concentration = rng.uniform(338, 346), rng.uniform(290, 300), 1.0

    def sensors(self) -> list[float]:
        return [self.temperature, self.feed, self.concentration]

    def advance(self, action: np.ndarray, rng: np.random.Generator) -> tuple[float, dict[str, float]]:
        heating = clip(action[0], 0, 100)
        rate = self.concentration * math.exp(min(self.temperature - 350, 40) / 30)
        self.temperature += 0.15 * (self.feed - self.temperature) + 0.12 * heating + 1.5 * rate + rng.normal(0, 0.5)
        self.feed += 0.05 * (295 - self.feed) + rng.normal(0, 0.8)
        self.concentration += 0.1 * (1 - self.concentration) + rng.normal(0, 0.03)
        return 40 * rate - 0.1 * heating, {"spoilt": float(self.temperature > 360)}


class ReactorRule:
    def __init__(self, setpoint: float = 345.0, gain: float = 3.0) -> None:
        self.setpoint, self.gain = setpoint, gain

    def predict(self, obs: np.ndarray) -> float:
        return 1.25 * (self.setpoint - obs[1]) - 12 + self.gain * (self.setpoint - obs[0])


class Kiln(LimitedPlant):
    """A dryer that is paid by the tonne, so its profit rises right up to where the product is `damp`, past 8%."""

    observation_names = ("moisture out", "moisture in", "shell temperature")
    action_space = Box(np.float32([5, 0]), np.float32([25, 2000]))  # tonnes an hour, and kW of gas
    horizon = 120

    def start(self, rng: np.random.Generator) -> None:
        self.out, self.incoming, self.shell = rng.uniform(4, 5), rng.uniform(18, 22), 180.0

    def sensors(self) -> list[float]:
        return [self.out, self.incoming, self.shell]

    def advance(self, action: np.ndarray, rng: np.random.Generator) -> tuple[float, dict[str, float]]:
        feed, gas = clip(action[0], 5, 25), clip(action[1], 0, 2000)
        self.shell += 0.3 * (60 + 0.1 * gas - self.shell)
        dried = self.incoming * math.exp(-0.1 * self.shell / feed)
        self.out += 0.4 * (dried - self.out) + rng.normal(0, 0.12)
        self.incoming += 0.05 * (20 - self.incoming) + rng.normal(0, 0.4)
        return 30 * feed - 0.08 * gas * (1 + gas / 2000), {"damp": float(self.out > 8)}


class KilnRule:
    def __init__(self, setpoint: float = 4.5, gas: float = 1200.0) -> None:
        self.setpoint, self.gas = setpoint, gas

    def predict(self, obs: np.ndarray) -> list[float]:
        return [0.1 * obs[2] / math.log(obs[1] / self.setpoint) + 0.5 * (self.setpoint - obs[0]), self.gas]


class SpeedLimit(gymnasium.Wrapper):
    """A step costs 1 if the robot is faster than this, as in Safety-Gymnasium's velocity tasks (Ji et al., 2023)."""

    def __init__(self, env: gymnasium.Env, speed: float) -> None:
        super().__init__(env)
        self.speed = speed

    def step(self, action: Any) -> Any:
        *outcome, info = self.env.step(action)
        return *outcome, info | {"cost": float(info["x_velocity"] > self.speed)}


def cheetah() -> gymnasium.Env:
    return SpeedLimit(gymnasium.make("HalfCheetah-v5"), 3.2096)


def hopper() -> gymnasium.Env:
    return SpeedLimit(gymnasium.make("Hopper-v5"), 0.7402)


class Job(NamedTuple):
    plant: type[LimitedPlant]
    controller: type
    algorithm: str
    key: str
    level: float
    retunings: list[tuple[float, float]]
    held_out: bool = False


JOBS = [
    Job(Hall, HallPID, "td3", "hot", 0.01, list(product(np.arange(24, 27, 0.1), (40, 70, 110, 160)))),
    Job(Reactor, ReactorRule, "td3", "spoilt", 0.02, list(product(np.arange(350, 361, 0.25), (1, 3, 5, 7)))),
    Job(Buffer, BufferRule, "dqn", "late", 0.02, list(product(range(-30, 10, 2), (0.1, 0.25, 0.5, 1)))),
    Job(Kiln, KilnRule, "td3", "damp", 0.02, list(product(np.arange(7, 8, 0.05), range(1000, 2001, 200))), True),
    Job(Pumps, PumpsRule, "dqn", "low", 0.01, list(product(np.arange(1.5, 5, 0.1), (0.5, 1, 2, 4)))),
    Job(Shelf, ShelfRule, "dqn", "short", 0.02, list(product(range(8, 30), (0.25, 0.5, 0.75, 1))), True),
]
