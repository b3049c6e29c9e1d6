"""What every agent with one Model shares: its policy, how a step is stored, and its saved state."""

from collections.abc import Iterable, Sequence
from typing import Any, TypeVar

import numpy as np

from parlkit.agents.env_agent import EnvAgent
from parlkit.agents.policy.carries import RecurrentState
from parlkit.agents.policy.checks import own_columns
from parlkit.agents.policy.network import NetworkPolicy
from parlkit.agents.policy.player import Player
from parlkit.algorithms import Algorithm
from parlkit.data import COST, RESERVED, Batch, Column, Extras, Rollout, State, Step
from parlkit.envs.infos import numbers_in
from parlkit.errors import UsageError, require
from parlkit.replay.protocol import Memory

Transitions = TypeVar("Transitions", Batch, Rollout)


class ModelAgent(EnvAgent):
    """A subclass makes the policy, and writes how it observes and updates."""

    def __init__(
        self, algorithm: Algorithm, policy: NetworkPolicy, memory: Memory | None, normalize_values: bool | None
    ) -> None:
        self.policy, self.player = policy, Player(policy, recalls=self.on_policy)
        super().__init__(algorithm, policy.spaces, memory, [self.player])
        self.encoder, self.rng = policy.encoder, policy.rng
        if self._popart:
            algorithm._normalize_values(normalize_values)  # type: ignore[attr-defined]
        self._recurrent = isinstance(policy.carrier, RecurrentState)
        self._columns: dict[str, Column] = dict(getattr(algorithm, "columns", {}))
        self._prices: dict[str, float] = {}  # by the key of each cost
        for name in sorted(self._columns.keys() & RESERVED):
            raise UsageError(f"{type(algorithm).__name__} can't have a column {name}: parlkit uses it. Rename it.")
        if memory is not None:
            _check_recurrence(type(algorithm.model).__name__, self._recurrent, memory)
            self._allocate()

    @property
    def exploration(self) -> Any:
        """How it departs from its policy while it trains."""
        return self.policy.exploration

    @exploration.setter
    def exploration(self, exploration: Any) -> None:
        self.policy.exploration = exploration

    def step(self, observations: Any, state: np.ndarray | None = None, mask: Any = None) -> tuple[Any, np.ndarray]:
        policy = self.policy
        require(
            self._recurrent or not policy.carrier, "This agent stacks frames itself. Call act, or serve its export."
        )
        shape = len(self.spaces.observations.pack(observations)), policy.state_size
        state = np.zeros(shape, np.float32) if state is None else np.asarray(state, np.float32)
        require(state.shape == shape, f"The state has shape {state.shape}. For these observations, give {shape}.")
        require(np.isfinite(state).all(), "The state is not finite. Give zeros, or what the previous step returned.")
        mask = self.player.implied_masks(observations, needed=True) if mask is None else mask
        actions, extras = policy.choose(observations, state, mask, False)
        return actions, policy.advance(observations, state, actions, extras) if self._recurrent else state

    def annotate(self, step: Step) -> Step:
        if not self._recurrent or "state" in step.extras:
            return step
        before, after = self.player.follow(step)
        return step if before is None else step._replace(extras=step.extras | {"state": before, "next_state": after})

    def explorations(self) -> list[Any]:
        return [self.exploration] if self.exploration else []

    def policies(self) -> dict[str, Any]:
        return {"": self}

    def get_policy(self) -> State:
        values = {"popart": self._popart.get_state()} if self._popart and self._popart.active else {}
        names = {"input_names": list(self.input_names)} if self.input_names else {}
        return super().get_policy() | self.policy.get_state() | values | names

    def set_policy(self, policy: State) -> None:
        super().set_policy(policy)
        if "encoder" in policy:  # a file of bare weights has none
            self.policy.set_state(policy)
            self.input_names = tuple(policy.get("input_names", ()))
            self._take_value_units(policy, policy["weights"])

    def get_state(self) -> State:
        carrier = self.policy.carrier
        return super().get_state() | {
            "rng": self.rng.bit_generator.state,
            "steps": self.steps,
            "updates": self.updates,
            **(carrier.saved(self.player.training.carry) if carrier else {}),
        }

    def set_state(self, state: State) -> None:
        super().set_state(state)
        self.rng.bit_generator.state = state["rng"]
        self.steps, self.updates = state["steps"], state["updates"]
        if self.policy.carrier:
            self.player.restore(self.policy.carrier.restored(state))

    def _allocate(self) -> None:
        carrier = self.policy.carrier
        self.memory.allocate(self.spaces, self._columns | (carrier.columns if carrier else {}))

    def _add_columns(self, columns: dict[str, Column]) -> None:
        if columns.keys() - self._columns.keys():
            is_empty = not self.memory or hasattr(self.memory, "data")
            require(is_empty, "The agent's memory has steps that lack this run's columns. Give them as --data instead.")
            self._columns |= columns
            self.memory._release()
            self._allocate()

    def _keep_costs(self, keys: Sequence[str]) -> None:
        self._add_columns({COST + key: Column(over_window="discounted_sum") for key in keys})
        self._prices = dict.fromkeys(keys, 0.0)

    def _set_prices(self, prices: dict[str, float], reward_unit: float) -> None:
        self._prices = {key: reward_unit * price for key, price in prices.items()}

    def _priced(self, batch: Transitions) -> Transitions:
        if not self._prices:
            return batch
        return batch._replace(
            reward=batch.reward - sum(price * batch.extras[COST + key] for key, price in self._prices.items())
        )

    def _as_stored(self, step: Step, obs: np.ndarray, next_obs: np.ndarray, live: bool) -> tuple[Any, Any, Extras]:
        """The packed observations with what came before them, and the extras. The step's episodes move on."""
        if self._prices:
            step = step._replace(extras=step.extras | {COST + key: numbers_in(step, key) for key in self._prices})
        extras = step.extras | own_columns(self._columns, step, self.steps) if self._columns else step.extras
        carrier = self.policy.carrier
        if carrier is None or "state" in extras:
            return obs, next_obs, extras
        carries = self.player.follow(step) if live else self.player.logged.follow(step)
        obs, next_obs, own = carrier.stored(obs, next_obs, *carries)
        return obs, next_obs, extras | own

    def _under_own_names(self, weights: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        """Another run's weights, named as this Model's are."""
        return weights

    def _take_value_units(self, policy: State, weights: Iterable[str]) -> None:
        """Those in which these weights of a saved policy give their values."""
        if self._popart:
            self._popart.set_state(policy.get("popart"), weights)


def _check_recurrence(model: str, recurrent: bool, memory: Memory) -> None:
    """Refuse a Model and a memory that disagree on whether there is a state."""
    sequences = getattr(memory, "sequence_length", None) is not None
    require(
        recurrent or not sequences,
        f"{model} has no Recurrent layer, so it can't remember anything. Give it one, or leave out --recurrent.",
    )
    require(
        sequences or not recurrent,
        f"{model} is recurrent, and so learns from sequences. Use --recurrent own with dqn, qrdqn, ddpg, td3, sac, ppo "
        "or a2c. In a script, give their agent a SequenceMemory, or a RolloutBuffer with a sequence_length.",
    )
