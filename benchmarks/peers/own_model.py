"""A Model as a user would write it."""

from paddle import nn

import parlkit
from peers.cases import CASES


class WithDropout(parlkit.Model):
    def __init__(self, obs_dim, act_dim):
        super().__init__()
        (first, second), rate = CASES["dropout"].hidden, CASES["dropout"].dropout
        self.layers = nn.Sequential(
            *(nn.Linear(obs_dim, first), nn.ReLU(), nn.Dropout(rate)),
            *(nn.Linear(first, second), nn.ReLU(), nn.Dropout(rate)),
            nn.Linear(second, act_dim),
        )

    def forward(self, obs):
        return self.layers(obs)
