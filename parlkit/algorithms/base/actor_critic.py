"""The base class of the off-policy actor-critics: everything but their losses."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import paddle
from paddle import Tensor

from parlkit.algorithms import losses
from parlkit.algorithms.base.algorithm import Seed, require_methods
from parlkit.algorithms.base.inputs import named_inputs
from parlkit.algorithms.base.parl_batches import model_input, parl_batch
from parlkit.algorithms.base.stats import extended, split
from parlkit.algorithms.base.value_learner import Bootstrapping
from parlkit.data import Batch
from parlkit.engine import Engine, Optimizer
from parlkit.engine.tensors import Array, as_array, inference
from parlkit.errors import require
from parlkit.models import Model
from parlkit.tree import Tree

_RESCALE_EVERY = 10  # updates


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


Pairs = tuple[Tensor, Tensor]  # observations, and an action for each
Outputs = dict[str, np.ndarray]  # what the losses of one update returned, by name


class CriticsThenActor(Bootstrapping):
    """The update of an actor and its critics, whatever their actions are.

    Args:
        actor_optimizer: The optimiser of `model.get_actor_params()`.
        critic_optimizer: The optimiser of `model.get_critic_params()`.
        actor_lr: The actor's learning rate, where a subclass takes one: a number, or a schedule over its own steps.
        critic_lr: The critics' learning rate, where a subclass takes one: a number, or a schedule over updates.
        seed: Seed of the NumPy generator that draws the noise for the losses. None seeds it from the system.
    """

    methods: tuple[str, ...] = ("policy", "value", "get_actor_params", "get_critic_params")
    policy_freq = sync_every = 1
    skips_guards = True
    _loss_methods: tuple[str, ...] = ("critic_loss", "actor_loss", "critic_inputs", "actor_inputs")
    _update_methods = ("update", "critic_inputs", "actor_inputs", "sync_target", "noise", "adjust_temperature")
    _critic_outputs: tuple[str, ...] = ("loss", "q", "td_error")
    _actor_outputs: tuple[str, ...] = ("actor_loss",)
    _least_span = 43.0  # with finer bins, an actor tends to keep the first gait that it finds
    _actor_loss_is_a_value = True  # or it has no unit

    def __init__(
        self,
        model: Model,
        gamma: float,
        tau: float,
        actor_optimizer: Optimizer,
        critic_optimizer: Optimizer,
        engine: Engine | str,
        seed: Seed = None,
    ) -> None:
        super().__init__(model, gamma, tau, engine)
        require_methods(self, model, self.methods)
        self.actor_optimizer, self.critic_optimizer = actor_optimizer, critic_optimizer
        self.rng = np.random.default_rng(seed)
        self._make_steps()

    def critic_loss(self, *inputs: Any) -> Tree:
        """The loss that `critic_step` minimises over the critics' parameters.

        Args:
            *inputs: What `critic_inputs` gives, as tensors, and then any fields of a `Batch` or `columns` that it
                names. Unless a subclass changes them, the first are a `Batch`'s first five fields and its `weight`.

        Returns:
            The scalar loss, the scalar mean Q-value and the (B,) TD errors. Statistics may follow them.
        """
        raise NotImplementedError

    def actor_loss(self, *inputs: Any) -> Tree:
        """The scalar loss that `actor_step` minimises over the actor's parameters. Statistics may follow it.

        Args:
            *inputs: What `actor_inputs` gives, as tensors, and then any fields of a `Batch` or `columns` that it
                names. Unless a subclass changes them, the first is `obs`.
        """
        raise NotImplementedError

    def critic_inputs(self, batch: Batch) -> tuple[Tree, ...]:
        """The first arguments of `critic_loss`, as arrays. A subclass adds those that it computes, such as noise."""
        return *batch[:5], batch.weight

    def actor_inputs(self, batch: Batch, critics: Outputs) -> tuple[Tree, ...]:
        """The first arguments of `actor_loss`, as arrays.

        Args:
            critics: What `critic_loss` has just returned, by name: `loss`, `q` and `td_error`.
        """
        return (batch.obs,)

    def update(self, batch: Batch) -> ActorCriticStats:
        """A gradient step of the critics, then one of the actor and a soft update of the targets, if those are due."""
        outputs, extras = self._take_steps(self._normalized(batch))
        stats = self._conclude(outputs, batch)
        if self.critic_optimizer.updates % _RESCALE_EVERY == 0 and hasattr(self.model, "rescale_weights"):
            self.model.rescale_weights()
        has_moved = "actor_loss" in outputs or self._holds_actor
        if has_moved and self.critic_optimizer.updates % self.sync_every == 0:
            self.sync_target()
        return extended(stats, extras)

    def update_many(self, batches: Sequence[Batch]) -> list[ActorCriticStats]:
        if not self.skips_guards:
            return super().update_many(batches)
        with self.critic_step.skip_guards(), self.actor_step.skip_guards():
            return super().update_many(batches)

    @property
    def _holds_actor(self) -> bool:
        return self.anchor is not None and self.anchor.holds

    def _make_steps(self) -> None:
        self.critic_step = self.engine.minimize(self.critic_loss, self.model.get_critic_params(), self.critic_optimizer)
        self.actor_step = self.engine.minimize(self.actor_loss, self.model.get_actor_params(), self.actor_optimizer)

    def _take_steps(self, batch: Batch) -> tuple[Outputs, dict[str, float]]:
        own, extras = split(self._step_critics(batch, self.critic_inputs(batch)), len(self._critic_outputs))
        outputs = dict(zip(self._critic_outputs, own, strict=True))
        if self.critic_optimizer.updates % self.policy_freq or self._holds_actor:
            return outputs, extras
        returned = self._step_actor(batch, self.actor_inputs(batch, outputs))
        own, more = split(returned, len(self._actor_outputs), "actor_extra")
        return outputs | dict(zip(self._actor_outputs, own, strict=True)), extras | more

    def _step_critics(self, batch: Batch, inputs: tuple[Tree, ...]) -> Tree:
        return self.critic_step(*inputs, *named_inputs(self, "critic_loss", len(inputs), batch).values())

    def _step_actor(self, batch: Batch, inputs: tuple[Tree, ...]) -> Tree:
        inputs = *inputs, *named_inputs(self, "actor_loss", len(inputs), batch).values()
        return self.anchor.step(batch, inputs) if self.anchor else self.actor_step(*inputs)

    def _conclude(self, outputs: Outputs, batch: Batch) -> ActorCriticStats:
        """The statistics in the env's units. This is also when a subclass moves its multipliers."""
        of_actor = [outputs[name].item() if name in outputs else None for name in ("actor_loss", "alpha", "entropy")]
        stats = ActorCriticStats(outputs["loss"].item(), outputs["q"].item(), outputs["td_error"], *of_actor)
        converted = self._in_env_units(stats, batch)
        return converted if self._actor_loss_is_a_value else converted._replace(actor_loss=stats.actor_loss)

    def _value_parameters(self, batch: Batch) -> dict[str, Tensor]:
        own = set(map(id, self.model.get_critic_params())) - set(map(id, self.model.get_actor_params()))
        return {name: parameter for name, parameter in self.model.named_parameters() if id(parameter) in own}


class ActorCriticLearner(CriticsThenActor):
    """An actor and its critics, their target networks and their two optimisers. Actions are in [-1, 1].

    A subclass writes `critic_loss` and `actor_loss`. It draws any noise with `noise`, in `critic_inputs` or
    `actor_inputs`, so that both engines see the same numbers and a checkpoint can keep the generator.

    Args:
        model: Has `policy(obs)`, `value(obs, action)`, `get_actor_params()` and `get_critic_params()`.

    Attributes:
        methods: The names of the methods that the model must have.
        critics: The number of (B, 1) tensors that `model.value` returns.
        gaussian: Whether `model.policy` returns a mean and a log standard deviation, in place of actions.
        policy_freq: The number of critic updates for each update of the actor and the target networks.
        sync_every: The number of updates between soft updates of the target networks.
    """

    critics, gaussian = 1, False

    def _make_steps(self) -> None:
        super()._make_steps()
        self.act = self.engine.function(self.acting_action)
        self.gaussian_of = self.engine.function(self.acting_gaussian)

    def action(self, obs: Tensor) -> Tensor:
        """The policy's (B, A) actions without noise. For a Gaussian policy they are `tanh(mean)`."""
        return self.model.policy(obs)[0].tanh() if self.gaussian else self.model.policy(obs)

    def acting_action(self, obs: Tensor) -> Tensor:
        """`action` with the model in evaluation mode. The agent acts on this."""
        with inference(self.model):
            return self.action(obs)

    def acting_gaussian(self, obs: Tensor) -> tuple[Tensor, Tensor]:
        """A Gaussian policy's (B, A) mean and log standard deviation before tanh, in evaluation mode."""
        with inference(self.model):
            return self.model.policy(obs)

    def draw_action(self, obs: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Draw (B, A) actions from a Gaussian policy, with independent noise: `tanh(mean + std * N(0, 1))`."""
        mean, log_std = self.gaussian_of(obs)
        return np.tanh(mean + np.exp(log_std) * rng.standard_normal(mean.shape))

    def predict(self, obs: Array) -> Tensor:
        """The policy's actions without noise, as a tensor with no gradient: (B, A), or (A,) for one observation.

        Args:
            obs: (B, ...) preprocessed observations or a single one, as a tensor or an array.
        """
        return paddle.to_tensor(self.act(model_input(self.model, obs)))

    def learn(self, obs: Array, action: Array, reward: Array, next_obs: Array, terminal: Array) -> Tree:
        """One update with PARL's arguments, as tensors or arrays. Returns the critics' loss and the actor's.

        Args:
            reward: (B,) or (B, 1) rewards.
            next_obs: (B, ...) observations one step later.
        """
        stats = self.update(self._parl_batch(obs, action, reward, next_obs, terminal))
        return paddle.full([], stats.loss), paddle.full([], math.nan if stats.actor_loss is None else stats.actor_loss)

    def noise(self, shape: tuple[int, ...]) -> np.ndarray:
        """Standard normal float32 samples from the algorithm's own generator.

        Args:
            shape: The shape of the result.
        """
        return self.rng.standard_normal(shape, np.float32)

    def _next_values(self, then: Pairs, now: Pairs | None) -> list[Tensor]:
        """Each target critic's (B, 1) values."""
        if self._supports and now:
            return [each.mean() for each in self.target_model.distributions(*then, beside=now)]
        return _listed(self.target_model.value(*then))

    def _regression(self, now: Pairs, then: Pairs, target: Tensor, weight: Tensor | None) -> tuple[Tensor, ...]:
        if self._supports:
            return losses.categorical_regression(self.model.distributions(*now, beside=then), target, weight)
        return losses.critic_regression(_listed(self.model.value(*now)), target, weight)

    def _values_at(self, obs: Tensor, action: Tensor) -> Tensor:
        return paddle.concat(_listed(self.model.value(obs, action)), axis=1)

    def _parl_batch(self, obs: Array, action: Array, reward: Array, next_obs: Array, terminal: Array) -> Batch:
        actions = as_array(action).astype(np.float32)
        actions = actions[:, None] if actions.ndim == 1 else actions
        require(
            actions.ndim == 2 and len(actions) == len(obs),
            f"action has shape {actions.shape}. For a batch of {len(obs)} observations, give ({len(obs)}, act_dim).",
        )
        return parl_batch(self.model, obs, actions, reward, next_obs, terminal, self.gamma)


def _listed(values: Tensor | Sequence[Tensor]) -> list[Tensor]:
    return list(values) if isinstance(values, tuple | list) else [values]
