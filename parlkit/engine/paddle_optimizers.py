"""The state of one of Paddle's own optimisers, in a form that a checkpoint can hold.

Paddle keys it by generated parameter names, which differ in every model. Here the key is a parameter's position.
"""

import paddle
from paddle.optimizer.lr import LRScheduler

from parlkit.data import State
from parlkit.engine.optim.learning_rate import restore_scheduler, scheduler_state
from parlkit.errors import MismatchError, require


def get_paddle_state(optimizer: paddle.optimizer.Optimizer) -> State:
    """Its accumulators, such as Adam's moments, and its learning rate or its scheduler's state.

    Args:
        optimizer: any `paddle.optimizer.Optimizer` but LBFGS and those that wrap another, which raise `UsageError`.
    """
    parameters = _parameters(optimizer)
    if optimizer._accumulators_holder and not optimizer._accumulators:  # what `set_state_dict` left for the first step
        block = paddle.static.Program().global_block()
        optimizer._create_accumulators(block, [parameter for parameter in parameters if not parameter.stop_gradient])
    lr = optimizer._learning_rate
    return {
        "kind": _kind(optimizer),
        "lr": scheduler_state(lr) if isinstance(lr, LRScheduler) else float(lr),
        "shapes": [list(parameter.shape) for parameter in parameters],
        "accumulators": [
            {name: tensor.numpy() for name, tensor in _accumulators(optimizer, parameter).items()}
            for parameter in parameters
        ],
    }


def set_paddle_state(optimizer: paddle.optimizer.Optimizer, state: State) -> None:
    """Make an optimiser go on exactly as the saved one would. Another kind or Model raises `MismatchError`.

    Args:
        optimizer: built as the saved one was, over the same parameters of any copy of its Model.
        state: what `get_paddle_state` gave.
    """
    parameters, kind, lr = _parameters(optimizer), _kind(optimizer), state.get("lr")
    if (saved := state.get("kind", "Adam")) != kind:
        raise MismatchError(f"The saved optimiser is {saved}, and this one is {kind}. Use {saved}.")
    if [list(shape) for shape in state["shapes"]] != [list(parameter.shape) for parameter in parameters]:
        raise MismatchError("The saved optimiser has parameters of other shapes. Use the Model that it was saved with.")
    if isinstance(lr, dict):
        restore_scheduler(optimizer._learning_rate, lr)
    elif isinstance(optimizer._learning_rate, LRScheduler):
        raise MismatchError(
            "The saved optimiser has a fixed learning rate, and this one a scheduler. Give it a number."
        )
    else:
        optimizer.set_lr(lr)
    optimizer._accumulators_holder = {}
    for parameter, arrays in zip(parameters, state["accumulators"], strict=True):
        _restore(optimizer, parameter, arrays)


def _kind(optimizer: paddle.optimizer.Optimizer) -> str:
    return f"paddle.optimizer.{type(optimizer).__name__}"


def _parameters(optimizer: paddle.optimizer.Optimizer) -> list[paddle.Tensor]:
    require(
        not isinstance(optimizer, paddle.optimizer.LBFGS) and not hasattr(optimizer, "inner_optimizer"),
        f"parlkit can't save the state of {type(optimizer).__name__}. Use another optimiser, or override the "
        "Algorithm's get_state and set_state.",
    )
    groups = [each["params"] if isinstance(each, dict) else [each] for each in optimizer._parameter_list]
    return [parameter for group in groups for parameter in group]


def _accumulators(optimizer: paddle.optimizer.Optimizer, parameter: paddle.Tensor) -> dict[str, paddle.Tensor]:
    """Those that it has so far: Paddle makes them at a parameter's first step."""
    prefix = f"{optimizer._name}_" if optimizer._name else ""
    tables = optimizer._accumulators.items()
    return {name.removeprefix(prefix): table[parameter.name] for name, table in tables if parameter.name in table}


def _restore(optimizer: paddle.optimizer.Optimizer, parameter: paddle.Tensor, saved: State) -> None:
    if not saved:  # it had taken no step, so have Paddle start it afresh
        for table in optimizer._accumulators.values():
            table.pop(parameter.name, None)
        for name in "_already_create_accumulator", "_already_create_accumulater":  # the latter in Paddle 2.6
            getattr(optimizer, name, set()).discard(parameter.name)
    for name, array in saved.items():
        optimizer._add_accumulator(name, parameter, dtype=array.dtype.name, shape=list(array.shape)).set_value(array)
