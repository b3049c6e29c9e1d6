"""PARL's PPO, A2C and IMPALA. Its programs keep their own rollouts, so each `learn` is one gradient step."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import paddle
from paddle import Tensor

from parlkit.algorithms import Algorithm, losses
from parlkit.algorithms.advantages import vtrace
from parlkit.algorithms.base.distributions import Distribution
from parlkit.algorithms.base.parl_batches import model_input, per_row
from parlkit.compat.algorithms import check_model_method, seed_from_paddle
from parlkit.engine import Adam, Engine
from parlkit.engine.tensors import Array, as_array
from parlkit.errors import require
from parlkit.models import Model


def _floats(size: int, **columns: Array) -> list[np.ndarray]:
    return [per_row(values, name, size).astype(np.float32) for name, values in columns.items()]


class _ActorCritic(Algorithm):
    continuous_action = False
    loss: Callable[..., tuple[Tensor, ...]]

    def __init__(self, model: Model, optimizer: Adam, engine: Engine | str) -> None:
        super().__init__(model)
        for method in ("policy", "value"):
            check_model_method(model, method, type(self).__name__)
        self.optimizer, self.engine = optimizer, Engine.of(engine)
        self.step = self.engine.minimize(self.loss, model.parameters(), optimizer)
        self._policy, self._value = self.engine.function(model.policy), self.engine.function(model.value)

    def predict(self, obs: Array) -> Tensor:
        output = self._policy(model_input(self.model, obs))
        return paddle.to_tensor(output[0] if self.continuous_action else output.argmax(axis=1))

    def value(self, obs: Array) -> Tensor:
        return paddle.to_tensor(self._value(model_input(self.model, obs)))

    def _distribution(self, obs: Tensor) -> Distribution:
        output = self.model.policy(obs)
        return Distribution((output[0], output[1].log()) if self.continuous_action else output, None, None)

    def _actions(self, action: Array, size: int) -> np.ndarray:
        given = as_array(action) if self.continuous_action else per_row(action, "action", size)
        return given.astype(np.float32).reshape(size, -1)


class PPO(_ActorCritic):
    """With `continuous_action`, the Model's `policy` gives the mean and the standard deviation; else logits."""

    def __init__(
        self,
        model: Model,
        clip_param: float = 0.1,
        value_loss_coef: float = 0.5,
        entropy_coef: float = 0.01,
        initial_lr: float = 2.5e-4,
        eps: float = 1e-5,
        max_grad_norm: float = 0.5,
        use_clipped_value_loss: bool = True,
        norm_adv: bool = True,
        continuous_action: bool = False,
        *,
        engine: Engine | str = "auto",
    ) -> None:
        super().__init__(model, Adam(initial_lr, epsilon=eps, clip_norm=max_grad_norm), engine)
        self.clip_param, self.value_loss_coef, self.entropy_coef = clip_param, value_loss_coef, entropy_coef
        self.use_clipped_value_loss, self.norm_adv = use_clipped_value_loss, norm_adv
        self.continuous_action, self.rng = continuous_action, np.random.default_rng(seed_from_paddle())
        self._draw, self._outputs = self.engine.function(self._drawn), 0

    def loss(
        self, obs: Tensor, action: Tensor, old_value: Tensor, target: Tensor, old_log_prob: Tensor, advantage: Tensor
    ) -> tuple[Tensor, ...]:
        policy, value, limit = self._distribution(obs), self.model.value(obs).reshape(target.shape), self.clip_param
        action_loss = -losses.clipped_surrogate((policy.log_prob(action) - old_log_prob).exp(), advantage, limit).mean()
        errors = (value - target).square()
        if self.use_clipped_value_loss:
            errors = errors.maximum((old_value + (value - old_value).clip(-limit, limit) - target).square())
        value_loss, entropy = 0.5 * errors.mean(), policy.entropy().mean()
        total = action_loss + self.value_loss_coef * value_loss - self.entropy_coef * entropy
        return total, value_loss, action_loss, entropy

    def learn(
        self,
        batch_obs: Array,
        batch_action: Array,
        batch_value: Array,
        batch_return: Array,
        batch_logprob: Array,
        batch_adv: Array,
        lr: float | None = None,
    ) -> tuple[float, ...]:
        """The value's loss, the policy's loss and the entropy."""
        obs, size = model_input(self.model, batch_obs), len(batch_obs)
        *columns, advantage = _floats(
            size, value=batch_value, returns=batch_return, logprob=batch_logprob, adv=batch_adv
        )
        if self.norm_adv and size > 1:
            advantage = (advantage - advantage.mean()) / (advantage.std(ddof=1) + 1e-8)
        if lr is not None:
            self.optimizer.set_lr(float(lr))
        return tuple(each.item() for each in self.step(obs, self._actions(batch_action, size), *columns, advantage)[1:])

    def sample(self, obs: Array) -> tuple[Tensor, ...]:
        """The value, action, log-probability and entropy. As in PARL, the middle two have a first axis of size 1."""
        obs = model_input(self.model, obs)
        if not self._outputs:
            output = self._policy(obs)
            self._outputs = (output[0] if self.continuous_action else output).shape[1]
        draw = self.rng.normal if self.continuous_action else self.rng.gumbel
        value, action, log_prob, entropy = self._draw(obs, draw(size=(len(obs), self._outputs)).astype(np.float32))
        if self.continuous_action:
            return tuple(map(paddle.to_tensor, (value, action[None], log_prob[None], entropy.mean())))
        return tuple(map(paddle.to_tensor, (value, action.T.astype(np.int64), log_prob[None], entropy)))

    def _drawn(self, obs: Tensor, noise: Tensor) -> tuple[Tensor, ...]:
        policy = self._distribution(obs)
        action = policy.sample(noise, noise)
        return self.model.value(obs), action, policy.log_prob(action), policy.entropy()


class Losses(NamedTuple):
    """Sums over the batch."""

    total_loss: Tensor
    pi_loss: Tensor
    vf_loss: Tensor
    entropy: Tensor


class _Summed(_ActorCritic):
    """The loss of A2C and IMPALA. `entropy_coeff` is added, so a bonus is negative."""

    def __init__(self, model: Model, vf_loss_coeff: float, engine: Engine | str) -> None:
        super().__init__(model, Adam(1e-3, clip_norm=40.0), engine)
        self.vf_loss_coeff = vf_loss_coeff

    def loss(
        self, obs: Tensor, action: Tensor, advantage: Tensor, target: Tensor, weight: Tensor, entropy_coeff: Tensor
    ) -> tuple[Tensor, ...]:
        policy = self._distribution(obs)
        pi_loss = -(weight * losses.policy_gradient(policy.log_prob(action), advantage)).sum()
        vf_loss = 0.5 * (weight * (self.model.value(obs).reshape(target.shape) - target).square()).sum()
        entropy = (weight * policy.entropy()).sum()
        return pi_loss + self.vf_loss_coeff * vf_loss + entropy_coeff.sum() * entropy, pi_loss, vf_loss, entropy

    def _descend(self, batch: list[np.ndarray], learning_rate: float | Array, entropy_coeff: float | Array) -> Losses:
        self.optimizer.set_lr(as_array(learning_rate).item())
        outputs = self.step(*batch, as_array(entropy_coeff).astype(np.float32).reshape(1))
        return Losses(*(paddle.full([], each.item()) for each in outputs))


class A2C(_Summed):
    def __init__(self, model: Model, vf_loss_coeff: float = 0.5, *, engine: Engine | str = "auto") -> None:
        super().__init__(model, vf_loss_coeff, engine)
        check_model_method(model, "policy_and_value", type(self).__name__)
        self._both = self.engine.function(self._chances_and_value)

    def learn(
        self,
        obs: Array,
        actions: Array,
        advantages: Array,
        target_values: Array,
        learning_rate: float | Array,
        entropy_coeff: float | Array,
    ) -> Losses:
        obs, size = model_input(self.model, obs), len(obs)
        columns = _floats(size, advantages=advantages, target_values=target_values, weight=np.ones(size))
        return self._descend([obs, self._actions(actions, size), *columns], learning_rate, entropy_coeff)

    def prob_and_value(self, obs: Array) -> tuple[Tensor, ...]:
        return tuple(map(paddle.to_tensor, self._both(model_input(self.model, obs))))

    def _chances_and_value(self, obs: Tensor) -> tuple[Tensor, Tensor]:
        logits, value = self.model.policy_and_value(obs)
        return paddle.nn.functional.softmax(logits), value


class IMPALA(_Summed):
    """A batch is trajectories of `sample_batch_steps` steps, end to end. The last of each gives only a value."""

    def __init__(
        self,
        model: Model,
        sample_batch_steps: int,
        gamma: float = 0.99,
        vf_loss_coeff: float = 0.5,
        clip_rho_threshold: float = 1.0,
        clip_pg_rho_threshold: float = 1.0,
        *,
        engine: Engine | str = "auto",
    ) -> None:
        super().__init__(model, vf_loss_coeff, engine)
        require(sample_batch_steps >= 2, f"sample_batch_steps must be at least 2, not {sample_batch_steps}.")
        self.sample_batch_steps, self.gamma = sample_batch_steps, gamma
        self.clip_rho_threshold, self.clip_pg_rho_threshold = clip_rho_threshold, clip_pg_rho_threshold
        self._compare, self._chances = self.engine.function(self._compared), self.engine.function(self._softmax)

    def learn(
        self,
        obs: Array,
        actions: Array,
        behaviour_logits: Array,
        rewards: Array,
        dones: Array,
        learning_rate: float | Array,
        entropy_coeff: float | Array,
    ) -> tuple[Losses, Tensor]:
        """The losses, and the mean KL divergence of the present policy from the one that acted."""
        obs, size, length = model_input(self.model, obs), len(obs), self.sample_batch_steps
        require(size % length == 0, f"A batch of {size} steps is not whole trajectories of {length}. Give those.")
        action, (reward, done) = self._actions(actions, size), _floats(size, rewards=rewards, dones=dones)
        value, ratio, kl = self._compare(obs, action, as_array(behaviour_logits).astype(np.float32))
        after = np.arange(1, size + 1)
        learned = after % length > 0
        limits = self.clip_rho_threshold, self.clip_pg_rho_threshold
        target, advantage = vtrace(
            reward,
            self.gamma * (1 - done),
            value,
            np.roll(value, -1),
            np.where(learned, after, -1),
            ratio * learned,
            *limits,
        )
        batch = [obs, action, *_floats(size, advantage=advantage, target=target, weight=learned)]
        return self._descend(batch, learning_rate, entropy_coeff), paddle.full([], kl.item())

    def sample(self, obs: Array) -> tuple[Tensor, ...]:
        """The actions' probabilities, and their logits."""
        return tuple(map(paddle.to_tensor, self._chances(model_input(self.model, obs))))

    def _softmax(self, obs: Tensor) -> tuple[Tensor, Tensor]:
        logits = self.model.policy(obs)
        return paddle.nn.functional.softmax(logits), logits

    def _compared(self, obs: Tensor, action: Tensor, behaviour_logits: Tensor) -> tuple[Tensor, ...]:
        now, then = self._distribution(obs), Distribution(behaviour_logits, None, None)
        kl = (now.log_p[0].exp() * (now.log_p[0] - then.log_p[0])).sum(axis=2).mean()
        return self.model.value(obs).reshape([-1]), (now.log_prob(action) - then.log_prob(action)).exp(), kl
