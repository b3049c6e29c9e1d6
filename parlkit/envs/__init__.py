"""Builds envs and describes their spaces, in NumPy only. Importing it registers the built-in ids."""

import gymnasium

from parlkit.envs.atari import AtariOptions
from parlkit.envs.goals import Goals
from parlkit.envs.source import EnvSource
from parlkit.envs.spaces import Spaces
from parlkit.envs.stepper import Envs, Episode

__all__ = ["AtariOptions", "EnvSource", "Envs", "Episode", "Goals", "Spaces"]

gymnasium.register("parlkit/BitFlip-v0", "parlkit.envs.bitflip:BitFlip")
