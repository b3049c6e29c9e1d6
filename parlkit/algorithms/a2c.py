"""Advantage actor-critic."""

from collections.abc import Sequence

from paddle import Tensor
from typing_extensions import Unpack

from parlkit.algorithms import losses
from parlkit.algorithms.base.on_policy import OnPolicyLearner
from parlkit.algorithms.base.optimizers import OptimizerOptions, read_options
from parlkit.engine.optim.learning_rate import LearningRate
from parlkit.models import Model
from parlkit.tree import Tree


class A2C(OnPolicyLearner):
    """Advantage actor-critic, the synchronous form of A3C (Mnih et al., 2016): one gradient step on each rollout.

    policy loss = -mean(log pi(a|s) * A)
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
        **options: Unpack[OptimizerOptions],
    ) -> None:
        (optimizer,), engine = read_options(self, options, lr)
        super().__init__(
            model,
            gamma,
            optimizer,
            choices=choices,
            gae_lambda=gae_lambda,
            value_coef=value_coef,
            entropy_coef=entropy_coef,
            normalize_advantages=normalize_advantages,
            seed=0,  # it shuffles nothing
            engine=engine,
        )

    def policy_loss(self, log_prob: Tensor, old_log_prob: Tensor, advantage: Tensor) -> Tree:
        return -losses.policy_gradient(log_prob, advantage).mean()
