"""Learn a short tour of some cities, and draw one.

    python examples/sets/tours.py
    python examples/sets/tours.py --steps 1000000 --logdir runs/tours

The observation is the set of cities that are left, and the action picks the next. The picture needs the `plot` extra.
"""

import argparse
import math
from pathlib import Path

import gymnasium
import numpy as np
from gymnasium import spaces

import parlkit


class Tours(gymnasium.Env):
    """Cities lie at random in the unit square. Each is shown by its offset and distance from here, and from home."""

    def __init__(self, cities: int = 20) -> None:
        self.count, self.action_space = cities, spaces.Discrete(cities - 1)
        self.observation_space = spaces.Dict(cities=spaces.Sequence(spaces.Box(-2, 2, (6,)), stack=True))

    def observe(self) -> dict:
        offsets = self.left[:, None] - np.array([self.route[-1], self.route[0]])
        distances = np.hypot(offsets[..., 0], offsets[..., 1])
        return {"cities": np.concatenate([offsets.reshape(-1, 4), distances], axis=1, dtype=np.float32)}

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple[dict, dict]:
        super().reset(seed=seed)
        cities = self.np_random.random((self.count, 2))
        self.route, self.left = [cities[0]], cities[1:]
        return self.observe(), {}

    def step(self, action: int) -> tuple[dict, float, bool, bool, dict]:
        length = self.go(self.left[action])
        self.left = np.concatenate([self.left[:action], self.left[action + 1 :]])
        if not len(self.left):
            length += self.go(self.route[0])
        return self.observe(), -length, not len(self.left), False, {}

    def go(self, city: np.ndarray) -> float:
        self.route.append(city)
        return math.dist(city, self.route[-2])


def nearest(obs: dict) -> int:
    return int(obs["cities"][:, 4].argmin())


def draw(policies: dict, path: Path, seed: int = 0) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(3.4 * len(policies), 3.9), layout="constrained")
    for axes, (name, (policy, cities)) in zip(figure.subplots(1, len(policies)), policies.items(), strict=True):
        env, ended, length = Tours(cities), False, 0.0
        obs, _ = env.reset(seed=seed)
        while not ended:
            obs, reward, ended, _, _ = env.step(policy(obs))
            length -= reward
        axes.plot(*np.transpose(env.route), marker="o", ms=4)
        axes.plot(*env.route[0], "s", color="C1")
        axes.set(title=f"{name}: {length:.2f}", xticks=[], yticks=[], aspect="equal")
    figure.savefig(path, dpi=110)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--steps", type=int, default=200_000)
    parser.add_argument("--logdir")
    run = parlkit.train("ppo", Tours, pick_from="cities", gamma=1.0, **vars(parser.parse_args()))
    print(run)
    print(parlkit.compare(run, nearest, Tours, episodes=100))
    predict, picture = parlkit.load(run).predict, run.path / "tours.png"
    draw(
        {"Nearest city": (nearest, 20), "Learned": (predict, 20), "The same policy, 50 cities": (predict, 50)}, picture
    )
    print(f"Picture: {picture}")
