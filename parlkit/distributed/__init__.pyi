from .actors import experience as experience
from .actors import train as train
