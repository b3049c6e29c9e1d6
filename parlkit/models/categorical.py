"""A value as a categorical distribution over evenly spaced bins (Farebrother et al., 2024)."""

from typing import NamedTuple

import numpy as np
import paddle
from paddle import Tensor, nn

from parlkit.engine.tensors import assign
from parlkit.errors import require
from parlkit.models.layers import head

_UNLIKELY = 5.0  # by how much a bin beyond the old support starts below its neighbour, in logits


class Categorical(NamedTuple):
    """Distributions of values over N bins.

    Attributes:
        logits: (B, K, N) logits of K values for each of B rows.
        centres: (N,) the value of each bin, rising evenly.
    """

    logits: Tensor
    centres: Tensor

    def mean(self) -> Tensor:
        """The (B, K) values."""
        return (nn.functional.softmax(self.logits, axis=-1) * self.centres).sum(axis=-1)


class CategoricalHead(nn.Layer):
    """The last layer of a categorical value network. It maps (B, inputs) features to a `Categorical`.

    The algorithm keeps moving its bins to where the TD targets are, so it needs no range of returns.

    Args:
        inputs: The number of features.
        bins: The number N of bins.
        outputs: The number K of values for each row: 1 for a critic, or one for each action.
        dueling: Whether the logits are `V + Adv - mean_a Adv`.
        radius: The bins start from -radius to radius, in the network's units. The default suits a critic.

    Attributes:
        support: The layer that holds the bins' radius as `weight`, and their middle as `bias`. Neither is trained.
    """

    def __init__(
        self, inputs: int, bins: int = 51, outputs: int = 1, dueling: bool = False, radius: float = 30.0
    ) -> None:
        super().__init__()
        require(bins >= 8, f"A categorical value needs at least 8 bins, not {bins}. For a scalar value, give --bins 0.")
        self.bins, self.support = bins, nn.Layer()
        self.linears = nn.LayerList([head(inputs, count * bins, True) for count in [outputs] + [1] * dueling])
        for name, value in (("weight", radius), ("bias", 0.0)):
            fixed = paddle.ParamAttr(initializer=nn.initializer.Constant(value), trainable=False)
            setattr(self.support, name, self.create_parameter([1], fixed))

    def forward(self, features: Tensor) -> Categorical:
        """The distributions.

        Args:
            features: (B, inputs) the output of the last hidden layer.
        """
        logits, *shared = (linear(features) for linear in self.linears)
        logits = logits.reshape([*logits.shape[:-1], logits.shape[-1] // self.bins, self.bins])
        if shared:
            logits = shared[0].unsqueeze(-2) + logits - logits.mean(axis=-2, keepdim=True)
        steps = paddle.assign(np.linspace(-1, 1, self.bins, dtype=np.float32))
        return Categorical(logits, self.support.bias + self.support.weight * steps)

    def ends(self) -> tuple[float, float]:
        """The values of the lowest and the highest bin."""
        middle, radius = self.support.bias.item(), self.support.weight.item()
        return middle - radius, middle + radius

    def move(self, low: float, high: float) -> None:
        """Spread the bins over another range. Their logits are interpolated, so that the values hardly change.

        Args:
            low: The value of the lowest bin.
            high: The value of the highest bin.
        """
        old, new = np.linspace(*self.ends(), self.bins), np.linspace(low, high, self.bins)
        mixing = np.stack([np.interp(new, old, row) for row in np.eye(self.bins)])
        beyond = np.minimum(np.abs(new - new.clip(old[0], old[-1])) / (old[1] - old[0]), 1)
        for linear in self.linears:
            for tensor, penalty in ((linear.weight, 0.0), (linear.bias, _UNLIKELY * beyond)):
                assign(tensor, (tensor.numpy().reshape(-1, self.bins) @ mixing - penalty).reshape(tensor.shape))
        assign(self.support.weight, np.array([(high - low) / 2]))
        assign(self.support.bias, np.array([(high + low) / 2]))
