from .actors import experience as experience
from .aliases import train as train
