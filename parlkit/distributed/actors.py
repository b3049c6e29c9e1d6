"""Ray actors as the online loop's experience. Each collects a batch when asked, and the one learner trains on all."""

import math
import pickle
import time
from collections import deque
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from dataclasses import dataclass, field
from typing import Any, NoReturn

import numpy as np

from parlkit import __version__
from parlkit.agents.env_agent import EnvAgent
from parlkit.data import State, Step
from parlkit.distributed.cluster import connected, node_resources
from parlkit.distributed.rollout_worker import RolloutWorker, WorkerStep, as_ours, pack_for_rollouts
from parlkit.envs import EnvSource, Episode
from parlkit.errors import EnvFailure, UsageError, require
from parlkit.notices import inform, warn
from parlkit.settings.loops import OnlineSettings
from parlkit.training.experience import Experience, own_envs

ASKED_AHEAD = 2  # batches that an actor may owe: one to collect while the other travels
_MOST_EXPLORATION = 1.5  # the actors' exploration scales run from the inverse of this to this
_MOST_DEATHS = 3  # of one actor, with no batch in between
_MOMENT, _PATIENCE = 0.25, 120.0  # seconds
_TURN, _FIRST_TURN = 2.0, 30.0  # seconds for which the learner waits for the actor whose turn it is


def experience(agent: EnvAgent, source: EnvSource, settings: OnlineSettings) -> AbstractContextManager[Experience]:
    """Pass this as `experience=` to a loop, so that it obeys `actors`. With no actors, the loop steps its own envs.

    Args:
        agent: the learner, of which each actor gets a copy.
        settings: the run's settings.
    """
    return (_on_ray if settings.actors else own_envs)(agent, source, settings)


@contextmanager
def _on_ray(agent: EnvAgent, source: EnvSource, settings: OnlineSettings) -> Iterator[Experience]:
    pack_for_rollouts(agent, source, np.random.SeedSequence(0))  # what can't travel is refused before Ray starts
    with connected(settings.ray_address, settings.actors) as ray, closing(Actors(ray, agent, source, settings)) as team:
        yield team


def _cpu_share(cpus: list[float], actors: int) -> float:
    """The largest share of a CPU, up to 1, at which all the actors fit. An actor can't span two nodes."""
    shares = sorted((own / count for own in cpus for count in range(1, actors + 1)), reverse=True)
    return min(1.0, math.floor(1e4 * shares[actors - 1]) / 1e4)  # Ray counts in ten-thousandths


@dataclass
class _Actor:
    handle: Any
    started: Any  # the result of its `start`
    deaths: int
    published_at: float = -math.inf  # the run's steps when it last got weights
    owed: deque[Any] = field(default_factory=deque)
    turn: float = _FIRST_TURN  # seconds that the learner will still wait for its next batch
    first_batch_due: float = field(default_factory=lambda: time.monotonic() + _PATIENCE)


class Actors:
    """An actor is asked for a batch only when one of its own is taken, so none runs ahead of the learner.

    They take turns, so that the machine's load decides neither the mix of their exploration nor the order of steps.
    For an on-policy agent they are synchronous: each collects its share of a rollout, and then waits for new weights.
    """

    def __init__(self, ray: Any, agent: EnvAgent, source: EnvSource, settings: OnlineSettings) -> None:
        self._ray, self._agent, self._source, self._settings = ray, agent, source, settings
        cpus = [node.get("CPU", 0) for node in node_resources(ray)]
        require(sum(cpus), "The Ray cluster offers no CPUs. Add a node to it.")
        share = _cpu_share(cpus, settings.actors)
        if share < 1:
            warn(
                f"The Ray cluster has {sum(cpus):g} CPUs for {settings.actors} actors, so they share them and each "
                f"reserves {share:.2g}. Lower --actors, or add a node."
            )
        self._worker = ray.remote(num_cpus=share, scheduling_strategy="SPREAD")(RolloutWorker)
        self._actors: dict[int, _Actor] = {}  # in the order of their turns
        self._arrived: deque[WorkerStep] = deque()
        self.lengths = [0] * settings.actors
        self._launches, self._heard = 0, time.monotonic()

    @property
    def obs(self) -> NoReturn:
        raise UsageError("Actors choose their own actions. Act in your loop only `if not settings.actors`.")

    def ready(self) -> bool:
        if not self._actors:  # only now, after any checkpoint has been restored
            for index in range(self._settings.actors):
                self._launch(index, deaths=0)
            nodes = len(node_resources(self._ray))
            inform(f"Starting {len(self._actors)} actors, on a Ray of {nodes} node{'s' * (nodes > 1)}.")
        if self._agent.on_policy and not self._arrived and not any(actor.owed for actor in self._actors.values()):
            self._ask_for_a_rollout()
        return bool(self._arrived) or self._take_a_batch()

    def receive(self) -> tuple[Step, list[Episode]]:
        return self._arrived.popleft()

    def get_state(self) -> State:
        return {"launches": self._launches}

    def set_state(self, state: State) -> bool:
        self._launches = state["launches"]
        return False

    def close(self) -> None:
        for actor in self._actors.values():
            self._ray.kill(actor.handle)

    def _launch(self, index: int, deaths: int) -> None:
        settings = self._settings
        self._launches += 1
        seeds = np.random.SeedSequence([settings.seed, self._agent.steps, self._launches])
        opening = {"size": settings.num_envs, "seed": int(seeds.generate_state(1)[0])}
        opening |= {"subprocesses": settings.subprocesses, "threads": settings.threads}
        scale = _MOST_EXPLORATION ** ((2 * index + 1 - settings.actors) / max(1, settings.actors - 1))
        packed, handle = pack_for_rollouts(self._agent, self._source, seeds), self._worker.remote()
        started = handle.start.remote(__version__, packed, index, scale, opening)
        self._actors[index] = actor = _Actor(handle, started, deaths)
        for _ in range(ASKED_AHEAD):
            self._ask(actor)

    def _ask_for_a_rollout(self) -> None:
        agent, policy = self._agent, pickle.dumps(self._agent.get_policy())
        share = max(1, math.ceil(agent.memory.room / len(self._actors)))
        for actor in self._actors.values():
            actor.owed.append(actor.handle.rollout.remote(share, agent.steps, policy))

    def _ask(self, actor: _Actor) -> None:
        if self._agent.on_policy:
            return
        steps, policy = self._agent.steps, None
        if steps - actor.published_at >= self._settings.publish_every:
            actor.published_at, policy = steps, pickle.dumps(self._agent.get_policy())
        actor.owed.append(actor.handle.rollout.remote(self._settings.actor_batch, steps, policy))

    def _take_a_batch(self) -> bool:
        """From the actor that has waited longest, passing over any that has let its turn run out."""
        ray, first = self._ray, {actor.owed[0]: index for index, actor in self._actors.items() if actor.owed}
        due = next((actor for actor in self._actors.values() if actor.owed and actor.turn > 0), None)
        if due and not ray.wait([due.owed[0]], timeout=_MOMENT)[0]:
            due.turn -= _MOMENT
            return False
        ready = ray.wait(list(first), num_returns=len(first), timeout=0)[0] or ray.wait(list(first), timeout=_MOMENT)[0]
        if not ready:
            if time.monotonic() - self._heard > _PATIENCE:
                self._heard = time.monotonic()
                warn(f"No actor has sent a step for {_PATIENCE:.0f} s. Check the env, and `ray status` for free CPUs.")
            return False
        index, self._heard = next(index for batch, index in first.items() if batch in ready), time.monotonic()
        actor = self._actors[index] = self._actors.pop(index)
        actor.turn, actor.first_batch_due = _TURN, math.inf
        self._warn_of_absent(set(first.values()) - {first[each] for each in ready})
        try:
            delivery = pickle.loads(ray.get([actor.started, actor.owed.popleft()])[1])
        except ray.exceptions.RayTaskError as error:
            raise as_ours(error) from error
        except ray.exceptions.RayError as error:
            self._replace(index, error)
            return False
        actor.deaths, self.lengths[index] = 0, delivery.longest_episode
        self._arrived.extend(delivery.steps)
        for exploration in self._agent.explorations():  # for the logs, and for a resume without actors
            exploration.steps = self._agent.steps
        self._ask(actor)
        return True

    def _warn_of_absent(self, indices: set[int]) -> None:
        """The others' steps would hide an actor for which the cluster has no room."""
        for index in indices:
            if self._heard > self._actors[index].first_batch_due:
                self._actors[index].first_batch_due = math.inf
                warn(f"Actor {index} has not started in {_PATIENCE:.0f} s. Check `ray status` for free CPUs.")

    def _replace(self, index: int, error: Exception) -> None:
        lost = self._actors[index]
        self._ray.kill(lost.handle)
        if lost.deaths + 1 >= _MOST_DEATHS:
            raise EnvFailure(
                f"Actor {index} died {_MOST_DEATHS} times without sending a step. Check that every node has parlkit "
                "and the env's packages, and enough memory."
            ) from error
        warn(f"Actor {index} was lost at step {self._agent.steps:,}, with the steps that it held. Starting another.")
        self._agent.abandon_episodes()  # so that no n-step window or hindsight episode spans the gap
        self._launch(index, lost.deaths + 1)
