"""Finds a log's episodes and how each ended, and makes transitions of its rows."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from parlkit.datasets import lazy, masks, payouts, tracing
from parlkit.datasets.dataset import Dataset
from parlkit.datasets.log import Log
from parlkit.envs import Spaces
from parlkit.errors import require
from parlkit.tree import map_tree

_MIN_GUESSED_LIMIT = 20


class _Rows(NamedTuple):
    """A log's rows that have an action, with each episode's together."""

    place: np.ndarray  # in the log
    following: np.ndarray  # the log's row that holds the next observation, or -1
    last: np.ndarray  # of its episode
    terminated: np.ndarray
    truncated: np.ndarray
    done: np.ndarray
    unsure: bool = False  # of the episodes' lengths, by which terminals are told from time limits


def transitions(log: Log, spaces: Spaces, time_limit: int | None, declared: bool) -> Dataset:
    """`time_limit` is None if it is unknown, and 0 if there is none. It is `declared` by the user, or is an env's."""
    windows = log.reward.ndim == 2
    rows = _window_rows(log) if windows else _arranged(log, time_limit)
    skipped = np.zeros(len(rows.place), int) if log.skipped is None else log.skipped[rows.place] * ~rows.last
    episode = np.cumsum(rows.last) - rows.last
    lengths = np.bincount(episode, 1 + skipped).astype(int)
    if windows:
        ended, finished = rows.done, np.zeros_like(rows.done)
    else:
        ended, finished = _endings(log, rows, lengths, time_limit, declared)
        paid = _paid_when_cut(log, rows, ended, finished)
        ended, finished = ended | paid, finished | paid
    if rows.unsure and ended.any():
        log.doubts.append(
            f"{ended.sum():,} episodes are taken to end in a terminal, by their length. But observations recur, so "
            "episodes can't be traced for sure. Give --time_limit, or a column with --columns episode=NAME or "
            "terminated=NAME."
        )
    whole = finished & (np.bincount(episode, skipped) == 0)
    whole[0] &= not log.starts_midway
    rewards = log.reward[rows.place]
    returns = np.where(whole, np.bincount(episode, rewards[:, 0] if windows else rewards), np.nan)

    terminal, following = rows.last & ended[episode], np.where(skipped > 0, -1, rows.following)
    kept = np.flatnonzero(terminal | (following >= 0) | (log.next_obs is not None))
    require(len(kept), f"{log.path} has no transitions: no row is followed by another of its episode, or ends one.")
    if dropped := len(episode) - len(kept):
        log.notes.append(f"Dropped {dropped:,} rows that are not terminal and have no next observation.")
        _doubt_lost_rewards(log, rows.place, kept)
    closes = rows.last | (skipped > 0)
    piece = (np.cumsum(closes) - closes)[kept]
    last = np.append(piece[1:] != piece[:-1], True)
    index, after = rows.place[kept], np.where(following >= 0, following, rows.place)[kept]
    source, at = (log.obs, after) if log.next_obs is None else (log.next_obs, index)
    mask, next_mask = masks.of_transitions(log, spaces, index, after, last)
    origin = ", ".join(f"{name} {value}" for name, value in log.origin.items())
    return Dataset(
        spaces,
        obs=map_tree(partial(lazy.selected, rows=index), log.obs),
        action=log.action[index],
        reward=rewards[kept].astype(np.float32),
        next_obs=map_tree(partial(lazy.selected, rows=at), source),
        terminal=terminal[kept],
        truncated=last & ~terminal[kept],
        length=_window_lengths(log) if windows else None,
        mask=mask,
        next_mask=next_mask,
        returns=returns[episode[kept][last]],
        dropped=dropped + (0 if log.discarded is None else int(log.discarded.sum())),
        notes=tuple(log.notes),
        sources=(f"{log.path}: {log.layout}" + (f" ({origin})" if origin else ""),),
        doubts=tuple(f"{log.path}: {doubt}" for doubt in log.doubts),
        has_rewards=log.has_rewards,
        column_names=log.column_names if getattr(log.obs, "ndim", 0) in (1, 2) else (),
        origins=(log.origin,),
        extras={key: values[index].astype(np.float32) for key, values in log.extras.items()},
    )


def ignores_time_limit(log: Log, time_limit: int) -> str | None:
    """Why `transitions` makes no use of this time limit, or None if it does use it."""
    if log.reward.ndim == 2:
        return "n-step windows have no episodes to cut"
    if log.truncated is None:
        return None
    if log.terminated is not None and time_limit:  # an episode with no marked end is whole if it reaches the limit
        rows = _arranged(replace(log, notes=[]), None)
        unmarked = ~(rows.terminated | rows.truncated | rows.done)[rows.last]
        if (unmarked & (np.diff(np.flatnonzero(rows.last), prepend=-1) >= time_limit)).any():
            return None
    return "the data already marks which episodes were truncated"


def _arranged(log: Log, time_limit: int | None) -> _Rows:
    flags, index, episode, traced = log.flags(), log.acted, log.episode, None
    if episode is None and log.next_obs is not None and log.final is None and log.discarded is None:
        traced = tracing.trace(log.obs, log.next_obs, flags[0] | flags[1] | flags[2])
        episode, index = traced.episode, np.argsort(traced.episode, kind="stable")
        following = np.where(np.diff(episode[index], append=-1) == 0, np.roll(index, -1), -1)
        if traced.interleaved:
            log.notes.append("Episodes were traced by matching each row's observation to an earlier row's next one.")
    else:
        same = np.ones(len(log), bool) if episode is None else episode == np.roll(episode, -1)
        same = same if log.cut is None else same & ~log.cut
        following = np.where(same[index] & (index + 1 < len(log)), index + 1, -1)
    # A row that holds the last observation may carry the flags too.
    closed = np.zeros(len(index), bool) if log.final is None else (following >= 0) & log.final[following]
    terminated, truncated, done = (flag[index] | (closed & flag[following]) for flag in flags)
    last = (following < 0) | closed | terminated | truncated | done
    by_chance = traced is not None and traced.by_chance  # an episode may seem to go on into the next
    if (episode is None or (by_chance and log.done is None)) and log.truncated is None and time_limit:
        place = np.arange(len(last)) - np.maximum.accumulate(np.where(np.roll(last, 1), np.arange(len(last)), 0))
        cuts = ~last & (place % time_limit == time_limit - 1)
        if cuts.any():
            log.notes.append(f"No time limits are marked, so a new episode is assumed after {time_limit:,} steps.")
        last |= cuts
    unsure = traced is not None and by_chance and log.terminated is None and (traced.interleaved or log.done is None)
    return _Rows(index, np.where(last & ~closed, -1, following), last, terminated, truncated, done, unsure)


def _endings(
    log: Log, rows: _Rows, lengths: np.ndarray, limit: int | None, declared: bool
) -> tuple[np.ndarray, np.ndarray]:
    """For each episode: whether it terminated, and whether it is over at all."""
    terminated, truncated, done = (flag[rows.last] for flag in (rows.terminated, rows.truncated, rows.done))
    if log.terminated is not None:
        return terminated, terminated | truncated | done | (lengths >= (limit or np.inf))
    if log.done is None:
        done = np.ones_like(done)
        done[-1] = not log.ends_midway and (log.episode is not None or log.final is not None)
        if log.cut is not None:  # each joined log may stop in mid-episode
            done &= ~log.cut[rows.place[rows.last]]
    if log.truncated is not None:
        if log.done is None and (done & ~truncated).any():
            log.notes.append("No terminals are marked, so episodes that are not marked as cut are assumed to end.")
        return done & ~truncated, done | truncated
    return _endings_by_length(log, rows, lengths, done, limit, declared)


def _endings_by_length(
    log: Log, rows: _Rows, lengths: np.ndarray, done: np.ndarray, limit: int | None, declared: bool
) -> tuple[np.ndarray, np.ndarray]:
    """The same, for a file that doesn't say whether an episode that is `done` ended or was cut."""
    rewards, longest = log.reward[rows.place], int(lengths.max())
    at_longest = (lengths == longest) & (longest >= _MIN_GUESSED_LIMIT)
    from_env = bool(limit) and not declared
    if limit is None:
        limit = longest if at_longest.sum() > 1 and longest % 10 == 0 else 0
    at_limit = lengths >= (limit or np.inf)
    unsure = np.zeros_like(at_limit)
    unsure[0] = log.starts_midway and limit  # its length is unknown, and bootstrapping is the smaller error
    ended = done & ~at_limit & ~unsure
    paid = payouts.paying(rewards, rows.last, at_limit & (not declared), ended)
    if not limit:
        assumed = f"there is no time limit, so {ended.sum():,} ended"
    elif paid.any():
        assumed = (
            f"{paid.sum():,} ended after {limit:,} steps, because that step pays unlike the others; a time limit cut "
            f"{(at_limit & ~paid).sum():,} there, and {ended.sum():,} ended sooner"
        )
    else:
        assumed = f"a time limit of {limit:,} steps cut {at_limit.sum():,} of them, and {ended.sum():,} ended sooner"
    remedy = "" if declared or from_env else " If that is wrong, give --time_limit (0 for none)."
    log.notes.append(f"The file doesn't say whether an episode ended or was cut. Assumed: {assumed}.{remedy}")

    alike = at_longest & ended
    suspect = not (limit or declared) and log.has_rewards and alike.sum() > 2
    if suspect and not payouts.paying(rewards, rows.last, alike, ended & ~alike).any():
        log.doubts.append(
            f"{alike.sum():,} episodes stop after {longest:,} steps, and none is longer. They are taken to end in a "
            f"terminal. If they were cut off, give --time_limit {longest}. With --time_limit 0, this warning goes."
        )
    return ended | paid, done | at_limit


def _paid_when_cut(log: Log, rows: _Rows, ended: np.ndarray, finished: np.ndarray) -> np.ndarray:
    """The episodes whose last row holds a payout, and would be dropped for want of a next observation."""
    lost = ~ended & (rows.following[rows.last] < 0) & (log.next_obs is None)
    paid = payouts.paying(log.reward[rows.place], rows.last, lost, ended)
    if paid.any():
        overrules_a_cut = (paid & finished).any()
        (log.doubts if overrules_a_cut else log.notes).append(
            f"{paid.sum():,} episodes stop with no last observation, and their last step pays unlike the "
            "others. To keep those rewards, they are taken to end in a terminal. To bootstrap there, log next_obs."
        )
    return paid


def _doubt_lost_rewards(log: Log, places: np.ndarray, kept: np.ndarray) -> None:
    """A row before a gap ends no episode, so nothing can keep its reward."""
    lost = np.delete(places, kept)
    unusual = lost[payouts.unlike(log.reward[lost], log.reward[places[kept]])]
    if len(unusual):
        log.doubts.append(
            f"{len(unusual):,} rewards that are unlike the others are dropped, because the step after them is missing. "
            f"The first is {log.reward[unusual[0]]:g}, in {log.locate(unusual[0], 'reward', 0)}. Add the missing rows."
        )


def _window_rows(log: Log) -> _Rows:
    """Windows overlap, so they can't be chained into episodes. Each stands alone."""
    log.notes.append(
        f"Rows are windows of up to {log.reward.shape[1]} steps, and are learned from as they are. Episodes can't "
        "be traced in them, and every end is assumed to be a terminal."
    )
    terminated, truncated, done = log.flags()
    count = len(log)
    return _Rows(np.arange(count), np.full(count, -1), np.ones(count, bool), terminated, truncated, terminated | done)


def _window_lengths(log: Log) -> np.ndarray:
    """Where a stretch of steps ends, its last windows share one next observation, and are padded with zeros."""
    count, width = log.reward.shape
    ends = tracing.keys(log.next_obs)
    shifted = (log.reward[:-1, 1:] == log.reward[1:, :-1]).all(axis=1) & (log.reward[1:, -1] == 0)
    shorter = np.append(False, (ends[:-1] == ends[1:]) & shifted)  # than the row before
    stretch = np.cumsum(~shorter) - 1
    sizes = np.bincount(stretch)
    left = np.cumsum(sizes)[stretch] - np.arange(count)
    return np.where(sizes[stretch] > 1, np.minimum(left, width), width)
