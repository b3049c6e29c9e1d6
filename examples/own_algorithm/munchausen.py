"""Munchausen DQN (Vieillard, Pietquin and Geist, 2020): an algorithm of your own, in one file.

parlkit train examples/own_algorithm/munchausen.py:Munchausen --env CartPole-v1
"""

import paddle

from parlkit.algorithms import DQN, losses
from parlkit.recipes import DQNSettings, setting


class MunchausenDQN(DQN):
    """The target is r + alpha * clip(T log pi(a|s), -1, 0) + gamma * V(s'), where pi = softmax(Q_target / T)."""

    def __init__(self, model, temperature, alpha, **options):
        super().__init__(model, **options)
        self.temperature, self.alpha = temperature, alpha

    def soft_value(self, q, mask):
        """V = T logsumexp(Q / T), over the legal actions."""
        logits = q / self.temperature
        legal = logits if mask is None else paddle.where(mask, logits, paddle.full_like(logits, -1e30))
        return self.temperature * legal.logsumexp(axis=1)

    def loss(self, obs, action, reward, discount, next_obs, next_mask, weight, mask):
        q = losses.at_action(self.model(obs), action)
        with paddle.no_grad():
            target_q, next_q = self.target_model(obs), self.target_model(next_obs)
            bonus = self.alpha * (losses.at_action(target_q, action) - self.soft_value(target_q, mask)).clip(-1, 0)
            target = reward + bonus + discount * self.soft_value(next_q, next_mask)
        each = losses.huber(target - q, self.kappa) if self.huber else (target - q).square()
        return losses.weighted_mean(each, weight), q.mean(), target - q, {"bonus": bonus.mean()}


class Munchausen(DQNSettings):
    algorithm = "munchausen"
    temperature: float = setting(0.03, "the temperature T of the softmax policy", gt=0)
    alpha: float = setting(0.9, "the weight of the log-policy bonus", ge=0, le=1)

    def make_algorithm(self, model, spaces):
        options = self.learner_options()
        return MunchausenDQN(model, self.temperature, self.alpha, huber=self.huber, kappa=self.kappa, **options)
