"""The base class of on-policy actor-critics: everything but the policy's loss."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import paddle
from paddle import Tensor

from parlkit.algorithms.advantages import gae, next_values
from parlkit.algorithms.base.algorithm import Seed, frozen_copy, require_methods
from parlkit.algorithms.base.distributions import Distribution, probability_ratio
from parlkit.algorithms.base.inputs import named_inputs
from parlkit.algorithms.base.minibatches import first_steps, in_order, last_steps, observations, shuffled
from parlkit.algorithms.base.parl_batches import model_input
from parlkit.algorithms.base.stats import extended, split
from parlkit.algorithms.base.value_learner import ValueLearner
from parlkit.data import Rollout
from parlkit.engine import Engine, Optimizer
from parlkit.engine.tensors import Array, inference, random_state_kept
from parlkit.engine.trees import as_tensors
from parlkit.errors import require
from parlkit.models import Model
from parlkit.tree import Tree, take

_OF_EACH_STEP = ("obs", "action", "log_prob", "reward", "discount", "mask", "state", "extras")  # what a loss may name


class OnPolicyStats(NamedTuple):
    """The statistics of one update, as means over its gradient steps. Extra outputs of a loss are further fields.

    Attributes:
        loss: The whole loss, in the network's units.
        policy_loss: The policy's part of it.
        value_loss: The mean squared error of the values, in the env's units.
        entropy: The policy's entropy.
        approx_kl: `mean(ratio - 1 - log(ratio))`, which estimates the KL divergence from the policy that acted.
        value: The mean value of the rollout's states before the update, in the env's units.
        explained_variance: `1 - Var(target - value) / Var(target)` before the update. 1 is a perfect critic.
        gradient_steps: How many it took.
    """

    loss: float
    policy_loss: float
    value_loss: float
    entropy: float
    approx_kl: float
    value: float
    explained_variance: float
    gradient_steps: float


class OnPolicyLearner(ValueLearner):
    """A stochastic policy and a state value, learned from a rollout with GAE. A subclass writes `policy_loss`.

        loss = policy loss + value_coef * mean((V(s) - target)^2) - entropy_coef * entropy

    The model stays in evaluation mode throughout, so that the policy which learns is the one that acted.

    Args:
        model: Has `policy(obs)` and `value(obs)`, as a `PolicyValue` has. If it also has `policy_and_value(obs)`, which
            returns both, the loss calls that.
        choices: `Spaces.choices`, if an action holds more than one choice.
        gae_lambda: GAE's lambda, from 0 for one-step TD errors to 1 for whole returns.
        value_coef: The weight of the value's loss.
        entropy_coef: The weight of the entropy bonus.
        normalize_advantages: Whether a rollout's advantages are standardised.
        epochs: Passes over a rollout.
        recompute_advantages: Whether each pass has new advantages, from the present values (Andrychowicz et al., 2021).
        batch_size: Steps in a minibatch, or None for the whole rollout. A remainder sits that epoch out.
        target_kl: An update ends after a gradient step whose approximate KL is above this. None for no limit.
        seed: The random seed of the minibatches.
    """

    normalizable = True
    _loss_methods = ("loss",)
    _magnet: Model | None = None

    def __init__(
        self,
        model: Model,
        gamma: float,
        optimizer: Optimizer,
        *,
        choices: Sequence[int] | None = None,
        gae_lambda: float = 0.95,
        value_coef: float = 0.5,
        entropy_coef: float = 0.0,
        normalize_advantages: bool = True,
        epochs: int = 1,
        recompute_advantages: bool = True,
        batch_size: int | None = None,
        target_kl: float | None = None,
        seed: Seed = None,
        engine: Engine | str = "auto",
    ) -> None:
        super().__init__(model, gamma, engine)
        require_methods(self, model, ("policy", "value"))
        require(0 <= gae_lambda <= 1, f"gae_lambda must be from 0 to 1, not {gae_lambda}.")
        require(min(epochs, batch_size or 1) >= 1, "epochs and batch_size must be at least 1.")
        self.optimizer, self.choices = optimizer, None if choices is None else tuple(choices)
        self.gae_lambda, self.value_coef, self.entropy_coef = gae_lambda, value_coef, entropy_coef
        self.normalize_advantages, self.epochs, self.batch_size = normalize_advantages, epochs, batch_size
        self.recompute_advantages, self.target_kl = recompute_advantages, target_kl
        self.rng = np.random.default_rng(seed)
        self._narrowing = 1.0  # the share of an action's parts that the entropy bonus counts
        self.popart.optimism = 5.0  # or a policy with no reward to go by follows the noise in its values
        self._make_steps()

    def policy_loss(self, log_prob: Tensor, old_log_prob: Tensor, advantage: Tensor) -> Tree:
        """The policy's scalar loss, written in Paddle. It may also be a tuple of that and a dict of tensors to log.

        After these three arguments it may name any of `columns`, and any field of a `Rollout` that has a row for each
        step, such as `reward`. It gets the minibatch's rows of those.

        Args:
            log_prob: (B,) `log pi(a|s)` under the present weights.
            old_log_prob: (B,) the same when the action was drawn.
        """
        raise NotImplementedError

    def loss(
        self,
        obs: Tensor,
        mask: Tensor | None,
        action: Tensor,
        old_log_prob: Tensor,
        advantage: Tensor,
        target: Tensor,
        *further: Tensor,
    ) -> Tree:
        """The loss to minimise on one minibatch.

        Args:
            mask: (B, C) bools, true for the legal values of each choice. None if all are.
            action: (B, K + D) actions, as in a `Rollout`.
            old_log_prob: (B,) their log-probabilities when they were drawn.
            target: (B,) the values' targets.
            *further: Passed on to `policy_loss`. An override may name fields and columns here, as that does.

        Returns:
            The first five of `OnPolicyStats`, and then whatever more `policy_loss` gave.
        """
        model = self.model
        both = (
            model.policy_and_value(obs) if hasattr(model, "policy_and_value") else (model.policy(obs), model.value(obs))
        )
        policy = Distribution(both[0], self.choices, mask)
        log_prob, entropy = policy.log_prob(action), policy.entropy().mean()
        outputs = self.policy_loss(log_prob, old_log_prob, advantage, *further)
        policy_loss, *extras = outputs if isinstance(outputs, tuple) else (outputs,)
        value_loss = (both[1].reshape(target.shape) - target).square().mean()
        loss = policy_loss + self.value_coef * value_loss
        loss = loss - self.entropy_coef * self._narrowing * entropy if self.entropy_coef else loss
        log_ratio = (log_prob - old_log_prob).detach()
        return loss, policy_loss, value_loss, entropy, (probability_ratio(log_ratio) - 1 - log_ratio).mean(), *extras

    def update(self, batch: Rollout) -> OnPolicyStats:  # type: ignore[override]
        """Take all the gradient steps of one rollout.

        Args:
            batch: Steps that the present policy took.
        """
        self.popart.observe(batch.reward)
        rollout, rows = self.popart.normalize(batch), []
        value, advantage = self.advantages(rollout)
        with self.step.skip_guards():
            for minibatch in self._minibatches(rollout, value, advantage):
                own, extras = split(self.step(*minibatch), 5)
                rows.append([*(each.item() for each in own), *extras.values()])
                if self.target_kl is not None and rows[-1][4] > self.target_kl:
                    break
        loss, policy_loss, value_loss, entropy, kl, *more = np.mean(rows, axis=0).tolist()
        target, popart = value + advantage, self.popart
        explained = 1 - advantage.var() / target.var() if target.var() else 0.0
        of_values = popart.in_env_units(value).mean().item(), float(explained)
        stats = OnPolicyStats(
            loss, policy_loss, value_loss * popart.scale**2, entropy, kl, *of_values, float(len(rows))
        )
        popart.follow(rollout, target)
        if self._magnet is not None:
            self._move_magnet()
        return extended(stats, dict(zip(extras, more, strict=True)))

    def advantages(self, rollout: Rollout) -> tuple[np.ndarray, np.ndarray]:
        """The (N,) values of a rollout's states under the present weights, and its (N,) advantages by GAE.

        Args:
            rollout: With rewards in the network's units.
        """
        size = min(self.batch_size or len(rollout.obs), len(rollout.obs))
        value, last_value = np.zeros(len(rollout.obs)), np.zeros(len(rollout.last_obs))
        for rows in in_order(rollout, size):
            value[rows.ravel()] = self._values(observations(rollout, rows))
        for rows, obs in last_steps(rollout, min(size, 32)):
            last_value[rows] = self._last_values(obs)
        next_value = next_values(rollout, value, last_value)
        return value, gae(rollout.reward, rollout.discount, value, next_value, rollout.successor, self.gae_lambda)

    def action(self, obs: Tensor, mask: Tensor | None = None) -> Tensor:
        """The (B, K + D) most probable actions, as in a `Rollout`.

        Args:
            mask: (B, C) bools, true for the legal values of each choice. None if all are.
        """
        with inference(self.model):
            return Distribution(self.model.policy(obs), self.choices, mask).mode()

    def predict(self, obs: Array) -> Tensor:
        """`action` as a tensor with no gradient.

        Args:
            obs: (B, ...) preprocessed observations, as a tensor or an array.
        """
        return paddle.to_tensor(self.act(model_input(self.model, obs), None))

    def pull_towards_a_copy(self, weight: float, tau: float) -> None:
        """Add `weight * KL(pi || pi_copy)` to the loss, as magnetic mirror descent does (Sokota et al., 2023).

        Self-play with hidden information then settles near an equilibrium, where it would otherwise circle one.

        Args:
            weight: The weight of that term.
            tau: The share of its gap to the policy that the copy closes after each update.
        """
        self._magnet, self._pull = frozen_copy(self.model), weight
        self._move_magnet = partial(self.model.soft_update_of(self._magnet), 1 - tau)

    def _make_steps(self) -> None:
        self.step = self.engine.minimize(self._loss_as_acted, self.model.parameters(), self.optimizer)
        self.act, self.draw = self.engine.function(self.action), self.engine.function(self._drawn)
        # A function is fastest when its shapes stay the same from call to call.
        self._values, self._last_values = (self.engine.function(self._state_values) for _ in range(2))

    def _take_steps(self, batch: Rollout) -> Tree:
        return self.step(*next(self._minibatches(batch, *self.advantages(batch))))

    def _minibatches(self, rollout: Rollout, value: np.ndarray, advantage: np.ndarray) -> Iterator[list[Tree]]:
        further = named_inputs(self, "loss", 6, rollout, _OF_EACH_STEP)
        further |= named_inputs(self, "policy_loss", 3, rollout, _OF_EACH_STEP)
        count = len(value)
        size = min(self.batch_size or count, count)
        for epoch in range(self.epochs):
            if epoch and self.recompute_advantages:
                value, advantage = self.advantages(rollout)
            scaled = (
                (advantage - advantage.mean()) / (advantage.std() or 1.0) if self.normalize_advantages else advantage
            )
            columns = [rollout.mask, rollout.action, rollout.log_prob]
            columns += [scaled.astype(np.float32), (value + advantage).astype(np.float32), *further.values()]
            for rows in shuffled(rollout, size, self.rng):
                flat = rows.ravel()
                yield [observations(rollout, rows), *(take(column, flat) for column in columns)]

    def _loss_as_acted(self, *minibatch: Tree) -> Tree:
        with inference(self.model, differentiable=True):
            outputs = self.loss(*minibatch)
            if self._magnet is None:
                return outputs
            ours, theirs = (
                Distribution(x.policy(minibatch[0]), self.choices, minibatch[1]) for x in (self.model, self._magnet)
            )
        return outputs[0] + self._pull * ours.divergence(theirs).mean(), *outputs[1:]

    def _drawn(
        self, obs: Tensor, mask: Tensor | None, gumbel: Tensor | None, normal: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        with inference(self.model):
            policy = Distribution(self.model.policy(obs), self.choices, mask)
        action = policy.sample(gumbel, normal)
        return action, policy.log_prob(action)

    def _state_values(self, obs: Tensor) -> Tensor:
        with inference(self.model):
            return self.model.value(obs).reshape([-1])

    def _batch_values(self, batch: Rollout) -> Tensor:
        return self._state_values(as_tensors(first_steps(batch))).unsqueeze(1)

    def _value_parameters(self, batch: Rollout) -> dict[str, Tensor]:
        """Those on which the policy doesn't depend."""
        own = {name: tensor for name, tensor in self.model.named_parameters() if not tensor.stop_gradient}
        with inference(self.model, differentiable=True), paddle.enable_grad(), random_state_kept():
            output = self.model.policy(as_tensors(first_steps(batch)))
            total = sum(each.sum() for each in (output if isinstance(output, tuple | list) else [output]))
        slopes = paddle.grad(total, list(own.values()), allow_unused=True)
        return {name: tensor for (name, tensor), slope in zip(own.items(), slopes, strict=True) if slope is None}
