"""What every agent with one Model shares: its inputs, its saved policy and its export."""

import math
import threading
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import paddle

from parlkit.agents.env_agent import EnvAgent
from parlkit.agents.policy.checks import check_observations
from parlkit.agents.policy.exported_actions import features_in_paddle
from parlkit.agents.policy.frame_stack import FrameStack
from parlkit.agents.policy.inputs import make_preprocessor
from parlkit.agents.policy.preprocessor import Normalization
from parlkit.agents.policy.recurrent_states import RecurrentStates, check_recurrence
from parlkit.algorithms import Algorithm, PopArt
from parlkit.algorithms.base.algorithm import has_own_loss, popart_of
from parlkit.data import History, State, Step
from parlkit.envs import Spaces
from parlkit.errors import require
from parlkit.models.recurrent import cell_states, recurrent_layers
from parlkit.notices import inform


class ModelAgent(EnvAgent):
    """A subclass writes `_choose` and `_decide`, and how it observes and updates."""

    def __init__(
        self,
        algorithm: Algorithm,
        spaces: Spaces,
        memory: Any,
        normalize: str | Normalization,
        seed: int | None,
        normalize_values: bool | None,
    ) -> None:
        super().__init__(algorithm, spaces, memory)
        check_recurrence(algorithm, spaces, memory)
        self._states = RecurrentStates(algorithm, spaces, self._encoded) if recurrent_layers(algorithm.model) else None
        self._popart = popart_of(algorithm)
        if self._popart and normalize_values is not False:
            self._normalize_values(self._popart, asked=bool(normalize_values))
        self.encoder = make_preprocessor(spaces, normalize, algorithm.model.takes_indices)
        self._frames, self._nesting = spaces.options.frame_stack, spaces.actions.nesting
        self._history, self._unobserved = FrameStack(self._frames), list[np.ndarray]()
        self._greedy_histories: dict[int, FrameStack] = {}  # by thread, so that each can serve its own episodes
        self.rng = np.random.default_rng(seed)
        self.masked = spaces.shows_mask
        if memory is not None:
            memory.allocate(spaces, *([self._states.size] if self._states else []))

    @property
    def value_unit(self) -> float:
        return self._popart.unit if self._popart else 1.0

    def act(self, observations: Any, explore: bool = False, mask: np.ndarray | None = None) -> Any:
        packed, mask = self._packed(observations), self._masks(observations, mask, needed=not explore)
        if self._states:
            return self._states.act(lambda history: self._env_actions(history, explore, mask), packed, explore)
        return self._env_actions(packed if self._frames == 1 else self._stacked(packed, explore), explore, mask)

    def step(self, observations: Any, state: np.ndarray | None = None, mask: Any = None) -> tuple[Any, np.ndarray]:
        require(self._frames == 1, "This agent keeps its own stack of frames. Call act, or serve its export.")
        packed, mask = self._packed(observations), self._masks(observations, mask, needed=True)
        shape = len(packed), self._states.size if self._states else 0
        state = np.zeros(shape, np.float32) if state is None else np.asarray(state, np.float32)
        require(state.shape == shape, f"The state has shape {state.shape}. For these observations, give {shape}.")
        require(np.isfinite(state).all(), "The state is not finite. Give zeros, or what the previous step returned.")
        if not self._states:
            return self._env_actions(packed, False, mask), state
        actions = self._env_actions(history := History(packed, state), False, mask)
        return actions, self._states.after(history, actions)

    def reset(self) -> None:
        self._forget_frames()
        self._greedy_histories.pop(threading.get_ident(), None)
        if self._states:
            self._states.reset_greedy()

    def reset_greedy(self, env: int) -> None:
        if history := self._greedy_histories.get(threading.get_ident()):
            history.reset(env)
        if self._states:
            self._states.reset_greedy(env)

    def intents(self, step: Step) -> Any:
        if not self._states or not len(step.env):
            return None
        self._states.assumed = self._states.around(step, self.spaces.observations.pack(step.obs))
        return self._states.assumed

    def assume(self, step: Step, intents: Any) -> None:
        if self._states:
            self._states.assumed = intents

    def abandon_episodes(self) -> None:
        self._forget_frames()
        if self.memory is not None:
            self.memory.end_episodes()

    def policies(self) -> dict[str, Any]:
        return {"": self}

    def policy_in_paddle(self, inputs: dict[str, paddle.Tensor]) -> paddle.Tensor:
        """The greedy env actions as one array, computed in Paddle operations alone.

        Args:
            inputs: a raw batch for each array of the observation, by its name in an export, and any `mask` or `state`.
        """
        return self._step_in_paddle(inputs)[0]

    def _step_in_paddle(self, inputs: dict[str, paddle.Tensor]) -> tuple[paddle.Tensor, paddle.Tensor | None]:
        """With the next `state`, in which zeros start an episode. A stack's is a 1, and the frames before."""
        features = self.encoder.in_paddle([inputs[leaf.name] for leaf in self.spaces.observations.leaves])
        next_state = None
        if self._states:
            history = History(features.reshape([-1, *self.encoder.shape]), inputs["state"])
            action = self._decide(history, inputs.get("mask"))
            parts = [cell_states(self.alg.model, history, idle_too=False)]
            parts += [features_in_paddle(self.spaces.actions, action)] if self._states.takes_action else []
            return action, paddle.concat(parts, axis=1)
        if self._frames > 1:
            begun, before = inputs["state"][:, :1], inputs["state"][:, 1:]
            first = paddle.concat([features] * (self._frames - 1), axis=1)
            features = paddle.concat([begun * before + (1 - begun) * first, features], axis=1)
            width = math.prod(self.spaces.observations.feature_shape)
            next_state = paddle.concat([begun * 0 + 1, features[:, width:]], axis=1)
        return self._decide(features.reshape([-1, *self.encoder.shape]), inputs.get("mask")), next_state

    def get_policy(self) -> State:
        return {
            **super().get_policy(),
            "encoder": self.encoder.get_state(),
            "masked": self.masked,
            **({"popart": self._popart.get_state()} if self._popart and self._popart.active else {}),
        }

    def set_policy(self, policy: State) -> None:
        super().set_policy(policy)
        if "encoder" in policy:  # a file of bare weights has none
            self.encoder.set_state(policy["encoder"])
            self.masked = policy["masked"] or self.spaces.shows_mask
            self._take_value_units(policy, policy["weights"])

    def get_state(self) -> State:
        return {
            "policy": self.get_policy(),
            "algorithm": self.alg.get_state(),
            "memory": None if self.memory is None else self.memory.get_state(),
            "rng": self.rng.bit_generator.state,
            "steps": self.steps,
            "updates": self.updates,
            **({"history": self._history.get_state()} if self._frames > 1 else {}),
            **({"recurrent": self._states.training} if self._states else {}),
        }

    def set_state(self, state: State) -> None:
        self.set_policy(state["policy"])
        self.alg.set_state(state["algorithm"])
        if self.memory is not None and state["memory"] is not None:
            self.memory.set_state(state["memory"])
        self.rng.bit_generator.state = state["rng"]
        self.steps, self.updates = state["steps"], state["updates"]
        if self._frames > 1:
            self._history.set_state(state["history"])
        if self._states:
            self._states.reset_training()
            self._states.training = state["recurrent"].copy()

    @property
    def _state_size(self) -> int:
        """Of an export's state."""
        before = (self._frames - 1) * math.prod(self.spaces.observations.feature_shape)
        return self._states.size if self._states else before and 1 + before

    def _packed(self, observations: Any) -> np.ndarray:
        layout = self.spaces.observations
        packed = layout.pack(observations)
        check_observations(layout, packed, self.encoder.clips)
        return packed

    def _encoded(self, packed: Any) -> Any:
        """The Model's input, from packed observations or a History of them."""
        return replace(packed, obs=self.encoder(packed.obs)) if self._states else self.encoder(packed)

    def _env_actions(self, packed: Any, explore: bool, mask: np.ndarray | None) -> Any:
        if explore and getattr(self.memory, "practice", False):
            packed = self.memory.in_practice(packed, self.rng)
        actions = self.spaces.actions.to_env(self._choose(packed, explore, mask))
        return self._nesting.nested(actions) if self._nesting else actions

    def _replace_greedy_actions(self, actions: Any) -> None:
        if self._states:
            self._states.replace_greedy_actions(actions)

    def _normalize_values(self, popart: PopArt, asked: bool) -> None:
        popart.enabled = popart.enabled or asked or not has_own_loss(self.alg)
        if not popart.enabled and self.memory is not None:
            inform(
                f"{type(self.alg).__name__} has a loss of its own, so its values are not normalised. If that loss "
                "holds no constant in the rewards' units, give --normalize_values true."
            )

    def _under_own_names(self, weights: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        """Another run's weights, named as this Model's are."""
        return weights

    def _take_value_units(self, policy: State, weights: Iterable[str]) -> None:
        """Those in which these weights of a saved policy give their values."""
        if self._popart:
            self._popart.set_state(policy.get("popart"), weights)

    def _stacked(self, packed: np.ndarray, explore: bool) -> np.ndarray:
        if not explore:
            return self._greedy_histories.setdefault(threading.get_ident(), FrameStack(self._frames)).push(packed)
        if self._unobserved:  # a loop that calls `observe` moves the history on there
            self._history.push(self._unobserved.pop())
        self._unobserved.append(packed.copy())
        return self._history.stacked(packed)

    def _observing(self) -> None:
        """The step that is being observed moves the episodes on, so the next `act` must not."""
        self._unobserved.clear()
        if self._states:
            self._states.unobserved = None

    def _forget_frames(self) -> None:
        self._history.reset()
        self._unobserved.clear()
        if self._states:
            self._states.reset_training()

    def _first_inputs(self, observations: Any) -> Any:
        """The Model's inputs for observations that each start an episode."""
        packed = self.spaces.observations.pack(observations)
        if self._states:
            return self._encoded(History(packed, self._states.zeros(len(packed))))
        return self.encoder(np.concatenate([packed] * self._frames, axis=1))

    def _choose(self, packed: Any, explore: bool, mask: np.ndarray | None) -> np.ndarray:
        """Actions in the network's units."""
        raise NotImplementedError

    def _decide(self, features: Any, mask: paddle.Tensor | None = None) -> paddle.Tensor:
        """Greedy env actions, in Paddle operations."""
        raise NotImplementedError
