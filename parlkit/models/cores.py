"""The recurrent cores of the ready-made models.

Their cells apply the input's weights in `project`, which `Recurrent` calls once for all the steps of a sequence.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from paddle import Tensor, nn

from parlkit.errors import require
from parlkit.models.blocks import ObsDim, dense, torso
from parlkit.models.recurrent import Recurrent

_LONGEST = 32  # steps


def core(
    kind: str | None, inputs: ObsDim, size: int, last_action: int, hidden: Sequence[int], activation: Any, conv: str
) -> tuple[Recurrent | None, ObsDim]:
    """Any convolutions, a dense layer like the first hidden one, and a cell. Also the input of what comes after."""
    if kind is None:
        require(not last_action, "Only a recurrent network takes the last action. Add --recurrent gru.")
        return None, inputs
    require(kind in _CELLS, f"The built-in networks take recurrent gru or lstm, not {kind}. For your own, add --model.")
    first = activation if isinstance(activation, str) else activation[:1]
    encoder, width = torso(inputs, hidden[:1] or [size], first or "relu", conv)
    width += last_action
    return Recurrent(_CELLS[kind](width, size), encoder, last_action=last_action, skip=True), width + size


class _Cell(nn.Layer):
    def __init__(self, inputs: int, size: int, gates: int) -> None:
        super().__init__()
        self.project = dense(inputs, gates * size)
        self.weight = self.create_parameter([size, gates * size], default_initializer=nn.initializer.Orthogonal())
        # The second gate keeps the state. Its units start with time scales from 2 steps up (Tallec and Ollivier, 2018).
        bias = np.zeros((gates, size), np.float32)
        bias[1] = np.linspace(0, np.log(_LONGEST), size)
        self.project.bias.set_value(bias.ravel())


class GRUCell(_Cell):
    """The gated recurrent unit (Cho et al., 2014), with the reset gate after the state's weights, as in Paddle's."""

    def __init__(self, inputs: int, size: int) -> None:
        super().__init__(inputs, size, 3)
        self.state_shape = (size,)

    def forward(self, projected: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        sizes = [2 * self.state_shape[0], self.state_shape[0]]
        (input_gates, from_input), (state_gates, from_state) = (
            projected.split(sizes, 1),
            (state @ self.weight).split(sizes, 1),
        )
        reset, keep = (input_gates + state_gates).sigmoid().split(2, 1)
        candidate = (from_input + reset * from_state).tanh()
        state = candidate + keep * (state - candidate)
        return state, state


class LSTMCell(_Cell):
    """Long short-term memory (Hochreiter and Schmidhuber, 1997), with a forget gate (Gers et al., 2000)."""

    def __init__(self, inputs: int, size: int) -> None:
        super().__init__(inputs, size, 4)
        self.state_shape = ((size,), (size,))

    def forward(self, projected: Tensor, states: tuple[Tensor, Tensor]) -> tuple[Tensor, tuple[Tensor, Tensor]]:
        size = self.state_shape[0][0]
        gates, candidate = (projected + states[0] @ self.weight).split([3 * size, size], 1)
        admit, keep, emit = gates.sigmoid().split(3, 1)
        cell = keep * states[1] + admit * candidate.tanh()
        output = emit * cell.tanh()
        return output, (output, cell)


_CELLS = {"gru": GRUCell, "lstm": LSTMCell}
