"""What every agent that learns from a replay memory shares."""

import math
import sys
from dataclasses import replace
from itertools import islice
from typing import Any

from parlkit.agents.checks import check_finite
from parlkit.agents.model_agent import ModelAgent
from parlkit.agents.preprocessor import Normalization
from parlkit.algorithms import Algorithm
from parlkit.data import Batch, State, Step
from parlkit.engine.tensors import as_array
from parlkit.envs import Spaces
from parlkit.errors import UsageError, require
from parlkit.replay import ReplayMemory

_DRAWN_AT_ONCE = 200_000  # input features; more would not stay in the cache
_NO_MEMORY = "This agent has no memory. Build it with memory=ReplayMemory(...)."


class ReplayAgent(ModelAgent):
    """Without a memory it can act, but not `observe` or `update`."""

    terminal_time_limits = False

    def __init__(
        self,
        algorithm: Algorithm,
        spaces: Spaces,
        memory: ReplayMemory | None,
        exploration: Any,
        batch_size: int,
        normalize: str | Normalization,
        seed: int | None,
        normalize_values: bool | None = False,
    ) -> None:
        require(batch_size >= 1, f"batch_size must be at least 1, not {batch_size}.")
        self.exploration, self.batch_size = exploration, batch_size
        super().__init__(algorithm, spaces, memory, normalize, seed, normalize_values)

    def reset(self) -> None:
        self.exploration.end_episode()
        super().reset()

    def observe(self, step: Step) -> None:
        self._observing()
        self.remember(step)
        self.steps += len(step.env)
        if True in step.terminated.tolist() or True in step.truncated.tolist():
            for env in step.env[step.terminated | step.truncated].tolist():
                self.exploration.end_episode(env)

    def remember(self, step: Step) -> None:
        """Store transitions that the agent did not take itself, without counting them as its steps.

        Args:
            step: as for `observe`, but an env may have several rows.
        """
        memory, layout = self.memory, self.spaces.observations
        if memory is None:
            raise UsageError(_NO_MEMORY)
        if not len(step.env):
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
        before, after = obs, next_obs
        if self._frames > 1:
            ended = (step.terminated | step.truncated).tolist()
            before, after = self._history.transitions(step.env.tolist(), obs, next_obs, ended)
        as_stored = before is step.obs and action is step.action and after is step.next_obs
        stored = step if as_stored else Step(before, action, step.reward, after, *step[4:])
        if self._states:
            memory.add(stored, self._states.around(step, obs))
        else:
            memory.add(stored)
        self.encoder.observe(obs)
        if self._popart:
            self._popart.observe(step.reward)
        self.masked = self.masked or step.mask is not None or step.next_mask is not None

    def abandon_episodes(self) -> None:
        self.exploration.end_episode()
        super().abandon_episodes()

    def explorations(self) -> list[Any]:
        return [self.exploration]

    def update(self) -> Any:
        if self.memory is None:
            raise UsageError(_NO_MEMORY)
        batch = self._draw(self.memory, self.batch_size)
        stats = self.alg.update(batch)
        if self.memory.priorities and batch.rows is not None:
            self.memory.priorities.update(batch.rows, stats.td_error / self.value_unit)
        self._count_updates(1)
        return stats

    def update_many(self, count: int) -> list[Any]:
        if count < 2:
            return [self.update()] if count else []
        # Where it can, it samples all their batches at once, which costs little more than one.
        memory, size, stats = self.memory, self.batch_size, list[Any]()
        most = _DRAWN_AT_ONCE // (size * math.prod(self.encoder.shape))
        overridden = getattr(self.update, "__func__", None) is not ReplayAgent.update
        if most < 2 or memory is None or memory.priorities or overridden or self._states:
            return [self.update() for _ in range(count)]
        while now := min(count - len(stats), most, self._updates_until_sync()):
            whole = self._draw(memory, now * size)
            columns = [[None] * now if x is None else x.reshape(now, size, *x.shape[1:]) for x in whole]
            stats += self.alg.update_many(list(islice(map(Batch, *columns), now)))  # an array's end is a slow error
            self._count_updates(now)
        return stats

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
            self._frames == 1 and not self._states,
            "This agent stacks the frames of whole episodes, or is recurrent. Call observe and update, not learn.",
        )
        pack, nested = self.spaces.observations.pack, self._nesting and isinstance(action, dict | tuple)
        packed, actions = pack(obs), self.spaces.actions.from_env(action if nested else as_array(action))
        self.encoder.observe(packed)
        loss = self.alg.learn(self.encoder(packed), actions, reward, self.encoder(pack(next_obs)), terminal)
        self._count_updates(1)
        return tuple(each.item() for each in loss) if isinstance(loss, tuple) else loss.item()

    def scalars(self) -> dict[str, float]:
        return self.exploration.scalars()

    def get_policy(self) -> State:
        return super().get_policy() | {"exploration": self.exploration.get_state()}

    def set_policy(self, policy: State) -> None:
        super().set_policy(policy)
        if "exploration" in policy:
            self.exploration.set_state(policy["exploration"])

    def _draw(self, memory: ReplayMemory, size: int) -> Batch:
        obs, action, reward, discount, next_obs, *rest = memory.sample(size, self.alg.gamma, self.rng)
        if not self._states:
            self.encoder.follow(obs)
        obs = self._encoded(obs)
        next_obs = replace(obs, rows=next_obs.rows) if self._states else self.encoder(next_obs)
        return Batch(obs, action, reward, discount, next_obs, *rest)

    def _updates_until_sync(self) -> int:
        return sys.maxsize  # the algorithm syncs its own target

    def _count_updates(self, count: int) -> None:
        self.updates += count
