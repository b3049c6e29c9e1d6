"""Losses, optimisers and target syncs."""

from parlkit.algorithms.actor_critic import ActorCriticLearner, ActorCriticStats
from parlkit.algorithms.algorithm import Algorithm
from parlkit.algorithms.ddpg import DDPG
from parlkit.algorithms.dqn import DQN
from parlkit.algorithms.qlearner import QLearner, QStats
from parlkit.algorithms.qrdqn import QRDQN
from parlkit.algorithms.sac import SAC
from parlkit.algorithms.td3 import TD3

__all__ = [
    "DDPG",
    "DQN",
    "QRDQN",
    "SAC",
    "TD3",
    "ActorCriticLearner",
    "ActorCriticStats",
    "Algorithm",
    "QLearner",
    "QStats",
]
