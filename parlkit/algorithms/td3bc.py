"""TD3 with behaviour cloning (Fujimoto and Gu, 2021), for logged data."""

from typing import Any

from paddle import Tensor

from parlkit.algorithms.base.optimizers import OptimizerChoice
from parlkit.algorithms.td3 import TD3
from parlkit.data import Batch
from parlkit.engine import Engine
from parlkit.engine.optim.learning_rate import LearningRate
from parlkit.errors import require
from parlkit.models import Model


class TD3BC(TD3):
    """TD3 with behaviour cloning (Fujimoto and Gu, 2021). The critics' loss is TD3's.

        actor loss = -lambda * mean(Q1(s, pi(s))) + mean((pi(s) - a_data)^2),  lambda = q_weight / mean|Q1(s, pi(s))|

    No gradient flows through lambda. With `popart` enabled, Q is centred, so adding a constant to it changes nothing.

    Args:
        model: As for TD3.
        gamma: Discount factor per env step, from 0 to 1.
        tau: Soft (Polyak) update coefficient: `target = (1 - tau) * target + tau * model`. 1 is a hard update.
        actor_lr: The actor's learning rate: a number, or a schedule over the actor's own gradient steps.
        critic_lr: The critics' learning rate: a number, or a schedule over updates.
        q_weight: Weight of Q against cloning, which the paper calls alpha. 0 is cloning.
        policy_noise: Standard deviation of the target policy smoothing noise, for actions in [-1, 1].
        noise_clip: Upper bound on the magnitude of that noise.
        policy_freq: The number of critic updates for each update of the actor and the target networks.
        clip_norm: Upper bound on the global norm of an optimiser's gradient, or None for no bound.
        clip_value: Upper bound on the magnitude of each element of the gradient, or None for no bound.
        optimizer: "adam", "adamw", "rmsprop" or "sgd"; or the class of an `engine.Optimizer`, a `partial` of one, or
            for a single network an instance.
        adam_epsilon: The constant that Adam adds to its denominator.
        engine: "auto", "compiled", "eager" or an `Engine`: what runs the losses and the policy.
        seed: Seed of the NumPy generator that draws the noise for the losses. None seeds it from the system.
    """

    skips_guards = True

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
        clip_norm: float | None = None,
        clip_value: float | None = None,
        optimizer: OptimizerChoice = "adam",
        adam_epsilon: float = 1e-8,
        engine: Engine | str = "auto",
        seed: Any = None,
    ) -> None:
        require(q_weight >= 0, f"q_weight must be zero or positive, not {q_weight}.")
        self.q_weight = q_weight
        super().__init__(
            model,
            gamma,
            tau,
            actor_lr,
            critic_lr,
            policy_noise,
            noise_clip,
            policy_freq,
            clip_norm=clip_norm,
            clip_value=clip_value,
            optimizer=optimizer,
            adam_epsilon=adam_epsilon,
            engine=engine,
            seed=seed,
        )

    def actor_loss(self, obs: Tensor, action: Tensor) -> Any:  # type: ignore[override]
        """The scalar loss, and its cloning term as `cloning_loss`.

        Args:
            obs: (B, ...) preprocessed observations.
            action: (B, A) logged actions in [-1, 1].
        """
        chosen = self.model.policy(obs)
        q = self.model.Q1(obs, chosen)
        cloning = (chosen - action).square().mean()
        return cloning - self.q_weight * q.mean() / (q.detach().abs().mean() + 1e-8), {"cloning_loss": cloning}

    def _actor_inputs(self, batch: Batch) -> tuple[Any, ...]:
        return batch.obs, batch.action

    def _actor_loss_in_env_units(self, loss: float) -> float:
        return loss  # it has no unit
