from .sweep import Standing as Standing
