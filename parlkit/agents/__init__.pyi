from .agent import Agent as Agent
from .continuous import ContinuousAgent as ContinuousAgent
from .exploration import ActionNoise as ActionNoise
from .exploration import EpsilonGreedy as EpsilonGreedy
from .hierarchical import HierarchicalAgent as HierarchicalAgent
from .preprocessor import Normalization as Normalization
from .preprocessor import Scaling as Scaling
from .q import QAgent as QAgent
