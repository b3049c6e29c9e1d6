"""The arguments that every built-in algorithm takes for its optimisers, and the optimisers that they ask for."""

from collections.abc import Callable
from typing import TypedDict

from parlkit.engine import SGD, Adam, AdamW, Engine, Optimizer, RMSProp
from parlkit.engine.optim.learning_rate import LearningRate
from parlkit.errors import UsageError, require
from parlkit.models.plan import check_options
from parlkit.notices import warn

_BY_NAME = {"adam": Adam, "adamw": AdamW, "rmsprop": RMSProp, "sgd": SGD}
_DEFAULT_LR, _DEFAULT_EPSILON = 1e-3, 1e-8  # of the constructors


class OptimizerOptions(TypedDict, total=False):
    """The keywords that every built-in algorithm's constructor takes, as `**options`.

    Attributes:
        optimizer: "adam", which is the default, "adamw", "rmsprop" or "sgd"; or the class of an `engine.Optimizer`, a
            `partial` of one, or for a single network an instance.
        clip_norm: Upper bound on the global norm of an optimiser's gradient. By default there is none.
        clip_value: Upper bound on the magnitude of each element of the gradient. By default there is none.
        adam_epsilon: The constant that Adam adds to its denominator. The default is 1e-8.
        engine: "auto", which is the default, "compiled", "eager" or an `Engine`: what runs the losses and the policy.
    """

    optimizer: str | Callable[..., Optimizer] | Optimizer
    clip_norm: float | None
    clip_value: float | None
    adam_epsilon: float
    engine: Engine | str


def read_options(algorithm: object, options: OptimizerOptions, *lrs: LearningRate) -> tuple[list[Optimizer], Engine]:
    """An optimiser for each learning rate, and the engine."""
    check_options(algorithm, options, OptimizerOptions)
    choice, engine = options.get("optimizer", "adam"), Engine.of(options.get("engine", "auto"))
    given = {name: options.get(name) for name in ("clip_norm", "clip_value") if options.get(name) is not None}
    own_epsilon = options.get("adam_epsilon", _DEFAULT_EPSILON) != _DEFAULT_EPSILON
    if isinstance(choice, Optimizer):
        require(
            len(lrs) == 1,
            "The actor and the critics need an optimiser each. Give a name, a class or a functools.partial of one.",
        )
        is_set = dict.fromkeys(given, True) | {"adam_epsilon": own_epsilon, "lr": lrs[0] != _DEFAULT_LR}
        for name in filter(is_set.get, is_set):
            warn(f"{name} has no effect beside an optimiser that you built. Give it to that optimiser.")
        return [choice], engine
    make = _BY_NAME.get(choice.lower()) if isinstance(choice, str) else choice
    made = getattr(make, "func", make)  # the class, if it is a partial
    if not callable(make) or (isinstance(made, type) and not issubclass(made, Optimizer)):
        raise UsageError(
            f"The optimizer is one of {', '.join(_BY_NAME)}, or one of parlkit.engine's optimisers; not {choice!r}."
        )
    if own_epsilon and isinstance(made, type) and issubclass(made, Adam):
        given["epsilon"] = options["adam_epsilon"]
    elif own_epsilon:
        warn("adam_epsilon has no effect on this optimiser.")
    return [make(lr, **given) for lr in lrs], engine
