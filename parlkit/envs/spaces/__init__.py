"""How an env's observations and actions are laid out for a network."""
