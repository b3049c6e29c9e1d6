"""The base class of every network."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Mapping

import numpy as np
import paddle

from parlkit.engine.optim.soft_update import SoftUpdate
from parlkit.engine.tensors import Array, as_array, assign
from parlkit.errors import MismatchError


class Model(paddle.nn.Layer):
    """A `paddle.nn.Layer` whose weights can be read, written and synced. Write its `forward` in plain Paddle."""

    takes_indices = False
    """Set it to get discrete observations as int64 indices below `obs_dim`, for an Embedding, and not one-hot."""

    def value_layers(self) -> dict[paddle.nn.Layer, bool]:
        """The last layers of its values, which value normalisation rescales. If it names none, they are searched for.

        Multiplying all their parameters by c > 0 must multiply every value by c. Adding b to the `bias` of those that
        map to True must add b to every value. A dueling network gives `{value_head: True, advantage_head: False}`.
        """
        return {}

    def get_weights(self) -> OrderedDict[str, np.ndarray]:
        """A copy of every parameter and persistent buffer, by its path in the model."""
        return OrderedDict((name, tensor.numpy()) for name, tensor in self.state_dict().items())

    def set_weights(self, weights: Mapping[str, Array]) -> None:
        """Take what `get_weights` gave. A mismatch is refused before anything is changed.

        Args:
            weights: an array or a tensor for each parameter and persistent buffer, by its path in the model.
        """
        if not isinstance(weights, Mapping):
            raise MismatchError(f"Weights are a dict of arrays, as get_weights gives, not {type(weights).__name__}.")
        own, arrays = self.state_dict(), {name: as_array(value) for name, value in weights.items()}
        self._check_fit(own, arrays)
        for name, tensor in own.items():
            assign(tensor, arrays[name])

    def sync_weights_to(self, target_model: Model, decay: float = 0.0) -> None:
        """Set target = decay * target + (1 - decay) * self, for parameters and buffers.

        Args:
            decay: the weight of the target's old values, from 0 to 1. With 0 the weights are copied.
        """
        if not 0 <= decay <= 1:
            raise MismatchError(f"decay must be from 0 to 1, not {decay}.")
        self.soft_update_of(target_model)(decay)

    def soft_update_of(self, target_model: Model) -> SoftUpdate:
        """`sync_weights_to`, checked once and returned as a function of `decay`, for use at every update."""
        if target_model is self or type(target_model) is not type(self):
            raise MismatchError(f"Weights sync to another {type(self).__name__}. Make one with copy.deepcopy.")
        own, theirs = _tensors(self), _tensors(target_model)
        self._check_fit(theirs, own)
        layers, their_layers = (dict(model.named_sublayers(include_self=True)) for model in (self, target_model))
        parameters = [name for name, _ in self.named_parameters() if name in own]
        places = [name.rpartition(".") for name in own if name not in parameters]
        buffers = [(layers[path]._buffers, their_layers[path]._buffers, name) for path, _, name in places]
        return SoftUpdate([own[name] for name in parameters], [theirs[name] for name in parameters], buffers)

    def _check_fit(self, own: Mapping[str, Array], given: Mapping[str, Array]) -> None:
        faults = [f"{name} is missing" for name in own if name not in given]
        faults += [f"{name} is not in the model" for name in given if name not in own]
        faults += [
            f"{name} has shape {tuple(given[name].shape)} and not {tuple(tensor.shape)}"
            for name, tensor in own.items()
            if name in given and tuple(given[name].shape) != tuple(tensor.shape)
        ]
        if faults:
            raise MismatchError(
                f"These weights don't fit {type(self).__name__}: {'; '.join(faults[:3])}. "
                "Use the same class and sizes that they came from."
            )


def _tensors(model: Model) -> dict[str, paddle.Tensor]:
    """Its parameters and buffers, but for those with no memory, such as a recurrent layer's `_dropout_state`."""
    tensors = [*model.named_parameters(), *model.named_buffers()]
    return {name: tensor for name, tensor in tensors if tensor._is_initialized()}
