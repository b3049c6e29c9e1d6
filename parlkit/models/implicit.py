"""The ready-made networks for implicit Q-learning, which have a state value beside their Q-values."""

from collections.abc import Sequence

from paddle import Tensor, nn
from typing_extensions import Unpack

from parlkit.models.actor_critic import ActorCritic
from parlkit.models.plan import NetworkOptions, check_options
from parlkit.models.q import QModel


class IQLModel(ActorCritic):
    """An `ActorCritic` with two critics, and a network for V.

    Args:
        layer_norm: Whether a LayerNorm comes before each dense layer's activation in Q and V (Ba et al., 2016).
        **options: See `NetworkOptions`.
    """

    def __init__(
        self,
        obs_dim: int | Sequence[int],
        act_dim: int,
        hidden: Sequence[int] = (256, 256),
        *,
        layer_norm: bool = False,
        **options: Unpack[NetworkOptions],
    ) -> None:
        check_options(self, options, NetworkOptions)
        super().__init__(obs_dim, act_dim, hidden, twin=True, layer_norm=layer_norm, **options)
        self.baseline = QModel(obs_dim, 1, hidden, layer_norm=layer_norm, **options)

    def state_value(self, obs: Tensor) -> Tensor:
        """The (B, 1) V."""
        return self.baseline(obs)

    def get_critic_params(self) -> list[Tensor]:
        """The parameters of both critics and of V."""
        return super().get_critic_params() + self.baseline.parameters()

    def value_layers(self) -> dict[nn.Layer, bool]:
        return super().value_layers() | self.baseline.value_layers()


class DiscreteIQLModel(QModel):
    """Three networks: the policy, whose logits `forward` gives and whose weights are named as a `QModel`'s; Q; and V.

    Args:
        **options: See `NetworkOptions`.
    """

    def __init__(
        self,
        obs_dim: int | Sequence[int],
        act_dim: int,
        hidden: Sequence[int] = (64, 64),
        *,
        layer_norm: bool = False,
        **options: Unpack[NetworkOptions],
    ) -> None:
        check_options(self, options, NetworkOptions)
        super().__init__(obs_dim, act_dim, hidden, layer_norm=layer_norm, **options)
        self.critic = QModel(obs_dim, act_dim, hidden, dueling=True, layer_norm=layer_norm, **options)
        self.baseline = QModel(obs_dim, 1, hidden, layer_norm=layer_norm, **options)

    def value(self, obs: Tensor) -> Tensor:
        """The (B, A) Q-values."""
        return self.critic(obs)

    def state_value(self, obs: Tensor) -> Tensor:
        """The (B, 1) V."""
        return self.baseline(obs)

    def value_layers(self) -> dict[nn.Layer, bool]:
        return self.critic.value_layers() | self.baseline.value_layers()
