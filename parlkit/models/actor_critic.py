"""The ready-made networks for continuous actions."""

from collections.abc import Sequence

import paddle
from paddle import Tensor, nn
from typing_extensions import Unpack

from parlkit.errors import require
from parlkit.models.blocks import ObsDim, head, stem, torso
from parlkit.models.model import Model
from parlkit.models.plan import NetworkOptions, Plan, RecurrentOptions, plan_of

_LOG_STD_RANGE = (-20.0, 2.0)


class ActorCritic(Model):
    """An actor and one or two critics, with PARL's method names. The networks share no weights.

    Each is an MLP, after convolutions if the observation is an image. The action enters a critic's first dense layer.

    Args:
        layer_norm: Whether a LayerNorm comes before each dense layer's activation in the critics (Ba et al., 2016).
        actor_layer_norm: The same for the actor.
        twin: Whether there are two critics, as TD3 and SAC need.
        gaussian: Whether the policy is a Gaussian, as SAC needs.
        **options: See `RecurrentOptions`. If it is recurrent, the actor has one cell and the critics share another.
    """

    def __init__(
        self,
        obs_dim: int | Sequence[int],
        act_dim: int,
        hidden: Sequence[int] = (256, 256),
        *,
        layer_norm: bool = False,
        actor_layer_norm: bool = False,
        twin: bool = False,
        gaussian: bool = False,
        **options: Unpack[RecurrentOptions],
    ) -> None:
        super().__init__()
        require(act_dim >= 1, f"act_dim must be at least 1, not {act_dim}.")
        plan = plan_of(self, obs_dim, act_dim, hidden, options, RecurrentOptions)
        (self.actor_core, _), (self.critic_core, plan) = plan.core(), plan.core()
        self.actor = _Actor(plan, gaussian, actor_layer_norm)
        critics = [
            Critic(plan.inputs, plan.act_dim, hidden, plan.activation, plan.conv, 1, layer_norm)
            for _ in range(2 if twin else 1)
        ]
        self.critics = nn.LayerList(critics)

    def forward(self, obs: Tensor) -> Tensor | tuple[Tensor, Tensor]:
        """The same as `policy`."""
        return self.actor(obs if self.actor_core is None else self.actor_core(obs))

    def policy(self, obs: Tensor) -> Tensor | tuple[Tensor, Tensor]:
        """The actor's output.

        Returns:
            (B, A) actions in [-1, 1]. With `gaussian`, the (B, A) mean before tanh and the (B, A) log standard
            deviation, which is clipped to [-20, 2].
        """
        return self.actor(obs if self.actor_core is None else self.actor_core(obs))

    def value(self, obs: Tensor, action: Tensor) -> Tensor | tuple[Tensor, ...]:
        """The critic's (B, 1) Q-values. With `twin`, a tuple of both critics'."""
        features = obs if self.critic_core is None else self.critic_core(obs)
        values = tuple(critic(features, action) for critic in self.critics)
        return values if len(values) > 1 else values[0]

    def Q1(self, obs: Tensor, action: Tensor) -> Tensor:
        """The first critic's (B, 1) Q-values."""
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
        **options: See `NetworkOptions`.
    """

    def __init__(
        self,
        obs_dim: int | Sequence[int],
        act_dim: int,
        hidden: Sequence[int] = (256, 256),
        **options: Unpack[NetworkOptions],
    ) -> None:
        super().__init__()
        self.actor = _Actor(plan_of(self, obs_dim, act_dim, hidden, options, NetworkOptions), gaussian=False)

    def forward(self, obs: Tensor) -> Tensor:
        """The same as `policy`."""
        return self.actor(obs)

    def policy(self, obs: Tensor) -> Tensor:
        """The (B, A) actions in [-1, 1]."""
        return self.actor(obs)


class _Actor(nn.Layer):
    def __init__(self, plan: Plan, gaussian: bool, layer_norm: bool = False) -> None:
        super().__init__()
        self.torso, width = plan.torso(layer_norm)
        self.head = head(width, plan.act_dim, layer_norm)
        self.log_std_head = head(width, plan.act_dim, layer_norm) if gaussian else None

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
