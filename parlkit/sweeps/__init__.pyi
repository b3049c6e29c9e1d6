from .settling import settle as settle
from .sweep import Standing as Standing
