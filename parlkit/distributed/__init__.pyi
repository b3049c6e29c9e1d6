from .actors import experience as experience
