"""Has Paddle trace its recurrent layers one time step after another, so that it can differentiate them.

Traced as they are, `nn.GRU`, `nn.LSTM` and `nn.SimpleRNN` are one opaque operation, and `nn.RNN` is a while loop.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import paddle
import paddle.nn.functional as F
from paddle import Tensor

States = list[Tensor]  # the hidden state, and an LSTM's cell state


@contextmanager
def unrolled() -> Iterator[None]:
    """Within this block, traced recurrent layers are unrolled. Eager calls, as from other threads, are as before."""
    from paddle.nn.layer import rnn

    fused = rnn.RNNBase._cudnn_impl

    def stack(*arguments: Any) -> Any:
        return (fused if paddle.in_dynamic_mode() else _stack)(*arguments)

    with ExitStack() as undo:
        for owner, name, other in (rnn.RNNBase, "_cudnn_impl", stack), (rnn, "_rnn_static_graph", _loop):
            undo.callback(setattr, owner, name, getattr(owner, name))
            setattr(owner, name, other)
        yield


def _loop(*arguments: Any, **options: Any) -> Any:
    """`nn.RNN` over any cell, by the loop that Paddle runs eagerly."""
    return paddle.nn.layer.rnn._rnn_dynamic_graph(*arguments, **options)


def _stack(layer: Any, inputs: Tensor, initial: Sequence[Tensor], lengths: Tensor | None) -> tuple[Tensor, Any]:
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
    mode: str, cell: Any, x: Tensor, states: States, running: Tensor | None, backwards: bool
) -> tuple[Tensor, States]:
    """One cell over a sequence. `running` is 0 past a sequence's end, where the state is held and the output is 0."""
    # The inputs' share of the gates is one product for all time steps. A GRU's reset gate scales the other bias.
    bias = cell.bias_ih if mode == "GRU" else paddle.add(cell.bias_ih, cell.bias_hh)
    from_inputs = paddle.add(paddle.matmul(x, cell.weight_ih, transpose_y=True), bias).unbind(0)
    weight = paddle.transpose(cell.weight_hh, [1, 0])
    masks = None if running is None else running.unbind(0)
    outputs = {}
    for time in range(len(from_inputs))[:: -1 if backwards else 1]:
        from_state = paddle.matmul(states[0], weight)
        new = _STEPS[mode](
            from_inputs[time], paddle.add(from_state, cell.bias_hh) if mode == "GRU" else from_state, states
        )
        if masks is None:
            outputs[time], states = new[0], new
        else:
            outputs[time] = new[0] * masks[time]
            states = [now * masks[time] + old * (1 - masks[time]) for now, old in zip(new, states, strict=True)]
    return paddle.stack([outputs[time] for time in sorted(outputs)]), states


def _lstm(from_input: Tensor, from_state: Tensor, states: States) -> States:
    admit, keep, candidate, emit = (from_input + from_state).split(4, 1)
    memory = F.sigmoid(keep) * states[1] + F.sigmoid(admit) * candidate.tanh()
    return [F.sigmoid(emit) * memory.tanh(), memory]


def _gru(from_input: Tensor, from_state: Tensor, states: States) -> States:
    sizes = [2 * states[0].shape[1], states[0].shape[1]]
    (input_gates, input_part), (state_gates, state_part) = from_input.split(sizes, 1), from_state.split(sizes, 1)
    reset, update = F.sigmoid(input_gates + state_gates).split(2, 1)
    candidate = (input_part + reset * state_part).tanh()
    return [(states[0] - candidate) * update + candidate]


_STEPS: dict[str, Callable[[Tensor, Tensor, States], States]] = {
    "LSTM": _lstm,
    "GRU": _gru,
    "RNN_TANH": lambda from_input, from_state, _: [(from_input + from_state).tanh()],
    "RNN_RELU": lambda from_input, from_state, _: [F.relu(from_input + from_state)],
}
