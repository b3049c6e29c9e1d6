"""The layer that gives a Model a memory of its episode."""

from itertools import accumulate, pairwise

import paddle
from paddle import Tensor, nn

from parlkit.data import History
from parlkit.errors import UsageError, require


class Recurrent(nn.Layer):
    """Runs a cell along each episode, from a state of zeros. A Model that holds one or more of these is recurrent.

        output_t, state_t = cell([encoder(obs_t), action_(t-1)], state_(t-1))

    Such a Model's `obs` is a `History`, which it passes to this layer. The agent keeps the states.

    Args:
        cell: An `nn.GRUCell`, an `nn.LSTMCell`, or any layer that has a `state_shape` and is called as they are.
        encoder: Maps (B, ...) observations to (B, features). None if they are rows of features already.
        last_action: `act_dim`, if the cell also gets the previous action: one-hot choices, and numbers in [-1, 1].
        skip: Whether the result starts with the cell's input, so that later layers see the present step directly.
    """

    def __init__(self, cell: nn.Layer, encoder: nn.Layer | None = None, *, last_action: int = 0, skip: bool = False):
        super().__init__()
        require(
            hasattr(cell, "state_shape") and not isinstance(cell, nn.layer.rnn.RNNBase),
            f"Recurrent takes a cell with a state_shape, such as nn.GRUCell or nn.LSTMCell, not {type(cell).__name__}.",
        )
        shape = tuple(cell.state_shape)
        self._several = not isinstance(shape[0], int)
        parts = shape if self._several else (shape,)
        require(all(len(part) == 1 for part in parts), f"Each part of a cell's state must be a vector, unlike {shape}.")
        self.cell, self.encoder, self.last_action, self.skip = cell, encoder, int(last_action), skip
        self._sizes = [int(size) for (size,) in parts]
        self._columns: list[tuple[int, int]] = []  # where each part lies in the Model's state

    def forward(self, history: History) -> Tensor:
        """The cell's (B, features) outputs, one for each of the history's rows.

        Args:
            history: The `obs` that the Model was given.
        """
        if not isinstance(history, History):
            raise UsageError(
                "A Recurrent layer takes the Model's obs as it came, and not a tensor. Give it any layers that come "
                "before it as its encoder, and act through the agent."
            )
        if not self._columns:
            raise UsageError("A Recurrent layer must be part of the Model that the Algorithm is built on.")
        outputs = self._unrolled(history)[0]
        return outputs if history.rows is None else paddle.gather(outputs, history.rows)

    def _unrolled(self, history: History) -> tuple[Tensor, list[Tensor]]:
        """Its outputs after the burn-in, and its last state. The `obs` and `next_obs` of a batch share one pass."""
        done, key = history.results.setdefault(id(self), {}), (self.training, paddle.is_grad_enabled())
        if (known := done.get(key) or done.get((self.training, True))) is None:
            states = None
            if history.burn_in:
                with paddle.no_grad():
                    states = [part.detach() for part in self._steps(history, 0, history.burn_in, None)[1]]
            known = done[key] = self._steps(history, history.burn_in, history.length, states)
        return known

    def _steps(
        self, history: History, first: int, end: int, states: list[Tensor] | None
    ) -> tuple[Tensor, list[Tensor]]:
        obs, stored = history.obs, history.state
        if end - first < history.length:
            rows = slice(first * history.continues.shape[1], end * history.continues.shape[1])
            obs, stored = obs[rows], stored[rows]
        features = obs if self.encoder is None else self.encoder(obs)
        if self.last_action:
            features = paddle.concat([features, stored[:, stored.shape[1] - self.last_action :]], axis=1)
        inputs = self.cell.project(features) if hasattr(self.cell, "project") else features
        starts = self._own_parts(stored)
        if history.continues is None:
            output, states = self._step(inputs, starts)
        else:
            output, states = self._loop(inputs, starts, history.continues[first:end], states)
        return paddle.concat([features, output], axis=1) if self.skip else output, states

    def _loop(
        self, inputs: Tensor, stored: list[Tensor], continues: Tensor, states: list[Tensor] | None
    ) -> tuple[Tensor, list[Tensor]]:
        """Where a step doesn't continue the one before, its stored state takes over, and no gradient goes back."""
        length, flat = continues.shape[0], continues.reshape([-1, 1])
        resets, outputs = [(part * (1 - flat)).split(length) for part in stored], []
        for time, (now, keep) in enumerate(zip(inputs.split(length), flat.split(length), strict=True)):
            if states is None:
                states = [part[: continues.shape[1]] for part in stored]
            else:
                states = [part * keep + reset[time] for part, reset in zip(states, resets, strict=True)]
            output, states = self._step(now, states)
            outputs.append(output)
        assert states is not None
        return paddle.concat(outputs), states

    def _step(self, inputs: Tensor, states: list[Tensor]) -> tuple[Tensor, list[Tensor]]:
        output, after = self.cell(inputs, tuple(states) if self._several else states[0])
        return output, list(after) if self._several else [after]

    def _own_parts(self, state: Tensor) -> list[Tensor]:
        return [state[:, start:end] for start, end in self._columns]


def recurrent_layers(model: nn.Layer) -> list[Recurrent]:
    return [layer for layer in model.sublayers(include_self=True) if isinstance(layer, Recurrent)]


def last_action_size(model: nn.Layer) -> int:
    return max((layer.last_action for layer in recurrent_layers(model)), default=0)


def lay_out_state(model: nn.Layer) -> int:
    """Give each layer its columns in the Model's state, which ends with any last action. Returns the state's size."""
    size = 0
    for layer in recurrent_layers(model):
        edges = list(accumulate(layer._sizes, initial=size))
        layer._columns, size = list(pairwise(edges)), edges[-1]
    return size + last_action_size(model)


def cell_states(model: nn.Layer, history: History, idle_too: bool) -> Tensor:
    """The Model's state after one step, but for the action. Without `idle_too`, a layer that has not run keeps its."""
    parts = []
    for layer in recurrent_layers(model):
        own = model._history_for(layer, history) if hasattr(model, "_history_for") else history
        parts += layer._unrolled(own)[1] if idle_too or id(layer) in own.results else layer._own_parts(own.state)
    return paddle.concat(parts, axis=1)
