"""What every agent that learns from a replay memory shares."""

import math
import sys
from collections.abc import Callable
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np

from parlkit.agents.model_agent import ModelAgent
from parlkit.agents.policy.checks import check_finite
from parlkit.agents.policy.heads import ActorPolicy
from parlkit.agents.policy.network import NetworkPolicy
from parlkit.algorithms import Algorithm
from parlkit.algorithms.base.anchors import anchor_for
from parlkit.data import Batch, Column, State, Step
from parlkit.engine.tensors import as_array
from parlkit.envs.spaces.actions import flattened
from parlkit.errors import UsageError, require
from parlkit.replay import ReplayMemory
from parlkit.tree import take

UNPLAYED = -1  # the env of a row that `observe` stores, and doesn't count as one of the agent's steps
_DRAWN_AT_ONCE = 200_000  # input features; more would not stay in the cache
_AHEAD, _ROWS_PER_DRAWN_ROW = 16, 8  # a memory that is this much larger than so many batches hardly changes meanwhile
_NO_MEMORY = "This agent has no memory. Build it with memory=ReplayMemory(...)."

Guide = Callable[[Any, np.ndarray | None], tuple[Any, bool] | None]
"""From observations and masks to the env actions that overrule the policy, and whether to explore around them."""


class ReplayAgent(ModelAgent):
    """Without a memory it can act, but not `observe` or `update`."""

    terminal_time_limits = False
    draws_together = True
    _guide: Guide | None = None
    _advice: np.ndarray | None = None  # the guide's latest actions, in the network's units

    def __init__(
        self,
        algorithm: Algorithm,
        policy: NetworkPolicy,
        memory: ReplayMemory | None,
        batch_size: int,
        normalize_values: bool | None,
    ) -> None:
        require(batch_size >= 1, f"batch_size must be at least 1, not {batch_size}.")
        super().__init__(algorithm, policy, memory, normalize_values)
        self.batch_size = batch_size
        self._drawn: list[Batch] = []  # for the next updates
        if getattr(memory, "practice", False):
            policy.redirect = self.memory.in_practice

    def act(self, observations: Any, explore: bool = False, mask: np.ndarray | None = None) -> Any:
        if not (explore and self._guide):
            return self.player.act(observations, explore, mask)
        guidance, self._advice = self._guide(observations, mask), None
        if guidance is None:
            return self.player.act(observations, explore, mask)
        layout, (actions, noisy) = self.spaces.actions, guidance
        self._advice = layout.from_env(actions)
        explored = self.policy.around(self._advice.copy(), mask)  # in any case, since its schedules count the steps
        actions = layout.to_env(explored) if noisy else flattened(actions, layout.nesting)
        return layout.nesting.nested(actions) if layout.nesting else actions

    def observe(self, step: Step) -> None:
        self._store(step, live=True)
        envs = step.env.tolist()
        self.steps += len(envs) - envs.count(UNPLAYED)
        for env, terminated, truncated in zip(envs, step.terminated.tolist(), step.truncated.tolist(), strict=True):
            if (terminated or truncated) and env != UNPLAYED:
                self.exploration.end_episode(env)

    def remember(self, step: Step) -> None:
        """Store transitions that the agent did not take itself, without counting them as its steps.

        They continue the rows that were remembered before them, and never an episode that the agent is playing.

        Args:
            step: as for `observe`, but an env may have several rows.
        """
        self._store(step, live=False)

    def update(self) -> Any:
        batches = self._next_batches(1)
        return self._concluded(batches, [self.alg.update(batches[0])])[0]

    def update_many(self, count: int) -> list[Any]:
        if count < 2:
            return [self.update()] if count else []
        if not self._skips_update:
            return [self.update() for _ in range(count)]
        every, stats = self.sync_every or sys.maxsize, list[Any]()
        while wanted := min(count - len(stats), every - self.updates % every):
            batches = self._next_batches(wanted)
            stats += self._concluded(batches, self.alg.update_many(batches))
        return stats

    def get_state(self) -> State:
        drawn = [batch._asdict() | {"extras": dict(batch.extras)} for batch in self._drawn]
        return super().get_state() | ({"drawn": drawn} if drawn else {})

    def set_state(self, state: State) -> None:
        super().set_state(state)
        self._drawn = [Batch(**fields) for fields in state.get("drawn", ())]

    def learn(self, obs: Any, action: Any, reward: Any, next_obs: Any, terminal: Any) -> Any:
        """PARL's update, on a batch from a memory of your own. It returns the loss, or the losses.

        Args:
            obs: B observations, in the env's units.
            action: the B actions taken, in the env's units.
            reward: (B,) rewards.
            next_obs: the B observations that followed.
            terminal: (B,) true where the episode terminated; a time limit doesn't count.
        """
        require(
            not self.policy.carrier,
            "This agent stacks the frames of whole episodes, or is recurrent. Call observe and update, not learn.",
        )
        pack, nested = self.spaces.observations.pack, self.spaces.actions.nesting and isinstance(action, dict | tuple)
        packed, actions = pack(obs), self.spaces.actions.from_env(action if nested else as_array(action))
        self.encoder.observe(packed)
        loss = self.alg.learn(self.encoder(packed), actions, reward, self.encoder(pack(next_obs)), terminal)
        self._count_updates(1)
        return tuple(each.item() for each in loss) if isinstance(loss, tuple) else loss.item()

    def _anchor(self, radius: float, has_controller: bool) -> None:
        """Have the policy move in small steps."""
        self.alg.anchor = anchor_for(self.alg, radius, has_controller)
        if isinstance(self.policy, ActorPolicy):
            self.policy.draws = False
        self._add_columns({"advice": Column((), np.int64) if self.spaces.discrete else Column((self.spaces.act_dim,))})

    def _fit(self, updates: int, clone: bool) -> None:
        """Fit the values while the policy stays as it is. With `clone`, it first learns the actions in the memory."""
        self.encoder.flush()
        if clone:
            self.alg.anchor.clone((self._draw(self.memory, self.batch_size) for _ in range(updates)), updates)
        with self.alg.anchor.holding():
            self.update_many(updates)

    def _store(self, step: Step, live: bool) -> None:
        memory, layout, policy = self.memory, self.spaces.observations, self.policy
        if memory is None:
            raise UsageError(_NO_MEMORY)
        if not len(step.env):
            self.player.follow(step)
            return
        step = self._with_masks(step)
        if self.terminal_time_limits:
            step = step._replace(terminated=step.terminated | step.truncated)
        obs, next_obs = layout.pack(step.obs), layout.pack(step.next_obs)
        check_finite(layout, self.steps, obs, step.reward, next_obs)
        action = self.spaces.actions.from_env(step.action)
        if memory.goals is not None:
            step = memory.goals.reconcile(step)
            self.encoder.observe(memory.in_hindsight(obs, next_obs))  # the network will see such goals too
        if "advice" in self._columns:  # the action as it was before the noise, where a controller gave it
            advice = self._advice[step.env] if live and self._advice is not None else action
            step = step._replace(extras=step.extras | {"advice": advice})
        before, after, extras = obs, next_obs, step.extras
        if policy.carrier or self._columns:
            before, after, extras = self._as_stored(step, obs, next_obs, live)
        if live and before is step.obs and action is step.action and after is step.next_obs and extras is step.extras:
            self._add(step)
        else:
            env = step.env if live else -1 - abs(step.env)  # to the memory, envs of their own
            self._add(Step._make((before, action, step.reward, after, *step[4:6], env, *step[7:-1], extras)))
        self.encoder.observe(obs)
        if self._popart:
            self._popart.observe(step.reward)
        if not policy.masked and (step.mask is not None or step.next_mask is not None):
            restricts = self.spaces._restricts
            policy.masked = restricts(step.obs, step.mask) or restricts(step.next_obs, step.next_mask)

    def _next_batches(self, wanted: int) -> list[Batch]:
        """At least one, and at most so many. Drawing several at once costs little more than drawing one."""
        if not self._drawn:
            if (memory := self.memory) is None:
                raise UsageError(_NO_MEMORY)
            size = self.batch_size
            ahead = min(_AHEAD, len(memory) // (_ROWS_PER_DRAWN_ROW * size))
            count = ahead if memory.priorities else max(ahead, wanted)
            count = min(count, _DRAWN_AT_ONCE // (size * math.prod(self.encoder.shape)))
            if count < 2 or self._recurrent or (memory.priorities and self.spaces.has_images):
                return [self._draw(memory, size)]
            self._drawn = _split(self._draw(memory, count * size), count)
        batches, self._drawn = self._drawn[:wanted], self._drawn[wanted:]
        return batches

    def _concluded(self, batches: list[Batch], stats: list[Any]) -> list[Any]:
        if priorities := self.memory.priorities:
            for batch, own in zip(batches, stats, strict=True):
                priorities.update(batch.rows, own.td_error / self.value_unit)
        self._count_updates(len(batches))
        return stats

    def _draw(self, memory: ReplayMemory, size: int) -> Batch:
        obs, action, reward, discount, next_obs, *rest = memory.sample(size, self.alg.gamma, self.rng)
        if not self._recurrent:
            self.encoder.follow(obs)
        obs = self.policy.encoded(obs)
        next_obs = replace(obs, rows=next_obs.rows) if self._recurrent else self.encoder(next_obs)
        return self._priced(Batch._make((obs, action, reward, discount, next_obs, *rest)))


def _split(whole: Batch, count: int) -> list[Batch]:
    """Batches of one size, as views."""
    size = len(whole.reward) // count
    if whole.weight is not None:  # the largest in each batch is 1
        weights = whole.weight.reshape(count, size)
        whole = whole._replace(weight=(weights / weights.max(axis=1, keepdims=True)).ravel())
    columns = [[None] * count if x is None else x.reshape(count, size, *x.shape[1:]) for x in whole[:-1]]
    if whole.extras:
        columns.append([take(whole.extras, slice(at * size, (at + 1) * size)) for at in range(count)])
    return list(islice(map(Batch, *columns), count))  # an array's end is a slow error
