"""The ready-made networks for continuous actions."""

from collections.abc import Sequence

import paddle
from paddle import Tensor, nn

from parlkit.data import ObsParts
from parlkit.errors import require
from parlkit.models.blocks import ObsDim, head, inputs_of, stem, torso
from parlkit.models.cores import core
from parlkit.models.model import Model

_LOG_STD_RANGE = (-20.0, 2.0)


class ActorCritic(Model):
    """An actor and one or two critics, with PARL's method names. The networks share no weights.

    Each is an MLP, after convolutions if the observation is an image. The action enters a critic's first dense layer.

    Args:
        obs_dim: The number of input features, or an image's (channels, height, width). See `Spaces.obs_dim`.
        act_dim: The number of action dimensions, A.
        hidden: The width of each hidden dense layer.
        activation: "relu", "tanh", "elu", "silu" or "gelu": one for all hidden layers, or one for each.
        layer_norm: Whether a LayerNorm comes before each dense layer's activation in the critics (Ba et al., 2016).
        actor_layer_norm: The same for the actor.
        twin: Whether there are two critics, as TD3 and SAC need.
        gaussian: Whether the policy is a Gaussian, as SAC needs.
        conv: The convolutions for an image: "nature", "wide", "small", "board", or "auto" to choose by its size.
        obs_parts: The parts of the input, so that each image among them gets convolutions. See `Spaces.obs_parts`.
        recurrent: "gru" or "lstm" for a dense layer and such a cell before the actor, and one that the critics
            share. `obs` is then a `History`.
        recurrent_size: The width of the cell.
        last_action: Whether the cell also gets the previous action.
    """

    def __init__(
        self,
        obs_dim: int | Sequence[int],
        act_dim: int,
        hidden: Sequence[int] = (256, 256),
        *,
        activation: str | Sequence[str] = "relu",
        layer_norm: bool = False,
        actor_layer_norm: bool = False,
        twin: bool = False,
        gaussian: bool = False,
        conv: str = "auto",
        obs_parts: ObsParts | None = None,
        recurrent: str | None = None,
        recurrent_size: int = 64,
        last_action: bool = False,
    ) -> None:
        super().__init__()
        require(act_dim >= 1, f"act_dim must be at least 1, not {act_dim}.")
        of_core = recurrent, inputs_of(obs_dim, obs_parts), recurrent_size, act_dim * last_action, hidden, activation
        (self.actor_core, inputs), (self.critic_core, _) = core(*of_core, conv), core(*of_core, conv)
        self.actor = _Actor(inputs, int(act_dim), hidden, activation, conv, gaussian, actor_layer_norm)
        critics = [Critic(inputs, int(act_dim), hidden, activation, conv, 1, layer_norm) for _ in range(1 + twin)]
        self.critics = nn.LayerList(critics)

    def forward(self, obs: Tensor) -> Tensor | tuple[Tensor, Tensor]:
        """The same as `policy`.

        Args:
            obs: (B, ...) preprocessed observations.
        """
        return self.actor(obs if self.actor_core is None else self.actor_core(obs))

    def policy(self, obs: Tensor) -> Tensor | tuple[Tensor, Tensor]:
        """The actor's output.

        Args:
            obs: (B, ...) preprocessed observations.

        Returns:
            (B, A) actions in [-1, 1]. With `gaussian`, the (B, A) mean before tanh and the (B, A) log standard
            deviation, which is clipped to [-20, 2].
        """
        return self.actor(obs if self.actor_core is None else self.actor_core(obs))

    def value(self, obs: Tensor, action: Tensor) -> Tensor | tuple[Tensor, ...]:
        """The critic's (B, 1) Q-values. With `twin`, a tuple of both critics'.

        Args:
            obs: (B, ...) preprocessed observations.
            action: (B, A) actions in [-1, 1].
        """
        features = obs if self.critic_core is None else self.critic_core(obs)
        values = tuple(critic(features, action) for critic in self.critics)
        return values if len(values) > 1 else values[0]

    def Q1(self, obs: Tensor, action: Tensor) -> Tensor:
        """The first critic's (B, 1) Q-values.

        Args:
            obs: (B, ...) preprocessed observations.
            action: (B, A) actions in [-1, 1].
        """
        return self.critics[0](obs if self.critic_core is None else self.critic_core(obs), action)

    def get_actor_params(self) -> list[Tensor]:
        """The parameters that the actor's optimiser updates."""
        return self.actor.parameters() + ([] if self.actor_core is None else self.actor_core.parameters())

    def get_critic_params(self) -> list[Tensor]:
        """The parameters that the critics' optimiser updates."""
        return self.critics.parameters() + ([] if self.critic_core is None else self.critic_core.parameters())

    def value_layers(self) -> dict[nn.Layer, bool]:
        return {critic.head: True for critic in self.critics}


class Actor(Model):
    """A deterministic actor with no critic, for behaviour cloning. Its weights are named as an `ActorCritic`'s.

    Args:
        obs_dim: The number of input features, or an image's (channels, height, width). See `Spaces.obs_dim`.
        act_dim: The number of action dimensions, A.
        hidden: The width of each hidden dense layer.
        activation: "relu", "tanh", "elu", "silu" or "gelu": one for all hidden layers, or one for each.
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
        conv: str = "auto",
        obs_parts: ObsParts | None = None,
    ) -> None:
        super().__init__()
        inputs = inputs_of(obs_dim, obs_parts)
        self.actor = _Actor(inputs, int(act_dim), hidden, activation, conv, gaussian=False)

    def forward(self, obs: Tensor) -> Tensor:
        """The same as `policy`.

        Args:
            obs: (B, ...) preprocessed observations.
        """
        return self.actor(obs)

    def policy(self, obs: Tensor) -> Tensor:
        """The (B, A) actions in [-1, 1].

        Args:
            obs: (B, ...) preprocessed observations.
        """
        return self.actor(obs)


class _Actor(nn.Layer):
    def __init__(
        self,
        obs_dim: ObsDim,
        act_dim: int,
        hidden: Sequence[int],
        activation: str | Sequence[str],
        conv: str,
        gaussian: bool,
        layer_norm: bool = False,
    ) -> None:
        super().__init__()
        self.torso, width = torso(obs_dim, hidden, activation, conv, layer_norm)
        self.head = head(width, act_dim, layer_norm)
        self.log_std_head = head(width, act_dim, layer_norm) if gaussian else None

    def forward(self, obs: Tensor) -> Tensor | tuple[Tensor, Tensor]:
        features = self.torso(obs)
        if self.log_std_head is None:
            return self.head(features).tanh()
        return self.head(features), self.log_std_head(features).clip(*_LOG_STD_RANGE)


class Critic(Model):
    def __init__(
        self,
        obs_dim: ObsDim,
        act_dim: int,
        hidden: Sequence[int],
        activation: str | Sequence[str] = "relu",
        conv: str = "auto",
        outputs: int = 1,
        layer_norm: bool = False,
    ) -> None:
        super().__init__()
        layers, features = stem(obs_dim, conv)
        self.stem = nn.Sequential(*layers)
        self.torso, width = torso(features + act_dim, hidden, activation, layer_norm=layer_norm)
        self.head = head(width, outputs, layer_norm)

    def forward(self, obs: Tensor, action: Tensor) -> Tensor:
        return self.head(self.torso(paddle.concat([self.stem(obs), action], axis=-1)))

    def value_layers(self) -> dict[nn.Layer, bool]:
        return {self.head: True}
