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
from parlkit.data import NO_EXTRAS, Extras, ObsParts, State
from parlkit.engine import Engine
from parlkit.engine.tensors import inference
from parlkit.envs import Spaces
from parlkit.envs.spaces.observations import part_at
from parlkit.errors import require
from parlkit.models.recurrent import recurrent_layers


class NetworkPolicy:
    """A subclass writes `_choose` and `_decide`.

    Args:
        network: has the `model`, and the functions with which the subclass runs it. It is usually the algorithm.
        rng: the generator with which it explores.

    Attributes:
        carrier: what remembers the episode, or None.
        redirect: if set, it changes the packed inputs on which the policy explores.
        sampler: if set, the policy samples its actions with this generator even when it does not explore.
    """

    exploration: EpsilonGreedy | ActionNoise | None = None
    sampler: np.random.Generator | None = None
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
        self._sets, self._picked = spaces.sets, spaces.picked
        self.takes_any_size = bool(self._sets) and not self.carrier and _splits_parts(network.model)
        if self.takes_any_size:
            self._of_any_size = getattr(network, "engine", Engine()).function(self._greedy)

    def initial(self, count: int) -> Carry:
        return self.carrier.initial(count) if self.carrier else None

    def choose(self, observations: Any, carry: Carry, mask: np.ndarray | None, explore: bool) -> tuple[Any, Extras]:
        if self._picked and (mask is None or not explore):  # in training, the envs' masks have that in them
            mask = self._picked.pickable(observations, () if mask is None else mask)
        if self._sets and not explore and any(each.is_resized(observations) for each in self._sets):
            return self._for_envs(self._choose_resized(observations, mask)), NO_EXTRAS
        inputs: Any = self._layout.pack(observations)
        check_observations(self._layout, inputs, self.encoder.clips)
        if self.carrier:
            inputs = self.carrier.inputs(inputs, carry)
        if explore and self.redirect:
            inputs = self.redirect(inputs, self.rng)
        chosen, extras = self._choose(inputs, mask, explore)
        return self._for_envs(self._actions.to_env(chosen)), extras

    def advance(self, observations: Any, carry: Carry, actions: Any, extras: Extras) -> Carry:
        return self.carrier.advance(self._layout.pack(observations), carry, actions) if self.carrier else None

    def around(self, actions: np.ndarray, mask: np.ndarray | None) -> np.ndarray:
        """Explore as if these actions, which are in the network's units, were its own."""
        raise NotImplementedError

    def first_inputs(self, observations: Any) -> Any:
        """The Model's inputs for observations that each start an episode."""
        packed = self._layout.pack(observations)
        return self.encoded(self.carrier.inputs(packed, self.initial(len(packed))) if self.carrier else packed)

    def in_paddle(self, inputs: dict[str, paddle.Tensor], any_size: bool = False) -> tuple[Any, Any]:
        """The greedy env actions as one array, and the next state or None, from an export's inputs by name."""
        raw = [inputs[leaf.name] for leaf in self._layout.leaves]
        beside = {name: inputs[name] for name in ("mask", "noise") if name in inputs}
        decide: Callable[[Any], paddle.Tensor] = partial(self._decide, **beside)
        if any_size:
            return decide(self.encoder.parts_in_paddle(raw)), None
        features = self.encoder.in_paddle(raw)
        if self.carrier:
            return self.carrier.in_paddle(features, inputs["state"], decide)
        return decide(features.reshape([-1, *self.encoder.shape])), None

    def get_state(self) -> State:
        """All that it has learned, but for the weights."""
        state = {"encoder": self.encoder.get_state(), "masked": self.masked}
        return state | ({"exploration": self.exploration.get_state()} if self.exploration else {})

    def set_state(self, state: State) -> None:
        self.encoder.set_state(state["encoder"])
        self.masked = state["masked"] or self.spaces.shows_mask
        if self.exploration and "exploration" in state:
            self.exploration.set_state(state["exploration"])

    def _for_envs(self, actions: np.ndarray) -> Any:
        return self._actions.nesting.nested(actions) if self._actions.nesting else actions

    def _choose_resized(self, observations: Any, mask: np.ndarray | None) -> np.ndarray:
        """Greedy env actions, for sets that are padded to another size than in training."""
        require(
            self.takes_any_size,
            "A recurrent policy, or a Model with no obs_parts, takes sets of one size only. Train it with a "
            "--max_entities that is large enough.",
        )
        inputs = {leaf.name: np.asarray(part_at(observations, leaf.path)) for leaf in self._layout.leaves}
        for name, array in inputs.items():
            require(np.isfinite(array).all(), f"{name} is not finite, so there is no action for it.")
        count = len(next(iter(inputs.values())))
        inputs |= {} if mask is None else {"mask": np.asarray(mask, bool)}
        if self.sampler:
            inputs["noise"] = self.sampler.random((count, self._actions.size if mask is None else mask.shape[1]))
        actions = self._of_any_size(inputs)
        require(len(actions) == count, "The Model takes sets of one size only. Leave the size out of its reshapes.")
        return actions.astype(self._actions.space.dtype)

    def _greedy(self, inputs: dict[str, paddle.Tensor]) -> paddle.Tensor:
        with inference(self.network.model):
            return self.in_paddle(inputs, any_size=True)[0]

    def _choose(self, inputs: Any, mask: np.ndarray | None, explore: bool) -> tuple[np.ndarray, Extras]:
        """Actions in the network's units. The inputs have yet to be encoded, which a random action doesn't need."""
        raise NotImplementedError

    def _decide(self, features: Any, mask: paddle.Tensor | None = None) -> paddle.Tensor:
        """Greedy env actions, in Paddle operations."""
        raise NotImplementedError


def _splits_parts(model: paddle.nn.Layer) -> bool:
    return any(isinstance(held, ObsParts) for layer in model.sublayers(True) for held in vars(layer).values())
