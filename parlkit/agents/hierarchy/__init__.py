"""h-DQN's agent, its policy and its options."""
