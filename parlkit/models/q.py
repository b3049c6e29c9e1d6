"""The ready-made Q network."""

from collections.abc import Sequence

import paddle

from parlkit.models.blocks import dense, torso
from parlkit.models.model import Model


class QModel(Model):
    """Maps observations to (B, act_dim) Q-values, or with `quantiles` to (B, act_dim, quantiles).

    It is an MLP if `obs_dim` is a number. If that is (channels, height, width), the convolutions named
    by `conv` come first: nature, wide, small or board. `dueling` splits the output into a state value
    and advantages with mean zero (Wang et al., 2016).
    """

    def __init__(
        self,
        obs_dim: int | Sequence[int],
        act_dim: int,
        hidden: Sequence[int] = (64, 64),
        *,
        activation: str | Sequence[str] = "relu",
        dueling: bool = False,
        quantiles: int | None = None,
        conv: str = "auto",
    ) -> None:
        super().__init__()
        self.act_dim, self.quantiles = int(act_dim), quantiles
        self.takes_images = isinstance(obs_dim, Sequence)
        self.torso, width = torso(obs_dim, hidden, activation, conv)
        self.head = dense(width, self.act_dim * (quantiles or 1))
        self.value_head = dense(width, quantiles or 1) if dueling else None

    def forward(self, obs: paddle.Tensor) -> paddle.Tensor:
        if self.takes_images and obs.ndim == 3:
            return self.forward(obs.unsqueeze(0)).squeeze(0)
        features = self.torso(obs)
        q = self.head(features)
        if self.quantiles:
            q = q.reshape([*q.shape[:-1], self.act_dim, self.quantiles])
        if self.value_head is None:
            return q
        value = self.value_head(features)
        if self.quantiles:
            return value.unsqueeze(-2) + q - q.mean(axis=-2, keepdim=True)
        return value + q - q.mean(axis=-1, keepdim=True)
