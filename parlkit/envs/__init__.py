"""Builds envs and describes their spaces. NumPy only."""

from parlkit.envs.atari import AtariOptions
from parlkit.envs.source import EnvSource
from parlkit.envs.spaces import Spaces
from parlkit.envs.stepper import Envs, Episode

__all__ = ["AtariOptions", "EnvSource", "Envs", "Episode", "Spaces"]
