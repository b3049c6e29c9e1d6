"""The base class of every algorithm."""

import copy
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from parlkit.data import Batch, State
from parlkit.engine import Adam, Engine, Function, GradientStep
from parlkit.engine.tensors import as_array
from parlkit.errors import MismatchError, require
from parlkit.models import Model


class Algorithm:
    """The base class of algorithms. An algorithm owns a Model and updates it.

    Models, `Adam` optimisers, NumPy generators and other algorithms that are held as attributes are checkpointed under
    their attribute names. Override `get_state` and `set_state` to keep anything else.

    Args:
        model: The network to train. A subclass may instead set `self.model` itself and skip this constructor.
    """

    def __init__(self, model: Model | None = None) -> None:
        if model is not None:
            require(isinstance(model, Model), f"{type(model).__name__} must be a subclass of parlkit.Model.")
            self.model = model

    def update(self, batch: Batch) -> Any:
        """Learn from one batch. Agents call this method.

        Args:
            batch: B transitions, in the network's units.

        Returns:
            A NamedTuple of statistics. Its floats are logged, and a (B,) `td_error` sets the replay priorities.
        """
        raise NotImplementedError

    def update_many(self, batches: Sequence[Batch]) -> list[Any]:
        """Call `update` on each batch in turn, and return the statistics of each. A subclass may have a faster way.

        Args:
            batches: The batches, in order.
        """
        return list(map(self.update, batches))

    def learn(self, *args: Any, **kwargs: Any) -> Any:
        """PARL's name for one update. A subclass defines it, with arguments of its choice.

        Args:
            *args: Defined by the subclass.
            **kwargs: Defined by the subclass.
        """
        raise NotImplementedError

    def predict(self, *args: Any, **kwargs: Any) -> Any:
        """PARL's name for the model's output without exploration. A subclass defines it.

        Args:
            *args: Defined by the subclass.
            **kwargs: Defined by the subclass.
        """
        raise NotImplementedError

    def sample(self, *args: Any, **kwargs: Any) -> Any:
        """PARL's name for drawing actions from a stochastic policy. A subclass defines it.

        Args:
            *args: Defined by the subclass.
            **kwargs: Defined by the subclass.
        """
        raise NotImplementedError

    def histograms(self, obs: np.ndarray) -> dict[str, np.ndarray]:
        """Samples to draw as histograms after each evaluation, by name. By default there are none.

        Args:
            obs: (B, ...) preprocessed observations at the start of an episode.
        """
        return {}

    def get_weights(self) -> dict[str, np.ndarray]:
        """The model's weights as NumPy arrays, by name."""
        return self.model.get_weights()

    def set_weights(self, weights: Mapping[str, Any]) -> None:
        """Set the model's weights, and those of `target_model` if there is one, so that it isn't stale.

        Args:
            weights: Arrays by name, as `get_weights` returns them.
        """
        self.model.set_weights(weights)
        target = getattr(self, "target_model", None)
        if type(target) is type(self.model):
            target.set_weights(weights)

    def compiled_parts(self) -> list[bool]:
        """For each function and gradient step that has run on the engine, whether it last ran compiled."""
        parts = vars(self).values()
        own = [part.compiled for part in parts if isinstance(part, Function | GradientStep)]
        inner = [compiled for part in parts if isinstance(part, Algorithm) for compiled in part.compiled_parts()]
        return [compiled for compiled in own if compiled is not None] + inner

    def get_state(self) -> State:
        """All that an exact resume needs: the state of each Model, optimiser, generator and inner algorithm."""
        state: State = {}
        for name, part in self._parts().items():
            if isinstance(part, Model):
                state[name] = dict(part.get_weights())
            else:
                state[name] = part.bit_generator.state if isinstance(part, np.random.Generator) else part.get_state()
        return state

    def set_state(self, state: State) -> None:
        """Restore a saved state. One from an algorithm with other parts is refused.

        Args:
            state: What `get_state` returned.
        """
        parts = self._parts()
        if parts.keys() != state.keys():
            raise MismatchError(f"The saved algorithm has {sorted(state)}, not {sorted(parts)}. Use the same one.")
        for name, part in parts.items():
            if isinstance(part, Model):
                part.set_weights(state[name])
            elif isinstance(part, np.random.Generator):
                part.bit_generator.state = state[name]
            else:
                part.set_state(state[name])

    def _parts(self) -> dict[str, Any]:
        kinds = (Model, Adam, Algorithm, np.random.Generator)
        return {name: part for name, part in vars(self).items() if isinstance(part, kinds)}


class Bootstrapping(Algorithm):
    """An algorithm with a discount factor, an engine and a target network, which is `target_model`.

    Args:
        model: The online network. The target network starts as a copy of it.
        gamma: Discount factor per env step, from 0 to 1.
        tau: Soft (Polyak) update coefficient: `target = (1 - tau) * target + tau * model`. 1 is a hard update.
        engine: "auto", "compiled", "eager" or an `Engine`: what runs the losses and the policy.
    """

    def __init__(self, model: Model, gamma: float, tau: float, engine: Engine | str) -> None:
        super().__init__(model)
        require(0 <= gamma <= 1, f"gamma must be from 0 to 1, not {gamma}.")
        require(0 < tau <= 1, f"tau must be above 0 and at most 1, not {tau}.")
        self.gamma, self.tau, self.engine = gamma, tau, Engine.of(engine)
        self.target_model = frozen_copy(model)
        self._soft_update = model.soft_update_of(self.target_model)
        self._soft_update.threads = self.engine.threads

    def sync_target(self, decay: float | None = None) -> None:
        """Soft (Polyak) update of the target network: `target = decay * target + (1 - decay) * model`.

        Args:
            decay: Weight kept by the old target, from 0 to 1. 0 is a hard update, and None means `1 - tau`.
        """
        require(decay is None or 0 <= decay <= 1, f"decay must be from 0 to 1, not {decay}.")
        self._soft_update(1 - self.tau if decay is None else decay)


def frozen_copy(model: Model) -> Model:
    """A target network: it gets no gradients, and stays in evaluation mode."""
    target = copy.deepcopy(model)
    for layer in target.sublayers(include_self=True):
        layer.training = False
    for parameter in target.parameters():
        parameter.stop_gradient = True
    return target


def per_row(values: Any, name: str, size: int) -> np.ndarray:
    """(B,) from (B,) or (B, 1). Anything else is refused, so that nothing can broadcast to (B, B)."""
    array = as_array(values)
    require(
        array.shape in ((size,), (size, 1)),
        f"{name} has shape {array.shape}. For a batch of {size} observations, give ({size},) or ({size}, 1).",
    )
    return array.reshape(size)


def parl_batch(obs: Any, action: np.ndarray, reward: Any, next_obs: Any, terminal: Any, gamma: Any) -> Batch:
    """The Batch that the arguments of PARL's `learn` stand for."""
    obs, next_obs, size = as_array(obs).astype(np.float32), as_array(next_obs).astype(np.float32), len(action)
    require(obs.shape == next_obs.shape, f"obs has shape {obs.shape} and next_obs {next_obs.shape}. Make them equal.")
    discount = gamma * (1 - per_row(terminal, "terminal", size).astype(np.float32))
    return Batch(obs, action, per_row(reward, "reward", size).astype(np.float32), discount.astype(np.float32), next_obs)
