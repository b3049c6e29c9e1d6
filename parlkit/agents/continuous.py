"""The agent for DDPG, TD3, SAC, CQL, any other `ActorCriticLearner`, and BC."""

import numpy as np

from parlkit.agents.policy.exploration import ActionNoise
from parlkit.agents.policy.heads import ActorPolicy
from parlkit.agents.policy.preprocessor import Normalization
from parlkit.agents.policy.shape_checks import check_algorithm, probe
from parlkit.agents.replay_agent import ReplayAgent
from parlkit.algorithms import BC, ActorCriticLearner
from parlkit.envs import Spaces
from parlkit.replay import ReplayMemory

_NEEDS = ("model", "gamma", "act", "action", "update", "gaussian", "critics", "methods")


class ContinuousAgent(ReplayAgent):
    """The agent for continuous actions. It maps the actor's actions from [-1, 1] to the env's bounds.

    To explore, it adds `exploration` to the actor's action, or to a sample if the algorithm's policy is `gaussian`.

    Args:
        algorithm: an `ActorCriticLearner`, such as `SAC`; `BC`; or anything with their methods.
        exploration: by default Gaussian noise of 0.1, or none for a Gaussian policy.
    """

    def __init__(
        self,
        algorithm: ActorCriticLearner | BC,
        spaces: Spaces,
        *,
        memory: ReplayMemory | None = None,
        exploration: ActionNoise | None = None,
        batch_size: int = 128,
        normalize: str | Normalization = "auto",
        normalize_values: bool | None = False,
        seed: int | None = None,
    ) -> None:
        check_algorithm(algorithm, _NEEDS, "A ContinuousAgent takes an ActorCriticLearner or BC")
        spaces.box_actions()  # it refuses others, which would otherwise be blamed on the Model
        row, value = ("batch", spaces.act_dim), ("batch", 1)
        probe(algorithm.model, "policy", spaces, [row] * (1 + algorithm.gaussian))
        if algorithm.critics:
            probe(algorithm.model, "value", spaces, [value] * algorithm.critics, with_action=True)
        if "Q1" in algorithm.methods:
            probe(algorithm.model, "Q1", spaces, [value], with_action=True)
        if "state_value" in algorithm.methods:
            probe(algorithm.model, "state_value", spaces, [value])
        policy = ActorPolicy(algorithm, spaces, exploration, normalize, np.random.default_rng(seed))
        super().__init__(algorithm, policy, memory, batch_size, normalize_values)
        policy.popart = self._popart
