"""Losses, optimisers and target syncs."""

from parlkit.algorithms.actor_critic import ActorCriticLearner, ActorCriticStats
from parlkit.algorithms.algorithm import Algorithm
from parlkit.algorithms.cloning import BC, DiscreteBC
from parlkit.algorithms.cql import CQL
from parlkit.algorithms.ddpg import DDPG
from parlkit.algorithms.discrete_cql import DiscreteCQL
from parlkit.algorithms.dqn import DQN
from parlkit.algorithms.hdqn import HDQN
from parlkit.algorithms.qlearner import QLearner, QStats
from parlkit.algorithms.qrdqn import QRDQN
from parlkit.algorithms.sac import SAC
from parlkit.algorithms.td3 import TD3

__all__ = [
    "BC",
    "CQL",
    "DDPG",
    "DQN",
    "HDQN",
    "QRDQN",
    "SAC",
    "TD3",
    "ActorCriticLearner",
    "ActorCriticStats",
    "Algorithm",
    "DiscreteBC",
    "DiscreteCQL",
    "QLearner",
    "QStats",
]
