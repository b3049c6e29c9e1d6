"""The agent for DDPG, TD3, SAC, CQL, any other `ActorCriticLearner`, and BC."""

import numpy as np
import paddle

from parlkit.agents.encoder import Scaling
from parlkit.agents.exploration import ActionNoise
from parlkit.agents.probing import probe
from parlkit.agents.replay_agent import ReplayAgent
from parlkit.algorithms import BC, ActorCriticLearner
from parlkit.envs import Spaces
from parlkit.envs.actions import BoxActions
from parlkit.errors import UsageError, require
from parlkit.replay import ReplayMemory


def box_actions(spaces: Spaces) -> BoxActions:
    if not isinstance(spaces.actions, BoxActions):
        raise UsageError(
            f"An actor-critic needs continuous actions, and this env's are discrete: {spaces.action}. Use dqn or qrdqn."
        )
    return spaces.actions


class ContinuousAgent(ReplayAgent):
    """Acts with the actor, in the env's own units. To explore, it adds `exploration` to the actor's action,
    or with SAC to a draw from the policy. By default that is noise of 0.1, or with SAC nothing.
    """

    def __init__(
        self,
        algorithm: ActorCriticLearner | BC,
        spaces: Spaces,
        *,
        memory: ReplayMemory | None = None,
        exploration: ActionNoise | None = None,
        batch_size: int = 128,
        normalize: str | Scaling = "auto",
        seed: int | None = None,
    ) -> None:
        require(
            isinstance(algorithm, ActorCriticLearner | BC),
            f"A ContinuousAgent takes an ActorCriticLearner or BC, not {type(algorithm).__name__}.",
        )
        self._actions = box_actions(spaces)
        row, value = ("batch", spaces.act_dim), ("batch", 1)
        probe(algorithm.model, "policy", spaces, [row] * (1 + algorithm.gaussian))
        if algorithm.critics:
            probe(algorithm.model, "value", spaces, [value] * algorithm.critics, with_action=True)
        if "Q1" in algorithm.methods:
            probe(algorithm.model, "Q1", spaces, [value], with_action=True)
        exploration = exploration or ActionNoise(0.0 if algorithm.gaussian else 0.1)
        super().__init__(algorithm, spaces, memory, exploration, batch_size, normalize, seed)

    def _choose(self, packed: np.ndarray, explore: bool, mask: np.ndarray | None) -> np.ndarray:
        require(mask is None, "Action masks apply to discrete actions only. Leave the mask out.")
        features = self.encoder(packed)
        if not explore:
            return self.alg.act(features)
        actions = self.alg.draw_action(features, self.rng) if self.alg.gaussian else self.alg.act(features)
        return self.exploration.perturb(actions, self.rng)

    def _decide(self, features: paddle.Tensor, mask: paddle.Tensor | None = None) -> paddle.Tensor:
        space = self._actions.space
        radius, centre, low, high = (
            paddle.assign(np.asarray(array, np.float32).reshape(-1))
            for array in (self._actions.radius, self._actions.centre, space.low, space.high)
        )
        scaled = (self.alg.action(features) * radius + centre).maximum(low).minimum(high)
        return scaled.reshape([-1, *space.shape]).astype(np.dtype(space.dtype).name)
