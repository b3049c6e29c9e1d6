"""What runs in a Ray actor: a copy of the agent that collects rollouts, and learns nothing."""

import pickle
import traceback
from typing import Any, NamedTuple

import numpy as np

from parlkit import __version__
from parlkit.agents.env_agent import EnvAgent
from parlkit.data import Step
from parlkit.distributed.serialization import pack
from parlkit.engine.tensors import use_device
from parlkit.envs import EnvSource, Episode
from parlkit.envs.infos import picklable
from parlkit.errors import EnvFailure, UsageError, require
from parlkit.replay import ReplayMemory, RolloutBuffer

WorkerStep = tuple[Step, list[Episode]]


class Delivery(NamedTuple):
    steps: list[WorkerStep]
    longest_episode: int


class _NoMemory(ReplayMemory):
    """The copy observes its steps, to know when episodes and options end, but keeps none."""

    def add(self, step: Step) -> None:
        pass

    def stretch_newest(self, steps: int) -> None:
        pass


def pack_for_rollouts(agent: EnvAgent, source: EnvSource, seeds: np.random.SeedSequence) -> bytes:
    """The copy has no memory, and generators of its own."""

    def lightened(item: Any) -> Any:
        if isinstance(item, ReplayMemory | RolloutBuffer):
            return _NoMemory, (1,)
        return (np.random.default_rng, tuple(seeds.spawn(1))) if isinstance(item, np.random.Generator) else None

    return pack((agent, source), lightened)


class RolloutWorker:
    def start(self, version: str, packed: bytes, index: int, scale: float, opening: dict[str, Any]) -> None:
        require(version == __version__, f"A node has parlkit {__version__}, not {version}. Install the same on all.")
        use_device("cpu")
        self._agent, source = pickle.loads(packed)
        self._agent.abandon_episodes()
        for exploration in self._agent.explorations():
            exploration.scale = scale
        self._envs = source.open(**opening)
        self._envs.reset()
        self._first_env = index * self._envs.size

    def rollout(self, count: int, steps: int, policy: bytes | None) -> bytes:
        """At least `count` transitions, as a packed `Delivery`. `steps` is where the run's schedules stand."""
        agent, envs, taken = self._agent, self._envs, []
        own = [exploration.get_state() | {"steps": steps} for exploration in agent.explorations()]
        if policy is not None:
            agent.set_policy(pickle.loads(policy))
        for exploration, state in zip(agent.explorations(), own, strict=True):
            exploration.set_state(state)  # a held action outlasts a change of weights
        while count > 0:
            envs.send(agent.act(envs.obs, True, envs.mask))
            step, episodes = envs.receive()
            agent.observe(step := agent.annotate(step))
            episodes = [episode._replace(env=episode.env + self._first_env) for episode in episodes]
            infos = list(map(picklable, step.info or ()))
            taken.append((step._replace(env=step.env + self._first_env, info=infos), episodes))
            count -= len(step.env)
        # As one string of bytes: Ray would give each small array a buffer of its own, and make it read-only.
        return pickle.dumps(Delivery(taken, max(envs.lengths)), protocol=4)


def as_ours(error: Any) -> Exception:
    """The error for one that a worker raised, which Ray has wrapped."""
    cause = getattr(error, "cause", error)
    if isinstance(cause, UsageError):
        return UsageError(str(cause))
    last = traceback.format_exception_only(cause)[-1].strip()
    return EnvFailure(str(cause) if isinstance(cause, EnvFailure) else f"An actor failed: {last}.")
