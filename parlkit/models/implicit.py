"""The ready-made networks for implicit Q-learning, which have a state value beside their Q-values."""

from collections.abc import Sequence
from typing import Any

from paddle import Tensor, nn

from parlkit.data import ObsParts
from parlkit.models.actor_critic import ActorCritic
from parlkit.models.q import QModel


class IQLModel(ActorCritic):
    """An `ActorCritic` with two critics, and a network for V.

    Args:
        obs_dim: The number of input features, or an image's (channels, height, width). See `Spaces.obs_dim`.
        act_dim: The number of action dimensions, A.
        hidden: The width of each hidden dense layer.
        activation: "relu", "tanh", "elu", "silu" or "gelu": one for all hidden layers, or one for each.
        layer_norm: Whether a LayerNorm comes before each dense layer's activation in Q and V (Ba et al., 2016).
        conv: The convolutions for an image: "nature", "wide", "small", "board", or "auto" to choose by its size.
        obs_parts: The parts of the input, so that each image among them gets convolutions. See `Spaces.obs_parts`.
    """

    def __init__(
        self,
        obs_dim: int | Sequence[int],
        act_dim: int,
        hidden: Sequence[int] = (256, 256),
        *,
        activation: str | Sequence[str] = "relu",
        layer_norm: bool = False,
        conv: str = "auto",
        obs_parts: ObsParts | None = None,
    ) -> None:
        shared: dict[str, Any] = {
            "activation": activation,
            "layer_norm": layer_norm,
            "conv": conv,
            "obs_parts": obs_parts,
        }
        super().__init__(obs_dim, act_dim, hidden, twin=True, **shared)
        self.baseline = QModel(obs_dim, 1, hidden, **shared)

    def state_value(self, obs: Tensor) -> Tensor:
        """The (B, 1) V.

        Args:
            obs: (B, ...) preprocessed observations.
        """
        return self.baseline(obs)

    def get_critic_params(self) -> list[Tensor]:
        """The parameters of both critics and of V."""
        return super().get_critic_params() + self.baseline.parameters()

    def value_layers(self) -> dict[nn.Layer, bool]:
        return super().value_layers() | self.baseline.value_layers()


class DiscreteIQLModel(QModel):
    """Three networks: the policy, whose logits `forward` gives and whose weights are named as a `QModel`'s; Q; and V.

    Args:
        obs_dim: The number of input features, or an image's (channels, height, width). See `Spaces.obs_dim`.
        act_dim: The number of actions, A.
        hidden: The width of each hidden dense layer.
        activation: "relu", "tanh", "elu", "silu" or "gelu": one for all hidden layers, or one for each.
        layer_norm: Whether a LayerNorm comes before each dense layer's activation (Ba et al., 2016).
        conv: The convolutions for an image: "nature", "wide", "small", "board", or "auto" to choose by its size.
        obs_parts: The parts of the input, so that each image among them gets convolutions. See `Spaces.obs_parts`.
    """

    def __init__(
        self,
        obs_dim: int | Sequence[int],
        act_dim: int,
        hidden: Sequence[int] = (64, 64),
        *,
        activation: str | Sequence[str] = "relu",
        layer_norm: bool = False,
        conv: str = "auto",
        obs_parts: ObsParts | None = None,
    ) -> None:
        shared: dict[str, Any] = {
            "activation": activation,
            "layer_norm": layer_norm,
            "conv": conv,
            "obs_parts": obs_parts,
        }
        super().__init__(obs_dim, act_dim, hidden, **shared)
        self.critic = QModel(obs_dim, act_dim, hidden, dueling=True, **shared)
        self.baseline = QModel(obs_dim, 1, hidden, **shared)

    def value(self, obs: Tensor) -> Tensor:
        """The (B, A) Q-values.

        Args:
            obs: (B, ...) preprocessed observations.
        """
        return self.critic(obs)

    def state_value(self, obs: Tensor) -> Tensor:
        """The (B, 1) V.

        Args:
            obs: (B, ...) preprocessed observations.
        """
        return self.baseline(obs)

    def value_layers(self) -> dict[nn.Layer, bool]:
        return self.critic.value_layers() | self.baseline.value_layers()
