"""Proximal policy optimisation."""

from collections.abc import Sequence
from typing import Any

from paddle import Tensor

from parlkit.algorithms import losses
from parlkit.algorithms.base.distributions import probability_ratio
from parlkit.algorithms.base.on_policy import OnPolicyLearner, OnPolicyStats
from parlkit.algorithms.base.optimizers import OptimizerChoice, make_optimizers
from parlkit.data import Rollout
from parlkit.engine import Engine
from parlkit.engine.optim.learning_rate import LearningRate
from parlkit.errors import require
from parlkit.models import Model

_WIDE = 64  # numbers in an action


class PPO(OnPolicyLearner):
    """Proximal policy optimisation (Schulman et al., 2017, equation 7).

        policy loss = -mean(min(ratio * A, clip(ratio, 1 - clip_ratio, 1 + clip_ratio) * A))

    Here `ratio = pi(a|s) / pi_old(a|s)`. Its statistics also have `clip_fraction`: the ratios outside that range.

    The spread of `log(ratio)` grows as the root of the number D of an action's parts. So beyond 64 of them, the ratio
    is raised to the power `sqrt(64 / D)`, which lets each part move as far as it would among 64. The entropy
    bonus is multiplied by `64 / D`, as the policy's gradient for each part then is.

    Args:
        model: Has `policy(obs)` and `value(obs)`, as a `PolicyValue` has.
        gamma: Discount factor per env step, from 0 to 1.
        lr: The learning rate: a number, a schedule over gradient steps, or a Paddle scheduler.
        choices: `Spaces.choices`, if an action holds more than one choice.
        gae_lambda: GAE's lambda, from 0 for one-step TD errors to 1 for whole returns.
        value_coef: The weight of the value's loss.
        entropy_coef: The weight of the entropy bonus.
        normalize_advantages: Whether a rollout's advantages are standardised.
        clip_ratio: The paper's epsilon.
        epochs: Passes over a rollout.
        recompute_advantages: Whether each pass has new advantages, from the present values (Andrychowicz et al., 2021).
        batch_size: Steps in a minibatch. A remainder sits that epoch out.
        target_kl: An update ends after a gradient step whose approximate KL is above this. None for no limit.
        clip_norm: Upper bound on the global norm of the gradient, or None for no bound.
        clip_value: Upper bound on the magnitude of each element of the gradient, or None for no bound.
        optimizer: "adam", "adamw", "rmsprop" or "sgd"; or an `engine.Optimizer`, its class, or a `partial` of that.
        adam_epsilon: The constant that Adam adds to its denominator.
        seed: The random seed of the minibatches.
        engine: "auto", "compiled", "eager" or an `Engine`: what runs the losses and the policy.
    """

    def __init__(
        self,
        model: Model,
        gamma: float = 0.99,
        lr: LearningRate = 1e-3,
        *,
        choices: Sequence[int] | None = None,
        gae_lambda: float = 0.95,
        value_coef: float = 0.5,
        entropy_coef: float = 0.0,
        normalize_advantages: bool = True,
        clip_ratio: float = 0.2,
        epochs: int = 10,
        recompute_advantages: bool = True,
        batch_size: int = 64,
        target_kl: float | None = None,
        clip_norm: float | None = None,
        clip_value: float | None = None,
        optimizer: OptimizerChoice = "adam",
        adam_epsilon: float = 1e-8,
        seed: Any = None,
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
            epochs=epochs,
            recompute_advantages=recompute_advantages,
            batch_size=batch_size,
            target_kl=target_kl,
            seed=seed,
            engine=engine,
        )
        require(clip_ratio > 0, f"clip_ratio must be positive, not {clip_ratio}.")
        self.clip_ratio = clip_ratio

    def update(self, batch: Rollout) -> OnPolicyStats:  # type: ignore[override]
        self._narrowing = min(1.0, _WIDE / batch.action.shape[1])
        return super().update(batch)

    def policy_loss(self, log_prob: Tensor, old_log_prob: Tensor, advantage: Tensor) -> Any:
        ratio = probability_ratio((log_prob - old_log_prob) * self._narrowing**0.5)
        clipped = ((ratio.detach() - 1).abs() > self.clip_ratio).astype("float32")
        return -losses.clipped_surrogate(ratio, advantage, self.clip_ratio).mean(), {"clip_fraction": clipped.mean()}
