"""TD3 with behaviour cloning (Fujimoto and Gu, 2021), for logged data."""

from paddle import Tensor
from typing_extensions import Unpack

from parlkit.algorithms.base.actor_critic import Outputs
from parlkit.algorithms.base.algorithm import Seed
from parlkit.algorithms.base.optimizers import OptimizerOptions
from parlkit.algorithms.td3 import TD3
from parlkit.data import Batch
from parlkit.engine.optim.learning_rate import LearningRate
from parlkit.errors import require
from parlkit.models import Model
from parlkit.tree import Tree


class TD3BC(TD3):
    """TD3 with behaviour cloning (Fujimoto and Gu, 2021). The critics' loss is TD3's.

        actor loss = -lambda * mean(Q1(s, pi(s))) + mean((pi(s) - a_data)^2),  lambda = q_weight / mean|Q1(s, pi(s))|

    No gradient flows through lambda. With `popart` enabled, Q is centred, so adding a constant to it changes nothing.

    Args:
        q_weight: Weight of Q against cloning, which the paper calls alpha. 0 is cloning.
    """

    normalizable = skips_guards = True
    _actor_loss_is_a_value = False

    def __init__(
        self,
        model: Model,
        gamma: float = 0.99,
        tau: float = 0.005,
        actor_lr: LearningRate = 3e-4,
        critic_lr: LearningRate = 3e-4,
        *,
        q_weight: float = 2.5,
        policy_noise: float = 0.2,
        noise_clip: float = 0.5,
        policy_freq: int = 2,
        seed: Seed = None,
        **options: Unpack[OptimizerOptions],
    ) -> None:
        require(q_weight >= 0, f"q_weight must be zero or positive, not {q_weight}.")
        self.q_weight = q_weight
        super().__init__(
            model, gamma, tau, actor_lr, critic_lr, policy_noise, noise_clip, policy_freq, seed=seed, **options
        )

    def actor_loss(self, obs: Tensor, action: Tensor) -> Tree:  # type: ignore[override]
        """The scalar loss, and its cloning term as `cloning_loss`."""
        chosen = self.model.policy(obs)
        q = self.model.Q1(obs, chosen)
        cloning = (chosen - action).square().mean()
        return cloning - self.q_weight * q.mean() / (q.detach().abs().mean() + 1e-8), {"cloning_loss": cloning}

    def actor_inputs(self, batch: Batch, critics: Outputs) -> tuple[Tree, ...]:
        return batch.obs, batch.action
