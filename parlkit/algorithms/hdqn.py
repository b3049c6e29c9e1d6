"""Hierarchical deep Q-learning (Kulkarni, Narasimhan, Saeedi and Tenenbaum, 2016)."""

from collections.abc import Mapping, Sequence

from parlkit.algorithms.base.algorithm import Algorithm
from parlkit.algorithms.base.qlearner import QLearner
from parlkit.engine.tensors import Array
from parlkit.errors import require
from parlkit.models import Model


class HDQN(Algorithm):
    """Hierarchical DQN (Kulkarni, Narasimhan, Saeedi and Tenenbaum, 2016): two Q-learners with separate Models.

    The meta-controller values subgoals. Its transition is an option: the k steps in which one subgoal was pursued.

        Q(s, g) <- r_0 + gamma * r_1 + ... + gamma^(k-1) * r_(k-1) + gamma^k * max_g' Q'(s_k, g')

    The controller values actions, given a subgoal. Reaching it pays an intrinsic reward of 1, and is terminal.

        Q(s, g, a) <- 1 if s' reaches g, else gamma * max_a' Q'(s', g, a')

    A `HierarchicalAgent` updates each learner from a replay memory of its own.

    Args:
        meta: The meta-controller. Its model has one output for each subgoal.
        controller: The controller. Its model takes the observation and the subgoal, and has one output for each action.
        discount_steps: If false, as in the paper, an option's rewards are summed undiscounted and gamma applies once.
    """

    def __init__(self, meta: QLearner, controller: QLearner, *, discount_steps: bool = True) -> None:
        for name, part in {"meta": meta, "controller": controller}.items():
            require(isinstance(part, QLearner), f"HDQN's {name} is a QLearner, such as DQN, not {type(part).__name__}.")
        require(meta.model is not controller.model, "Give HDQN's meta and controller a Model each.")
        both = Model()
        both.meta, both.controller = meta.model, controller.model
        super().__init__(both)
        self.meta, self.controller, self.discount_steps = meta, controller, discount_steps

    @property
    def gamma(self) -> float:
        """The discount factor of the env's rewards, which is the meta-controller's."""
        return self.meta.gamma

    def option_outcome(self, rewards: Sequence[float]) -> tuple[float, int]:
        """The meta-controller's reward for an option, and the exponent k of its discount `gamma^k`.

        Args:
            rewards: The env's reward at each step of the option.
        """
        if not self.discount_steps:
            return sum(rewards), 1
        return sum(self.gamma**step * reward for step, reward in enumerate(rewards)), len(rewards)

    def sync_target(self, decay: float | None = None) -> None:
        """Soft (Polyak) update of both learners' target networks."""
        self.meta.sync_target(decay)
        self.controller.sync_target(decay)

    def set_weights(self, weights: Mapping[str, Array]) -> None:
        super().set_weights(weights)
        self.sync_target(0.0)
