"""The base classes of the algorithms that learn values, with and without a target network."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import paddle

from parlkit.algorithms.base import units
from parlkit.algorithms.base.algorithm import Algorithm, frozen_copy, require_methods
from parlkit.algorithms.base.popart import PopArt
from parlkit.algorithms.base.supports import Supports, heads_of
from parlkit.algorithms.base.target_range import TargetRange
from parlkit.data import Batch, Rollout, State
from parlkit.engine import Engine
from parlkit.engine.tensors import inference
from parlkit.engine.trees import as_tensors
from parlkit.errors import require
from parlkit.models import Model
from parlkit.models.recurrent import lay_out_state
from parlkit.notices import inform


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

    _least_span = 0.0  # of a categorical value's bins, as a multiple of the values' first scale

    def __init__(self, model: Model, gamma: float, tau: float, engine: Engine | str) -> None:
        super().__init__(model, gamma, engine)
        require(0 < tau <= 1, f"tau must be above 0 and at most 1, not {tau}.")
        self.tau, self.target_model = tau, frozen_copy(model)
        self._soft_update = model.soft_update_of(self.target_model)
        self._soft_update.threads = self.engine.threads
        self.anchor: Any = None  # an agent sets it, for a policy that is to move in small steps
        self._range: TargetRange | None = None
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
        return {"supports": self._supports, "anchor": self.anchor, "possible_returns": self._range}

    def _normalized(self, batch: Batch) -> Batch:
        if self._range:
            self._range.widen(batch)
        return self.popart.normalize(batch)

    def _clipped(self, target: paddle.Tensor) -> paddle.Tensor:
        return self._range.clip(target, self.value_moments) if self._range else target

    def _in_env_units(self, stats: Any, batch: Batch, loss_power: int = 2) -> Any:
        """An update's statistics. A categorical value's cross-entropy has no unit, and its bins follow the targets."""
        if self._supports:
            values, width = partial(self.popart._taken, batch), self._least_span * self.popart.unit / self.popart.scale
            self._supports.follow(stats.td_error, values, self.model, self.target_model, least_width=width)
        return self.popart.unnormalize(stats, 0 if self._supports else loss_power)

    def sync_target(self, decay: float | None = None) -> None:
        """Soft (Polyak) update of the target network: `target = decay * target + (1 - decay) * model`."""
        require(decay is None or 0 <= decay <= 1, f"decay must be from 0 to 1, not {decay}.")
        self._soft_update(1 - self.tau if decay is None else decay)


def popart_of(algorithm: object) -> PopArt | None:
    return algorithm.popart if isinstance(algorithm, ValueLearner) else None
