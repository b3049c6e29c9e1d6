"""What the loops ask of an agent."""

import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
import paddle

from parlkit.agents.agent import Agent
from parlkit.agents.policy.player import Player
from parlkit.agents.sides import Sides
from parlkit.algorithms import Algorithm
from parlkit.algorithms.base.algorithm import draws_when_acting, drive_schedulers, parts_within
from parlkit.algorithms.base.value_learner import popart_of
from parlkit.data import State, Step
from parlkit.engine import Optimizer
from parlkit.envs import Spaces
from parlkit.envs.spaces.actions import BoxActions
from parlkit.envs.spaces.padding import padded
from parlkit.errors import UsageError, require
from parlkit.tree import batch_of_one


class EnvAgent(Agent):
    """An agent that knows its env's spaces: `act`, `observe`, `update`, and its state."""

    alg: Any
    rewards_per_discount = 1  # the most rewards that a target sums before gamma applies
    sync_every: int | None = None  # updates between those of the target network; None if the algorithm makes its own
    wrappers: tuple[str, ...] = ()
    """The names of the `--wrappers` under which it learned. It takes and gives the values that they do."""
    input_names: tuple[str, ...] = ()
    """The name of each number in a vector observation, from a log's columns or the env's `observation_names`."""
    on_policy = False
    """Whether it learns from its present policy's steps alone. Its `memory.room` then says when an update is due."""

    draws_together = True
    """Whether `update_many` may draw all its batches at once, and so not call `update`. A subclass that writes `update`
    starts with it false."""

    def __init_subclass__(cls) -> None:
        if "update" in vars(cls) and "draws_together" not in vars(cls):
            cls.draws_together = False

    def __init__(self, algorithm: Algorithm, spaces: Spaces, memory: Any, players: Sequence[Player]) -> None:
        super().__init__(algorithm)
        self.spaces, self.memory, self._players = spaces, memory, list(players)
        self.steps = self.updates = 0
        self._popart, self._sides = popart_of(algorithm), Sides()

    @property
    def masked(self) -> bool:
        """Whether it has been given action masks to learn from."""
        return self._players[0].policy.masked

    @masked.setter
    def masked(self, masked: bool) -> None:
        self._players[0].policy.masked = masked

    @property
    def engine(self) -> str:
        """`compiled` if all of the algorithm has run compiled so far, and else `eager`."""
        used = self.alg.compiled_parts()
        return "compiled" if used and all(used) else "eager"

    @property
    def value_unit(self) -> float:
        """A typical difference between returns, in the env's units, if values are normalised; and else 1."""
        return self._popart.unit if self._popart else 1.0

    def _start_run(self) -> bool:
        """Let a run step the schedulers. Returns whether acting may draw from Paddle's generator."""
        drive_schedulers(self.alg)
        return draws_when_acting(self.alg)

    def _keep_costs(self, keys: Sequence[str]) -> None:
        """Store these numbers of each step's `info`, so that they can be given prices."""
        raise UsageError(f"A {type(self).__name__} can't keep a limit. Use an algorithm for a single agent.")

    def _set_prices(self, prices: dict[str, float], reward_unit: float) -> None:
        """From now on it learns from `reward - sum(reward_unit * price * cost)`, in old steps too."""
        raise NotImplementedError

    def _learning_rates(self) -> dict[str, float]:
        """By the optimisers' attributes: `optimizer` gives `lr`, and `actor_optimizer` gives `actor_lr`."""
        rates = {}
        for path, optimizer in parts_within(self.alg, Optimizer | paddle.optimizer.Optimizer):
            words = [word for word in re.split(r"[\W_]+", path) if word not in ("", "optimizer", "optimizers")]
            rates["_".join([*words, "lr"])] = optimizer.get_lr()
        return rates

    def act(self, observations: Any, explore: bool = False, mask: np.ndarray | None = None) -> Any:
        """The env's actions for a batch of observations.

        Args:
            observations: one from each of N envs, batched as Gymnasium batches them.
            explore: add exploration. Otherwise the actions are greedy.
            mask: (N, A) bools: the legal actions, if the envs mask some. To act greedily, an agent that learned with
                masks needs them, unless the observations hold them.
        """
        return self._players[0].act(observations, explore, mask)

    def predict(self, obs: Any, mask: Any = None) -> Any:
        """The greedy action for one observation, ready for `env.step`.

        Args:
            obs: one observation, as the env gives it. In a turn-based game it is `{agent: observation}`, and so are
                `mask` and the result.
            mask: (A,) bools: the legal actions. An agent that learned with masks needs one, unless `obs` holds it.
        """
        return self._act_once(obs, False, mask)

    def sample(self, obs: Any, mask: Any = None) -> Any:
        """An exploring action for one observation, ready for `env.step`.

        Args:
            obs: one observation, as the env gives it.
            mask: (A,) bools: the legal actions, as for `predict`.
        """
        return self._act_once(obs, True, mask)

    def step(self, observations: Any, state: np.ndarray | None = None, mask: Any = None) -> tuple[Any, np.ndarray]:
        """The greedy actions for a batch, and its next (N, S) recurrent state. The agent keeps nothing of the call.

        Args:
            observations: one from each of N episodes, batched as Gymnasium batches them.
            state: the rows that the previous call gave for them, with zeros where one starts. None if all start.
            mask: (N, A) bools: the legal actions, if the envs mask some.
        """
        raise UsageError(f"A {type(self).__name__} keeps its own state. Call act or predict.")

    def reset(self) -> None:
        """Start an episode, in a loop that doesn't call `observe`.

        It drops the recurrent state, stacked frames, held actions and subgoals.
        """
        for exploration in self.explorations():
            exploration.end_episode()
        for player in self._players:
            player.reset()

    def reset_greedy(self, env: int) -> None:
        """Mark the start of an evaluation episode. Training is not touched."""
        self._players[0].reset_greedy(env)

    def observe(self, step: Step) -> None:
        """Store one step of the envs in the memory, and add it to the normaliser's statistics.

        Args:
            step: in the envs' own units. `Step.single` makes one from a plain env's step.
        """
        raise NotImplementedError

    def abandon_episodes(self) -> None:
        """Learn that every env has been reset in mid-episode."""
        for exploration in self.explorations():
            exploration.end_episode()
        for player in self._players:
            player.abandon()
        if self.memory is not None:
            self.memory.end_episodes()

    def explorations(self) -> list[Any]:
        """The exploration objects that `act` uses, so that each Ray actor can scale its own."""
        return []

    def annotate(self, step: Step) -> Step:
        """The step with what only the agent that took it knows, such as its recurrent states, among its extras.

        `observe` does this itself. A Ray actor does it first, so that the learner can observe the step too.

        Args:
            step: the step that this agent has just taken.
        """
        return step

    def update(self) -> Any:
        """Take one gradient update on a batch from the memory, and return its statistics."""
        raise NotImplementedError

    def update_many(self, count: int) -> list[Any]:
        """Take several gradient updates, and return the statistics of each. It is faster than `update` for each.

        An on-policy agent takes one update at most, which in the warm-up has no statistics.

        Args:
            count: how many, as from `run.updates_due()`; 0 does nothing.
        """
        if self.on_policy:
            return [stats] if count and (stats := self.update()) is not None else []
        return [self.update() for _ in range(count)]

    def scalars(self) -> dict[str, float]:
        """The current values that get a curve, such as epsilon."""
        return {name: value for exploration in self.explorations() for name, value in exploration.scalars().items()}

    def histograms(self, observations: Any) -> dict[str, np.ndarray]:
        """Samples to draw as histograms, such as QR-DQN's quantiles, by name."""
        return {}

    def policies(self) -> dict[str, Any]:
        """The agents with one network each that an export writes, by what each adds to the file's name."""
        raise NotImplementedError

    def get_policy(self) -> State:
        sides = {"names": self._sides.names, "returns": np.array(self._sides.returns)}
        return super().get_policy() | ({"sides": sides} if self._sides.returns else {})

    def set_policy(self, policy: State) -> None:
        super().set_policy(policy)
        self._sides = Sides(**policy.get("sides", {}))

    def get_state(self) -> State:
        """All that is needed to go on exactly, with the policy under that name. Its arrays may be live views."""
        return {
            "policy": self.get_policy(),
            "algorithm": self.alg.get_state(),
            "memory": None if self.memory is None else self.memory.get_state(),
        }

    def set_state(self, state: State) -> None:
        """Go on exactly from a checkpoint."""
        self.set_policy(state["policy"])
        self.alg.set_state(state["algorithm"])
        if self.memory is not None and state["memory"] is not None:
            self.memory.set_state(state["memory"])

    @contextmanager
    def _aside(self) -> Iterator[None]:
        """Play new greedy episodes in this block, and then go back to those in progress."""
        with ExitStack() as stack:
            for player in self._players:
                stack.enter_context(player.aside())
            yield

    @contextmanager
    def _drawing_from(self, rng: np.random.Generator) -> Iterator[None]:
        """In this block, a policy that samples its actions does so with this generator."""
        yield

    def _as_its_latest(self, step: Step) -> Step:
        """A step whose actions were annotated some time ago, as one that is still to be learned from."""
        return step

    def _overrule(self, actions: Any) -> None:
        self._players[0].overrule(actions)

    @property
    def _skips_update(self) -> bool:
        return self.draws_together and "update" not in vars(self)  # which a user may have wrapped

    def _count_updates(self, count: int) -> None:
        self.updates += count
        if self.sync_every and self.updates % self.sync_every == 0:
            self.alg.sync_target()

    def _add(self, step: Step) -> None:
        """If the memory fails in the middle of a row, the mark stays, and a run doesn't save it."""
        memory = self.memory
        memory.half_written = True
        memory.add(step)
        memory.half_written = False

    def _all_legal(self, count: int) -> np.ndarray | None:
        """The masks for envs that give none at this step."""
        return np.ones((count, self.spaces.actions.mask_size), bool) if self.masked else None

    def _with_masks(self, step: Step) -> Step:
        """A step that was built by hand may have its masks in its observations alone."""
        if step.mask is not None or not (self.spaces.shows_mask or self.spaces.picked):
            return step
        return step._replace(mask=self.spaces.masks_in(step.obs), next_mask=self.spaces.masks_in(step.next_obs))

    def _act_once(self, obs: Any, explore: bool, mask: Any) -> Any:
        if not (seats := self.spaces.seats):
            return self._act_on_one(obs, explore, mask)
        by_agent = isinstance(obs, dict) and isinstance(mask, dict | None)
        require(by_agent, "In a game, give the observation and any mask by agent, as in predict({agent: obs}).")
        actions = {}
        for agent, own in obs.items():
            seat = seats.index(agent)
            legal = seats.mask(seat, own, (mask or {}).get(agent))
            actions[agent] = seats.own_action(seat, self._act_on_one(seats.shown(seat, own), explore, legal))
        return actions

    def _act_on_one(self, obs: Any, explore: bool, mask: Any) -> Any:
        batch = batch_of_one(padded(self.spaces.observation, obs, grows=not explore) if self.spaces.sets else obs)
        if mask is None:
            mask = self._players[0].implied_masks(batch, needed=True) if explore else None  # or `act` asks for it
        elif not isinstance(self.spaces.actions, BoxActions):
            mask = self.spaces.actions.mask(mask)[None]
            mask = self.spaces.picked.pickable(batch, mask) if self.spaces.picked else mask
        actions = self.act(batch, explore, mask)
        if nesting := self.spaces.actions.nesting:
            return nesting.one(nesting.flat(actions)[0])
        if type(actions) is np.ndarray and actions.ndim == 1:
            return actions.item(0)
        action = actions[0]
        return action if isinstance(action, np.ndarray) else action.item()
