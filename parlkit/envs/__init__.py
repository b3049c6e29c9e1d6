"""Builds envs and describes their spaces, in NumPy only. Importing it registers the built-in ids.

Recurring arguments:
    seed: The seed from which the seeds of all resets are derived.
    family: One of four disjoint sets of reset seeds: 0 for training, 1 validation, 2 test and 3 collection.
    max_steps: The length in steps at which an episode is ended if the env has not ended it, or None.
    options: How an agent reads the spaces.
    team_obs: A batch of a team's observations.
    space: The env's observation space, which must not be an image.
    bins: The number of equal slices of a number with two bounds. Any other number has 2, and a category one for each
        value.
    terminated: `terminated(achieved_goal, desired_goal, info)`, true if the episode ends there. It may be None.
    threshold: If given, the sparse reward of `Goals.within` replaces the env's `compute_reward`.
"""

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
