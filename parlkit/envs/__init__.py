"""Builds envs and describes their spaces, in NumPy only. Importing it registers the built-in ids."""

import gymnasium

from parlkit.envs.atari import AtariOptions
from parlkit.envs.goals import Goals
from parlkit.envs.source import EnvSource
from parlkit.envs.spaces.spaces import SpaceOptions, Spaces
from parlkit.envs.stepper import Envs, Episode
from parlkit.envs.subgoals import Regions, Subgoals
from parlkit.envs.teams.roster import Group, Roster
from parlkit.envs.wrappers import SumReward

__all__ = [
    "AtariOptions",
    "EnvSource",
    "Envs",
    "Episode",
    "Goals",
    "Group",
    "Regions",
    "Roster",
    "SpaceOptions",
    "Spaces",
    "Subgoals",
    "SumReward",
]

gymnasium.register("parlkit/BitFlip-v0", "parlkit.envs.builtin.bitflip:BitFlip")
gymnasium.register("parlkit/StochasticChain-v0", "parlkit.envs.builtin.chain:StochasticChain")
gymnasium.register("parlkit/StochasticChain20-v0", "parlkit.envs.builtin.chain:StochasticChain", max_episode_steps=20)
gymnasium.register("parlkit/KeyDoor-v0", "parlkit.envs.builtin.keydoor:KeyDoor", max_episode_steps=200)
