"""Shows an env of several agents as one env, and sorts its agents into groups."""
