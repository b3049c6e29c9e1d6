"""The ready-made networks for continuous actions."""

from collections.abc import Sequence

import paddle
from paddle import Tensor, nn

from parlkit.errors import require
from parlkit.models.blocks import dense, stem, torso
from parlkit.models.model import Model

_LOG_STD_RANGE = (-20.0, 2.0)


class ActorCritic(Model):
    """An actor and one or two critics, which share no weights, behind PARL's method names.

    `policy` gives (B, act_dim) actions in [-1, 1], or with `gaussian` the mean and log deviation of a
    Gaussian that is yet to be squashed. `value` gives (B, 1), or with `twin` two of those. The action
    enters a critic's first dense layer.
    """

    def __init__(
        self,
        obs_dim: int | Sequence[int],
        act_dim: int,
        hidden: Sequence[int] = (256, 256),
        *,
        activation: str | Sequence[str] = "relu",
        twin: bool = False,
        gaussian: bool = False,
        conv: str = "auto",
    ) -> None:
        super().__init__()
        require(act_dim >= 1, f"act_dim must be at least 1, not {act_dim}.")
        self.actor = _Actor(obs_dim, int(act_dim), hidden, activation, conv, gaussian)
        self.critics = nn.LayerList([Critic(obs_dim, int(act_dim), hidden, activation, conv) for _ in range(1 + twin)])

    def forward(self, obs: Tensor) -> Tensor | tuple[Tensor, Tensor]:
        return self.actor(obs)

    def policy(self, obs: Tensor) -> Tensor | tuple[Tensor, Tensor]:
        return self.actor(obs)

    def value(self, obs: Tensor, action: Tensor) -> Tensor | tuple[Tensor, ...]:
        values = tuple(critic(obs, action) for critic in self.critics)
        return values if len(values) > 1 else values[0]

    def Q1(self, obs: Tensor, action: Tensor) -> Tensor:
        return self.critics[0](obs, action)

    def get_actor_params(self) -> list[Tensor]:
        return self.actor.parameters()

    def get_critic_params(self) -> list[Tensor]:
        return self.critics.parameters()


class Actor(Model):
    """An `ActorCritic`'s deterministic actor on its own, for cloning. Its weights have the same names."""

    def __init__(
        self,
        obs_dim: int | Sequence[int],
        act_dim: int,
        hidden: Sequence[int] = (256, 256),
        *,
        activation: str | Sequence[str] = "relu",
        conv: str = "auto",
    ) -> None:
        super().__init__()
        self.actor = _Actor(obs_dim, int(act_dim), hidden, activation, conv, gaussian=False)

    def forward(self, obs: Tensor) -> Tensor:
        return self.actor(obs)

    policy = forward


class _Actor(nn.Layer):
    def __init__(
        self,
        obs_dim: int | Sequence[int],
        act_dim: int,
        hidden: Sequence[int],
        activation: str | Sequence[str],
        conv: str,
        gaussian: bool,
    ) -> None:
        super().__init__()
        self.torso, width = torso(obs_dim, hidden, activation, conv)
        self.head = dense(width, act_dim)
        self.log_std_head = dense(width, act_dim) if gaussian else None

    def forward(self, obs: Tensor) -> Tensor | tuple[Tensor, Tensor]:
        features = self.torso(obs)
        if self.log_std_head is None:
            return self.head(features).tanh()
        return self.head(features), self.log_std_head(features).clip(*_LOG_STD_RANGE)


class Critic(Model):
    def __init__(
        self,
        obs_dim: int | Sequence[int],
        act_dim: int,
        hidden: Sequence[int],
        activation: str | Sequence[str] = "relu",
        conv: str = "auto",
        outputs: int = 1,
    ) -> None:
        super().__init__()
        layers, features = stem(obs_dim, conv)
        self.stem = nn.Sequential(*layers)
        self.torso, width = torso(features + act_dim, hidden, activation)
        self.head = dense(width, outputs)

    def forward(self, obs: Tensor, action: Tensor) -> Tensor:
        return self.head(self.torso(paddle.concat([self.stem(obs), action], axis=-1)))
