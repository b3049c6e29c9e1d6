"""Independent groups of settings. A recipe lists those that it obeys as its base classes, before its kind of recipe."""

from parlkit.recipes.groups.atari import Atari
from parlkit.recipes.groups.exploration import ActionNoise, EpsilonGreedy
from parlkit.recipes.groups.learning import ActorCritic, Optimizer, QLearning, Temperature, TwinDelayed
from parlkit.recipes.groups.memory import Hindsight, LoggedReplay, Replay
from parlkit.recipes.groups.network import Network, Normalization, ValueNormalization
from parlkit.recipes.groups.recurrence import Recurrence, SequenceReplay

__all__ = [
    "ActionNoise",
    "ActorCritic",
    "Atari",
    "EpsilonGreedy",
    "Hindsight",
    "LoggedReplay",
    "Network",
    "Normalization",
    "Optimizer",
    "QLearning",
    "Recurrence",
    "Replay",
    "SequenceReplay",
    "Temperature",
    "TwinDelayed",
    "ValueNormalization",
]
