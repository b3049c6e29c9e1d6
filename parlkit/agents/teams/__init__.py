"""The agents for several agents in one env."""
