"""The ready-made Q network."""

from collections.abc import Sequence

import paddle
from typing_extensions import Unpack

from parlkit.engine.optim.flat import pack
from parlkit.errors import require
from parlkit.models.categorical import Categorical, CategoricalHead
from parlkit.models.layers import head
from parlkit.models.model import Model
from parlkit.models.plan import RecurrentOptions, plan_of
from parlkit.models.sets import WIDTH


class QModel(Model):
    """A Q network: an MLP, after convolutions if the observation is an image.

    Args:
        dueling: Whether the output is `V(s) + Adv(s, a) - mean_a Adv(s, a)` (Wang et al., 2016).
        quantiles: The number N of quantiles for each action, or None for plain Q-values.
        bins: The number of bins of categorical Q-values, or 0 for scalar ones.
        **options: See `RecurrentOptions`.
    """

    def __init__(
        self,
        obs_dim: int | Sequence[int],
        act_dim: int,
        hidden: Sequence[int] = (64, 64),
        *,
        dueling: bool = False,
        layer_norm: bool = False,
        quantiles: int | None = None,
        bins: int = 0,
        **options: Unpack[RecurrentOptions],
    ) -> None:
        super().__init__()
        plan = plan_of(self, obs_dim, act_dim, hidden, options, RecurrentOptions)
        self.act_dim, self.quantiles = int(act_dim), quantiles
        self.takes_images = isinstance(obs_dim, Sequence) and not plan.recurrent
        self.core, plan = plan.core()
        self.picks = plan.picks
        self.torso: paddle.nn.Layer
        self.torso, width = plan.picker(layer_norm) if self.picks else plan.torso(layer_norm)
        if bins:
            require(not self.picks, "A Q network that picks an entity has no bins. Leave out --bins.")
            require(not quantiles, "A Q network has bins or quantiles. Leave out one of the two.")
            self.head, self.value_head = CategoricalHead(width, bins, self.act_dim, dueling, radius=5.0), None
        else:
            inputs, actions = (WIDTH, 1) if self.picks else (width, self.act_dim)
            self.head = head(inputs, actions * (quantiles or 1), layer_norm)
            self.value_head = head(width, quantiles or 1, layer_norm) if dueling else None
        pack(self.parameters())

    def forward(self, obs: paddle.Tensor) -> paddle.Tensor:
        """The (B, A) Q-values, or the (B, A, N) quantiles.

        Args:
            obs: (B, ...) preprocessed observations. For a single one, the result has no batch axis either.
        """
        if self.takes_images and obs.ndim == 3:
            return self.forward(obs.unsqueeze(0)).squeeze(0)
        features = self.torso(obs if self.core is None else self.core(obs))
        if self.picks:  # no mean is taken off its advantages, since the padding would count in that
            context, entities = features
            q = self.head(entities)
            q = q if self.value_head is None else q + self.value_head(context).unsqueeze(1)
            return q if self.quantiles else q.squeeze(2)
        q = self.head(features)
        if isinstance(q, tuple):  # a Categorical; the engine would check that class for changes at every call
            return q.mean()  # type: ignore[attr-defined]
        if self.quantiles:
            q = q.reshape([*q.shape[:-1], self.act_dim, self.quantiles])
        if self.value_head is None:
            return q
        value = self.value_head(features)
        if self.quantiles:
            return q + (value.unsqueeze(-2) - q.mean(axis=-2, keepdim=True))
        return q + (value - q.mean(axis=-1, keepdim=True))

    def distributions(self, obs: paddle.Tensor) -> Categorical:
        """With `bins`, the distributions of the (B, A) Q-values, for the loss."""
        return self.head(self.torso(obs if self.core is None else self.core(obs)))

    def value_layers(self) -> dict[paddle.nn.Layer, bool]:
        if isinstance(self.head, CategoricalHead):
            return {self.head.support: True}
        return {self.head: True} if self.value_head is None else {self.value_head: True, self.head: False}
