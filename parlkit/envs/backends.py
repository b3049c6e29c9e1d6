"""One interface over a plain env and Gymnasium's vector envs."""

import multiprocessing
import signal
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import cloudpickle
import gymnasium
import numpy as np
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv, VectorEnv
from gymnasium.vector.utils import concatenate, create_empty_array

from parlkit.data import Step
from parlkit.envs import infos
from parlkit.envs.infos import Info, Infos
from parlkit.envs.spaces.spaces import OLD_API, Spaces
from parlkit.envs.wrappers import StepResult, scalar_reward
from parlkit.errors import UsageError, require
from parlkit.tree import Tree, batch_of_one, map_tree

_YES, _NO = np.broadcast_to(True, 1), np.broadcast_to(False, 1)  # read-only, and so safe to share


class Outcome(NamedTuple):
    obs: Tree
    reward: np.ndarray
    terminated: np.ndarray
    truncated: np.ndarray
    infos: Infos  # one for each env
    restarted: tuple[Tree, Infos] | None = None  # in SameStep mode: what the envs show after their own reset


class Backend:
    """N envs. With autoreset disabled, which is how we build them, each episode is reset by `reset`."""

    spaces: Spaces
    size: int
    autoreset = AutoresetMode.DISABLED
    steps_per_seed = 0  # the minimum number of steps between two seeded resets
    can_restore = True
    clips_rewards = False
    reports_own_reward = False  # in `info`, from under the user's wrappers
    fps = 30.0  # steps in a second of video
    evaluation_epsilon = 0.0  # the share of an evaluation's actions that are random

    def reset(self, which: np.ndarray, seeds: Sequence[int | None]) -> tuple[Tree, Infos]:
        """Reset the envs in `which`. `seeds`, and the observations returned, cover all envs."""
        raise NotImplementedError

    def send(self, actions: np.ndarray) -> None:
        """Start a step. Envs in other threads or processes then run beside the caller."""
        self._actions = actions

    def receive(self) -> Outcome:
        raise NotImplementedError

    def restore(self, seeds: Sequence[int], actions: Sequence[np.ndarray]) -> tuple[Tree, Infos]:
        """Reset each env with its seed and replay its actions."""
        raise NotImplementedError

    def for_learning(self, step: Step) -> Step:
        """The step as the agent should see it. Scores always use the env's own."""
        return step._replace(reward=step.reward.clip(-1, 1)) if self.clips_rewards else step

    def render(self) -> Any:
        raise NotImplementedError

    def close(self) -> None:
        raise NotImplementedError

    def exit_codes(self) -> dict[int, int]:
        """Those of the envs' processes that have ended, by index."""
        return {}


def _replay(env: gymnasium.Env, seed: int | None, actions: Iterable[np.ndarray]) -> tuple[Tree, Info]:
    obs, info = env.reset(seed=seed)
    for action in actions:
        obs, _, terminated, truncated, info = _stepped(env, _own(action))
        if terminated or truncated:  # the env isn't deterministic, which the caller will see
            return env.reset()
    return obs, info


def _stepped(env: gymnasium.Env, action: object) -> StepResult:
    """Safety-Gymnasium gives a cost after the reward, which becomes `info["cost"]`."""
    result: Any = env.step(action)
    if len(result) == 5:
        return result
    require(len(result) == 6, f"The env's step has the old gym API. {OLD_API}")
    return result[0], result[1], result[3], result[4], {**result[5], "cost": result[2]}


def _own(action: np.ndarray) -> object:
    """An action that the env may keep or change."""
    return action.copy() if action.ndim else action.item()


class Solo(Backend):
    """One env, without the 30 microseconds a step that a vector env would add."""

    size = 1

    def __init__(self, env: gymnasium.Env, spaces: Spaces) -> None:
        self.env, self.spaces = env, spaces
        self.fps = env.metadata.get("render_fps") or self.fps

    def reset(self, which: np.ndarray, seeds: Sequence[int | None]) -> tuple[Tree, Infos]:
        try:
            result = self.env.reset(seed=seeds[0])
        except TypeError as error:
            if "unexpected keyword argument" not in str(error):
                raise
            raise UsageError(f"The env's reset has the old gym API ({error}). {OLD_API}") from error
        require(
            isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], dict),
            f"The env's reset has the old gym API. {OLD_API}",
        )
        return batch_of_one(result[0]), [result[1]]

    def receive(self) -> Outcome:
        actions = self._actions
        result = _stepped(self.env, actions.item() if actions.ndim == 1 else actions[0].copy())
        obs, reward, terminated, truncated, info = result
        rewards = np.array([reward if isinstance(reward, float) else scalar_reward(reward)])
        return Outcome(batch_of_one(obs), rewards, _YES if terminated else _NO, _YES if truncated else _NO, [info])

    def restore(self, seeds: Sequence[int], actions: Sequence[np.ndarray]) -> tuple[Tree, Infos]:
        obs, info = _replay(self.env, seeds[0], actions[0])
        return batch_of_one(obs), [info]

    def render(self) -> Any:
        return self.env.render()

    def close(self) -> None:
        self.env.close()


class Several(Backend):
    """Envs of ours that step in turn. It is a `SyncVectorEnv` without the merging of infos, at half the cost."""

    def __init__(self, make: Callable[[], gymnasium.Env], spaces: Spaces, size: int) -> None:
        self.envs, self.spaces, self.size = [make() for _ in range(size)], spaces, size
        shared = len({id(env.unwrapped) for env in self.envs}) < size
        require(not shared, "The factory wraps one and the same env each time. Build a new one, or use --num_envs 1.")
        self._obs: list[Any] = [None] * size

    def reset(self, which: np.ndarray, seeds: Sequence[int | None]) -> tuple[Tree, Infos]:
        found: Infos = [{} for _ in self.envs]
        for index in np.flatnonzero(which).tolist():
            self._obs[index], found[index] = self.envs[index].reset(seed=seeds[index])
        return self._batch(), list(map(dict, found))

    def receive(self) -> Outcome:
        actions = self._actions.tolist() if self._actions.ndim == 1 else self._actions.copy()
        results = [_stepped(env, action) for env, action in zip(self.envs, actions, strict=True)]
        obs, rewards, terminated, truncated, found = zip(*results, strict=True)
        self._obs = list(obs)
        reward = np.array([each if isinstance(each, float) else scalar_reward(each) for each in rewards])
        return Outcome(
            self._batch(), reward, np.array(terminated, bool), np.array(truncated, bool), [*map(dict, found)]
        )

    def restore(self, seeds: Sequence[int], actions: Sequence[np.ndarray]) -> tuple[Tree, Infos]:
        self._obs, found = map(list, zip(*map(_replay, self.envs, seeds, actions), strict=True))
        return self._batch(), found

    def render(self) -> Any:
        return self.envs[0].render()

    def close(self) -> None:
        for env in self.envs:
            env.close()

    def _batch(self) -> Any:
        space = self.spaces.observation
        if isinstance(space, gymnasium.spaces.Box):
            return np.array(self._obs).astype(space.dtype, casting="same_kind", copy=False)
        empty: Any = create_empty_array(space, self.size)
        return concatenate(space, self._obs, empty)


class _Member(gymnasium.Wrapper):
    """An env in a process of its own. It replays its own actions when a reset brings them."""

    def __init__(self, make: Callable[[], gymnasium.Env], index: int, parent: int | None) -> None:
        if multiprocessing.current_process().pid != parent:
            for name in {"SIGINT", "SIGTERM", "SIGHUP"} & {*dir(signal)}:
                signal.signal(
                    getattr(signal, name), signal.SIG_IGN
                )  # they reach the whole group; the parent saves first
        super().__init__(make())
        self._index = index

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Tree, Info]:
        obs, info = _replay(self.env, seed, options["replay"][self._index] if options else ())
        return obs, infos.sealed(info)

    def step(self, action: Any) -> StepResult:
        obs, reward, terminated, truncated, info = _stepped(self.env, _own(action))
        return obs, scalar_reward(reward), terminated, truncated, infos.sealed(info)


def _check_picklable(make: Callable[[], object]) -> None:
    try:
        cloudpickle.dumps(make)
    except Exception as error:  # whatever the objects' own methods raise
        raise UsageError(
            f"With --subprocesses the env's factory is sent to each process, and it can't be: {error}. Make locks, "
            "files and connections inside the factory, or leave --subprocesses out."
        ) from error


class Vector(Backend):
    """A Gymnasium vector env, in any autoreset mode."""

    def __init__(self, env: VectorEnv, spaces: Spaces, can_restore: bool = False) -> None:
        self.env, self.spaces, self.size, self.can_restore = env, spaces, env.num_envs, can_restore
        # The attribute comes first, because `metadata` can be shared between instances.
        declared = env.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP)
        self.autoreset = AutoresetMode(getattr(env.unwrapped, "autoreset_mode", declared))

    @classmethod
    def in_processes(cls, make: Callable[[], gymnasium.Env], spaces: Spaces, size: int) -> "Vector":
        """They are spawned: a fork would inherit the run's lock and the threads of Paddle and ONNX Runtime."""
        _check_picklable(make)
        members = [partial(_Member, make, index, multiprocessing.current_process().pid) for index in range(size)]
        return cls(AsyncVectorEnv(members, context="spawn", autoreset_mode=AutoresetMode.DISABLED), spaces, True)

    def reset(self, which: np.ndarray, seeds: Sequence[int | None]) -> tuple[Tree, Infos]:
        takes_a_list = isinstance(self.env.unwrapped, SyncVectorEnv | AsyncVectorEnv)
        seed: Any = list(seeds) if takes_a_list else seeds[int(which.argmax())]
        obs, info = self.env.reset(seed=seed, options=None if which.all() else {"reset_mask": which.copy()})
        return _copied(obs), infos.split(info, self.size)

    def send(self, actions: np.ndarray) -> None:
        super().send(actions.copy())
        if isinstance(self.env, AsyncVectorEnv):
            self.env.step_async(actions)

    def receive(self) -> Outcome:
        env = self.env
        obs, reward, terminated, truncated, info = (
            env.step_wait() if isinstance(env, AsyncVectorEnv) else env.step(self._actions)
        )
        outcome = Outcome(
            _copied(obs),
            np.array(reward, float) if np.ndim(reward) == 1 else np.array(list(map(scalar_reward, reward))),
            np.array(terminated, bool),
            np.array(truncated, bool),
            infos.split(info, self.size),
        )
        done = np.flatnonzero(outcome.terminated | outcome.truncated)
        if self.autoreset != AutoresetMode.SAME_STEP or not len(done):
            return outcome
        last_obs, last_infos = _copied(obs), list(outcome.infos)
        for index in done:
            last_infos[index] = outcome.infos[index].get("final_info") or {}
            for leaf in self.spaces.observations.leaves:
                leaf.read(last_obs)[index] = leaf.read(batch_of_one(outcome.infos[index]["final_obs"]))[0]
        return outcome._replace(obs=last_obs, infos=last_infos, restarted=(outcome.obs, outcome.infos))

    def restore(self, seeds: Sequence[int], actions: Sequence[np.ndarray]) -> tuple[Tree, Infos]:
        seed: Any = list(seeds)
        obs, info = self.env.reset(seed=seed, options={"replay": list(actions)})
        return _copied(obs), infos.split(info, self.size)

    def render(self) -> Any:
        frames = self.env.render()
        return frames and frames[0]

    def close(self) -> None:
        if not isinstance(self.env, AsyncVectorEnv):
            self.env.close()
            return
        workers = list(self.env.processes)
        with suppress(Exception):  # after a worker has died, its pipe raises whatever the platform likes
            self.env.close(timeout=2)
        self.env.closed = True
        for worker in workers:
            worker.kill()
            worker.join()

    def exit_codes(self) -> dict[int, int]:
        workers = getattr(self.env, "processes", [])
        for worker in workers:
            worker.join(0.1)
        return {index: worker.exitcode for index, worker in enumerate(workers) if worker.exitcode}


def _copied(batch: Tree) -> Tree:
    return map_tree(np.array, batch)
