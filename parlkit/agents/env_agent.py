"""What the loops ask of an agent."""

from typing import Any

import numpy as np

from parlkit.agents.agent import Agent
from parlkit.algorithms import Algorithm
from parlkit.data import State, Step, batch_of_one
from parlkit.envs import Spaces
from parlkit.envs.actions import DiscreteActions
from parlkit.replay import ReplayMemory


class EnvAgent(Agent):
    """An agent that knows its env's spaces: `act`, `observe`, `update`, and its state."""

    alg: Any
    rewards_per_discount = 1  # the most rewards that a target sums before gamma applies

    def __init__(self, algorithm: Algorithm, spaces: Spaces, memory: ReplayMemory | None) -> None:
        super().__init__(algorithm)
        self.spaces, self.memory = spaces, memory
        self.steps = self.updates = 0

    @property
    def engine(self) -> str:
        """How the algorithm has run so far: compiled if all of it has, else eager."""
        used = self.alg.compiled_parts()
        return "compiled" if used and all(used) else "eager"

    def act(self, observations: Any, explore: bool = False, mask: np.ndarray | None = None) -> np.ndarray:
        """Env actions for a batch of raw observations, one from each env. `mask` is (N, A) bools."""
        raise NotImplementedError

    def predict(self, obs: Any, mask: Any = None) -> Any:
        """The greedy action for one raw observation, ready for `env.step`."""
        return self._act_once(obs, False, mask)

    def sample(self, obs: Any, mask: Any = None) -> Any:
        """The same with exploration."""
        return self._act_once(obs, True, mask)

    def reset(self) -> None:
        """Mark the start of an episode in a loop that doesn't call `observe`. It drops any held action or subgoal."""
        raise NotImplementedError

    def reset_greedy(self, env: int) -> None:
        """Mark the start of an episode of greedy play, in one env of a batch. Training is not touched."""

    def observe(self, step: Step) -> None:
        """Take one step of the envs into the memory and the normaliser."""
        raise NotImplementedError

    def abandon_episodes(self) -> None:
        """Learn that every env has been reset in mid-episode."""
        raise NotImplementedError

    def explorations(self) -> list[Any]:
        """Those that `act` uses, so that a copy of the agent that plays elsewhere can explore in its own way."""
        return []

    def intents(self, step: Step) -> np.ndarray | None:
        """What the agent that took this step knows of it and `observe` needs, with a row for each of its rows."""
        return None

    def assume(self, step: Step, intents: np.ndarray | None) -> None:
        """Get ready to observe a step that a copy of the agent took."""

    def update(self) -> Any:
        """Draw a batch and learn from it. Returns a NamedTuple of statistics."""
        raise NotImplementedError

    def update_many(self, count: int) -> list[Any]:
        return [self.update() for _ in range(count)]

    def scalars(self) -> dict[str, float]:
        """Current values worth a curve."""
        return {}

    def histograms(self, observations: Any) -> dict[str, np.ndarray]:
        """What the agent believes about these raw observations, as samples for a histogram."""
        return {}

    def policies(self) -> dict[str, Any]:
        """The agents with no state of their own that an export writes, by what they add to the file's name."""
        raise NotImplementedError

    def get_state(self) -> State:
        """All that is needed to go on exactly, with the policy under that name. Its arrays may be live views."""
        raise NotImplementedError

    def set_state(self, state: State) -> None:
        raise NotImplementedError

    def _act_once(self, obs: Any, explore: bool, mask: Any) -> Any:
        if mask is not None and isinstance(self.spaces.actions, DiscreteActions):
            mask = self.spaces.actions.mask(mask)[None]
        action = self.act(batch_of_one(obs), explore, mask)[0]
        return action if isinstance(action, np.ndarray) else action.item()
