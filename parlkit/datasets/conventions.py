"""Rewrites a log whose rewards or terminals follow another convention than Gymnasium's."""

from collections.abc import Mapping

import numpy as np

from parlkit.datasets.log import Log
from parlkit.datasets.reading import settled_by


def align_rewards(log: Log, assume: Mapping[str, bool]) -> None:
    """A late reward is in the row of the observation that it came with, so an episode's last row has only that."""
    if log.next_obs is not None or log.reward.ndim != 1:
        return
    log.options.add("late_rewards")
    last = np.logical_or.reduce([*log.flags(), np.arange(len(log)) == len(log) - 1])
    last = last if log.episode is None else last | (np.diff(log.episode, append=-1) != 0)
    paid_at_first = log.reward[np.roll(last, 1)].any()  # no action came before, so these are not late
    late = assume.get("late_rewards", bool(log.late_rewards) and not paid_at_first)
    if log.late_rewards is not None and "late_rewards" not in assume:
        taken = "one row after its action, as that wrote them" if late else "in its action's row, unlike in that"
        log.doubts.append(
            f"It has no version, like a file of d3rlpy before 1.0. Each reward is taken to lie {taken}. "
            + settled_by("late_rewards", late)
        )
    if late:
        log.final = last
        log.reward = np.roll(log.reward, -1) * ~log.final
        log.extras = {key: np.roll(values, -1) for key, values in log.extras.items()}
        log.notes.append("Each reward is taken from the next row, and an episode's last row only closes it.")


def end_at_first_terminals(log: Log, assume: Mapping[str, bool]) -> None:
    """In D4RL's AntMaze, every step near the goal is marked as terminal, and the trajectory goes on to its timeout."""
    if log.terminated is None or log.truncated is None or log.final is not None or log.spaces:
        return
    log.options.add("sticky_terminals")
    last = log.truncated if log.episode is None else log.truncated | (np.diff(log.episode, append=-1) != 0)
    trajectory, before = np.cumsum(last) - last, np.cumsum(log.terminated) - log.terminated
    after_the_end = before > before[trajectory.searchsorted(trajectory)]
    sticky = assume.get("sticky_terminals")
    if sticky is None and _look_sticky(log, trajectory, after_the_end):
        lost = log.reward[after_the_end]
        sticky = bool(np.isin(lost[lost != 0], log.reward[~after_the_end]).all())
        taken = (
            "Each trajectory is taken as one episode, which ends at its first terminal."
            if sticky
            else "But other rewards follow them, so each terminal is taken to end an episode."
        )
        log.doubts.append(
            f"Terminals come in runs within trajectories of one length, as in D4RL's AntMaze. {taken} "
            + settled_by("sticky_terminals", sticky)
        )
    if sticky:
        log.discarded = after_the_end
        log.notes.append(f"{after_the_end.sum():,} rows lie after their trajectory's first terminal, and are dropped.")


def _look_sticky(log: Log, trajectory: np.ndarray, after_the_end: np.ndarray) -> bool:
    assert log.terminated is not None and log.truncated is not None
    lengths = np.bincount(trajectory)[: trajectory[-1] + log.truncated[-1]]
    in_runs = 2 * (log.terminated[1:] & log.terminated[:-1] & ~log.truncated[:-1]).sum() >= log.terminated.sum()
    if not (after_the_end.any() and in_runs and len(lengths) >= 2 and np.ptp(lengths) <= 1):
        return False
    # Short episodes that are logged in blocks look alike, but every block has some, and they end in several ways.
    return not np.bincount(trajectory, log.terminated).all() or np.ptp(log.reward[log.terminated]) == 0
