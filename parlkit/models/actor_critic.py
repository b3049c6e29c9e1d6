"""The ready-made networks for continuous actions."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import paddle
from paddle import Tensor, nn
from typing_extensions import Unpack

from parlkit.engine.optim.flat import pack
from parlkit.engine.tensors import assign
from parlkit.errors import require
from parlkit.models.blocks import ObsDim, stem, torso
from parlkit.models.categorical import Categorical, CategoricalHead
from parlkit.models.layers import head
from parlkit.models.model import Model
from parlkit.models.plan import NetworkOptions, Plan, RecurrentOptions, plan_of

_LOG_STD_RANGE = (-20.0, 2.0)
_FIRST_LOG_STD = -2.0  # with categorical critics
_MOST_ACTION_WEIGHT = 4.0


class ActorCritic(Model):
    """An actor and one or two critics, with PARL's method names. The networks share no weights.

    Each is an MLP, after convolutions if the observation is an image. The action enters a critic's first dense layer.

    Args:
        layer_norm: Whether a LayerNorm comes before each dense layer's activation in the critics (Ba et al., 2016).
        actor_layer_norm: The same for the actor.
        bins: The number of bins of categorical critics, or 0 for scalar ones. Without `layer_norm`, categorical critics
            have a batch norm before each dense layer's activation.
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
        bins: int = 0,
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
            _CategoricalCritic(plan, bins, layer_norm)
            if bins
            else Critic(plan.inputs, plan.act_dim, hidden, plan.activation, plan.conv, 1, layer_norm)
            for _ in range(2 if twin else 1)
        ]
        if bins and (log_std := self.actor.log_std_head) is not None:
            assign(log_std.bias, log_std.bias.numpy() + _FIRST_LOG_STD)
        self.critics = nn.LayerList(critics)
        self.bins = bins
        self.rescale_weights()
        pack(self.parameters())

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

    def distributions(self, obs: Tensor, action: Tensor, beside: tuple[Tensor, Tensor]) -> list[Categorical]:
        """With `bins`, each critic's distribution of the Q-value, for the critics' loss.

        Args:
            beside: The observations and actions at the other end of the same transitions. A batch norm takes its
                statistics from both together (Bhatt et al., 2024), whereas `value` uses the running ones.
        """
        if self.critic_core is not None:
            obs, beside = self.critic_core(obs), (self.critic_core(beside[0]), beside[1])
        return [critic.distribution(obs, action, beside) for critic in self.critics]

    def rescale_weights(self) -> None:
        """With `bins`, bring each normalised unit's weights back to length 1, which changes no output.

        Weights that grow would slow learning down (Lyle et al., 2024). The algorithm calls this every 10 updates.
        """
        if self.bins:
            for network in (self.actor, *self.critics):
                _rescale(network.torso)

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
        return {layer: True for critic in self.critics for layer in critic.value_layers()}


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


class _CategoricalCritic(Model):
    def __init__(self, plan: Plan, bins: int, layer_norm: bool) -> None:
        super().__init__()
        layers, features = stem(plan.inputs, plan.conv)
        self.stem, self.batch_norm = nn.Sequential(*layers), not layer_norm
        self.torso, width = torso(features + plan.act_dim, plan.hidden, plan.activation, layer_norm=True)
        self.head = CategoricalHead(width, bins)
        # Among many features, a few actions would be lost. With too much weight, the critic fits noise in their effect.
        self.action_weight = min(max(features / (3 * plan.act_dim), 1.0), _MOST_ACTION_WEIGHT)
        for index, layer in enumerate(list(self.torso)):
            if self.batch_norm and isinstance(layer, nn.LayerNorm):
                self.torso[index - 1].bias, self.torso[index] = None, _BatchNorm(layer.weight.shape[0])

    def forward(self, obs: Tensor, action: Tensor) -> Tensor:
        return self.distribution(obs, action).mean()

    def distribution(self, obs: Tensor, action: Tensor, beside: tuple[Tensor, Tensor] | None = None) -> Categorical:
        features = self._joined(obs, action)
        if beside is None or not self.batch_norm:
            return self.head(self.torso(features))
        features = paddle.concat([features, self._joined(*beside)])
        for layer in self.torso:
            features = layer(features, of_the_batch=True) if isinstance(layer, _BatchNorm) else layer(features)
        return self.head(features[: action.shape[0]])

    def _joined(self, obs: Tensor, action: Tensor) -> Tensor:
        return paddle.concat([self.stem(obs), self.action_weight * action], axis=-1)

    def value_layers(self) -> dict[nn.Layer, bool]:
        return {self.head.support: True}


class _BatchNorm(nn.BatchNorm1D):
    """Its caller says which statistics it uses, since a target network is never in training mode."""

    def forward(self, x: Tensor, of_the_batch: bool = False) -> Tensor:
        return nn.functional.batch_norm(x, self._mean, self._variance, self.weight, self.bias, of_the_batch, 0.99)


def _rescale(layers: nn.Sequential) -> None:
    for linear, norm in pairwise(layers):
        if isinstance(norm, _BatchNorm | nn.LayerNorm):
            weight = linear.weight.numpy()
            lengths = np.sqrt(np.einsum("ij,ij->j", weight, weight))
            lengths[lengths == 0] = 1
            if isinstance(norm, nn.LayerNorm):  # which only a factor on the whole layer leaves as it was
                lengths = lengths.mean()
                assign(linear.bias, linear.bias.numpy() / lengths)
            assign(linear.weight, weight / lengths)
