"""The records that the layers hand to each other."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate, pairwise
from typing import Any, Literal, NamedTuple

import numpy as np

from parlkit.tree import batch_of_one, take

State = dict[str, Any]
"""What `get_state` returns: nested dicts and lists of arrays, numbers, strings and None.

Arrays may be views of live memory. Save or copy them before the part takes another step.
"""

Extras = dict[str, np.ndarray]
"""Further columns by name, with a row for each of a step's envs or a batch's transitions."""

NO_EXTRAS: Extras = {}  # shared, and so never changed
COST = "cost of "  # the start of the name of the column that holds a limit's cost
MAX_SEQUENCE = 256  # steps. A compiled graph has nodes for each
_ONLY_ENV = np.zeros(1, np.int64)


def plain_names(names: Sequence[str]) -> list[str]:
    """With only what the name of a curve or a file may hold. If they would then not differ, they are numbers."""
    plain = [" ".join(re.findall(r"[\w.-]+", name)) for name in names]
    return plain if all(plain) and len(set(plain)) == len(plain) else list(map(str, range(len(names))))


class Column(NamedTuple):
    """How a memory keeps one extra of each step. An algorithm lists those that it wants in its `columns`.

    Attributes:
        shape: That of one step's value.
        dtype: Its NumPy type.
        over_window: What a transition of several steps gets: the value of its "first" step or of its "last", or their
            "discounted_sum", as for the reward.
    """

    shape: tuple[int, ...] = ()
    dtype: Any = np.float32
    over_window: Literal["first", "last", "discounted_sum"] = "first"


class GroupLayout(NamedTuple):
    """Agents that share a policy."""

    count: int  # type: ignore[assignment]
    obs_dim: int
    act_dim: int
    discrete: bool


class TeamLayout:
    """A team's features: each agent's own, group after group; the state; who is alive; and each one's legal actions."""

    def __init__(self, groups: Sequence[GroupLayout], state_dim: int) -> None:
        self.groups, self.state_dim, self.agents = list(groups), state_dim, sum(group.count for group in groups)
        self.obs_columns = list(pairwise(accumulate((group.count * group.obs_dim for group in groups), initial=0)))
        self.action_widths = [group.count * group.act_dim for group in groups]


class SetParts(NamedTuple):
    """The names of the parts that make up one set or graph. Padding is 0 in each.

    Attributes:
        entities: (B, N, features) a row for each entity or node.
        mask: (B, N) 1 for a real one. None if all are.
        edges: (B, E, features) a row for each edge, if a graph's edges have features.
        links: (B, E, 2) the indices of each edge's two nodes, as floats. None for a set.
        edge_mask: (B, E) 1 for a real edge.
    """

    entities: str
    mask: str | None = None
    edges: str | None = None
    links: str | None = None
    edge_mask: str | None = None


class ObsParts(dict[str, tuple[int, ...]]):
    """The shape of each part of a Model's input, by name.

    That is (channels, height, width) for an image, (rows, features) for a set's entities, and else (features,).

    A name is the part's keys joined by dots, such as `sensors.switch`. An observation that has no keys is `obs`.

    Args:
        places: By name, the columns of each part in one observation's features, and its shape there.
        frames: How many observations are stacked. That multiplies the first number of each shape.
        sets: Each set and graph, by its name.
        picked: The name of the one whose entities are the actions, or None.
    """

    def __init__(
        self,
        places: dict[str, tuple[slice, tuple[int, ...]]],
        frames: int,
        sets: dict[str, SetParts] | None = None,
        picked: str | None = None,
    ) -> None:
        self.sets, self.picked = sets or {}, picked
        super().__init__({name: (frames * shape[0], *shape[1:]) for name, (_, shape) in places.items()})
        self._columns = {name: (columns.start, columns.stop) for name, (columns, _) in places.items()}
        self._frames, self._width = frames, max(stop for _, stop in self._columns.values())

    def columns(self, name: str) -> tuple[int, int]:
        """The first column of a part in one observation's features, and the one past its last.

        Args:
            name: The part's name.
        """
        return self._columns[name]

    def split(self, obs: Any) -> dict[str, Any]:
        """Each part, as a (B, *shape) tensor.

        Args:
            obs: The batch that the Model was given. Where sets may have any size, it is these parts already.
        """
        if isinstance(obs, dict):
            return obs
        frames = obs.reshape([-1, self._frames, self._width])
        return {name: frames[:, :, a:b].reshape([-1, *self[name]]) for name, (a, b) in self._columns.items()}


@dataclass(eq=False)
class History:
    """What a recurrent Model gets as `obs`: B observations, and what came before them. `len(history)` is B.

    The Model passes it to a `Recurrent` layer, and a loss passes it to the Model. It holds N sequences of T steps,
    with all the first steps in its first N rows, and so on. `history[rows]` stands for some of its B observations.

    Attributes:
        obs: (T * N, ...) observations.
        state: (T * N, S) the Model's state before each, as it was when the agent acted.
        continues: (T, N, 1) 1 where a step follows from the one before, and 0 where it starts from its own `state`.
            None if T is 1.
        rows: (B,) the steps that it stands for, counted from the end of the burn-in. None for all of those.
        burn_in: The first steps of each sequence, which only bring its state up to date.
        results: What each layer has computed from these sequences.
    """

    obs: Any
    state: Any
    continues: Any = None
    rows: Any = None
    burn_in: int = 0
    results: dict[int, Any] = field(default_factory=dict, repr=False)

    @property
    def length(self) -> int:
        """T."""
        return 1 if self.continues is None else self.continues.shape[0]

    def __len__(self) -> int:
        if self.rows is not None:
            return self.rows.shape[0]
        return self.obs.shape[0] // self.length * (self.length - self.burn_in)

    def __getitem__(self, rows: Any) -> History:
        return replace(self, rows=(np.arange(len(self)) if self.rows is None else self.rows)[rows])


class Step(NamedTuple):
    """One step of N envs, in the envs' own units. Observations are batched as Gymnasium batches them.

    Attributes:
        obs: N raw observations, before the action.
        action: (N, ...) actions, in the env's units. A Tuple or a Dict is one flat row, with its keys sorted.
        reward: (N,) rewards.
        next_obs: N raw observations, after the action. Where an episode ended, its last one and not the next's first.
        terminated: (N,) bools, true where the episode reached a terminal state, so the target doesn't bootstrap.
        truncated: (N,) bools, true where the episode was cut off, as by a time limit, so the target still bootstraps.
        env: (N,) index of the env that each row comes from.
        mask: (N, A) bools, true for the actions that were legal in `obs`. None if all were.
        next_mask: (N, A) the same for `next_obs`.
        success: (N,) bools, as in `Episode.success`. It may be None if no episode terminated.
        info: The `info` that each row's env gave with the step. It may be None in a step that you build.
        extras: Further (N, ...) columns by name. The agent takes any that it lacks from `info`.
    """

    obs: Any
    action: np.ndarray
    reward: np.ndarray
    next_obs: Any
    terminated: np.ndarray
    truncated: np.ndarray
    env: np.ndarray = _ONLY_ENV
    mask: np.ndarray | None = None
    next_mask: np.ndarray | None = None
    success: np.ndarray | None = None
    info: list[dict[str, Any]] | None = None
    extras: Extras = NO_EXTRAS

    def select(self, rows: Any) -> Step:
        """A Step of some of these rows.

        Args:
            rows: Indices, a slice or (N,) bools.
        """
        info = self.info and [self.info[row] for row in np.arange(len(self.info))[rows]]
        parts = [None if part is None else take(part, rows) for part in self[:-2]]
        return Step._make([*parts, info, take(self.extras, rows)])

    @classmethod
    def single(
        cls,
        obs: Any,
        action: Any,
        reward: Any,
        next_obs: Any,
        terminated: bool,
        truncated: bool,
        mask: Any = None,
        next_mask: Any = None,
        info: dict[str, Any] | None = None,
    ) -> Step:
        """A Step with N = 1, from the unbatched values of one Gymnasium env.

        Args:
            obs: The observation before the action.
            action: The action, as `env.step` took it.
            reward: The reward.
            next_obs: The observation that `env.step` returned.
            terminated: Whether the episode reached a terminal state.
            truncated: Whether the episode was cut off.
            mask: (A,) the legal actions in `obs`, or None if all are.
            next_mask: (A,) the legal actions in `next_obs`, or None if all are.
            info: The `info` that `env.step` returned, if the algorithm takes columns from it.
        """
        return cls(
            batch_of_one(obs),
            batch_of_one(action),
            np.array(reward, np.float64).reshape(1),
            batch_of_one(next_obs),
            np.array([terminated], bool),
            np.array([truncated], bool),
            mask=None if mask is None else np.array([mask], bool),
            next_mask=None if next_mask is None else np.array([next_mask], bool),
            info=None if info is None else [info],
        )


class Batch(NamedTuple):
    """B transitions in the network's units. The TD target of each is `reward + discount * value(next_obs)`.

    A transition is an n-step window: k consecutive steps of one episode, where k is at most the memory's `n_step`.
    For a recurrent Model, `obs` and `next_obs` are each a `History`.

    Attributes:
        obs: (B, ...) observations at the start of each window.
        action: (B,) action indices from 0, or (B, A) continuous actions in [-1, 1].
        reward: (B,) `r_0 + gamma * r_1 + ... + gamma^(k-1) * r_(k-1)`.
        discount: (B,) `gamma^k`, or 0 where the episode terminated.
        next_obs: (B, ...) observations k steps later.
        next_mask: (B, A) bools, true for the actions that are legal in `next_obs`. None if all are.
        weight: (B,) importance weights from prioritised replay, or None.
        mask: (B, A) bools, true for the actions that are legal in `obs`. None if all are.
        rows: (B,) the rows of the memory that were drawn.
        length: (B,) k, as floats.
        extras: The algorithm's `columns` by name, each (B, ...).
    """

    obs: Any
    action: np.ndarray
    reward: np.ndarray
    discount: np.ndarray
    next_obs: Any
    next_mask: np.ndarray | None = None
    weight: np.ndarray | None = None
    mask: np.ndarray | None = None
    rows: np.ndarray | None = None
    length: np.ndarray | None = None
    extras: Extras = NO_EXTRAS


class Rollout(NamedTuple):
    """N steps of one policy, from any number of envs, in the order in which they were taken.

    Attributes:
        obs: (N, ...) preprocessed observations.
        action: (N, K + D) the index of each of K choices, and then D continuous numbers, unclipped. All are floats.
        log_prob: (N,) `log pi(action|obs)` when the action was drawn.
        reward: (N,) rewards.
        discount: (N,) gamma, or 0 where the episode terminated.
        successor: (N,) the row of the same episode's next step, or -1 if the episode or the rollout ended.
        last_obs: (M, ...) the next observation of each row that has no successor and is not terminal, in order.
        mask: (N, C) bools, true for the legal values of each choice. None if all are.
        state: (N, S) a recurrent Model's state before each step. None for any other Model.
        last_state: (M, S) its state before each of `last_obs`.
        sequence_length: The steps in each sequence that it learns from.
        last_mask: (M, C) the legal values in each of `last_obs`. None if all are.
        extras: The algorithm's `columns` by name, each (N, ...).
    """

    obs: np.ndarray
    action: np.ndarray
    log_prob: np.ndarray
    reward: np.ndarray
    discount: np.ndarray
    successor: np.ndarray
    last_obs: np.ndarray
    mask: np.ndarray | None = None
    state: np.ndarray | None = None
    last_state: np.ndarray | None = None
    sequence_length: int = 1
    last_mask: np.ndarray | None = None
    extras: Extras = NO_EXTRAS


RESERVED = {*Batch._fields, *Rollout._fields, "next_state", "drawn", "rollouts", "option", "advice"}
"""The names that no column of an algorithm may have."""
