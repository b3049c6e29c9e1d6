"""QMIX (Rashid et al., 2018), for agents that share a reward."""

from collections.abc import Sequence

import paddle
from paddle import Tensor
from typing_extensions import Unpack

from parlkit.algorithms import losses
from parlkit.algorithms.base.optimizers import OptimizerOptions, read_options
from parlkit.algorithms.base.qlearner import QLearner
from parlkit.data import Batch
from parlkit.engine.optim.learning_rate import LearningRate
from parlkit.models import TeamQ


class QMIX(QLearner):
    """QMIX (Rashid et al., 2018). With a `SumMixer` it is VDN (Sunehag et al., 2018).

        Q_tot(s, a) = mixer(Q_1(o_1, a_1), ..., Q_N(o_N, a_N), s),  with 0 for an agent that is not alive
        y = r + discount * Q_tot'(s', a*),  a*_i = argmax Q_i(o'_i, .) over the legal actions
        loss = mean((y - Q_tot(s, a))^2)

    The mixer is monotonic, so each agent's greedy action is its part of the team's. A batch's `action` is (B, N).

    Args:
        model: The agents' Q networks and the mixer.
    """

    normalizable = True

    def __init__(
        self,
        model: TeamQ,
        gamma: float = 0.99,
        lr: LearningRate = 5e-4,
        *,
        double_q: bool = True,
        tau: float = 1.0,
        **options: Unpack[OptimizerOptions],
    ) -> None:
        self.double_q = double_q
        (optimizer,), engine = read_options(self, options, lr)
        super().__init__(model, gamma, optimizer, tau, engine)
        for each in (self.model, self.target_model):
            each.lay_out_states()

    def loss(
        self,
        obs: Tensor,
        action: Tensor,
        reward: Tensor,
        discount: Tensor,
        next_obs: Tensor,
        next_mask: Tensor | None,
        weight: Tensor | None,
    ) -> tuple[Tensor, Tensor, Tensor]:
        """The mean squared TD error, the mean of Q_tot and the (B,) TD errors.

        Args:
            obs: (B, features) the team's, which hold its masks too.
            action: (B, N) each agent's action index.
            reward: (B,) discounted sum of the team's rewards in each n-step window.
            next_obs: (B, features) the team's at the end of each n-step window.
            next_mask: Not used.
        """
        q = _total(self.model, obs, self.model(obs), self._by_group(action))
        with paddle.no_grad():
            next_q, masks = self.target_model(next_obs), self.model.shared(next_obs)[2]
            best = list(map(losses.greedy, self.model(next_obs) if self.double_q else next_q, masks))
            target = losses.td_target(reward, discount, _total(self.target_model, next_obs, next_q, best))
        return losses.critic_regression([q], target, weight)

    def _by_group(self, action: Tensor) -> list[Tensor]:
        counts = [group.count for group in self.model.layout.groups]
        return [own.reshape([-1]) for own in action.astype("int64").split(counts, axis=1)]

    def _values_at(self, obs: Tensor, action: Tensor) -> Tensor:
        return _total(self.model, obs, self.model(obs), self._by_group(action))

    def _value_parameters(self, batch: Batch) -> dict[str, Tensor]:
        return {name: tensor for name, tensor in self.model.named_parameters() if name.startswith("mixer.")}


def _total(model: TeamQ, obs: Tensor, q: Sequence[Tensor], actions: Sequence[Tensor]) -> Tensor:
    """(B, 1) Q_tot, from each group's (B * n, A) values and (B * n,) actions."""
    state, alive, _ = model.shared(obs)
    chosen = [own.reshape([alive.shape[0], -1]) for own in map(losses.at_action, q, actions)]
    return model.mixer(paddle.concat(chosen, axis=1) * alive, state)
