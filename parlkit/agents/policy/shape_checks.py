"""Tries a Model on a dummy batch, so that a wrong shape is an error before any work is done."""

import re
from collections.abc import Sequence

import paddle

from parlkit.agents.policy.inputs import input_shape
from parlkit.data import History
from parlkit.engine.tensors import inference
from parlkit.envs import Spaces
from parlkit.errors import UsageError, require
from parlkit.models import Model
from parlkit.models.recurrent import lay_out_state
from parlkit.notices import warn

Shape = tuple[int | str, ...]  # it starts with the batch, a name stands for any size, and one in brackets is optional
_BATCH = 2


def check_algorithm(algorithm: object, needs: Sequence[str], wanted: str) -> None:
    """An agent takes any algorithm that can do what it asks."""
    lacks = [name for name in needs if not hasattr(algorithm, name)]
    require(not lacks, f"{wanted}, not {type(algorithm).__name__}, which has no {' or '.join(lacks)}.")


def probe(model: Model, method: str, spaces: Spaces, wanted: Sequence[Shape], with_action: bool = False) -> None:
    """Check that the method returns one tensor for each shape in `wanted`."""
    takes, got = _shapes_from(model, method, spaces, len(wanted) > 1, with_action)
    require(
        len(got) == len(wanted) and all(map(_fits, got, wanted)),
        f"{takes}, and must return {'one tensor' if len(wanted) == 1 else 'two tensors'} of shape {_text(wanted[0])}. "
        f"For a batch of {_BATCH} it returns {' and '.join(map(str, got))}.",
    )


def probe_policy_and_value(model: Model, spaces: Spaces, learns: bool) -> None:
    """Check the Model of an on-policy algorithm."""
    row, means = (_BATCH, spaces.act_dim), spaces.act_dim - sum(spaces.choices)
    takes, got = _shapes_from(model, "policy", spaces, several=True)
    kinds = " and then ".join(["logits"] * bool(spaces.choices) + ["means"] * bool(means))
    require(
        got in ([[row, (means,)], [row, (_BATCH, means)]] if means else [[row]]),
        f"{takes}, and must return the {kinds}, of shape (batch, {spaces.act_dim})"
        + f", and the log standard deviations, of shape ({means},) or (batch, {means})" * bool(means)
        + f". For a batch of {_BATCH} it returns {' and '.join(map(str, got))}.",
    )
    takes, got = _shapes_from(model, "value", spaces, several=False)
    require(got in ([(_BATCH,)], [(_BATCH, 1)]), f"{takes}, and must return (batch, 1) or (batch,), not {got[0]}.")
    require(
        not any(isinstance(layer, paddle.nn.layer.rnn.RNNBase) and layer.dropout for layer in model.sublayers()),
        "The policy which learns must be the one that acted, so a recurrent layer can't have dropout. Set it to 0.",
    )
    modal = {
        type(layer).__name__ for layer in model.sublayers() if re.search("Dropout|BatchNorm", type(layer).__name__)
    }
    if modal and learns:
        warn(
            f"{type(model).__name__} stays in evaluation mode, so that the policy which learns is the one that acted. "
            f"Its {' and '.join(sorted(modal))} will not act as in training. Remove that, or use a LayerNorm."
        )


def _shapes_from(
    model: Model, method: str, spaces: Spaces, several: bool, with_action: bool = False
) -> tuple[str, list[tuple[int, ...] | str]]:
    """What the method is given, in words, and the shapes that it returns."""
    shape, dtype = input_shape(spaces, model.takes_indices), "int64" if model.takes_indices else "float32"
    inputs = [paddle.zeros([_BATCH, *shape], dtype), *[paddle.zeros([_BATCH, spaces.act_dim])] * with_action]
    takes = f"{type(model).__name__}.{method} gets {dtype} observations of shape {_text(('batch', *shape))}"
    faults: tuple[type[Exception], ...] = ValueError, RuntimeError, TypeError
    if state_size := lay_out_state(model):
        inputs[0] = History(inputs[0], paddle.zeros([_BATCH, state_size]))
        takes += " in a History, for its Recurrent layers alone"
        faults += AttributeError, IndexError  # from taking that for a tensor
    takes += f" and actions of shape (batch, {spaces.act_dim})" * with_action
    try:
        with inference(model), paddle.no_grad():
            output = (model if method == "forward" else getattr(model, method))(*inputs)
    except faults as error:
        reason = str(error).strip().partition("\n")[0]
        could_index = not spaces.observations.numbers and not model.takes_indices
        hint = " For an Embedding, set takes_indices = True on the Model's class." * could_index
        hint += " Layers that come before a cell are its Recurrent's encoder." * bool(
            state_size and "History" in reason
        )
        raise UsageError(
            f"{takes}, and failed on them: {reason} Have it take those, sized by obs_dim and act_dim.{hint}"
        ) from error
    outputs = output if several and isinstance(output, tuple | list) else [output]
    return takes, [tuple(each.shape) if isinstance(each, paddle.Tensor) else type(each).__name__ for each in outputs]


def _fits(got: tuple[int, ...] | str, wanted: Shape) -> bool:
    if str(wanted[-1]).startswith("[") and len(got) < len(wanted):
        wanted = wanted[:-1]
    if isinstance(got, str) or len(got) != len(wanted) or got[0] != _BATCH:
        return False
    return all(isinstance(size, str) or size == real for size, real in zip(wanted, got, strict=True))


def _text(shape: Shape) -> str:
    return f"({', '.join(map(str, shape))})"
