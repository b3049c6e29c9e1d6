"""Has Paddle trace its recurrent layers one time step after another, so that it can differentiate them.

Traced as they are, `nn.GRU`, `nn.LSTM` and `nn.SimpleRNN` are one opaque operation, and `nn.RNN` is a while loop.
"""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Any

import numpy as np
import paddle
import paddle.nn.functional as F
from paddle import Tensor

from parlkit.engine.tracing.patching import patched

States = list[Tensor]  # the hidden state, and an LSTM's cell state


def unrolled() -> AbstractContextManager[None]:
    """Within this block, traced recurrent layers are unrolled. Eager calls, as from other threads, are as before."""
    from paddle.nn.layer import rnn

    fused = rnn.RNNBase._cudnn_impl

    def stack(*arguments: Any) -> Any:
        return (fused if paddle.in_dynamic_mode() else _stack)(*arguments)

    return patched([(rnn.RNNBase, "_cudnn_impl", stack), (rnn, "_rnn_static_graph", _loop)])


def _loop(*arguments: object, **options: object) -> object:
    """`nn.RNN` over any cell, by the loop that Paddle runs eagerly."""
    return paddle.nn.layer.rnn._rnn_dynamic_graph(*arguments, **options)


def _stack(
    layer: paddle.nn.Layer, inputs: Tensor, initial: Sequence[Tensor], lengths: Tensor | None
) -> tuple[Tensor, object]:
    """What Paddle's fused kernel computes: every layer and direction, over the whole sequence."""
    x = inputs if layer.time_major else inputs.transpose([1, 0, 2])  # (time, batch, features)
    running = None if lengths is None else F.sequence_mask(lengths, x.shape[0], "float32").t().unsqueeze(2)
    starts = zip(*(part.unbind(0) for part in initial), strict=True)
    finals, kept = [], None
    for depth, level in enumerate(layer):
        if depth and layer.dropout and layer.training:  # the kernel draws one mask, for all its layers
            kept = F.dropout(paddle.ones_like(x), layer.dropout) if kept is None else kept
            x = x * kept
        cells = [level.cell_fw, level.cell_bw] if layer.num_directions == 2 else [level.cell]
        passes = [_pass(layer.mode, cell, x, list(next(starts)), running, bool(at)) for at, cell in enumerate(cells)]
        x = paddle.concat([out for out, _ in passes], 2) if len(passes) > 1 else passes[0][0]
        finals += [states for _, states in passes]
    final = tuple(paddle.stack(list(parts)) for parts in zip(*finals, strict=True))
    return x if layer.time_major else x.transpose([1, 0, 2]), final if len(final) > 1 else final[0]


def _pass(
    mode: str, cell: paddle.nn.Layer, x: Tensor, states: States, running: Tensor | None, backwards: bool
) -> tuple[Tensor, States]:
    """One cell over a sequence. `running` is 0 past a sequence's end, where the state is held and the output is 0."""
    step, scales = _CELLS[mode]
    scale = paddle.assign(np.repeat(np.array(scales, np.float32), cell.hidden_size))
    weight_ih, weight_hh = (paddle.transpose(weight, [1, 0]) * scale for weight in (cell.weight_ih, cell.weight_hh))
    bias_ih, bias_hh = (paddle.multiply(bias, scale) for bias in (cell.bias_ih, cell.bias_hh))
    apart = mode == "GRU"  # its reset gate scales the state's bias
    from_inputs = (paddle.matmul(x, weight_ih) + (bias_ih if apart else bias_ih + bias_hh)).unbind(0)
    masks = None if running is None else running.unbind(0)
    outputs = {}
    for time in range(len(from_inputs))[:: -1 if backwards else 1]:
        from_state = paddle.matmul(states[0], weight_hh)
        new = step(from_inputs[time], from_state + bias_hh if apart else from_state, states)
        if masks is None:
            outputs[time], states = new[0], new
        else:
            outputs[time] = new[0] * masks[time]
            states = [now * masks[time] + old * (1 - masks[time]) for now, old in zip(new, states, strict=True)]
    return paddle.stack([outputs[time] for time in sorted(outputs)]), states


def _sigmoid(tanh_of_half: Tensor) -> Tensor:
    """sigmoid(x) = (1 + tanh(x / 2)) / 2. With the half folded into the weights, one tanh serves all the gates."""
    return paddle.scale(tanh_of_half, 0.5, 0.5)


def _lstm(from_input: Tensor, from_state: Tensor, states: States) -> States:
    admit, keep, candidate, emit = (from_state + from_input).tanh().split(4, 1)
    memory = _sigmoid(keep) * states[1] + _sigmoid(admit) * candidate
    return [_sigmoid(emit) * memory.tanh(), memory]


def _gru(from_input: Tensor, from_state: Tensor, states: States) -> States:
    sizes = [2 * states[0].shape[1], states[0].shape[1]]
    (input_gates, input_part), (state_gates, state_part) = from_input.split(sizes, 1), from_state.split(sizes, 1)
    reset, update = _sigmoid((input_gates + state_gates).tanh()).split(2, 1)
    candidate = (input_part + reset * state_part).tanh()
    return [(states[0] - candidate) * update + candidate]


# Each kind's step, and the factor that is folded into the weights of each of its gates.
_CELLS: dict[str, tuple[Callable[[Tensor, Tensor, States], States], list[float]]] = {
    "LSTM": (_lstm, [0.5, 0.5, 1, 0.5]),
    "GRU": (_gru, [0.5, 0.5, 1]),
    "RNN_TANH": (lambda from_input, from_state, _: [(from_state + from_input).tanh()], [1]),
    "RNN_RELU": (lambda from_input, from_state, _: [F.relu(from_state + from_input)], [1]),
}
