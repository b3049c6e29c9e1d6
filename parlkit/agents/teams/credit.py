"""Decides which rewards each agent of a team learns from, also after it has left."""

import math

import numpy as np

from parlkit.data import State
from parlkit.notices import inform


class Credit:
    """An agent learns from its own rewards, or if the team shares one, from the team's sum divided by its size.

    A PettingZoo env doesn't say which it has, and stops listing an agent that has left. So unless `shared` says, the
    reward counts as shared while it has varied over time and never between agents. A constant one is no evidence: it is
    what an agent gets for staying alive.
    """

    def __init__(self, shared: bool | None = None, clip: bool = False) -> None:
        self._given, self._clip, self._told = shared, clip, False
        self._differed = self._paid_in_absence = False
        self._least, self._most = math.inf, -math.inf

    @property
    def shared(self) -> bool:
        return not self._differed and self._least < self._most if self._given is None else self._given

    @property
    def reaches_the_absent(self) -> bool:
        """Whether an agent's return goes on after it has left. If not, nothing follows, and it is cut there."""
        return self.shared or self._paid_in_absence

    def observe(self, rewards: np.ndarray, acted: np.ndarray) -> None:
        """Both are (B, N), with a column for each agent."""
        listed = acted | (rewards != 0)
        least, most = np.where(listed, rewards, np.inf).min(axis=1), np.where(listed, rewards, -np.inf).max(axis=1)
        self._differed |= bool((least < most).any())
        self._least, self._most = min(self._least, float(least.min())), max(self._most, float(most.max()))
        if acted.all():
            return
        self._paid_in_absence |= bool((listed & ~acted).any())
        if self._given is None and self.shared and not self._told:
            self._told = True
            inform(
                "All agents have been paid alike so far, so each learns from the team's reward, even after it has "
                "left. With --no_shared_reward, each learns from its own alone."
            )

    def rewards(self, paid: np.ndarray) -> np.ndarray:
        """(B, N) what each agent learns from, given what each was paid."""
        paid = paid.clip(-1, 1) if self._clip else paid
        return np.repeat(paid.mean(axis=1, keepdims=True), paid.shape[1], axis=1) if self.shared else paid

    def get_state(self) -> State:
        seen = np.array([self._least, self._most])
        return {"differed": self._differed, "paid_in_absence": self._paid_in_absence, "range": seen}

    def set_state(self, state: State) -> None:
        self._differed, self._paid_in_absence = state["differed"], state["paid_in_absence"]
        self._least, self._most = state["range"].tolist()
