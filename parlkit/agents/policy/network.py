"""The policy of a network: an encoder, a layout of actions, and a way to remember the episode."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import paddle

from parlkit.agents.policy.carries import FrameStack, RecurrentState
from parlkit.agents.policy.checks import check_observations
from parlkit.agents.policy.exploration import ActionNoise, EpsilonGreedy
from parlkit.agents.policy.inputs import make_preprocessor
from parlkit.agents.policy.policy import Carry
from parlkit.agents.policy.preprocessor import Normalization
from parlkit.data import Extras, State
from parlkit.engine import Engine
from parlkit.envs import Spaces
from parlkit.models.recurrent import recurrent_layers


class NetworkPolicy:
    """A subclass writes `_choose` and `_decide`.

    Args:
        network: has the `model`, and the functions with which the subclass runs it. It is usually the algorithm.
        rng: the generator with which it explores.

    Attributes:
        carrier: what remembers the episode, or None.
        redirect: if set, it changes the packed inputs on which the policy explores.
    """

    exploration: EpsilonGreedy | ActionNoise | None = None
    redirect: Callable[[np.ndarray, np.random.Generator], np.ndarray] | None = None

    def __init__(self, network: Any, spaces: Spaces, normalize: str | Normalization, rng: np.random.Generator) -> None:
        self.network, self.spaces, self.rng, self.masked = network, spaces, rng, spaces.shows_mask
        self.encoder = make_preprocessor(spaces, normalize, network.model.takes_indices)
        self.carrier: RecurrentState | FrameStack | None = None
        if recurrent_layers(network.model):
            self.carrier = RecurrentState(spaces, self.encoder, network.model, getattr(network, "engine", Engine()))
        elif spaces.options.frame_stack > 1:
            self.carrier = FrameStack(spaces, self.encoder)
        self.encoded: Callable[[Any], Any] = self.carrier.encoded if self.carrier else self.encoder
        self.state_size = self.carrier.size if self.carrier else 0  # of an export's state
        self.reads_actions = bool(self.carrier and self.carrier.reads_actions)
        self._layout, self._actions = spaces.observations, spaces.actions

    def initial(self, count: int) -> Carry:
        return self.carrier.initial(count) if self.carrier else None

    def choose(self, observations: Any, carry: Carry, mask: np.ndarray | None, explore: bool) -> tuple[Any, Extras]:
        inputs: Any = self._layout.pack(observations)
        check_observations(self._layout, inputs, self.encoder.clips)
        if self.carrier:
            inputs = self.carrier.inputs(inputs, carry)
        if explore and self.redirect:
            inputs = self.redirect(inputs, self.rng)
        chosen, extras = self._choose(inputs, mask, explore)
        actions, nesting = self._actions.to_env(chosen), self._actions.nesting
        return nesting.nested(actions) if nesting else actions, extras

    def advance(self, observations: Any, carry: Carry, actions: Any, extras: Extras) -> Carry:
        return self.carrier.advance(self._layout.pack(observations), carry, actions) if self.carrier else None

    def around(self, actions: np.ndarray, mask: np.ndarray | None) -> np.ndarray:
        """Explore as if these actions, which are in the network's units, were its own."""
        raise NotImplementedError

    def first_inputs(self, observations: Any) -> Any:
        """The Model's inputs for observations that each start an episode."""
        packed = self._layout.pack(observations)
        return self.encoded(self.carrier.inputs(packed, self.initial(len(packed))) if self.carrier else packed)

    def in_paddle(self, inputs: dict[str, paddle.Tensor]) -> tuple[paddle.Tensor, paddle.Tensor | None]:
        """The greedy env actions as one array, and the next state, from an export's inputs by name."""
        features = self.encoder.in_paddle([inputs[leaf.name] for leaf in self._layout.leaves])
        if self.carrier:
            return self.carrier.in_paddle(features, inputs["state"], partial(self._decide, mask=inputs.get("mask")))
        return self._decide(features.reshape([-1, *self.encoder.shape]), inputs.get("mask")), None

    def get_state(self) -> State:
        """All that it has learned, but for the weights."""
        state = {"encoder": self.encoder.get_state(), "masked": self.masked}
        return state | ({"exploration": self.exploration.get_state()} if self.exploration else {})

    def set_state(self, state: State) -> None:
        self.encoder.set_state(state["encoder"])
        self.masked = state["masked"] or self.spaces.shows_mask
        if self.exploration and "exploration" in state:
            self.exploration.set_state(state["exploration"])

    def _choose(self, inputs: Any, mask: np.ndarray | None, explore: bool) -> tuple[np.ndarray, Extras]:
        """Actions in the network's units. The inputs have yet to be encoded, which a random action doesn't need."""
        raise NotImplementedError

    def _decide(self, features: Any, mask: paddle.Tensor | None) -> paddle.Tensor:
        """Greedy env actions, in Paddle operations."""
        raise NotImplementedError
