"""The recurrent cells of the ready-made models.

They apply the input's weights in `project`, which `Recurrent` calls once for all the steps of a sequence.
"""

import numpy as np
from paddle import Tensor, nn

from parlkit.models.layers import dense

_LONGEST = 32  # steps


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


CELLS = {"gru": GRUCell, "lstm": LSTMCell}
