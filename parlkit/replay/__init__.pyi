from .frames import FrameMemory as FrameMemory
from .hindsight import HindsightMemory as HindsightMemory
from .logged import LoggedMemory as LoggedMemory
from .memory import ReplayMemory as ReplayMemory
from .priorities import Priorities as Priorities
from .rollout import RolloutBuffer as RolloutBuffer
from .sequences import SequenceMemory as SequenceMemory
