"""Env values in, env actions out: exploration, normalisation, and feeding batches to an algorithm."""

from parlkit.agents.agent import Agent
from parlkit.agents.exploration import EpsilonGreedy
from parlkit.agents.q import QAgent

__all__ = ["Agent", "EpsilonGreedy", "QAgent"]
