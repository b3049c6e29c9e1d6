"""What every agent that learns from a replay memory shares."""

import math
import sys
from typing import Any

import numpy as np
import paddle

from parlkit.agents.agent import Agent
from parlkit.agents.encoder import Encoder, Scaling
from parlkit.algorithms import Algorithm
from parlkit.data import Batch, State, Step, batch_of_one
from parlkit.engine import Function, GradientStep
from parlkit.engine.tensors import as_array
from parlkit.envs import Spaces
from parlkit.errors import UsageError, require
from parlkit.replay import HindsightMemory, ReplayMemory

_LARGEST = float(np.finfo(np.float32).max)
_DRAWN_AT_ONCE = 200_000  # input features; more would not stay in the cache
_NO_MEMORY = "This agent has no memory. Build it with memory=ReplayMemory(...)."


class ReplayAgent(Agent):
    """The loop's view of an agent: `act`, `observe`, `update`, and its state.

    A subclass writes `_choose` and `_decide`. Without a memory it can act, but not `observe` or `update`.
    """

    alg: Any

    def __init__(
        self,
        algorithm: Algorithm,
        spaces: Spaces,
        memory: ReplayMemory | None,
        exploration: Any,
        batch_size: int,
        normalize: str | Scaling,
        seed: int | None,
    ) -> None:
        super().__init__(algorithm)
        require(batch_size >= 1, f"batch_size must be at least 1, not {batch_size}.")
        self.spaces, self.memory, self.exploration, self.batch_size = spaces, memory, exploration, batch_size
        self.encoder = Encoder(spaces.observations, normalize)
        self.rng = np.random.default_rng(seed)
        self.steps = self.updates = 0
        self.masked = False
        """Whether the env has given action masks."""
        if memory is not None:
            memory.allocate(spaces)

    @property
    def engine(self) -> str:
        """How the algorithm has run so far: compiled if all of it has, else eager."""
        used = [part.compiled for part in vars(self.alg).values() if isinstance(part, Function | GradientStep)]
        return "compiled" if True in used and False not in used else "eager"

    def act(self, observations: Any, explore: bool = False, mask: np.ndarray | None = None) -> np.ndarray:
        """Env actions for a batch of raw observations, one from each env. `mask` is (N, A) bools."""
        return self.spaces.actions.to_env(self._choose(self.spaces.observations.pack(observations), explore, mask))

    def predict(self, obs: Any, mask: Any = None) -> Any:
        """The greedy action for one raw observation, ready for `env.step`."""
        return self._act_once(obs, False, mask)

    def sample(self, obs: Any, mask: Any = None) -> Any:
        """The same with exploration."""
        return self._act_once(obs, True, mask)

    def reset(self) -> None:
        """Mark the start of an episode in a loop that doesn't call `observe`. It drops any held action."""
        self.exploration.end_episode()

    def observe(self, step: Step) -> None:
        """Take one step of the envs into the memory and the normaliser."""
        self.remember(step)
        self.steps += len(step.env)
        if True in step.terminated.tolist() or True in step.truncated.tolist():
            for env in step.env[step.terminated | step.truncated].tolist():
                self.exploration.end_episode(env)

    def remember(self, step: Step) -> None:
        """The same for steps that the agent did not take, and so doesn't count. An env may have several rows."""
        if self.memory is None:
            raise UsageError(_NO_MEMORY)
        if not len(step.env):
            return
        pack = self.spaces.observations.pack
        obs, next_obs = pack(step.obs), pack(step.next_obs)
        self._check_finite(obs, step.reward, next_obs)
        action = self.spaces.actions.from_env(step.action)
        if isinstance(self.memory, HindsightMemory):
            step = self.memory.goals.reconcile(step)
            self.encoder.observe(self.memory.in_hindsight(obs, next_obs))  # the network will see such goals too
        self.memory.add(Step(obs, action, step.reward, next_obs, *step[4:]))
        self.encoder.observe(obs)
        self.masked = self.masked or step.mask is not None or step.next_mask is not None

    def abandon_episodes(self) -> None:
        """Learn that every env has been reset in mid-episode."""
        self.exploration.end_episode()
        if self.memory is not None:
            self.memory.end_episodes()

    def update(self) -> Any:
        """Draw a batch and learn from it. Returns the algorithm's statistics."""
        if self.memory is None:
            raise UsageError(_NO_MEMORY)
        batch = self._draw(self.memory, self.batch_size)
        stats = self.alg.update(batch)
        if self.memory.priorities and batch.rows is not None:
            self.memory.priorities.update(batch.rows, stats.td_error)
        self._count_updates(1)
        return stats

    def update_many(self, count: int) -> list[Any]:
        """That many updates. Where it can, it draws their batches at once, which costs little more than one."""
        memory, size, stats = self.memory, self.batch_size, list[Any]()
        most = _DRAWN_AT_ONCE // (size * math.prod(self.spaces.observations.feature_shape))
        overridden = getattr(self.update, "__func__", None) is not ReplayAgent.update
        if min(count, most) < 2 or memory is None or memory.priorities or overridden:
            return [self.update() for _ in range(count)]
        while now := min(count - len(stats), most, self._updates_until_sync()):
            whole = self._draw(memory, now * size)
            columns = [[None] * now if x is None else x.reshape(now, size, *x.shape[1:]) for x in whole]
            stats += self.alg.update_many(list(map(Batch._make, zip(*columns, strict=True))))
            self._count_updates(now)
        return stats

    def learn(self, obs: Any, action: Any, reward: Any, next_obs: Any, terminal: Any) -> Any:
        """PARL's update, on a batch in the env's units from a memory of your own. Returns the loss or losses."""
        pack = self.spaces.observations.pack
        packed, actions = pack(obs), self.spaces.actions.from_env(as_array(action))
        self.encoder.observe(packed)
        loss = self.alg.learn(self.encoder(packed), actions, reward, self.encoder(pack(next_obs)), terminal)
        self._count_updates(1)
        return tuple(each.item() for each in loss) if isinstance(loss, tuple) else loss.item()

    def scalars(self) -> dict[str, float]:
        """Current values worth a curve."""
        return self.exploration.scalars()

    def histograms(self, observations: Any) -> dict[str, np.ndarray]:
        """What the agent believes about these raw observations, as samples for a histogram."""
        return {}

    def policy_in_paddle(self, inputs: dict[str, paddle.Tensor]) -> paddle.Tensor:
        """Greedy env actions, from a raw batch for each of the observation's arrays by name, and any `mask`."""
        raw = [inputs[leaf.name] for leaf in self.spaces.observations.leaves]
        return self._decide(self.encoder.in_paddle(raw), inputs.get("mask"))

    def get_policy(self) -> State:
        return {
            **super().get_policy(),
            "encoder": self.encoder.get_state(),
            "exploration": self.exploration.get_state(),
            "masked": self.masked,
        }

    def set_policy(self, policy: State) -> None:
        super().set_policy(policy)
        if "encoder" in policy:  # a file of bare weights has none
            self.encoder.set_state(policy["encoder"])
            self.exploration.set_state(policy["exploration"])
            self.masked = policy["masked"]

    def get_state(self) -> State:
        """All that is needed to go on exactly. Its arrays may be live views."""
        return {
            "policy": self.get_policy(),
            "algorithm": self.alg.get_state(),
            "memory": None if self.memory is None else self.memory.get_state(),
            "rng": self.rng.bit_generator.state,
            "steps": self.steps,
            "updates": self.updates,
        }

    def set_state(self, state: State) -> None:
        self.set_policy(state["policy"])
        self.alg.set_state(state["algorithm"])
        if self.memory is not None and state["memory"] is not None:
            self.memory.set_state(state["memory"])
        self.rng.bit_generator.state = state["rng"]
        self.steps, self.updates = state["steps"], state["updates"]

    def _choose(self, packed: np.ndarray, explore: bool, mask: np.ndarray | None) -> np.ndarray:
        """Actions in the network's units."""
        raise NotImplementedError

    def _decide(self, features: paddle.Tensor, mask: paddle.Tensor | None = None) -> paddle.Tensor:
        """Greedy env actions, in Paddle operations."""
        raise NotImplementedError

    def _one_mask(self, mask: Any) -> np.ndarray:
        """One env's mask, as a row for `_choose`."""
        raise NotImplementedError

    def _draw(self, memory: ReplayMemory, size: int) -> Batch:
        obs, action, reward, discount, next_obs, *rest = memory.sample(size, self.alg.gamma, self.rng)
        return Batch(self.encoder(obs), action, reward, discount, self.encoder(next_obs), *rest)

    def _updates_until_sync(self) -> int:
        return sys.maxsize  # the algorithm syncs its own target

    def _count_updates(self, count: int) -> None:
        self.updates += count

    def _act_once(self, obs: Any, explore: bool, mask: Any) -> Any:
        action = self.act(batch_of_one(obs), explore, None if mask is None else self._one_mask(mask)[None])[0]
        return action if isinstance(action, np.ndarray) else action.item()

    def _check_finite(self, obs: np.ndarray, reward: np.ndarray, next_obs: np.ndarray) -> None:
        floats = obs.dtype.kind == "f"
        if math.hypot(*reward.tolist()) < _LARGEST and (not floats or abs(float(np.vdot(obs, next_obs))) < _LARGEST):
            return  # the quick test: a NaN or an infinity on either side spreads to the product
        for field, rows in {"obs": obs, "reward": reward, "next_obs": next_obs}.items():
            for row, column in np.argwhere(~(np.abs(rows.reshape(len(rows), -1)) <= _LARGEST))[:1]:
                leaf, value = self.spaces.observations.leaf_at(column), rows[row].reshape(-1)[column]
                name = field if field == "reward" else f"{field[:-3]}{leaf.name}[{column - leaf.columns.start}]"
                raise UsageError(
                    f"The env's {name} is {value} at step {self.steps + row + 1}. Make the env return finite "
                    "numbers that fit in float32."
                )
