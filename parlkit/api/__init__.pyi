from .policies import collect as collect
from .policies import compare as compare
from .policies import export as export
from .runs import plot as plot
from .runs import train as train
from .sweeps import sweep as sweep
