"""Hierarchical deep Q-learning (Kulkarni, Narasimhan, Saeedi and Tenenbaum, 2016)."""

from collections.abc import Mapping, Sequence
from typing import Any

from parlkit.algorithms.algorithm import Algorithm
from parlkit.algorithms.qlearner import QLearner
from parlkit.errors import require
from parlkit.models import Model


class HDQN(Algorithm):
    """Two Q-learners, each with its own Model, target and optimiser.

    `meta` values subgoals. Its transition is an option: the k steps for which the controller pursued one.

        Q(s, g) <- r_0 + gamma r_1 + ... + gamma^(k-1) r_(k-1) + gamma^k max over g' of Q(s_k, g')

    With `discount_steps=False`, as in the paper, the rewards are summed as they are and gamma applies once.
    `controller` values actions, given a subgoal. It gets 1 for reaching that, which ends its bootstrapping.

        Q(s, g, a) <- 1 if s' reaches g, else gamma max over a' of Q(s', g, a')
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
        """The discount of the env's rewards."""
        return self.meta.gamma

    def option_outcome(self, rewards: Sequence[float]) -> tuple[float, int]:
        """From the env's rewards during an option, the meta-controller's reward and the power of its discount."""
        if not self.discount_steps:
            return sum(rewards), 1
        return sum(self.gamma**step * reward for step, reward in enumerate(rewards)), len(rewards)

    def sync_target(self, decay: float | None = None) -> None:
        self.meta.sync_target(decay)
        self.controller.sync_target(decay)

    def set_weights(self, weights: Mapping[str, Any]) -> None:
        super().set_weights(weights)
        self.sync_target(0.0)
