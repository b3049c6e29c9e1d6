from .agent import Agent as Agent
from .continuous import ContinuousAgent as ContinuousAgent
from .encoder import Scaling as Scaling
from .exploration import ActionNoise as ActionNoise
from .exploration import EpsilonGreedy as EpsilonGreedy
from .hierarchical import HierarchicalAgent as HierarchicalAgent
from .q import QAgent as QAgent
