"""Carries a recurrent Model's state from one step of each episode to the next."""

import threading
from collections.abc import Callable
from typing import Any

import numpy as np

from parlkit.data import History, Step
from parlkit.envs import Spaces
from parlkit.errors import require
from parlkit.models.recurrent import last_action_size, lay_out_state

StatePair = tuple[np.ndarray, np.ndarray]  # before and after each row of a step


def check_recurrence(algorithm: Any, spaces: Spaces, memory: Any) -> None:
    """Refuse parts that disagree on whether there is a state."""
    name, recurrent = type(algorithm.model).__name__, lay_out_state(algorithm.model) > 0
    sequences = getattr(memory, "sequence_length", None) is not None
    require(
        recurrent or not sequences,
        f"{name} has no Recurrent layer, so it can't remember anything. Give it one, or leave out --recurrent.",
    )
    if not recurrent:
        return
    require(
        hasattr(algorithm, "_cell_states") and (memory is None or sequences),
        f"{name} is recurrent, and so learns from sequences. Use --recurrent own with dqn, qrdqn, ddpg, td3, sac, ppo "
        "or a2c. In a script, give their agent a SequenceMemory, or a RolloutBuffer with a sequence_length.",
    )
    require(spaces.options.frame_stack == 1, "A recurrent network takes single frames. Leave out --frame_stack.")
    require(
        last_action_size(algorithm.model) in (0, spaces.act_dim),
        f"The last_action of a Recurrent layer must be act_dim, which is {spaces.act_dim}, or 0.",
    )


class RecurrentStates:
    """One set of states serves training, and each thread has its own for greedy episodes."""

    def __init__(self, algorithm: Any, spaces: Spaces, encode: Callable[[Any], Any]) -> None:
        self._algorithm, self._spaces, self._encode = algorithm, spaces, encode
        self.size, self.takes_action = lay_out_state(algorithm.model), last_action_size(algorithm.model) > 0
        self.training = self.zeros(0)
        self._greedy: dict[int, np.ndarray] = {}
        self.unobserved: tuple[History, Any] | None = None
        self.assumed: StatePair | None = None
        """Those of the step that is observed next, if an actor has computed them."""

    def zeros(self, count: int) -> np.ndarray:
        return np.zeros((count, self.size), np.float32)

    def act(self, choose: Callable[[History], Any], packed: np.ndarray, explore: bool) -> Any:
        """The actions that `choose` gives envs 0 to N - 1, in the states that they are in."""
        count = len(packed)
        if not explore:
            states = self._greedy_states(count)
            actions = choose(history := History(packed, states[:count]))
            states[:count] = self.after(history, actions)
            return actions
        if self.unobserved:  # a loop that calls `observe` moves the states on there
            self.training[: len(self.unobserved[0])] = self.after(*self.unobserved)
        self.training = self._widened(self.training, count)
        history = History(packed.copy(), self.training[:count].copy())
        self.unobserved = history, choose(history)
        return self.unobserved[1]

    def after(self, history: History, actions: Any) -> np.ndarray:
        """The states that follow one step with these env actions."""
        cells = self._algorithm._cell_states(self._encode(history))
        return np.concatenate([cells, self._features(actions)], axis=1) if self.takes_action else cells

    def around(self, step: Step, packed: np.ndarray) -> StatePair:
        """The training states before and after each row, which then move on. An env may have several rows."""
        pair, self.assumed = self.assumed, None
        if pair is not None:
            return pair
        envs, ended = step.env, step.terminated | step.truncated
        self.training = self._widened(self.training, envs.max() + 1)
        before, after = self.zeros(len(envs)), self.zeros(len(envs))
        if len(set(envs.tolist())) < len(envs):
            for row in range(len(envs)):
                before[[row]], after[[row]] = self.around(step.select([row]), packed[[row]])
        else:
            rows = np.arange(len(self.training)) % len(envs)  # in calls of one size, since each has a graph of its own
            before = self.training[envs]
            after = self.after(History(packed[rows], before[rows]), step.action[rows])[: len(envs)]
            self.training[envs] = np.where(ended[:, None], 0, after)
        return before, after

    def replace_greedy_actions(self, actions: Any) -> None:
        if self.takes_action:
            features = self._features(actions)
            self._greedy_states(len(features))[: len(features), -features.shape[1] :] = features

    def reset_training(self) -> None:
        self.training, self.unobserved = self.zeros(0), None

    def reset_greedy(self, env: int | None = None) -> None:
        """In one env of this thread, or in all."""
        if env is None:
            self._greedy.pop(threading.get_ident(), None)
        else:
            self._greedy_states(0)[env : env + 1] = 0

    def _greedy_states(self, count: int) -> np.ndarray:
        thread = threading.get_ident()
        self._greedy[thread] = self._widened(self._greedy.get(thread, self.zeros(0)), count)
        return self._greedy[thread]

    def _widened(self, states: np.ndarray, count: int) -> np.ndarray:
        return states if len(states) >= count else np.concatenate([states, self.zeros(count - len(states))])

    def _features(self, actions: Any) -> np.ndarray:
        """(N, act_dim): each choice one-hot, and then the numbers in [-1, 1]."""
        choices, own = self._spaces.choices, self._spaces.actions.from_env(actions)
        own = own.reshape(len(own), -1)
        one_hot = [own[:, [index]] == np.arange(count) for index, count in enumerate(choices)]
        return np.concatenate([*one_hot, own[:, len(choices) :]], axis=1, dtype=np.float32)
