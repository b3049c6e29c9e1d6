"""Losses, optimisers and target syncs."""

from parlkit.algorithms.algorithm import Algorithm
from parlkit.algorithms.dqn import DQN
from parlkit.algorithms.qlearner import QLearner, QStats
from parlkit.algorithms.qrdqn import QRDQN

__all__ = ["DQN", "QRDQN", "Algorithm", "QLearner", "QStats"]
