"""Writes a run's checkpoints and policies, paces them, and keeps weights that are not finite out of them."""

import time
from collections.abc import Callable, Iterator

import numpy as np

from parlkit import storage
from parlkit.agents.env_agent import EnvAgent
from parlkit.data import State
from parlkit.errors import RunError
from parlkit.training.saving.folder import RunFolder
from parlkit.tree import paths

# With no --checkpoint_every, the wait is 60 times what the last checkpoint took, and at least 30 seconds.
# That holds the cost near 2% of the run, whatever the size of the memory and the speed of the disk.
_LEAST_WAIT, _WAIT_PER_SECOND_SAVING = 30.0, 60


class Checkpoints:
    """Make it before the agent is restored.

    Attributes:
        saved_at: the step of the newest checkpoint, or None.
        seconds: the time spent saving, summed over resumes.
        due: the `time.perf_counter()` at which the next one is due, if they are paced by time.
    """

    def __init__(self, folder: RunFolder, agent: EnvAgent) -> None:
        self._folder, self._agent = folder, agent
        self.saved_at: int | None = None
        self.seconds, self.due = 0.0, time.perf_counter() + _LEAST_WAIT
        self._by_design = set(_not_finite(agent.get_policy()))  # such as a buffer that masks with -inf

    def save(self, steps: int, state_of_run: Callable[[], State]) -> None:
        """A checkpoint of the agent and of the rest of the run, and then the last policy."""
        started, agent = time.perf_counter(), self._agent.get_state()
        policy, rest = self._checked(agent.pop("policy"), steps), state_of_run()
        self._folder.save_checkpoint(steps, {"policy": policy, "agent": agent, **rest})
        self.saved_at = steps
        self.save_policy("last", steps, rest["config"])
        now = time.perf_counter()
        self.seconds += now - started
        self.due = now + max(_LEAST_WAIT, _WAIT_PER_SECOND_SAVING * (now - started))

    def save_policy(self, which: str, steps: int, config: State) -> None:
        policy = self._checked(self._agent.get_policy(), steps)
        storage.save(self._folder.policy(which), {"config": config, "policy": policy, "steps": steps})

    def _checked(self, policy: State, steps: int) -> State:
        for name in _not_finite(policy):
            if name not in self._by_design:
                raise RunError(f"The policy's {name} is not finite at step {steps:,}. Lower --lr, or check the loss.")
        return policy


def _not_finite(state: State) -> Iterator[str]:
    """The paths of the arrays that hold a NaN or an infinity."""
    for path, leaf in paths(state, lists=True):
        if isinstance(leaf, np.ndarray) and leaf.dtype.kind == "f" and not np.isfinite(leaf).all():
            yield "/".join(path)
