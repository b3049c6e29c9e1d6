from .actors import experience as experience
from .aliases import train as train
from .standings import Standing as Standing
