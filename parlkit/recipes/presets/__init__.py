"""The presets that several recipes share, and the rules that fit a preset to a task and to the user's values."""
