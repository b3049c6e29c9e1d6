"""PPO with an exploration bonus by random network distillation (Burda et al., 2019).

parlkit train examples/own_algorithm/rnd.py:RND --env MountainCar-v0

The paper gives the bonus a value head of its own, and scales it by running statistics. Here it is standardised over
each rollout and added to the reward.
"""

import numpy as np

from parlkit import engine, models
from parlkit.algorithms import PPO, advantages
from parlkit.recipes import PPOSettings, setting


class CuriousPPO(PPO):
    """A predictor learns to copy a fixed random network. Its error is large in states that it has seldom seen."""

    def __init__(self, model, obs_dim, bonus, **options):
        super().__init__(model, **options)
        self.bonus = bonus
        # As attributes, both networks and the optimiser are in every checkpoint.
        self.random, self.predictor = (models.QModel(obs_dim, 32, (64, 64)) for _ in range(2))
        self.predictor_optimizer = engine.Adam(1e-3)
        self.novelty = self.engine.function(self.errors)
        self.distil = self.engine.minimize(self.predictor_loss, self.predictor.parameters(), self.predictor_optimizer)

    def errors(self, obs):
        return (self.predictor(obs) - self.random(obs).detach()).square().mean(axis=1)

    def predictor_loss(self, obs):
        return self.errors(obs).mean()

    def bonuses(self, rollout):
        """Each step earns the novelty of the state that it led to. A terminal state has none."""
        padded = np.resize(rollout.last_obs, rollout.obs.shape)  # since each shape is compiled anew
        last = self.novelty(padded)[: len(rollout.last_obs)]
        novelty = advantages.next_values(rollout, self.novelty(rollout.obs), last)
        return self.bonus * (novelty - novelty.mean()) / (novelty.std() or 1.0)

    def update(self, rollout):
        stats = super().update(rollout._replace(reward=rollout.reward + self.bonuses(rollout)))
        errors = [self.distil(rollout.obs) for _ in range(4)]
        return stats._asdict() | {"novelty": errors[0].item()}


class RND(PPOSettings):
    algorithm = "rnd"
    bonus: float = setting(0.1, "the standard deviation of the bonus, in the rewards' units", ge=0)

    def make_algorithm(self, model, spaces):
        names = "clip_ratio", "epochs", "recompute_advantages", "batch_size", "target_kl"
        options = {name: getattr(self, name) for name in names} | self.on_policy_options()
        return CuriousPPO(model, spaces.obs_dim, self.bonus, choices=spaces.choices, seed=(self.seed, 1), **options)
