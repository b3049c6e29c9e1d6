"""The ready-made networks of the on-policy algorithms."""

import math
from collections.abc import Sequence

import paddle
from paddle import Tensor, nn
from typing_extensions import Unpack

from parlkit.errors import require
from parlkit.models.layers import dense
from parlkit.models.model import Model
from parlkit.models.plan import Plan, RecurrentOptions, plan_of
from parlkit.models.sets import WIDTH


class PolicyValue(Model):
    """A stochastic policy and a state value. Each is an MLP, after convolutions if the observation is an image.

    The weights start orthogonal, and the policy's last layer at a hundredth of that, so that it starts near uniform.

    Args:
        act_dim: The policy's outputs: C logits, and then D means. See `Spaces.act_dim`.
        continuous: D, which is `act_dim - sum(Spaces.choices)`.
        log_std: The log standard deviation at the start. It is learned, and doesn't depend on the state.
        squash_mean: Whether tanh keeps the means in [-1, 1], as in an `ActorCritic`.
        shared_torso: Whether the value is one more head on the policy's hidden layers.
        **options: See `RecurrentOptions`. If it is recurrent, each network has a cell.
    """

    def __init__(
        self,
        obs_dim: int | Sequence[int],
        act_dim: int,
        hidden: Sequence[int] = (64, 64),
        *,
        continuous: int = 0,
        log_std: float = -0.5,
        squash_mean: bool = False,
        layer_norm: bool = False,
        shared_torso: bool = False,
        **options: Unpack[RecurrentOptions],
    ) -> None:
        super().__init__()
        require(0 <= continuous <= act_dim, f"continuous must be from 0 to act_dim, {act_dim}, not {continuous}.")
        self.logits, self.shared_torso, self.squash_mean = int(act_dim - continuous), shared_torso, squash_mean
        options.setdefault("activation", "tanh")
        plan = plan_of(self, obs_dim, act_dim, hidden, options, RecurrentOptions)
        self.actor_core, rest = plan.core()
        self.critic_core = None if shared_torso else plan.core()[0]
        self.picks = plan.picks
        self.actor = _Network(rest, layer_norm, int(act_dim), 0.01, self.picks)
        if shared_torso:
            rest = rest._replace(inputs=self.actor.width, hidden=())
        self.critic = _Network(rest if rest.hidden else rest._replace(activation=()), layer_norm, 1, 1.0)
        initial = nn.initializer.Constant(log_std)
        self.log_std = self.create_parameter([int(continuous)], default_initializer=initial) if continuous else None

    def forward(self, obs: Tensor) -> Tensor | tuple[Tensor, Tensor]:
        """The same as `policy`."""
        return self.policy(obs)

    def policy(self, obs: Tensor) -> Tensor | tuple[Tensor, Tensor]:
        """The (B, C + D) logits and means. If D > 0, also the (D,) `log_std`."""
        return self._policy_from(self._actor_features(obs))

    def value(self, obs: Tensor) -> Tensor:
        """The (B, 1) state values."""
        if self.shared_torso:
            return self._value_from(self._actor_features(obs))
        return self.critic(obs if self.critic_core is None else self.critic_core(obs))

    def policy_and_value(self, obs: Tensor) -> tuple[Tensor | tuple[Tensor, Tensor], Tensor]:
        """Both, with one pass through any layers that they share."""
        if not self.shared_torso:
            return self.policy(obs), self.value(obs)
        features = self._actor_features(obs)
        return self._policy_from(features), self._value_from(features)

    def value_layers(self) -> dict[nn.Layer, bool]:
        return {self.critic.head: True}

    def _actor_features(self, obs: Tensor) -> Tensor:
        return self.actor.torso(obs if self.actor_core is None else self.actor_core(obs))

    def _value_from(self, features: Tensor) -> Tensor:
        return self.critic(features[0] if self.picks else features)

    def _policy_from(self, features: Tensor) -> Tensor | tuple[Tensor, Tensor]:
        if self.picks:
            return self.actor.head(features[1]).squeeze(2)
        row, count = self.actor.head(features), self.logits
        if self.log_std is None or not self.squash_mean:
            return row if self.log_std is None else (row, self.log_std)
        return paddle.concat([row[:, :count], row[:, count:].tanh()], axis=1) if count else row.tanh(), self.log_std


class _Network(nn.Layer):
    def __init__(self, plan: Plan, layer_norm: bool, outputs: int, gain: float, picks: bool = False) -> None:
        super().__init__()
        self.torso: nn.Layer
        self.torso, self.width = plan.picker(layer_norm) if picks else plan.torso(layer_norm)
        self.head = dense(WIDTH, 1) if picks else dense(self.width, outputs)
        for layer in self.sublayers():
            if isinstance(layer, nn.Linear | nn.Conv2D):
                nn.initializer.Orthogonal(gain if layer is self.head else math.sqrt(2))(layer.weight)
                nn.initializer.Constant(0.0)(layer.bias)

    def forward(self, obs: Tensor) -> Tensor:
        return self.head(self.torso(obs))
