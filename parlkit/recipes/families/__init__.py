"""What a family of algorithms shares: its groups of settings, its Model, its memory and its agent."""
