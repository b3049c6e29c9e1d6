"""The base class of DDPG, TD3 and SAC: everything but their losses."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import paddle
from paddle import Tensor

from parlkit.algorithms.base.algorithm import Bootstrapping, model_input, parl_batch, require_methods
from parlkit.algorithms.base.histories import as_tensors
from parlkit.data import Batch
from parlkit.engine import Engine, Optimizer
from parlkit.engine.tensors import as_array, as_input, inference
from parlkit.errors import require
from parlkit.models import Model


class ActorCriticStats(NamedTuple):
    """The statistics of one actor-critic update. Extra outputs of a loss are added as further fields.

    Attributes:
        loss: The critics' loss.
        q: Mean Q-value of the batch's actions.
        td_error: (B,) TD errors, averaged over the critics. Their magnitudes are the replay priorities.
        actor_loss: The actor's loss, or None if the actor took no step.
        alpha: SAC's temperature in this update, or None.
        entropy: The estimate `-mean(log pi(a|s))` of a stochastic policy's entropy in nats, or None.
    """

    loss: float
    q: float
    td_error: np.ndarray
    actor_loss: float | None = None
    alpha: float | None = None
    entropy: float | None = None


class ActorCriticLearner(Bootstrapping):
    """An actor and its critics, their target networks and their two optimisers. Actions are in [-1, 1].

    A subclass writes `critic_loss`, `actor_loss` and `update`. It draws noise with `noise` and passes it to the losses
    as an input, so that both engines see the same numbers and a checkpoint can keep the generator.

    Args:
        model: Has `policy(obs)`, `value(obs, action)`, `get_actor_params()` and `get_critic_params()`.
        gamma: Discount factor per env step, from 0 to 1.
        tau: Soft (Polyak) update coefficient: `target = (1 - tau) * target + tau * model`. 1 is a hard update.
        actor_optimizer: The optimiser of `model.get_actor_params()`.
        critic_optimizer: The optimiser of `model.get_critic_params()`.
        engine: "auto", "compiled", "eager" or an `Engine`: what runs the losses and the policy.
        seed: Seed of the NumPy generator that draws the noise for the losses. None seeds it from the system.

    Attributes:
        methods: The names of the methods that the model must have.
        critics: The number of (B, 1) tensors that `model.value` returns.
        gaussian: Whether `model.policy` returns a mean and a log standard deviation, in place of actions.
        skips_guards: Declares that `update` changes no Python value that a loss reads, so the engine may check its
            guards once for several updates. It is not inherited: each subclass must declare it again.
    """

    methods: tuple[str, ...] = ("policy", "value", "get_actor_params", "get_critic_params")
    critics, gaussian = 1, False  # what the model's `value` and `policy` must give
    skips_guards = False
    _loss_methods: tuple[str, ...] = ("critic_loss", "actor_loss")

    def __init__(
        self,
        model: Model,
        gamma: float,
        tau: float,
        actor_optimizer: Optimizer,
        critic_optimizer: Optimizer,
        engine: Engine | str,
        seed: Any = None,
    ) -> None:
        super().__init__(model, gamma, tau, engine)
        require_methods(self, model, self.methods)
        self.actor_optimizer, self.critic_optimizer = actor_optimizer, critic_optimizer
        self.rng = np.random.default_rng(seed)
        self.critic_step = self.engine.minimize(self.critic_loss, model.get_critic_params(), critic_optimizer)
        self.actor_step = self.engine.minimize(self.actor_loss, model.get_actor_params(), actor_optimizer)
        self.act = self.engine.function(self.acting_action)
        self.gaussian_of = self.engine.function(self.acting_gaussian)

    def critic_loss(self, *inputs: Any) -> tuple[Tensor, Tensor, Tensor]:
        """The loss that `critic_step` minimises over the critics' parameters.

        Args:
            *inputs: The arrays that `update` passes to the step, as tensors.

        Returns:
            The scalar loss, the scalar mean Q-value and the (B,) TD errors.
        """
        raise NotImplementedError

    def actor_loss(self, *inputs: Any) -> Any:
        """The scalar loss that `actor_step` minimises over the actor's parameters. Statistics may follow it.

        Args:
            *inputs: The arrays that `update` passes to the step, as tensors.
        """
        raise NotImplementedError

    def action(self, obs: Tensor) -> Tensor:
        """The policy's (B, A) actions without noise. For a Gaussian policy they are `tanh(mean)`.

        Args:
            obs: (B, ...) preprocessed observations.
        """
        return self.model.policy(obs)[0].tanh() if self.gaussian else self.model.policy(obs)

    def acting_action(self, obs: Tensor) -> Tensor:
        """`action` with the model in evaluation mode. The agent acts on this.

        Args:
            obs: (B, ...) preprocessed observations.
        """
        with inference(self.model):
            return self.action(obs)

    def acting_gaussian(self, obs: Tensor) -> tuple[Tensor, Tensor]:
        """A Gaussian policy's (B, A) mean and log standard deviation before tanh, in evaluation mode.

        Args:
            obs: (B, ...) preprocessed observations.
        """
        with inference(self.model):
            return self.model.policy(obs)

    def draw_action(self, obs: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Draw (B, A) actions from a Gaussian policy, for exploration: `tanh(mean + std * N(0, 1))`.

        Args:
            obs: (B, ...) preprocessed observations.
            rng: The agent's generator.
        """
        mean, log_std = self.gaussian_of(obs)
        return np.tanh(mean + np.exp(log_std) * rng.standard_normal(mean.shape))

    def update_many(self, batches: Sequence[Batch]) -> list[Any]:
        if not vars(type(self)).get("skips_guards") or "update" in vars(self):
            return super().update_many(batches)
        with self.critic_step.skip_guards(), self.actor_step.skip_guards():
            return super().update_many(batches)

    def predict(self, obs: Any) -> Tensor:
        """The policy's actions without noise, as a tensor with no gradient: (B, A), or (A,) for one observation.

        Args:
            obs: (B, ...) preprocessed observations or a single one, as a tensor or an array.
        """
        return paddle.to_tensor(self.act(model_input(self.model, obs)))

    def learn(self, obs: Any, action: Any, reward: Any, next_obs: Any, terminal: Any) -> Any:
        """One update with PARL's arguments, as tensors or arrays. Returns the critics' loss and the actor's.

        Args:
            obs: (B, ...) preprocessed observations.
            action: (B, A) actions in [-1, 1].
            reward: (B,) or (B, 1) rewards.
            next_obs: (B, ...) observations one step later.
            terminal: (B,) or (B, 1), true where the episode terminated. A time limit is not a terminal.
        """
        stats = self.update(self._parl_batch(obs, action, reward, next_obs, terminal))
        return paddle.full([], stats.loss), paddle.full([], stats.actor_loss)

    def noise(self, shape: tuple[int, ...]) -> np.ndarray:
        """Standard normal float32 samples from the algorithm's own generator.

        Args:
            shape: The shape of the result.
        """
        return self.rng.standard_normal(shape, np.float32)

    def _batch_values(self, batch: Batch) -> Tensor:
        values = self.model.value(as_tensors(batch.obs), paddle.to_tensor(as_input(batch.action)))
        return paddle.concat(list(values), axis=1) if isinstance(values, tuple | list) else values

    def _value_parameters(self, batch: Any) -> dict[str, Tensor]:
        own = set(map(id, self.model.get_critic_params())) - set(map(id, self.model.get_actor_params()))
        return {name: parameter for name, parameter in self.model.named_parameters() if id(parameter) in own}

    def _parl_batch(self, obs: Any, action: Any, reward: Any, next_obs: Any, terminal: Any) -> Batch:
        actions = as_array(action).astype(np.float32)
        actions = actions[:, None] if actions.ndim == 1 else actions
        require(
            actions.ndim == 2 and len(actions) == len(obs),
            f"action has shape {actions.shape}. For a batch of {len(obs)} observations, give ({len(obs)}, act_dim).",
        )
        return parl_batch(self.model, obs, actions, reward, next_obs, terminal, self.gamma)
