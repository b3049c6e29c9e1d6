"""Multi-agent PPO (Yu et al., 2022)."""

from collections.abc import Sequence

from paddle import nn

from parlkit.algorithms.base.algorithm import Algorithm
from parlkit.algorithms.base.on_policy import OnPolicyLearner
from parlkit.models import Model


class MAPPO(Algorithm):
    """Multi-agent PPO (Yu et al., 2022): one `PPO` for each group of agents, on the steps of all that group's agents.

    It has no loss of its own. What sets it apart from independent PPO is each learner's Model, a `CentralValue`.

    Args:
        learners: Each group's algorithm.
    """

    def __init__(self, learners: Sequence[OnPolicyLearner]) -> None:
        self.learners, self.gamma = list(learners), learners[0].gamma
        self.model = Model()
        self.model.groups = nn.LayerList([learner.model for learner in learners])
