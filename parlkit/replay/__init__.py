"""Replay memories. NumPy only."""

from parlkit.replay.frames import FrameMemory
from parlkit.replay.hindsight import HindsightMemory
from parlkit.replay.logged import LoggedMemory
from parlkit.replay.memory import ReplayMemory
from parlkit.replay.priorities import Priorities

__all__ = ["FrameMemory", "HindsightMemory", "LoggedMemory", "Priorities", "ReplayMemory"]
