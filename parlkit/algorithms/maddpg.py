"""Multi-agent DDPG (Lowe et al., 2017)."""

from collections.abc import Sequence

import numpy as np
import paddle
from paddle import Tensor
from typing_extensions import Unpack

from parlkit.algorithms import losses
from parlkit.algorithms.base.actor_critic import CriticsThenActor, Outputs
from parlkit.algorithms.base.algorithm import Seed
from parlkit.algorithms.base.optimizers import OptimizerOptions, read_options
from parlkit.data import Batch
from parlkit.engine.optim.learning_rate import LearningRate
from parlkit.errors import require
from parlkit.models import TeamActorCritic
from parlkit.tree import Tree


class MADDPG(CriticsThenActor):
    """Multi-agent DDPG (Lowe et al., 2017). Each agent has its own reward, and a critic that sees every action.

        y_i = r_i + discount_i * Q_i'(s', pi_1'(o_1'), ..., pi_N'(o_N'))
        critic loss = mean((y_i - Q_i(s, a_1, ..., a_N))^2)
        actor loss = -mean(Q_i(s, a_1, ..., pi_i(o_i), ..., a_N)) + action_penalty * mean(output_i^2)

    The means are over the batch and the agents, with 0 for one that didn't act. A discrete action is one-hot: the best
    legal one in the target, and in the actor's loss a straight-through Gumbel-softmax sample (Jang et al., 2017).

    A batch's `action` is (B, W): all the agents' actions side by side, with zeros for those that didn't act. Its
    `reward`, `discount` and `weight` are (B, N), and that weight is 1 where an agent acted.

    Args:
        model: The agents' actors and critics.
        action_penalty: Weight of the mean squared logit or action in the actors' loss.
    """

    normalizable = skips_guards = True

    def __init__(
        self,
        model: TeamActorCritic,
        gamma: float = 0.95,
        tau: float = 0.01,
        actor_lr: LearningRate = 1e-2,
        critic_lr: LearningRate = 1e-2,
        *,
        action_penalty: float = 1e-3,
        seed: Seed = None,
        **options: Unpack[OptimizerOptions],
    ) -> None:
        require(action_penalty >= 0, f"action_penalty must be zero or positive, not {action_penalty}.")
        (actor, critic), engine = read_options(self, options, actor_lr, critic_lr)
        super().__init__(model, gamma, tau, actor, critic, engine, seed)
        self.action_penalty = action_penalty
        widths = [group.act_dim for group in model.layout.groups for _ in range(group.count)]
        self._whose = paddle.to_tensor(np.eye(len(widths), dtype=np.float32).repeat(widths, axis=1))  # (N, W)

    def critic_loss(
        self, obs: Tensor, action: Tensor, reward: Tensor, discount: Tensor, next_obs: Tensor, acted: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        """The mean squared TD error, the mean Q-value and the (B, N) TD errors.

        Args:
            obs: (B, features) the team's.
            action: (B, W) all the agents' actions.
            reward: (B, N) each agent's reward.
            discount: (B, N) gamma, or 0 where an agent terminated.
            next_obs: (B, features) the team's, one step later.
            acted: (B, N) 1 for the agents that acted, and else 0.
        """
        with paddle.no_grad():
            _, alive, masks = self.model.shared(next_obs)
            next_action = self._joined(self.target_model.policy(next_obs), masks, None) * (alive @ self._whose)
            target = reward + discount * self.target_model.value(next_obs, self._for_each_critic(next_action))
        q = self.model.value(obs, self._for_each_critic(action))
        error = (target - q) * acted
        return error.square().mean(), (q * acted).sum() / acted.sum(), error

    def actor_loss(self, obs: Tensor, action: Tensor, acted: Tensor, gumbel: Tensor) -> Tensor:
        """The scalar loss of all the actors. Each is judged by its own critic, beside the others' stored actions.

        Args:
            obs: (B, features) the team's.
            action: (B, W) all the agents' actions.
            acted: (B, N) 1 for the agents that acted, and else 0.
            gumbel: (B, W) standard Gumbel samples.
        """
        outputs = self.model.policy(obs)
        noise = gumbel.split(self.model.layout.action_widths, axis=1)
        chosen = self._joined(outputs, self.model.shared(obs)[2], noise)
        q = self.model.value(obs, action.unsqueeze(1) + self._whose * (chosen - action).unsqueeze(1))
        squares = paddle.concat([own.square().mean(axis=1).reshape([q.shape[0], -1]) for own in outputs], axis=1)
        return ((self.action_penalty * squares - q) * acted).mean()

    def actor_inputs(self, batch: Batch, critics: Outputs) -> tuple[Tree, ...]:
        return batch.obs, batch.action, batch.weight, self.rng.gumbel(size=batch.action.shape).astype(np.float32)

    def _joined(self, outputs: Sequence[Tensor], masks: Sequence[Tensor], noise: Sequence[Tensor] | None) -> Tensor:
        """(B, W) the actions that each group's outputs stand for."""
        actions = []
        for at, group in enumerate(self.model.layout.groups):
            own = outputs[at]
            if group.discrete:
                own = losses.straight_through(own if noise is None else own + noise[at].reshape(own.shape), masks[at])
            actions.append(own.reshape([-1, group.count * group.act_dim]))
        return paddle.concat(actions, axis=1)

    def _for_each_critic(self, action: Tensor) -> Tensor:
        return action.unsqueeze(1).expand([action.shape[0], *self._whose.shape])

    def _values_at(self, obs: Tensor, action: Tensor) -> Tensor:
        return self.model.value(obs, self._for_each_critic(action))
