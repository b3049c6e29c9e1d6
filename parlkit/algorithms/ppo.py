"""Proximal policy optimisation."""

from collections.abc import Sequence

from paddle import Tensor
from typing_extensions import Unpack

from parlkit.algorithms import losses
from parlkit.algorithms.base.algorithm import Seed
from parlkit.algorithms.base.distributions import probability_ratio
from parlkit.algorithms.base.on_policy import OnPolicyLearner, OnPolicyStats
from parlkit.algorithms.base.optimizers import OptimizerOptions, read_options
from parlkit.data import Rollout
from parlkit.engine.optim.learning_rate import LearningRate
from parlkit.errors import require
from parlkit.models import Model
from parlkit.tree import Tree

_WIDE = 64  # numbers in an action


class PPO(OnPolicyLearner):
    """Proximal policy optimisation (Schulman et al., 2017, equation 7).

        policy loss = -mean(min(ratio * A, clip(ratio, 1 - clip_ratio, 1 + clip_ratio) * A))

    Here `ratio = pi(a|s) / pi_old(a|s)`. Its statistics also have `clip_fraction`: the ratios outside that range.

    The spread of `log(ratio)` grows as the root of the number D of an action's parts. So beyond 64 of them, the ratio
    is raised to the power `sqrt(64 / D)`, which lets each part move as far as it would among 64. The entropy
    bonus is multiplied by `64 / D`, as the policy's gradient for each part then is.

    Args:
        clip_ratio: The paper's epsilon.
        batch_size: Steps in a minibatch. A remainder sits that epoch out.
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
        seed: Seed = None,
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

    def policy_loss(self, log_prob: Tensor, old_log_prob: Tensor, advantage: Tensor) -> Tree:
        ratio = probability_ratio((log_prob - old_log_prob) * self._narrowing**0.5)
        clipped = ((ratio.detach() - 1).abs() > self.clip_ratio).astype("float32")
        return -losses.clipped_surrogate(ratio, advantage, self.clip_ratio).mean(), {"clip_fraction": clipped.mean()}
