"""The envs, as the peers take them."""

from collections.abc import Iterator

import gymnasium
import numpy as np

from peers.cases import LOGGED_STEPS, PONG


class NativePong(gymnasium.Env):
    """The emulator and the C++ preprocessing that parlkit uses, which are faster than the peers' own wrappers."""

    observation_space = gymnasium.spaces.Box(0, 255, (4, 84, 84), np.uint8)
    action_space = gymnasium.spaces.Discrete(6)

    def __init__(self) -> None:
        from ale_py import roms
        from ale_py._ale_py import ALEVectorInterface  # AtariVectorEnv needs a newer Gymnasium than d3rlpy allows

        self._ale = ALEVectorInterface(roms.get_rom_path("pong"), 1, num_threads=1, repeat_action_probability=0.0)

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple:
        return self._ale.reset([0], [-1])[0][0], {}

    def step(self, action: int) -> tuple:
        self._ale.send([int(action)], [1.0])
        obs, reward, terminated, truncated, _ = self._ale.recv()
        return obs[0], float(reward[0]), bool(terminated[0]), bool(truncated[0]), {}


def make(name: str) -> gymnasium.Env:
    if name == PONG:
        return NativePong()
    return gymnasium.make(f"gymnasium_robotics:{name}" if name.startswith("Fetch") else name)


def random_play(env: gymnasium.Env) -> Iterator[tuple]:
    """Endless (obs, action, reward, terminated, truncated). The actions are drawn beforehand, to cost nothing."""
    env.action_space.seed(0)
    actions, obs = [env.action_space.sample() for _ in range(1_000)], env.reset(seed=0)[0]
    while True:
        for action in actions:
            next_obs, reward, terminated, truncated, _ = env.step(action)
            yield obs, action, reward, terminated, truncated
            obs = env.reset()[0] if terminated or truncated else next_obs


def logged(name: str) -> dict[str, np.ndarray]:
    """Random play, under D4RL's names."""
    rows = [row for _, row in zip(range(LOGGED_STEPS), random_play(make(name)), strict=False)]
    names = "observations", "actions", "rewards", "terminals", "timeouts"
    return dict(zip(names, map(np.array, zip(*rows, strict=True)), strict=True))
