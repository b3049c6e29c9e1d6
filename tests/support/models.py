"""Models as users write them."""

import numpy as np
import paddle
from paddle import nn

import parlkit


class Net(parlkit.Model):
    def __init__(self, obs_dim=4, act_dim=2):
        super().__init__()
        self.first, self.second = nn.Linear(obs_dim, 8), nn.Linear(8, act_dim)

    def forward(self, obs):
        return self.second(paddle.tanh(self.first(obs)))


class Branching(Net):
    def forward(self, obs):
        return super().forward(obs if obs.sum() > 0 else -obs)


class WithDropout(Net):
    def forward(self, obs):
        return self.second(nn.functional.dropout(self.first(obs), 0.3, training=self.training))


class WithBatchNorm(Net):
    def __init__(self, obs_dim=4, act_dim=2):
        super().__init__(obs_dim, act_dim)
        self.norm = nn.BatchNorm1D(8)

    def forward(self, obs):
        return self.second(self.norm(self.first(obs)))


class WithLSTM(parlkit.Model):
    """Reads the observation as a sequence of single numbers."""

    def __init__(self, obs_dim=4, act_dim=2):
        super().__init__()
        self.core, self.head = nn.LSTM(1, 8, num_layers=2, dropout=0.2), nn.Linear(8, act_dim)

    def forward(self, obs):
        return self.head(self.core(obs.unsqueeze(-1))[0][:, -1])


class WithAttention(parlkit.Model):
    """Each number of the observation is a token, which attends to those before it."""

    def __init__(self, obs_dim=4, act_dim=2):
        super().__init__()
        self.embed, self.head = nn.Linear(1, 8), nn.Linear(8, act_dim)
        self.positions = self.create_parameter([obs_dim, 8])
        self.block = nn.TransformerEncoderLayer(8, 2, 16, dropout=0.1)
        self.causal = paddle.triu(paddle.full([obs_dim, obs_dim], float("-inf")), 1)

    def forward(self, obs):
        return self.head(self.block(self.embed(obs.unsqueeze(-1)) + self.positions, self.causal)[:, -1])


class CountsItsBatch(Net):
    def forward(self, obs):
        return super().forward(obs.reshape([obs.shape[0], -1]))


class TooWide(Net):
    def __init__(self, obs_dim, act_dim):
        super().__init__(obs_dim, act_dim + 1)


class Table(parlkit.Model):
    """Its weights are its outputs: one row for each one-hot observation."""

    def __init__(self, rows):
        super().__init__()
        self.rows = self.create_parameter(np.shape(rows))
        self.rows.set_value(np.array(rows, np.float32))

    def forward(self, obs):
        return (obs @ self.rows.flatten(1)).reshape([-1, *self.rows.shape[1:]])


class Lines(parlkit.Model):
    """The action is w * obs, or a Gaussian around it with log deviation s. Critic i is a_i * obs + b_i * action."""

    def __init__(self, actor, *critics):
        super().__init__()
        self.actor, self.critic = self.create_parameter([len(actor)]), self.create_parameter([len(critics), 2])
        self.set_weights({"actor": np.array(actor), "critic": np.array(critics)})

    def policy(self, obs):
        return obs * self.actor[0] if self.actor.shape == [1] else (obs * self.actor[0], 0 * obs + self.actor[1])

    def value(self, obs, action):
        values = [obs * self.critic[i, 0] + action * self.critic[i, 1] for i in range(self.critic.shape[0])]
        return values if len(values) > 1 else values[0]

    def Q1(self, obs, action):
        return self.value(obs, action)[0]

    def get_actor_params(self):
        return [self.actor]

    def get_critic_params(self):
        return [self.critic]
