"""Finds a log's action masks, wherever it keeps them, and gives each transition its two."""

import re

import numpy as np

from parlkit.datasets.log import Log
from parlkit.envs import Spaces
from parlkit.envs.masks import MASK
from parlkit.errors import UsageError, require
from parlkit.tree import Tree, leaves, map_tree, take

_FIELD = re.compile(rf"{MASK}(?:[._]?(\d+))?")


def find_in_observations(log: Log) -> None:
    """An observation's key `action_mask` is the mask, unless the log has another. It stays in the observation."""
    if log.mask is None and (mask := _in_observation(log, log.obs)) is not None:
        log.mask, log.masks_found_in = mask, f"the observation's {MASK}"
        log.next_mask = _in_observation(log, log.next_obs) if log.next_mask is None else log.next_mask


def width(log: Log) -> int:
    """The number of entries in a row's mask, or 0 if there is none."""
    return 0 if log.mask is None else sum(array[0].size for array in leaves(log.mask))


def conform(log: Log, spaces: Spaces) -> None:
    """Make (N, A) bools of the masks. Columns or arrays that are meant as masks must fit, and allow each action."""
    try:
        log.mask, log.next_mask = (_by_action(mask, spaces) for mask in (log.mask, log.next_mask))
    except UsageError:
        misfit = f"don't have one entry for each action in {spaces.action}"
        require(log.masks_found_in, f"The action masks in {log.path} {misfit}. Give --env or --num_actions.")
        if spaces.choices:
            log.doubts.append(f"The masks in {log.masks_found_in} {misfit}, so they are not used. Give --env.")
        log.mask = log.next_mask = None
    if log.mask is not None and spaces.discrete and not log.masks_found_in:
        rows = log.acted
        for row in rows[~log.mask[rows, spaces.actions.from_env(log.action[rows])]][:1]:
            raise log.fault(row, "action", 0, f"the row's mask forbids its action, {log.action[row]}. Fix that row.")


def of_transitions(
    log: Log, spaces: Spaces, rows: np.ndarray, after: np.ndarray, last: np.ndarray
) -> tuple[np.ndarray | None, np.ndarray | None]:
    """The masks of each transition's observation and of its next one. Where the log has none, all actions are legal.

    Args:
        log: With masks that `conform` has shaped.
        spaces: The data set's.
        rows: Each transition's row in the log.
        after: The row that holds its next observation, or else its own.
        last: Whether it is its episode's last.
    """
    next_mask = None if log.next_mask is None else log.next_mask[rows]
    if log.mask is None:
        return None, next_mask
    mask = log.mask[rows]
    if next_mask is None:
        next_mask = log.mask[after] | (after == rows)[:, None]
    if not log.masks_found_in:
        return mask, next_mask
    note = f"Action masks are taken from {log.masks_found_in}."
    if spaces.discrete:
        taken = np.arange(len(rows)), spaces.actions.from_env(log.action[rows])
        if log.masks_may_be_late:
            first = np.roll(last, 1)
            earlier = np.roll(mask, 1, axis=0) | first[:, None]
            if earlier[taken][~first].sum() > mask[taken][~first].sum():
                mask, next_mask = earlier, mask
                note += " Each fits the next row's action, so it is taken as the next observation's."
        if forbidden := (~mask[taken]).sum():
            log.doubts.append(
                f"{forbidden:,} logged actions are forbidden by {log.masks_found_in}. Those steps are learned from as "
                "they are, and the policy keeps to the masks."
            )
            mask[taken] = True
    log.notes.append(note)
    return mask, next_mask


def _in_observation(log: Log, obs: Tree) -> Tree:
    if isinstance(obs, dict):
        return map_tree(np.asarray, obs[MASK]) if MASK in obs else None
    widths = log.fields.get("obs", {})
    ends = dict(zip(widths, np.cumsum(list(widths.values())), strict=True))
    numbers = {name: int(match[1] or 0) for name in widths if (match := _FIELD.fullmatch(name))}
    if obs is None or not numbers:
        return None
    return np.hstack(
        [obs[:, ends[name] - widths[name] : ends[name]] for name in sorted(numbers, key=numbers.__getitem__)]
    )


def _by_action(masks: Tree, spaces: Spaces) -> np.ndarray | None:
    """A mask may take any form that an env's may, such as one for each dimension of a MultiDiscrete."""
    if masks is None:
        return None
    actions = spaces.actions
    flat = np.hstack([array.reshape(len(array), -1) != 0 for array in leaves(masks)])
    if isinstance(masks, np.ndarray) and flat.shape[1] == actions.mask_size:
        return flat
    _, examples, kinds = np.unique(np.packbits(flat, axis=1), axis=0, return_index=True, return_inverse=True)
    return np.stack([actions.mask(take(masks, row)) for row in examples])[kinds.ravel()]
