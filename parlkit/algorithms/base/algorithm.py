"""The base class of every algorithm."""

import copy
from collections.abc import Iterator, Mapping, Sequence
from types import UnionType
from typing import Any, TypeAlias

import numpy as np
import paddle

from parlkit.algorithms.base import checkpoints
from parlkit.data import Batch, Column, State
from parlkit.engine import Adam, Function, GradientStep, Optimizer
from parlkit.engine.optim.flat import pack
from parlkit.engine.tensors import Array
from parlkit.errors import MismatchError, require
from parlkit.models import Model
from parlkit.notices import warn

Seed: TypeAlias = int | Sequence[int] | None


class Algorithm:
    """The base class of algorithms. An algorithm owns a Model and updates it.

    A checkpoint keeps the layers, trainable tensors, optimisers (Paddle's too), schedulers, NumPy generators and other
    algorithms that it holds, as attributes or in lists, tuples and dicts. Override `get_state` and `set_state` to keep
    anything else, such as a counter.

    Args:
        model: The network to train. A subclass may instead set `self.model` itself and skip this constructor.

    Attributes:
        columns: What its agent is to keep of each step besides the usual, such as `{"cost": Column()}`. Each comes from
            the env's `info`, and reaches `update` in the batch's `extras`. A loss gets one by naming it as an argument.
    """

    columns: Mapping[str, Column] = {}

    def __init__(self, model: Model | None = None) -> None:
        if model is not None:
            require(isinstance(model, Model), f"{type(model).__name__} must be a subclass of parlkit.Model.")
            self.model = model

    def update(self, batch: Batch) -> Any:
        """Learn from one batch. Agents call this method.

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
        """PARL's name for one update. A subclass defines it, with arguments of its choice."""
        raise NotImplementedError

    def predict(self, *args: Any, **kwargs: Any) -> Any:
        """PARL's name for the model's output without exploration. A subclass defines it."""
        raise NotImplementedError

    def sample(self, *args: Any, **kwargs: Any) -> Any:
        """PARL's name for drawing actions from a stochastic policy. A subclass defines it."""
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

    def set_weights(self, weights: Mapping[str, Array]) -> None:
        """Set the model's weights, and those of `target_model` if there is one, so that it isn't stale."""
        self.model.set_weights(weights)
        target = getattr(self, "target_model", None)
        if type(target) is type(self.model):
            target.set_weights(weights)

    def compiled_parts(self) -> list[bool]:
        """For each function and gradient step that has run on the engine, whether it last ran compiled."""
        return [part.compiled for _, part in parts_within(self, Function | GradientStep) if part.compiled is not None]

    def get_state(self) -> State:
        """All that an exact resume needs: the state of each Model, optimiser, generator and inner algorithm."""
        return {path: kind.get(part) for path, (part, kind) in _stateful(self).items()}

    def set_state(self, state: State) -> None:
        """Restore a saved state. One from an algorithm with other parts is refused."""
        parts = _stateful(self)
        always_saved = (Model, Adam, Algorithm, np.random.Generator)  # as attributes, by every release
        lost = [path for path in parts if path not in state and isinstance(vars(self).get(path), always_saved)]
        unknown = [path for path in state if path not in parts]
        if lost or any("." not in path for path in unknown):
            raise MismatchError(f"The saved algorithm has {sorted(state)}, not {sorted(parts)}. Use the same one.")
        if fresh := [path for path in parts if path not in state]:
            warn(f"The checkpoint has no state for {', '.join(fresh)}, which goes on from its first values.")
        if unknown:
            warn(f"The algorithm has no {', '.join(unknown)} to restore. Make those in its constructor.")
        for path, (part, kind) in parts.items():
            if path in state:
                kind.set(part, state[path])


def _stateful(algorithm: Algorithm) -> dict[str, tuple[Any, checkpoints.Kind]]:
    found = {}
    for path, part in checkpoints.held(algorithm):
        if kind := checkpoints.OWN_METHODS if isinstance(part, Algorithm) else checkpoints.kind_of(part):
            found[path] = part, kind
    return found


def parts_within(algorithm: Algorithm, wanted: type | UnionType) -> Iterator[tuple[str, Any]]:
    """The parts of these classes that it holds, or that its inner algorithms do, by path."""
    for path, part in checkpoints.held(algorithm):
        if isinstance(part, Algorithm):
            yield from ((f"{path}.{inner}", found) for inner, found in parts_within(part, wanted))
        elif isinstance(part, wanted):
            yield path, part


def other_networks(algorithm: Algorithm) -> dict[str, tuple[Any, checkpoints.Kind]]:
    """The layers and trainable tensors beside its Model and the target network. Its policy may depend on them."""
    found = {}
    for path, part in parts_within(algorithm, paddle.nn.Layer | paddle.Tensor):
        if path.rpartition(".")[2] not in ("model", "target_model", "_magnet") and (kind := checkpoints.kind_of(part)):
            found[path] = part, kind
    return found


def drive_schedulers(algorithm: Algorithm) -> None:
    """Have each Paddle scheduler of its optimisers advance with the updates, unless the user's code steps it."""
    for _, optimizer in parts_within(algorithm, Optimizer):
        optimizer.drive_scheduler()


def draws_when_acting(algorithm: Algorithm) -> bool:
    """Whether a function that it has used so far, other than a loss, may draw from Paddle's generator."""
    return any(part.draws_random for _, part in parts_within(algorithm, Function) if part.compiled is not None)


def require_methods(algorithm: Algorithm, model: Model, names: Sequence[str]) -> None:
    missing = [name for name in names if not callable(getattr(model, name, None))]
    require(
        not missing,
        f"{type(algorithm).__name__} needs a Model with the methods {', '.join(names)}. "
        f"Add {' and '.join(missing)} to {type(model).__name__}.",
    )


def frozen_copy(model: Model) -> Model:
    """A target network: it gets no gradients, and stays in evaluation mode."""
    target = copy.deepcopy(model)
    pack(target.parameters())
    for layer in target.sublayers(include_self=True):
        layer.training = False
    for parameter in target.parameters():
        parameter.stop_gradient = True
    return target
