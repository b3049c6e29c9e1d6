"""Plans the trials of a sweep, and runs them."""

from parlkit.training.logs.standings import Standing

__all__ = ["Standing"]
