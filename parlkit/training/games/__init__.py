"""Turn-based games and competing teams: opponents, self-play, matches and ratings."""
