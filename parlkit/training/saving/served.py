"""The function that an export holds: its inputs, its outputs, and what it gives where there is no action."""

import math
from collections import Counter
from collections.abc import Callable
from typing import Any

import numpy as np
import paddle

from parlkit.agents.model_agent import ModelAgent
from parlkit.engine.tensors import numpy_dtype
from parlkit.engine.tracing.trace import Spec
from parlkit.envs.masks import MASK
from parlkit.envs.spaces.actions import choices_of
from parlkit.envs.spaces.observations import Leaf
from parlkit.envs.spaces.saved import space_to_json
from parlkit.envs.spaces.sets import SetLayout
from parlkit.errors import require

_LARGEST = float(np.finfo(np.float32).max)


def inputs_of(agent: ModelAgent, any_size: bool = False) -> dict[str, Spec]:
    """One input for each array of the observation, in its own dtype, and then the mask and the state.

    With `any_size`, the number of rows of each set is left open, as -1.
    """
    leaves = sorted(agent.spaces.observations.leaves, key=_path)
    _check_distinct([leaf.name for leaf in leaves], "observation")
    inputs: dict[str, Spec] = {leaf.name: (leaf.space.shape, leaf.space.dtype) for leaf in leaves}
    if agent.masked and not mask_leaf(agent):
        inputs["mask"] = (agent.spaces.actions.mask_size,), np.dtype(bool)
    if agent.policy.sampler:
        inputs["noise"] = (agent.spaces.act_dim,), np.dtype(np.float32)
    if agent.policy.state_size:
        inputs["state"] = (agent.policy.state_size,), np.dtype(np.float32)
    for name in _of_sets(agent) & inputs.keys() if any_size else ():
        inputs[name] = (-1, *inputs[name][0][1:]), inputs[name][1]
    return inputs


def outputs_of(agent: ModelAgent) -> list[str]:
    """The action, or each array of a nested one, and then the state."""
    names = [".".join(map(str, ("action", *path))) for path, _ in _action_parts(agent)]
    _check_distinct(names, "action")
    return [*names, "next_state"] if agent.policy.state_size else names


def signature_of(agent: ModelAgent) -> dict[str, dict[str, Any]]:
    """The space of each input and output by its name, as a config has spaces. A lone input may have `columns`."""
    leaves = agent.spaces.observations.leaves
    own = {name: {"shape": list(shape), "dtype": dtype.name} for name, (shape, dtype) in inputs_of(agent).items()}
    inputs = own | {leaf.name: space_to_json(leaf.space) for leaf in leaves}
    if len(leaves) == 1 and len(agent.input_names) == math.prod(leaves[0].space.shape):
        inputs[leaves[0].name]["columns"] = list(agent.input_names)
    outputs = [space_to_json(part) for _, part in _action_parts(agent)] + ([own["state"]] if "state" in own else [])
    return {"inputs": inputs, "outputs": dict(zip(outputs_of(agent), outputs, strict=True))}


def mask_leaf(agent: ModelAgent) -> Leaf | None:
    """The array of the observation that is the mask, if it has an entry for each of the network's outputs."""
    if not agent.spaces.shows_mask:
        return None
    fitting = (MASK,), agent.spaces.actions.mask_size
    return next((x for x in agent.spaces.observations.leaves if (x.path, math.prod(x.space.shape)) == fitting), None)


def served_function(agent: ModelAgent, names: list[str], any_size: bool = False) -> Callable[..., list[paddle.Tensor]]:
    """Where `predict` would refuse its input, the row's action is an invalid one, and its state stays as it was."""
    nesting, leaf = agent.spaces.actions.nesting, mask_leaf(agent)
    parts = _action_parts(agent)

    def policy(*tensors: paddle.Tensor) -> list[paddle.Tensor]:
        inputs = dict(zip(names, tensors, strict=True))
        if any_size:  # so that no set is an array with no rows
            inputs |= {name: _with_spare_row(inputs[name]) for name in _of_sets(agent, masked=True) & inputs.keys()}
        if leaf:
            inputs["mask"] = _rows(inputs[leaf.name]) != 0
        if picked := agent.spaces.picked:
            inputs |= _pickable(picked, inputs)
        action, state = agent.policy.in_paddle(inputs, any_size)
        valid = _valid(agent, inputs)
        outputs = []
        for path, part in parts:
            own = action
            if nesting:
                at = nesting.columns[path]
                own = action[:, at.start : at.stop].reshape([-1, *part.shape]).astype(part.dtype.name)
            outputs.append(_invalid_unless(valid, own, part))
        return outputs if state is None else [*outputs, paddle.where(valid, state, inputs["state"])]

    return policy


def _of_sets(agent: ModelAgent, masked: bool = False) -> set[str]:
    """The inputs that have a row for each entity or edge, of all sets or of those with a mask."""
    sets = [each for each in agent.spaces.sets if each.parts.mask or not masked]
    masks = ["mask", "noise", f"obs.{MASK}"] if agent.spaces.picked in sets else []
    return {*masks, *(leaf.name for each in sets for leaf in each.leaves)}


def _with_spare_row(rows: paddle.Tensor) -> paddle.Tensor:
    rows = rows.astype("float32")
    return paddle.concat([rows, rows.sum(axis=1, keepdim=True) * 0], axis=1)


def _pickable(picked: SetLayout, inputs: dict[str, paddle.Tensor]) -> dict[str, paddle.Tensor]:
    """The mask of the real, legal entities. From an empty set the action is 0."""
    if "mask" not in picked.roles:
        return {"mask": inputs["mask"].astype("float32") != 0} if "mask" in inputs else {}
    real = (inputs[picked.roles["mask"].name].astype("float32") != 0).astype("float32")
    legal = real * inputs["mask"].astype("float32") if "mask" in inputs else real
    is_first = (real * 0 + 1).cumsum(axis=1) == 1
    return {"mask": legal + (1 - real.max(axis=1, keepdim=True)) * is_first.astype("float32") > 0}


def _action_parts(agent: ModelAgent) -> list[tuple[tuple[Any, ...], Any]]:
    nesting = agent.spaces.actions.nesting
    return nesting.parts if nesting else [((), agent.spaces.action)]


def _valid(agent: ModelAgent, inputs: dict[str, paddle.Tensor]) -> paddle.Tensor:
    """(N, 1) bools. Any comparison with NaN is false."""
    checks = []
    for piece in agent.spaces.observations.pieces:
        for leaf in piece.leaves:
            if leaf.categorical:
                low, counts = (paddle.assign(np.float32(each).reshape(-1)) for each in choices_of(leaf.space))
                values = _rows(inputs[leaf.name])
                checks += [values >= low, values < low + counts]
            elif leaf.space.dtype.kind == "f":
                size = _rows(inputs[leaf.name]).abs()
                checks.append(size >= 0 if agent.encoder.clips and not piece.image_axes else size <= _LARGEST)
    if "state" in inputs:
        checks.append(inputs["state"].abs() <= _LARGEST)
    if "mask" in inputs and agent.spaces.picked:
        checks.append(inputs["mask"].astype("float32").max(axis=1, keepdim=True) > 0)
    elif "mask" in inputs:
        ends = np.cumsum(agent.spaces.choices).tolist()
        for first, end in zip([0, *ends], ends, strict=False):
            checks.append(inputs["mask"].astype("float32")[:, first:end].max(axis=1, keepdim=True) > 0)
    if not checks:  # whole numbers, of which any will do
        first = agent.spaces.observations.leaves[0]
        checks.append(_rows(inputs[first.name])[:, :1].abs() >= 0)
    passed = [check.astype("float32").min(axis=1, keepdim=True) for check in checks]
    return paddle.concat(passed, axis=1).min(axis=1, keepdim=True) > 0


def _invalid_unless(valid: paddle.Tensor, action: paddle.Tensor, space: Any) -> paddle.Tensor:
    """NaN, or the lowest number of a whole type. A type in which that could be an action becomes int64."""
    dtype = numpy_dtype(action.dtype)
    valid = valid.reshape([-1, *[1] * len(space.shape)])
    if dtype.kind == "f":
        zero = paddle.assign(np.zeros(1, np.promote_types(dtype, np.float32)))
        invalid = zero / zero  # Paddle can't save NaN as a constant
    else:
        lowest = choices_of(space)[0].min()
        dtype = dtype if dtype.kind == "i" and lowest > np.iinfo(dtype).min else np.dtype(np.int64)
        invalid = paddle.assign(np.array([np.iinfo(dtype).min], np.int64))
    return paddle.where(valid, action.astype(invalid.dtype), invalid).astype(dtype.name)


def _rows(tensor: paddle.Tensor) -> paddle.Tensor:
    shape = tensor.shape[1:]
    return tensor.astype("float32").reshape([0, -1] if -1 in shape else [-1, math.prod(shape)])


def _check_distinct(names: list[str], what: str) -> None:
    name, count = Counter(names).most_common(1)[0]
    require(count == 1, f"Two parts of the {what} would both be named {name} in an export. Rename a key of one.")


def _path(leaf: Leaf) -> list[Any]:
    return [(isinstance(key, str), key) for key in leaf.path]
