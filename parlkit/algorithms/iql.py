"""Implicit Q-learning (Kostrikov, Nair and Levine, 2022), for logged data with continuous or discrete actions.

Recurring arguments:
    expectile: The expectile of Q over the logged actions that V fits. 0.5 is their mean, and near 1 their best.
    beta: The inverse temperature of the policy's weights. 0 is cloning.
    normalize_advantages: Whether A is divided by its root mean square over the batch, in the policy's weights. Then
        `beta` has no unit.
    max_weight: Upper bound on those weights.
    bound_targets: Whether Q's target is clipped to the range of `r / (1 - discount)` over all transitions so far. An
        upper expectile also counts the networks' errors as gains, and bootstrapping can compound those without end.
"""

import paddle
from paddle import Tensor
from typing_extensions import Unpack

from parlkit.algorithms import losses
from parlkit.algorithms.base.actor_critic import ActorCriticLearner, Outputs
from parlkit.algorithms.base.algorithm import require_methods
from parlkit.algorithms.base.optimizers import OptimizerOptions, read_options
from parlkit.algorithms.base.parl_batches import model_input
from parlkit.algorithms.base.qlearner import QLearner
from parlkit.algorithms.base.target_range import TargetRange
from parlkit.data import Batch
from parlkit.engine.optim.learning_rate import LearningRate
from parlkit.engine.tensors import Array
from parlkit.errors import require
from parlkit.models import Model
from parlkit.tree import Tree


class IQL(ActorCriticLearner):
    """Implicit Q-learning (Kostrikov, Nair and Levine, 2022), which never values an action that the data lacks.

        A = min(Q1'(s, a), Q2'(s, a)) - V(s)
        value loss = mean(|expectile - 1[A < 0]| * A^2)
        critic loss = sum_i mean((r + discount * V(s') - Q_i(s, a))^2)
        actor loss = mean(min(exp(beta * A), max_weight) * (pi(s) - a)^2)

    The actor's loss is the paper's log-likelihood, for a Gaussian with a fixed standard deviation.

    Args:
        model: As for TD3, without `Q1`, and `state_value(obs)` gives the (B, 1) V. That is among the critics' weights.
    """

    methods, critics = (*ActorCriticLearner.methods, "state_value"), 2
    normalizable = skips_guards = True
    _critic_outputs = ("loss", "q", "td_error", "advantage")
    _actor_loss_is_a_value = False

    def __init__(
        self,
        model: Model,
        gamma: float = 0.99,
        tau: float = 0.005,
        actor_lr: LearningRate = 3e-4,
        critic_lr: LearningRate = 3e-4,
        *,
        expectile: float = 0.7,
        beta: float = 3.0,
        normalize_advantages: bool = False,
        max_weight: float = 100.0,
        bound_targets: bool = False,
        **options: Unpack[OptimizerOptions],
    ) -> None:
        _check(expectile, beta, max_weight)
        self.expectile, self.beta, self.normalize_advantages = expectile, beta, normalize_advantages
        self.max_weight = max_weight
        (actor, critic), engine = read_options(self, options, actor_lr, critic_lr)
        super().__init__(model, gamma, tau, actor, critic, engine, seed=0)  # it draws no noise
        self._range = TargetRange() if bound_targets else None

    def critic_loss(
        self, obs: Tensor, action: Tensor, reward: Tensor, discount: Tensor, next_obs: Tensor, weight: Tensor | None
    ) -> tuple[Tensor, ...]:
        """The critic loss plus the value loss, the mean Q-value, the (B,) TD errors and the (B,) advantages."""
        with paddle.no_grad():
            target_q = paddle.minimum(*self.target_model.value(obs, action))
            target = self._clipped(losses.td_target(reward, discount, self.model.state_value(next_obs)))
        advantage = (target_q - self.model.state_value(obs)).squeeze(1)
        value_loss = losses.weighted_mean(losses.expectile_loss(advantage, self.expectile), weight)
        critic_loss, q, error = losses.critic_regression(self.model.value(obs, action), target, weight)
        return critic_loss + value_loss, q, error, advantage

    def actor_loss(self, obs: Tensor, action: Tensor, advantage: Tensor) -> Tensor:
        """The scalar squared error from the logged actions, weighted by their advantages.

        Args:
            advantage: (B,) A, in the env's units unless it is to be normalised.
        """
        weights = losses.advantage_weights(advantage, self.beta, self.normalize_advantages, self.max_weight)
        return (weights * (self.model.policy(obs) - action).square().mean(axis=1)).mean()

    def actor_inputs(self, batch: Batch, critics: Outputs) -> tuple[Tree, ...]:
        unit = 1.0 if self.normalize_advantages else self.popart.scale
        return batch.obs, batch.action, critics["advantage"] * unit

    def _values_at(self, obs: Tensor, action: Tensor) -> Tensor:
        return paddle.concat([super()._values_at(obs, action), self.model.state_value(obs)], axis=1)


class DiscreteIQL(QLearner):
    """Implicit Q-learning for discrete actions. It has one Q network, and its loss is the sum of these three:

        value loss = mean(|expectile - 1[A < 0]| * A^2),  A = Q'(s, a) - V(s)
        critic loss = mean((r + discount * V(s') - Q(s, a))^2)
        policy loss = -mean(min(exp(beta * A), max_weight) * log pi(a|s))

    An agent acts on the policy's logits as it would on Q-values.

    Args:
        model: Maps (B, ...) observations to (B, A) logits. Its `value(obs)` gives the (B, A) Q, and `state_value(obs)`
            the (B, 1) V.
    """

    methods = ("value", "state_value")
    normalizable = True

    def __init__(
        self,
        model: Model,
        gamma: float = 0.99,
        lr: LearningRate = 3e-4,
        *,
        expectile: float = 0.7,
        beta: float = 3.0,
        normalize_advantages: bool = False,
        max_weight: float = 100.0,
        bound_targets: bool = False,
        tau: float = 1.0,
        **options: Unpack[OptimizerOptions],
    ) -> None:
        _check(expectile, beta, max_weight)
        require_methods(self, model, self.methods)
        self.expectile, self.beta, self.normalize_advantages = expectile, beta, normalize_advantages
        self.max_weight = max_weight
        (optimizer,), engine = read_options(self, options, lr)
        super().__init__(model, gamma, optimizer, tau, engine)
        self._range = TargetRange() if bound_targets else None

    def loss(
        self,
        obs: Tensor,
        action: Tensor,
        reward: Tensor,
        discount: Tensor,
        next_obs: Tensor,
        next_mask: Tensor | None,
        weight: Tensor | None,
        mask: Tensor | None = None,
    ) -> Tree:
        """The sum of the three losses, the mean Q-value, the (B,) TD errors, and the `policy_loss` alone.

        Args:
            next_mask: Not used, because no next action is chosen.
        """
        with paddle.no_grad():
            target_q = losses.at_action(self.target_model.value(obs), action)
            target = self._clipped(losses.td_target(reward, discount, self.model.state_value(next_obs)))
        q, advantage = (
            losses.at_action(self.model.value(obs), action),
            target_q - self.model.state_value(obs).squeeze(1),
        )
        unit = 1.0 if self.normalize_advantages else self.value_moments[1:]
        weights = losses.advantage_weights(advantage * unit, self.beta, self.normalize_advantages, self.max_weight)
        policy_loss = weights * losses.cql_penalty(self.model(obs), action, mask)  # that is -log pi(a|s)
        each = (target - q).square() + losses.expectile_loss(advantage, self.expectile) + policy_loss
        return losses.weighted_mean(each, weight), q.mean(), target - q, {"policy_loss": policy_loss.mean()}

    def predict(self, obs: Array) -> Tensor:
        """The policy's logits as a tensor with no gradient: (B, A) for a batch, or (A,) for one observation."""
        return paddle.to_tensor(self._predict(model_input(self.model, obs)))

    def _values_at(self, obs: Tensor, action: Tensor) -> Tensor:
        return paddle.concat([self.model.value(obs), self.model.state_value(obs)], axis=1)


def _check(expectile: float, beta: float, max_weight: float) -> None:
    require(0 < expectile < 1, f"expectile must lie between 0 and 1, not {expectile}.")
    require(beta >= 0, f"beta must be zero or positive, not {beta}.")
    require(max_weight >= 1, f"max_weight must be at least 1, not {max_weight}.")
