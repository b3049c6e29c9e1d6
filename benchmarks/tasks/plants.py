"""Plants of the kinds that engineers bring, each in its own units and with a textbook rule to compare with.

Each has one control. It takes any value in its range with `continuous=True`, and else one of a few even levels.
"""

import math

import gymnasium
import numpy as np
from gymnasium import spaces


class Plant(gymnasium.Env):
    control: tuple[float, float]
    levels = 5
    horizon = 100
    ends = False  # whether the horizon is a termination, and not a time limit

    def __init__(self, continuous: bool = False) -> None:
        self.settings = None if continuous else np.linspace(*self.control, self.levels)
        self.action_space = spaces.Box(*self.control, (1,)) if continuous else spaces.Discrete(self.levels)
        self.observation_space = spaces.Box(-np.inf, np.inf, self.reset(seed=0)[0].shape)

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        self.time = 0
        self.start()
        return np.array(self.sensors(), np.float32), {}

    def step(self, action: np.ndarray | int) -> tuple[np.ndarray, float, bool, bool, dict]:
        value = np.asarray(action).item() if self.settings is None else self.settings[action]
        reward = self.advance(clip(float(value), *self.control))
        self.time += 1
        over = self.time == self.horizon
        return np.array(self.sensors(), np.float32), float(reward), over and self.ends, over and not self.ends, {}

    def action_by_rule(self) -> np.ndarray | int:
        value = clip(self.rule(), *self.control)
        return np.array([value], np.float32) if self.settings is None else int(np.abs(self.settings - value).argmin())

    def start(self) -> None:
        raise NotImplementedError

    def sensors(self) -> list[float]:
        raise NotImplementedError

    def advance(self, value: float) -> float:
        """One step with this value of the control. It returns the reward."""
        raise NotImplementedError

    def rule(self) -> float:
        raise NotImplementedError


def clip(value: float, low: float, high: float) -> float:
    return min(max(value, low), high)


class Stock(Plant):
    """Daily orders for a shop with lost sales, a fee for each delivery and a large overhead. Rewards are in euros."""

    control = 0.0, 160.0
    demand, margin, fee, holding, overhead, room, smallest = 20.0, 15.0, 160.0, 1.0, 5_000.0, 300.0, 20.0

    def start(self) -> None:
        self.stock = self.np_random.uniform(0, 100)

    def sensors(self) -> list[float]:
        return [self.stock]

    def advance(self, value: float) -> float:
        delivered = value >= self.smallest
        self.stock = min(self.stock + value * delivered, self.room)
        sold = min(self.stock, self.np_random.poisson(self.demand))
        self.stock -= sold
        return self.margin * sold - self.fee * delivered - self.holding * self.stock - self.overhead

    def rule(self) -> float:
        """Order the economic order quantity when the stock is below a day's demand."""
        return math.sqrt(2 * self.fee * self.demand / self.holding) * (self.stock < self.demand)


class Queue(Plant):
    """The service rate of a queue, in jobs an hour. Waiting costs linearly, and speed quadratically."""

    control, levels = (0.0, 80.0), 9
    arrivals, waiting, effort, room, hours = 30.0, 12.0, 0.1, 200, 0.25

    def start(self) -> None:
        self.jobs = int(self.np_random.integers(30))

    def sensors(self) -> list[float]:
        return [self.jobs]

    def advance(self, value: float) -> float:
        arrived, served = self.np_random.poisson([self.arrivals * self.hours, value * self.hours])
        self.jobs = clip(self.jobs + arrived - served, 0, self.room)
        return -(self.waiting * self.jobs + self.effort * value**2) * self.hours

    def rule(self) -> float:
        """The fluid model's optimum: rate = arrivals + sqrt(waiting * jobs / effort)."""
        return self.arrivals + math.sqrt(self.waiting * self.jobs / self.effort)


class Heating(Plant):
    """A room's heater in watts, with temperatures in kelvin, each quarter of an hour. Energy and discomfort cost."""

    control, levels, horizon = (0.0, 6_000.0), 7, 96
    wanted, loss, capacity, seconds = 294.0, 150.0, 4e6, 900.0

    def start(self) -> None:
        self.inside, self.climate = self.np_random.uniform(290, 297), self.np_random.uniform(268, 285)

    @property
    def outside(self) -> float:
        return self.climate - 4 * math.cos(2 * math.pi * self.time / self.horizon)

    def sensors(self) -> list[float]:
        return [self.inside, self.outside]

    def advance(self, value: float) -> float:
        flow = value - self.loss * (self.inside - self.outside) + self.np_random.normal(0, 300)
        self.inside += flow * self.seconds / self.capacity
        return -0.3 * value * self.seconds / 3.6e6 - 0.5 * abs(self.inside - self.wanted)

    def rule(self) -> float:
        """Deadbeat control: make up for the loss, and for the whole error in one step."""
        return self.loss * (self.inside - self.outside) + (self.wanted - self.inside) * self.capacity / self.seconds


class Battery(Plant):
    """Hourly trading with a battery of 1,000 kWh. The control is in kW, and prices in euros for each MWh."""

    control, horizon = (-250.0, 250.0), 96
    capacity, efficiency, usual = 1_000.0, 0.95, 80.0

    def start(self) -> None:
        self.charge, self.surprise = self.np_random.uniform(0, self.capacity), 0.0

    @property
    def price(self) -> float:
        return self.usual + 30 * math.sin(2 * math.pi * self.time / 24) + self.surprise

    def sensors(self) -> list[float]:
        return [self.charge, self.price, self.time % 24]

    def advance(self, value: float) -> float:
        stored = clip(value, -self.charge, self.capacity - self.charge)
        cost = self.price / 1_000 * (stored / self.efficiency if stored > 0 else stored * self.efficiency)
        self.charge += stored
        self.surprise = 0.7 * self.surprise + self.np_random.normal(0, 6)
        return -cost

    def rule(self) -> float:
        """Two thresholds: charge in the cheapest quarter of the hours, and discharge in the dearest."""
        return 250.0 * ((self.price < self.usual - 21) - (self.price > self.usual + 21))


class Pricing(Plant):
    """The fare of 100 seats that are sold over 50 days. Demand falls exponentially with it."""

    control, levels, horizon, ends = (50.0, 450.0), 9, 50, True
    interest, willingness = 15.0, 120.0

    def start(self) -> None:
        self.seats = 100

    def sensors(self) -> list[float]:
        return [self.seats, self.horizon - self.time]

    def advance(self, value: float) -> float:
        sold = min(self.seats, self.np_random.poisson(self.interest * math.exp(-value / self.willingness)))
        self.seats -= sold
        return value * sold

    def rule(self) -> float:
        """The fare that would just sell out, solved again each day (Gallego and van Ryzin, 1994)."""
        return self.willingness * max(1.0, math.log(self.interest * (self.horizon - self.time) / max(self.seats, 1)))


class Maintenance(Plant):
    """Weekly hours of work on a bearing, whose wear in metres is a gamma process. Eight hours make it new."""

    control = 0.0, 8.0
    limit, growth, stop, hour, breakdown = 5e-4, 4e-5, 2_000.0, 250.0, 40_000.0

    def start(self) -> None:
        self.wear = self.np_random.uniform(0, self.limit / 2)

    def sensors(self) -> list[float]:
        return [self.wear]

    def advance(self, value: float) -> float:
        hours = value * (value >= 1)
        self.wear = self.wear * (1 - hours / 8) + self.np_random.gamma(2.0, self.growth / 2)
        failed = self.wear > self.limit
        self.wear *= not failed
        return -self.stop * bool(hours) - self.hour * hours - self.breakdown * failed

    def rule(self) -> float:
        """A control limit: overhaul it once less than three weeks' mean wear is left."""
        return 8.0 * (self.wear > self.limit - 3 * self.growth)


class Fishery(Plant):
    """The yearly quota of a stock with logistic growth, in tonnes. Rewards are in billions."""

    control, levels = (0.0, 40_000.0), 9
    capacity, growth, price = 200_000.0, 0.4, 1.5e-6

    def start(self) -> None:
        self.biomass = self.np_random.uniform(0.2, 1.0) * self.capacity

    def sensors(self) -> list[float]:
        return [self.biomass]

    def advance(self, value: float) -> float:
        caught = min(value, 0.8 * self.biomass)
        left = self.biomass - caught
        self.biomass = (left + self.growth * left * (1 - left / self.capacity)) * self.np_random.lognormal(0, 0.05)
        return self.price * caught

    def rule(self) -> float:
        """Constant escapement at half the carrying capacity (Reed, 1979)."""
        return self.biomass - self.capacity / 2


class Tank(Plant):
    """A drain valve, in percent, holds a tank's level. The sensors give pascals and cubic metres a second."""

    control, levels = (0.0, 100.0), 9
    area, outlet, seconds = 3.0, 0.02, 10.0

    def start(self) -> None:
        self.level, self.wanted = self.np_random.uniform(1, 3, 2)
        self.inflow = self.np_random.uniform(0.02, 0.06)

    def sensors(self) -> list[float]:
        return [101_325 + 9_810 * self.level, 101_325 + 9_810 * self.wanted, self.inflow]

    def advance(self, value: float) -> float:
        self.level = clip(self.level + (self.inflow - value / 100 * self._most) * self.seconds / self.area, 0.01, 5)
        self.inflow = clip(self.inflow + self.np_random.normal(0, 0.003), 0.02, 0.06)
        return -abs(self.level - self.wanted)

    def rule(self) -> float:
        """Deadbeat control: let out the inflow, and the whole error in one step."""
        return 100 * (self.inflow + (self.level - self.wanted) * self.area / self.seconds) / self._most

    @property
    def _most(self) -> float:
        """The flow through the open valve, by Torricelli's law."""
        return self.outlet * math.sqrt(2 * 9.81 * self.level)


PLANTS = [Stock, Queue, Heating, Battery, Pricing, Maintenance, Fishery, Tank]


class Subsidy(gymnasium.RewardWrapper):
    def reward(self, reward: float) -> float:
        return reward + 1_000


class OtherScale(gymnasium.ObservationWrapper):
    def observation(self, observation: np.ndarray) -> np.ndarray:
        return observation / 1_000 + 5
