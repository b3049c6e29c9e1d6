"""Policies, which choose actions and hold no episode, and the player that holds one's episodes."""
