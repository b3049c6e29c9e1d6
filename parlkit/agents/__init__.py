"""Env values in, env actions out: exploration, normalisation, and feeding batches to an algorithm."""

from parlkit.agents.agent import Agent
from parlkit.agents.continuous import ContinuousAgent
from parlkit.agents.encoder import Scaling
from parlkit.agents.exploration import ActionNoise, EpsilonGreedy
from parlkit.agents.hierarchical import HierarchicalAgent
from parlkit.agents.q import QAgent

__all__ = ["ActionNoise", "Agent", "ContinuousAgent", "EpsilonGreedy", "HierarchicalAgent", "QAgent", "Scaling"]
