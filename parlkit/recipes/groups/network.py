"""The settings of the network and of its inputs."""

from __future__ import annotations

import inspect
from typing import Any, Literal

import parlkit
from parlkit import agents, models
from parlkit.errors import UsageError, require
from parlkit.recipes.groups.base import Group
from parlkit.settings.base import fields_of
from parlkit.settings.fields import Needs, setting


def _scales_numbers(run: Any) -> bool:
    return any(policy.encoder.scales for policy in run.agent.policies().values())


def _clips(run: Any) -> bool:
    return any(policy.encoder.clips for policy in run.agent.policies().values())


def _has_vector_goals(run: Any) -> bool:
    return run.agent.spaces.observations.pieces[0].goal_columns is not None


def _follows_values(run: Any) -> bool:
    followed = [getattr(getattr(each.alg, "popart", None), "updates", 0) for each in run.agent.policies().values()]
    return not (run.settings.normalize_values and run.agent.updates) or any(followed)


def _pieces(agent: Any) -> list[Any]:
    return [piece for policy in agent.policies().values() for piece in policy.encoder.pieces]


def _has_its_bins(run: Any) -> bool:
    layers = run.agent.alg.model.sublayers()
    return not run.settings.bins or any(isinstance(layer, models.CategoricalHead) for layer in layers)


Normalize = Literal["auto", "none", "bounds", "running", "sparse", "robust"]
TAKEN = Needs("on this Model, whose constructor is not given it. To pass your own an argument, use --model_kwargs")
VECTOR_GOALS = Needs("unless achieved_goal and desired_goal are Boxes of one shape", _has_vector_goals)
_HEAD = Needs("on a Model with no CategoricalHead", _has_its_bins)
_IMAGE = Needs("on observations that are not an image", lambda run: run.agent.spaces.has_images)
_RUNNING = Needs("unless numbers that are not an image are normalised by running statistics", _clips)


class Network(Group):
    """The network."""

    model: str | None = setting(None, "your own Model, as module:Class or file.py:Class", fixed=True, code=True)
    model_kwargs: dict[str, Any] = setting({}, "arguments for the Model, as JSON or as name=value ...", fixed=True)
    hidden: tuple[int, ...] = setting(
        (64, 64), "the widths of the hidden layers", ge=1, le=16_384, fixed=True, needs=TAKEN
    )
    activation: tuple[Literal["relu", "tanh", "elu", "silu", "gelu"], ...] = setting(
        ("relu",), "the activation of all hidden layers, or of each", fixed=True, needs=TAKEN
    )
    layer_norm: bool = setting(
        False,
        "a LayerNorm before each hidden activation of the Q network, the critics or PPO's networks",
        fixed=True,
        needs=TAKEN,
    )
    conv: Literal["auto", "nature", "wide", "small", "board", "game"] = setting(
        "auto", "the convolutional network for images; auto goes by their size", fixed=True, needs=(TAKEN, _IMAGE)
    )

    def _check(self) -> None:
        super()._check()
        require(
            len(self.activation) in (1, len(self.hidden)),
            f"--activation has {len(self.activation)} names for {len(self.hidden)} layers. Give one, or one each.",
        )

    def _settled(self, agent: Any) -> dict[str, Any]:
        from parlkit.models.blocks import convolutions_for

        names = {convolutions_for(each.shape[1:]) for each in _pieces(agent) if each.layout.image_axes}
        chosen = len(names) == 1 and "conv" in self._read and self.conv == "auto"
        return super()._settled(agent) | ({"conv": names.pop()} if chosen else {})

    def build_model(self, default: Any, spaces: parlkit.Spaces, **options: object) -> models.Model:
        """`default(obs_dim, act_dim, ...)`, or the user's `--model` in its place: seeded, and on the device.

        The class gets `--model_kwargs`, and `hidden`, `quantiles`, `spaces` and `obs_parts` if its constructor names
        them; with `--bins` also `bins`; and with `--recurrent` also `recurrent`, `recurrent_size` and `last_action`.
        `default` also gets `activation`, `conv`, `dueling` and `layer_norm` in that way.

        Args:
            default: the Model's class, such as `QModel`.
            **options: more arguments for `default` alone.
        """
        cls, offered = self.code_of("model"), ["hidden", "quantiles", *["bins"] * bool(getattr(self, "bins", 0))]
        offered += ["recurrent", "recurrent_size", "last_action"] if getattr(self, "recurrent", None) else []
        if cls is None:
            cls, offered = default, [*offered, "activation", "conv", "dueling", "layer_norm", "actor_layer_norm"]
        name = getattr(cls, "__name__", type(cls).__name__)
        require(callable(cls) and not isinstance(cls, models.Model), f"Give the class {name}, not an instance of it.")
        signature, arguments = inspect.signature(cls), ({} if self.model else options) | self.model_kwargs
        keywords = models.keywords_of(cls)
        for key in {*offered} & keywords & fields_of(type(self)).keys() - arguments.keys():
            arguments |= {} if (value := getattr(self, key)) is None else {key: value}
        for key in {"spaces", "obs_parts"} & keywords - arguments.keys():
            arguments[key] = spaces if key == "spaces" else spaces.obs_parts
        try:
            signature.bind(spaces.obs_dim, spaces.act_dim, **arguments)
        except TypeError as error:
            call = ", ".join(["obs_dim", "act_dim", *(f"{key}=..." for key in sorted(arguments))])
            raise UsageError(
                f"parlkit builds this Model as {name}({call}), which fails: {error}. Give it that constructor, "
                "and any further arguments as --model_kwargs name=value."
            ) from error
        self._seed_networks()
        try:
            model = cls(spaces.obs_dim, spaces.act_dim, **arguments)
        except Exception as error:
            if not self.model_kwargs or isinstance(error, UsageError):
                raise
            reason = f"{type(error).__name__}: {error}".partition("\n")[0]
            raise UsageError(
                f"{name} could not be built ({reason}). Check --model_kwargs: a list is [32,32]."
            ) from error
        require(isinstance(model, models.Model), f"{name} must be a subclass of parlkit.Model.")
        return model


class Bins(Group):
    """Categorical values."""

    bins: int = setting(
        0, "learn each value as a distribution over this many bins, or 0", ge=0, le=1_000, fixed=True, needs=_HEAD
    )


class Normalization(Group):
    """Observation normalisation."""

    normalize: Normalize = setting(
        "auto",
        "how observations are normalised; auto is bounds for an image, and else running statistics",
        fixed=True,
        needs=Needs("on observations that are all discrete", _scales_numbers),
    )
    obs_clip: float = setting(
        10.0,
        "normalised observations are clipped to this many standard deviations",
        gt=0,
        fixed=True,
        needs=_RUNNING,
        rare=True,
    )
    obs_raw_clip: float | None = setting(
        None,
        "raw observations are clipped to +/- this before they are normalised",
        gt=0,
        fixed=True,
        needs=_RUNNING,
        rare=True,
    )
    obs_least_std: float = setting(
        0.0,
        "lower bound on the standard deviation that normalises observations",
        ge=0,
        fixed=True,
        needs=_RUNNING,
        rare=True,
    )
    goal_offset: bool = setting(
        False,
        "give the network desired_goal - achieved_goal in the place of achieved_goal",
        fixed=True,
        needs=VECTOR_GOALS,
        rare=True,
    )

    def agent_options(self) -> dict[str, Any]:
        """The arguments that every built-in agent takes: `batch_size`, `normalize` and `seed`."""
        return {"batch_size": self.batch_size, "normalize": self._normalization(), "seed": self.seed}

    def _settled(self, agent: Any) -> dict[str, Any]:
        by_bounds = all(each.mode == "bounds" for each in _pieces(agent))
        return super()._settled(agent) | ({"normalize": "bounds"} if by_bounds else {})

    def _normalization(self) -> agents.Normalization:
        limits = self.obs_clip, self.obs_raw_clip, self.obs_least_std
        return agents.Normalization(self.normalize, *limits, self.goal_offset)


class ValueNormalization(Normalization):
    """Value normalisation."""

    normalize_values: bool | None = setting(
        None,
        "learn values in units of their own (PopArt); none does so unless your own loss depends on the rewards' units",
        fixed=True,
        needs=Needs("on this Algorithm and Model", _follows_values),
        rare=True,
    )

    def agent_options(self) -> dict[str, Any]:
        """The arguments that every built-in agent takes: `batch_size`, `normalize`, `normalize_values` and `seed`."""
        return super().agent_options() | {"normalize_values": self.normalize_values}
