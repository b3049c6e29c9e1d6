"""Makes the optimisers that an algorithm's `optimizer` argument asks for."""

from collections.abc import Callable
from typing import Any

from parlkit.engine import SGD, Adam, AdamW, Optimizer, RMSProp
from parlkit.engine.optim.learning_rate import LearningRate
from parlkit.errors import require
from parlkit.notices import warn

OptimizerChoice = str | Callable[..., Optimizer] | Optimizer
_BY_NAME = {"adam": Adam, "adamw": AdamW, "rmsprop": RMSProp, "sgd": SGD}
_DEFAULT_LR, _DEFAULT_EPSILON = 1e-3, 1e-8  # of the constructors


def make_optimizers(
    choice: OptimizerChoice, *lrs: LearningRate, clip_norm: float | None, clip_value: float | None, adam_epsilon: float
) -> list[Optimizer]:
    """One for each learning rate."""
    given = {"clip_norm": clip_norm, "clip_value": clip_value}
    given = {name: value for name, value in given.items() if value is not None}
    own_epsilon = adam_epsilon != _DEFAULT_EPSILON
    if isinstance(choice, Optimizer):
        require(
            len(lrs) == 1,
            "The actor and the critics need an optimiser each. Give a name, a class or a functools.partial of one.",
        )
        for name in [*given, *["adam_epsilon"] * own_epsilon, *["lr"] * (lrs[0] != _DEFAULT_LR)]:
            warn(f"{name} has no effect beside an optimiser that you built. Give it to that optimiser.")
        return [choice]
    make: Any = _BY_NAME.get(choice.lower()) if isinstance(choice, str) else choice
    made = getattr(make, "func", make)  # the class, if it is a partial
    require(
        callable(make) and (not isinstance(made, type) or issubclass(made, Optimizer)),
        f"The optimizer is one of {', '.join(_BY_NAME)}, or one of parlkit.engine's optimisers; not {choice!r}.",
    )
    if own_epsilon and isinstance(made, type) and issubclass(made, Adam):
        given["epsilon"] = adam_epsilon
    elif own_epsilon:
        warn("adam_epsilon has no effect on this optimiser.")
    return [make(lr, **given) for lr in lrs]
