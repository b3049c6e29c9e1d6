"""The base class of every algorithm."""

import copy
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from types import UnionType
from typing import Any, TypeAlias

import numpy as np
import paddle

from parlkit.algorithms.base import checkpoints, units
from parlkit.algorithms.base.popart import PopArt
from parlkit.algorithms.base.supports import Supports, heads_of
from parlkit.data import Batch, Column, Rollout, State
from parlkit.engine import Adam, Engine, Function, GradientStep, Optimizer
from parlkit.engine.optim.flat import pack
from parlkit.engine.tensors import Array, as_array, inference
from parlkit.engine.trees import as_tensors
from parlkit.errors import MismatchError, require
from parlkit.models import Model
from parlkit.models.recurrent import lay_out_state
from parlkit.notices import inform, warn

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


class ValueLearner(Algorithm):
    """An algorithm that learns values, with a discount factor and an engine.

    Args:
        model: The networks.

    Attributes:
        popart: The value normalisation. It is off until an agent or your own code sets its `enabled`.
        value_moments: `popart.moments`, for a loss to read. One that reads `popart` itself doesn't stay compiled.
        normalizable: Whether its losses keep their meaning in the network's units. None has them tried at the first
            update. A subclass that writes a loss starts with None, unless it inherits False.
        skips_guards: Declares that an update changes no Python value that a loss reads, so the engine may check its
            guards once for several updates. A subclass that writes `update`, or a part of it, starts with False.
    """

    normalizable: bool | None = None
    skips_guards = False
    _loss_methods: tuple[str, ...] = ()  # those that see rewards and values in the network's units
    _update_methods: tuple[str, ...] = ("update",)
    _has_trial = False

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if cls.normalizable and _rewrites(cls, cls._loss_methods, "normalizable"):
            cls.normalizable = None
        if cls.skips_guards and _rewrites(cls, cls._update_methods, "skips_guards"):
            cls.skips_guards = False

    def __init__(self, model: Model, gamma: float, engine: Engine | str) -> None:
        super().__init__(model)
        require(0 <= gamma <= 1, f"gamma must be from 0 to 1, not {gamma}.")
        self.gamma, self.engine, self.popart = gamma, Engine.of(engine), PopArt(self)
        self.value_moments = self.popart.moments
        lay_out_state(model)

    def get_state(self) -> State:
        state = super().get_state()
        if self.popart.active:
            state["popart"] = self.popart.get_state()
        if self._has_trial:
            state["passed_trial"] = None if self.popart.on_trial else self.popart.enabled
        return state

    def set_state(self, state: State) -> None:
        super().set_state({path: part for path, part in state.items() if path not in ("popart", "passed_trial")})
        self.popart.set_state(state.get("popart"), self.model.state_dict())
        if self._has_trial:
            passed = state.get("passed_trial", False)  # before there were trials, no such loss was normalised
            self.popart.enabled, self.popart.on_trial = passed is not False, passed is None

    def _normalize_values(self, choice: bool | None) -> None:
        """An agent passes on its `normalize_values`."""
        if choice is False or self.popart.enabled:
            return
        self._has_trial = self.popart.on_trial = choice is None and self.normalizable is None
        self.popart.enabled = choice or self.normalizable is not False

    def _passes_trial(self, batch: Batch | Rollout) -> bool:
        name, obstacle = type(self).__name__, units.obstacle(self, batch)  # type: ignore[type-var]
        if obstacle:
            inform(f"{name}'s values are not normalised, because {obstacle}. --normalize_values true overrules this.")
        else:
            inform(f"{name}'s values are normalised, because its own loss adds no constant in the rewards' units.")
        return not obstacle

    def _make_steps(self) -> None:
        """Wrap each loss by `self.engine.minimize`."""
        raise NotImplementedError

    def _take_steps(self, batch: Any) -> object:
        """Call each of those steps once, on a batch in the network's units, and change nothing else."""
        raise NotImplementedError

    def _batch_values(self, batch: Any) -> paddle.Tensor:
        """The (B, K) outputs that `popart` normalises: one for each action, or for each critic."""
        raise NotImplementedError

    def _value_parameters(self, batch: Any) -> dict[str, paddle.Tensor]:
        """The parameters that `popart` may rescale, by name."""
        return dict(self.model.named_parameters())

    def _after_rescaling(self, factor: float) -> None:
        """Multiply whatever else is in the network's units."""


def _rewrites(cls: type, methods: Sequence[str], attribute: str) -> bool:
    """Whether a class that is being defined has any of these from nearer than the base that declares `attribute`."""
    declaring = next(base for base in cls.__mro__ if attribute in vars(base))
    return any(getattr(cls, name, None) is not getattr(declaring, name, None) for name in methods)


class Bootstrapping(ValueLearner):
    """An algorithm that learns values with a target network, which is `target_model`.

    Args:
        model: The online network. The target network starts as a copy of it.
        tau: Soft (Polyak) update coefficient: `target = (1 - tau) * target + tau * model`. 1 is a hard update.
    """

    def __init__(self, model: Model, gamma: float, tau: float, engine: Engine | str) -> None:
        super().__init__(model, gamma, engine)
        require(0 < tau <= 1, f"tau must be above 0 and at most 1, not {tau}.")
        self.tau, self.target_model = tau, frozen_copy(model)
        self._soft_update = model.soft_update_of(self.target_model)
        self._soft_update.threads = self.engine.threads
        self.anchor: Any = None  # an agent sets it, for a policy that is to move in small steps
        self._compiled_values = self.engine.function(self._acting_values_at)
        self._supports = Supports() if heads_of(model) else None
        require_methods(self, model, ["distributions"] if self._supports else [])

    def compiled_parts(self) -> list[bool]:
        anchored = self.anchor and self.anchor.gradient_step.compiled
        return super().compiled_parts() + ([] if anchored is None else [anchored])

    def get_state(self) -> State:
        return super().get_state() | {name: part.get_state() for name, part in self._helpers().items() if part}

    def set_state(self, state: State) -> None:
        super().set_state({path: part for path, part in state.items() if path not in self._helpers()})
        for name, part in self._helpers().items():
            if part and name in state:
                part.set_state(state[name])

    def _values_at(self, obs: paddle.Tensor, action: paddle.Tensor) -> paddle.Tensor:
        """What `_batch_values` gives, from tensors."""
        raise NotImplementedError

    def _batch_values(self, batch: Batch) -> paddle.Tensor:
        return self._values_at(*as_tensors((batch.obs, batch.action)))

    def _acting_values_at(self, obs: paddle.Tensor, action: paddle.Tensor) -> paddle.Tensor:
        with inference(self.model):
            return self._values_at(obs, action)

    def _helpers(self) -> dict[str, Any]:
        return {"supports": self._supports, "anchor": self.anchor}

    def _in_env_units(self, stats: Any, batch: Batch, loss_power: int = 2) -> Any:
        """An update's statistics. A categorical value's cross-entropy has no unit, and its bins follow the targets."""
        if self._supports:
            self._supports.follow(stats.td_error, partial(self.popart._taken, batch), self.model, self.target_model)
        return self.popart.unnormalize(stats, 0 if self._supports else loss_power)

    def sync_target(self, decay: float | None = None) -> None:
        """Soft (Polyak) update of the target network: `target = decay * target + (1 - decay) * model`."""
        require(decay is None or 0 <= decay <= 1, f"decay must be from 0 to 1, not {decay}.")
        self._soft_update(1 - self.tau if decay is None else decay)


def popart_of(algorithm: object) -> PopArt | None:
    return algorithm.popart if isinstance(algorithm, ValueLearner) else None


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


def model_input(model: Model, obs: Array) -> np.ndarray:
    """Observations in the dtype that this model takes."""
    return as_array(obs).astype(np.int64 if model.takes_indices else np.float32, copy=False)


def per_row(values: Array, name: str, size: int) -> np.ndarray:
    """(B,) from (B,) or (B, 1). Anything else is refused, so that nothing can broadcast to (B, B)."""
    array = as_array(values)
    require(
        array.shape in ((size,), (size, 1)),
        f"{name} has shape {array.shape}. For a batch of {size} observations, give ({size},) or ({size}, 1).",
    )
    return array.reshape(size)


def parl_batch(
    model: Model,
    obs: Array,
    action: np.ndarray,
    reward: Array,
    next_obs: Array,
    terminal: Array,
    gamma: float | np.ndarray,
) -> Batch:
    """The Batch that the arguments of PARL's `learn` stand for."""
    obs, next_obs, size = model_input(model, obs), model_input(model, next_obs), len(action)
    require(obs.shape == next_obs.shape, f"obs has shape {obs.shape} and next_obs {next_obs.shape}. Make them equal.")
    discount = gamma * (1 - per_row(terminal, "terminal", size).astype(np.float32))
    return Batch(obs, action, per_row(reward, "reward", size).astype(np.float32), discount.astype(np.float32), next_obs)
