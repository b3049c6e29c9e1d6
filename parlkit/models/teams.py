"""The ready-made networks for several agents: central critics, and QMIX's mixer.

Recurring arguments:
    obs: (B, features) the whole team's input, or for recurrent networks a `History` of it.
    q: (B, N) each agent's Q-value of its action.
"""

from collections.abc import Sequence

import paddle
from paddle import Tensor, nn

from parlkit.data import History, ObsParts, TeamLayout
from parlkit.models.actor_critic import Critic
from parlkit.models.blocks import torso
from parlkit.models.layers import dense
from parlkit.models.model import Model
from parlkit.models.recurrent import lay_out_state


class CentralValue(Model):
    """MAPPO's networks: a policy that is given the agent's own part of the input, and a value that is given it all.

    Args:
        actor: Has `policy(obs)`.
        critic: Maps the whole input to (B, 1) values.
        parts: The parts of the whole input.
        own: The names of those that the actor sees, in its order.
    """

    def __init__(self, actor: Model, critic: Model, parts: ObsParts, own: Sequence[str]) -> None:
        super().__init__()
        self.actor, self.critic, self.columns = actor, critic, [parts.columns(name) for name in own]

    def policy(self, obs: Tensor | History) -> Tensor | tuple[Tensor, Tensor]:
        """What the actor's `policy` gives."""
        return self.actor.policy(self._own(obs))

    def value(self, obs: Tensor | History) -> Tensor:
        """The (B, 1) state values."""
        return self.critic(obs)

    def value_layers(self) -> dict[nn.Layer, bool]:
        return self.critic.value_layers()

    def _own(self, obs: Tensor | History) -> Tensor | History:
        if isinstance(obs, History):
            return History(self._own(obs.obs), obs.state, obs.continues, obs.rows, obs.burn_in, obs.results)
        return paddle.concat([obs[:, start:stop] for start, stop in self.columns], axis=1)

    def _history_for(self, layer: nn.Layer, history: History) -> History:
        return self._own(history) if any(layer is own for own in self.actor.sublayers()) else history


class Mixer(Model):
    """QMIX's mixing network. Hypernetworks make its weights from the state, and it never falls as an agent's Q rises.

        Q_tot = elu(q @ |W1(s)| + b1(s)) @ |W2(s)| + V(s)

    Args:
        agents: The number of agents, N.
        state_dim: The number of the state's features.
        width: The width of the mixing layer. The hypernetworks' hidden layers have twice that.
        layer_norm: Whether those have a LayerNorm. It bounds the mixing weights in states unlike any that were seen.
    """

    def __init__(self, agents: int, state_dim: int, width: int = 32, layer_norm: bool = False) -> None:
        super().__init__()
        self.first, self.second, self.baseline = (
            nn.Sequential(*torso(state_dim, [2 * width], "relu", layer_norm=layer_norm)[0], dense(2 * width, outputs))
            for outputs in (agents * width, width, 1)
        )
        self.bias = dense(state_dim, width)

    def forward(self, q: Tensor, state: Tensor) -> Tensor:
        """The team's (B, 1) value.

        Args:
            state: (B, state_dim) the state's features.
        """
        first = self.first(state).abs().reshape([q.shape[0], q.shape[1], -1])
        hidden = nn.functional.elu((q.unsqueeze(2) * first).sum(axis=1) + self.bias(state))
        return (hidden * self.second(state).abs()).sum(axis=1, keepdim=True) + self.baseline(state)

    def value_layers(self) -> dict[nn.Layer, bool]:
        return {self.second[-1]: False, self.baseline[-1]: True}


class SumMixer(Model):
    """VDN's mixing (Sunehag et al., 2018): `Q_tot = |w| * sum(q) + b`. Value normalisation needs those two numbers."""

    def __init__(self) -> None:
        super().__init__()
        self.weight, self.bias = (
            self.create_parameter([1], default_initializer=nn.initializer.Constant(x)) for x in (1, 0)
        )

    def forward(self, q: Tensor, state: Tensor) -> Tensor:
        """The team's (B, 1) value.

        Args:
            state: Not used.
        """
        return self.weight.abs() * q.sum(axis=1, keepdim=True) + self.bias

    def value_layers(self) -> dict[nn.Layer, bool]:
        return {self: True}


class TeamModel(Model):
    """One policy network for each group of agents. Its input is the team's features, as `layout` has them.

    Args:
        policies: Each group's network. It is given only one agent's own features in each row.
    """

    def __init__(self, policies: Sequence[Model], layout: TeamLayout) -> None:
        super().__init__()
        self.policies, self.layout = nn.LayerList(policies), layout
        self.lay_out_states()

    def lay_out_states(self) -> None:
        """Have each recurrent network count its state's columns from its own first."""
        self.state_sizes = [lay_out_state(policy) for policy in self.policies]

    def own(self, obs: Tensor | History, group: int) -> Tensor | History:
        """(B * n, features): the inputs of a group's network, with row `b * n + k` for its agent k.

        Args:
            group: The group's index.
        """
        (start, stop), (count, width, *_) = self.layout.obs_columns[group], self.layout.groups[group]
        if not isinstance(obs, History):
            return obs[:, start:stop].reshape([-1, width])
        sizes = [self.state_sizes[at] * self.layout.groups[at].count for at in range(group + 1)]
        state = obs.state[:, sum(sizes[:-1]) : sum(sizes)].reshape([-1, self.state_sizes[group]])
        continues = obs.continues.tile([1, 1, count]).reshape([obs.length, -1, 1])
        rows = (obs.rows.unsqueeze(1) * count + paddle.arange(count)).reshape([-1])
        return History(obs.obs[:, start:stop].reshape([-1, width]), state, continues, rows, obs.burn_in, obs.results)

    def shared(self, obs: Tensor | History) -> tuple[Tensor, Tensor, list[Tensor]]:
        """The (B, S) state; (B, N) 1 for the agents that are alive; and each group's (B * n, A) legal actions."""
        layout = self.layout
        first = layout.obs_columns[-1][1]
        if isinstance(obs, History):
            rest = paddle.gather(obs.obs[obs.burn_in * obs.continues.shape[1] :, first:], obs.rows)
        else:
            rest = obs[:, first:]
        state, alive, *masks = rest.split([layout.state_dim, layout.agents, *layout.action_widths], axis=1)
        legal = [masks[at].reshape([-1, group.act_dim]) > 0.5 for at, group in enumerate(layout.groups)]
        return state, alive, legal


class TeamQ(TeamModel):
    """QMIX's networks.

    Args:
        policies: Each group's Q network, which maps an agent's own features to (B, A) values.
        mixer: Maps the agents' (B, N) values and the state to the team's (B, 1) value.
    """

    def __init__(self, policies: Sequence[Model], layout: TeamLayout, mixer: Model) -> None:
        super().__init__(policies, layout)
        self.mixer = mixer

    def forward(self, obs: Tensor | History) -> list[Tensor]:
        """Each group's (B * n, A) Q-values."""
        return [policy(self.own(obs, group)) for group, policy in enumerate(self.policies)]

    def value_layers(self) -> dict[nn.Layer, bool]:
        return self.mixer.value_layers()


class TeamActorCritic(TeamModel):
    """MADDPG's networks. An agent's critic sees the state, its own features and every agent's action.

    Args:
        policies: Each group's actor. Its `forward` gives (B, A) logits, or its `policy` (B, A) actions in [-1, 1].
        hidden: The width of each of a critic's hidden layers.
        activation: "relu", "tanh", "elu", "silu" or "gelu": one for all those layers, or one for each.
        layer_norm: Whether a LayerNorm comes before each of their activations (Ba et al., 2016).
    """

    def __init__(
        self,
        policies: Sequence[Model],
        layout: TeamLayout,
        hidden: Sequence[int] = (64, 64),
        activation: str | Sequence[str] = "relu",
        layer_norm: bool = False,
    ) -> None:
        super().__init__(policies, layout)
        sizes = [(layout.state_dim + group.obs_dim, sum(layout.action_widths)) for group in layout.groups]
        self.critics = nn.LayerList([Critic(*own, hidden, activation, layer_norm=layer_norm) for own in sizes])

    def policy(self, obs: Tensor) -> list[Tensor]:
        """Each group's (B * n, A) logits or actions."""
        actors = [own if self.layout.groups[at].discrete else own.policy for at, own in enumerate(self.policies)]
        return [actor(self.own(obs, group)) for group, actor in enumerate(actors)]

    def value(self, obs: Tensor, actions: Tensor) -> Tensor:
        """(B, N) each agent's Q-value.

        Args:
            actions: (B, N, W) for each agent's critic, all the agents' actions side by side. Discrete ones are one-hot.
        """
        state, values, first = self.shared(obs)[0], [], 0
        for group, critic in enumerate(self.critics):
            count = self.layout.groups[group].count
            states = state.unsqueeze(1).expand([state.shape[0], count, state.shape[1]]).reshape([-1, state.shape[1]])
            own = actions[:, first : (first := first + count)].reshape([-1, actions.shape[2]])
            values.append(critic(paddle.concat([states, self.own(obs, group)], axis=1), own).reshape([-1, count]))
        return paddle.concat(values, axis=1)

    def get_actor_params(self) -> list[Tensor]:
        """The parameters of all the actors."""
        return self.policies.parameters()

    def get_critic_params(self) -> list[Tensor]:
        """The parameters of all the critics."""
        return self.critics.parameters()

    def value_layers(self) -> dict[nn.Layer, bool]:
        return {layer: shifts for critic in self.critics for layer, shifts in critic.value_layers().items()}
