"""Puts a table's rows in the order in which they happened, episode after episode."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from parlkit.datasets.reading import settled_by
from parlkit.errors import require

_SHORTEST_MEAN_EPISODE = 3  # rising runs of step numbers are about 2 long in rows that are mixed


class Clues(NamedTuple):
    """What N rows show of their order. A field that the table lacks is None."""

    row: np.ndarray  # its number in the file
    part: np.ndarray  # how many repeated headers, or starts of a folder's files, lie above it
    ended: np.ndarray  # a flag, or its being a last observation, ends an episode here
    final: np.ndarray  # it is a last observation
    obs: np.ndarray
    next_obs: np.ndarray | None
    label: np.ndarray | None  # the rank of its episode's id
    step: np.ndarray | None
    clock: np.ndarray | None  # the rank of its cell in a column that has no role, and is named as a time or an index

    def take(self, rows: np.ndarray) -> "Clues":
        return Clues._make(None if clue is None else clue[rows] for clue in self)


@dataclass
class Order:
    """`rows` sorts the table, and the other arrays are in that order. They are as in a `Log`."""

    rows: np.ndarray
    episode: np.ndarray | None = None
    skipped: np.ndarray | None = None
    cut: np.ndarray | None = None
    repeated: int | None = None  # a row whose step and episode the next one has too
    notes: list[str] = field(default_factory=list)
    doubts: list[str] = field(default_factory=list)


def arrange(clues: Clues, assume: Mapping[str, bool], where: object) -> Order:
    order = Order(np.arange(len(clues.row)))
    if _is_newest_first(clues, assume, order):
        order.rows = order.rows[::-1]
    clues = clues.take(order.rows)
    if clues.label is None and clues.step is not None and (clues.step == clues.step.min()).sum() > 1:
        clues = _labelled_by_steps(clues, order, where)
    if clues.label is None and clues.step is None:
        _cut_between_parts(clues, assume, order)
        return order
    label = np.zeros(len(clues.row)) if clues.label is None else clues.label
    # Steps that never recur count through the whole log, and say nothing of whether an id does.
    counts_in_episodes = clues.step is not None and len(np.unique(clues.step)) < len(label)
    time = np.arange(len(label)) if clues.step is None else clues.step
    if counts_in_episodes:
        label = _apart_by_part(label, time, clues.part, assume)
    elif clues.step is not None:
        time = time.argsort().argsort()
    sorting = np.lexsort([time, label])
    order.rows, clues, time = order.rows[sorting], clues.take(sorting), time[sorting]
    same = np.diff(label[sorting]) == 0
    clues = clues._replace(ended=clues.ended & ~np.append(same & clues.final[1:], False))  # then that row ends it
    returning = same & (np.diff(time) > 1) & (not counts_in_episodes)
    chained = None if clues.label is None else _chained(clues, same & ~clues.ended[:-1])
    if clues.label is not None:
        if not counts_in_episodes:
            same &= ~_restarts(clues, same, returning, chained, assume.get("joined"), order, where)
        order.episode = np.append(0, np.cumsum(~same))
    _find_gaps(clues, same, (returning & same).any(), chained, order)
    return order


def _is_newest_first(clues: Clues, assume: Mapping[str, bool], order: Order) -> bool:
    if "newest_first" in assume:
        return assume["newest_first"]
    if clues.step is not None:
        if clues.label is not None or _counts_up(clues.step):
            return False
        return _counts_up(clues.step[::-1]) or _falls(clues.step) > 0
    grouped = clues if clues.label is None else clues.take(clues.label.argsort(kind="stable"))
    same = np.ones(len(clues.row) - 1, bool) if grouped.label is None else np.diff(grouped.label) == 0
    if grouped.next_obs is not None:
        forwards = (same & (grouped.next_obs[:-1] == grouped.obs[1:]).all(axis=1)).sum()
        backwards = (same & (grouped.next_obs[1:] == grouped.obs[:-1]).all(axis=1)).sum()
        if forwards != backwards:
            order.notes += ["Rows are newest first: each ends where the one above begins."] * int(backwards > forwards)
            return backwards > forwards
    firsts, lasts = (int(grouped.ended[np.diff(np.r_[0, same, 0]) == edge].sum()) for edge in (1, -1))
    if clues.label is not None and firsts != lasts:
        order.notes += ["Rows are newest first: each episode's end is above its other rows."] * (firsts > lasts)
        return firsts > lasts
    if clues.clock is not None and (falls := _falls(clues.clock)):
        taken = "Rows are taken as newest first, because their time or index falls."
        order.doubts += [f"{taken} {settled_by('newest_first', True)}"] * (falls > 0)
        return falls > 0
    if firsts > lasts or (clues.label is not None and _falls(clues.label) > 0):
        sign = "the first row ends an episode" if clues.label is None else "the episodes' ids fall"
        order.doubts.append(f"Rows are taken as oldest first, although {sign}. {settled_by('newest_first', False)}")
    return False


def _counts_up(step: np.ndarray) -> bool:
    """Whether each row can go on from an earlier one with the step number before its own, however they interleave."""
    counts, rows = np.unique(step, return_counts=True)[1], step.argsort(kind="stable")
    if (np.diff(counts) > 0).any():
        return False
    later = np.arange(counts[0], len(step))
    return bool((rows[later] > rows[later - np.repeat(counts[:-1], counts[1:])]).all())


def _falls(values: np.ndarray) -> int:
    """How many more times they fall than rise."""
    return -int(np.sign(np.diff(values)).sum())


def _labelled_by_steps(clues: Clues, order: Order, where: object) -> Clues:
    assert clues.step is not None
    starts = np.diff(clues.step, prepend=np.inf) <= 0
    late = (clues.step[starts] > clues.step.min()).sum()  # these runs don't begin as an episode does
    mostly_late = late > 1 and 2 * late > starts.sum()
    unchained = clues.next_obs is not None and _chained(clues, ~starts[1:]) is None
    if (late > 1 and starts.mean() * _SHORTEST_MEAN_EPISODE > 1) or (mostly_late and unchained):
        require(
            clues.next_obs is not None,
            f"In {where}, the step numbers show that the rows of several episodes are mixed, and no column says "
            "which is whose. Name one with --columns episode=NAME.",
        )
        return clues._replace(step=None)
    order.notes.append("A new episode is assumed wherever the step number doesn't rise.")
    if mostly_late and clues.next_obs is None:
        order.doubts.append(
            f"Most episodes seem to start after step {clues.step.min():g}, as they would if the rows of several were "
            "mixed. If they are, name the column that says which is whose, with --columns episode=NAME."
        )
    return clues._replace(label=np.cumsum(starts))


def _cut_between_parts(clues: Clues, assume: Mapping[str, bool], order: Order) -> None:
    cut = np.append(np.diff(clues.part) != 0, False)
    if clues.next_obs is None and cut.any() and assume.get("joined", True):
        order.cut = cut
        if "joined" not in assume and (cut & ~clues.ended).any():
            taken = f"The header or file that begins next to row {clues.row[cut][0]} is taken as another log's."
            order.doubts.append(f"{taken} {settled_by('joined', True)}")


def _apart_by_part(label: np.ndarray, step: np.ndarray, part: np.ndarray, assume: Mapping[str, bool]) -> np.ndarray:
    """Under each header, ids are a new log's if steps would otherwise recur."""
    recur = part.any() and len(np.unique(np.column_stack([label, step]), axis=0)) < len(label)
    return label + part * (label.max() + 1) if assume.get("joined", recur) else label


def _chained(clues: Clues, pairs: np.ndarray) -> np.ndarray | None:
    """Whether each row's next observation is the following row's. None if that seldom holds within an episode."""
    if clues.next_obs is None:
        return None
    chained = (clues.next_obs[:-1] == clues.obs[1:]).all(axis=1)
    return chained if 2 * (chained & pairs).sum() >= pairs.sum() else None


def _restarts(
    clues: Clues,
    same: np.ndarray,
    returning: np.ndarray,
    chained: np.ndarray | None,
    joined: bool | None,
    order: Order,
    where: object,
) -> np.ndarray:
    """Where an id that comes back, after other ids or a header, is another episode's."""
    ended, after_header = clues.ended[:-1], same & (np.diff(clues.part) != 0)
    interleaved = 3 * returning.sum() > same.sum()
    returning = returning | after_header
    if joined is not None and chained is None:
        require(
            not (joined and interleaved) or after_header.any() or (returning & ended).any(),
            f"In {where}, episodes are interleaved, and nothing shows where one log ends. Give each as its own file.",
        )
        if joined and interleaved and not after_header.any():
            order.doubts.append(
                "Episodes are interleaved, and no header shows where one log ends. So an episode with no marked end "
                "may run on into the next log's of the same id. Give each log as its own file."
            )
        return returning & (ended | (joined & (after_header if interleaved else True)))
    if chained is not None:
        broken = returning & (ended | ~chained)
        return returning if not interleaved and 2 * broken.sum() >= returning.sum() > 0 else broken
    unclear = returning & ~ended
    all_marked = clues.ended[np.append(~same, True)].all() and not (returning & ended).any()
    if interleaved and all_marked and not after_header.any():
        return np.zeros_like(same)
    if unclear.any():
        taken = "is taken as the same episode" if interleaved else "is taken as another log's episode"
        order.doubts.append(
            f"The episode id in row {clues.row[1:][unclear].min()} has come up before, and {taken}. "
            + settled_by("joined", not interleaved)
        )
    return returning & (ended | (not interleaved))


def _find_gaps(clues: Clues, same: np.ndarray, shared_count: bool, chained: np.ndarray | None, order: Order) -> None:
    """`shared_count` says that interleaved episodes take their step numbers from one count."""
    missing = np.zeros(len(same))
    if clues.step is not None:
        strides = np.diff(clues.step)
        order.repeated = next(iter(np.flatnonzero(same & (strides == 0)).tolist()), None)
        if same.any() and np.median(strides[same]) < 2 and (strides == strides.round()).all() and not shared_count:
            missing = np.where(same, strides - 1, 0).clip(0, 2**31)
    if chained is not None:
        missing = np.maximum(missing, same & ~chained & ~clues.ended[:-1])
    order.skipped = np.append(missing, 0).astype(np.int64)
    if missing.any():
        first = clues.row[missing.nonzero()[0][0]]
        order.notes.append(
            f"{order.skipped.sum():,} steps are missing, first after row {first}. Episodes are split there."
        )
