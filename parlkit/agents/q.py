"""The agent for DQN, QR-DQN and any other `QLearner`."""

from typing import Any

import numpy as np

from parlkit.agents.policy.exploration import EpsilonGreedy
from parlkit.agents.policy.heads import QPolicy
from parlkit.agents.policy.preprocessor import Normalization
from parlkit.agents.policy.shape_checks import check_algorithm, probe
from parlkit.agents.replay_agent import ReplayAgent
from parlkit.algorithms import QLearner
from parlkit.envs import Spaces
from parlkit.errors import require
from parlkit.replay import ReplayMemory

_NEEDS = ("model", "gamma", "act", "q_values", "output_shape", "update", "sync_target")


class QAgent(ReplayAgent):
    """The agent for discrete actions. It acts epsilon-greedily on Q, and updates the target network when that is due.

    Args:
        algorithm: a `QLearner`, such as `DQN`, or anything with its methods.
        exploration: by default, epsilon is 0.1.
        terminal_time_limits: whether a time limit is stored as a terminal, as in programs for the old `gym`.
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
        normalize: str | Normalization = "auto",
        normalize_values: bool | None = False,
        terminal_time_limits: bool = False,
        seed: int | None = None,
    ) -> None:
        check_algorithm(algorithm, _NEEDS, "A QAgent takes a QLearner")
        require(sync_every >= 1, f"sync_every must be at least 1, not {sync_every}.")
        spaces.discrete_actions()  # it refuses others, which would otherwise be blamed on the Model
        probe(algorithm.model, "forward", spaces, [algorithm.output_shape(spaces.act_dim)])
        if "state_value" in getattr(algorithm, "methods", ()):
            probe(algorithm.model, "value", spaces, [("batch", spaces.act_dim)])
            probe(algorithm.model, "state_value", spaces, [("batch", 1)])
        policy = QPolicy(algorithm, spaces, exploration, normalize, np.random.default_rng(seed))
        super().__init__(algorithm, policy, memory, batch_size, normalize_values)
        self.sync_every, self.terminal_time_limits, policy.popart = sync_every, terminal_time_limits, self._popart

    def q_values(self, obs: Any) -> np.ndarray:
        """(N, A) the Q-value of each action, in the env's units.

        Args:
            obs: N observations, as the envs give them. With stacked frames or a recurrent Model, each counts as an
                episode's first.
        """
        q = self.alg.act(self.policy.first_inputs(obs))
        return self._popart.in_env_units(q) if self._popart else q

    def histograms(self, observations: Any) -> dict[str, np.ndarray]:
        return self.alg.histograms(self.policy.first_inputs(observations))
