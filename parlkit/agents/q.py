"""The agent for DQN, QR-DQN and any other `QLearner`."""

from typing import Any

import numpy as np
import paddle

from parlkit.agents.encoder import Scaling
from parlkit.agents.exploration import EpsilonGreedy
from parlkit.agents.probing import probe
from parlkit.agents.replay_agent import ReplayAgent
from parlkit.algorithms import QLearner, losses
from parlkit.envs import Spaces
from parlkit.envs.actions import DiscreteActions
from parlkit.errors import UsageError, require
from parlkit.replay import ReplayMemory


def discrete_actions(spaces: Spaces) -> DiscreteActions:
    if not isinstance(spaces.actions, DiscreteActions):
        raise UsageError(
            f"Q-learning needs discrete actions, and this env's are continuous: {spaces.action}. "
            "Use sac, td3 or ddpg, or wrap it in gymnasium.wrappers.DiscretizeAction."
        )
    return spaces.actions


class QAgent(ReplayAgent):
    """Acts epsilon-greedily on Q, and syncs the target every `sync_every` updates.

    `normalize` is auto, none, bounds, running or a `Scaling`. The scaling is part of the saved policy.
    """

    def __init__(
        self,
        algorithm: QLearner,
        spaces: Spaces,
        *,
        memory: ReplayMemory | None = None,
        exploration: EpsilonGreedy | None = None,
        batch_size: int = 64,
        sync_every: int = 100,
        normalize: str | Scaling = "auto",
        seed: int | None = None,
    ) -> None:
        require(isinstance(algorithm, QLearner), f"A QAgent takes a QLearner, not {type(algorithm).__name__}.")
        require(sync_every >= 1, f"sync_every must be at least 1, not {sync_every}.")
        self._actions, self.sync_every = discrete_actions(spaces), sync_every
        probe(algorithm.model, "forward", spaces, [algorithm.output_shape(spaces.act_dim)])
        super().__init__(algorithm, spaces, memory, exploration or EpsilonGreedy(), batch_size, normalize, seed)

    def q_values(self, obs: Any) -> np.ndarray:
        """(N, A) for a batch of raw observations."""
        return self.alg.act(self.encoder(self.spaces.observations.pack(obs)))

    def histograms(self, observations: Any) -> dict[str, np.ndarray]:
        return self.alg.histograms(self.encoder(self.spaces.observations.pack(observations)))

    def _choose(self, packed: np.ndarray, explore: bool, mask: np.ndarray | None) -> np.ndarray:
        if mask is not None:
            mask = np.asarray(mask, bool)
            require(mask.shape == (len(packed), self._actions.size), "Give one action mask for each observation.")
            require(mask.any(axis=1).all(), "The action mask allows no action. Allow one, or end the episode.")
        if not explore:
            return self._greedy(packed, mask)
        choices = self.exploration.choose(len(packed), self._actions.size, mask, self.rng)
        if len(choices) == len(packed):
            return np.array(list(choices.values()))
        best = self._greedy(packed, mask)
        for env, choice in choices.items():
            best[env] = choice
        return best

    def _greedy(self, packed: np.ndarray, mask: np.ndarray | None) -> np.ndarray:
        q = self.alg.act(self.encoder(packed))
        return (q if mask is None else np.where(mask, q, -np.inf)).argmax(axis=1)

    def _decide(self, features: paddle.Tensor, mask: paddle.Tensor | None = None) -> paddle.Tensor:
        best = losses.greedy(self.alg.q_values(features), mask)
        return paddle.gather(paddle.assign(self._actions.table.astype(np.int64)), best)

    def _updates_until_sync(self) -> int:
        return self.sync_every - self.updates % self.sync_every

    def _count_updates(self, count: int) -> None:
        super()._count_updates(count)
        if self.updates % self.sync_every == 0:
            self.alg.sync_target()
