"""Each action layout's `to_env` and `from_env` in Paddle operations, for export."""

import math

import numpy as np
import paddle

from parlkit.envs.spaces.actions import BoxActions, DiscreteActions
from parlkit.envs.spaces.factored import FactoredActions
from parlkit.envs.spaces.sets import PickActions


def discrete_in_paddle(actions: DiscreteActions, indices: paddle.Tensor) -> paddle.Tensor:
    if isinstance(actions, PickActions):
        return indices
    return paddle.gather(paddle.assign(actions.table.astype(np.int64)), indices)


def box_in_paddle(actions: BoxActions, unit: paddle.Tensor) -> paddle.Tensor:
    space = actions.space
    radius, centre, low, high = (
        paddle.assign(np.asarray(array, np.float32).reshape(-1))
        for array in (actions.radius, actions.centre, space.low, space.high)
    )
    if actions.size < len(actions.outputs):
        unit = unit.index_select(paddle.assign(actions.outputs), axis=1)
    scaled = unit * radius + centre
    if actions.whole.any():
        whole = paddle.assign(actions.whole.astype(np.float32).reshape(-1))
        scaled = whole * (scaled + 0.5).floor() + (1 - whole) * scaled
    scaled = scaled.maximum(low).minimum(high)
    return scaled.reshape([-1, *space.shape]).astype(np.dtype(space.dtype).name)


def factored_in_paddle(actions: FactoredActions, rows: paddle.Tensor) -> paddle.Tensor:
    count, dtype = len(actions.choices), "float64" if actions.box else "int64"
    parts = [rows[:, :count].astype(dtype) + paddle.assign(actions.starts).astype(dtype)] if count else []
    parts += [box_in_paddle(actions.box, rows[:, count:])] if actions.box else []
    values = paddle.concat(parts, axis=1).index_select(paddle.assign(actions.order), axis=1)
    return values.reshape([-1, *actions.space.shape]).astype(actions.space.dtype.name)


def features_in_paddle(actions: DiscreteActions | BoxActions | FactoredActions, taken: paddle.Tensor) -> paddle.Tensor:
    """Env actions as a recurrent network gets them: each choice one-hot, and then the numbers in [-1, 1]."""
    rows = taken.reshape([-1, math.prod(actions.space.shape)]).astype("float64")
    if isinstance(actions, DiscreteActions):
        table = paddle.assign(actions.table.reshape(1, actions.size, -1).astype(np.int64))
        return (rows.astype("int64").unsqueeze(1) == table).astype("float32").min(axis=2)
    if isinstance(actions, BoxActions):
        centre, inverse = (paddle.assign(np.float32(x).reshape(-1)) for x in (actions.centre, actions.inverse_radius))
        return ((rows.astype("float32") - centre) * inverse).index_select(paddle.assign(actions.free), axis=1)
    rows, count = rows.index_select(paddle.assign(np.argsort(actions.order)), axis=1), len(actions.choices)
    parts = [
        (rows[:, index : index + 1].astype("int64") == paddle.assign(start + np.arange(size))).astype("float32")
        for index, (start, size) in enumerate(zip(actions.starts, actions.choices, strict=True))
    ]
    return paddle.concat(parts + ([features_in_paddle(actions.box, rows[:, count:])] if actions.box else []), axis=1)
