"""The optimisers, their learning rates, and the soft update."""
