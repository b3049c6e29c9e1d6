"""Advantage actor-critic."""

from collections.abc import Sequence
from typing import Any

from paddle import Tensor

from parlkit.algorithms import losses
from parlkit.algorithms.base.on_policy import OnPolicyLearner
from parlkit.algorithms.base.optimizers import OptimizerChoice, make_optimizers
from parlkit.engine import Engine
from parlkit.engine.optim.learning_rate import LearningRate
from parlkit.models import Model


class A2C(OnPolicyLearner):
    """Advantage actor-critic, the synchronous form of A3C (Mnih et al., 2016): one gradient step on each rollout.

        policy loss = -mean(log pi(a|s) * A)

    Args:
        model: Has `policy(obs)` and `value(obs)`, as a `PolicyValue` has.
        gamma: Discount factor per env step, from 0 to 1.
        lr: The learning rate: a number, a schedule over gradient steps, or a Paddle scheduler.
        choices: `Spaces.choices`, if an action holds more than one choice.
        gae_lambda: GAE's lambda, from 0 for one-step TD errors to 1 for whole returns.
        value_coef: The weight of the value's loss.
        entropy_coef: The weight of the entropy bonus.
        normalize_advantages: Whether a rollout's advantages are standardised.
        clip_norm: Upper bound on the global norm of the gradient, or None for no bound.
        clip_value: Upper bound on the magnitude of each element of the gradient, or None for no bound.
        optimizer: "adam", "adamw", "rmsprop" or "sgd"; or an `engine.Optimizer`, its class, or a `partial` of that.
        adam_epsilon: The constant that Adam adds to its denominator.
        engine: "auto", "compiled", "eager" or an `Engine`: what runs the losses and the policy.
    """

    def __init__(
        self,
        model: Model,
        gamma: float = 0.99,
        lr: LearningRate = 1e-3,
        *,
        choices: Sequence[int] | None = None,
        gae_lambda: float = 1.0,
        value_coef: float = 0.5,
        entropy_coef: float = 0.01,
        normalize_advantages: bool = False,
        clip_norm: float | None = None,
        clip_value: float | None = None,
        optimizer: OptimizerChoice = "adam",
        adam_epsilon: float = 1e-8,
        engine: Engine | str = "auto",
    ) -> None:
        (own,) = make_optimizers(optimizer, lr, clip_norm=clip_norm, clip_value=clip_value, adam_epsilon=adam_epsilon)
        super().__init__(
            model,
            gamma,
            own,
            choices=choices,
            gae_lambda=gae_lambda,
            value_coef=value_coef,
            entropy_coef=entropy_coef,
            normalize_advantages=normalize_advantages,
            seed=0,  # it shuffles nothing
            engine=engine,
        )

    def policy_loss(self, log_prob: Tensor, old_log_prob: Tensor, advantage: Tensor) -> Any:
        return -losses.policy_gradient(log_prob, advantage).mean()
