"""Makes a log of a table with a row for each step."""

import re
from collections import Counter
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd

from parlkit.datasets.log import Log
from parlkit.datasets.tables import cells, ordering
from parlkit.datasets.tables.columns import EXTRA, MANY, field_of
from parlkit.errors import UsageError, require

_ENDS = ("terminated", "truncated", "done")
_CLOCK = re.compile(r"|index|t|time|time ?_?stamp|date|date ?_?time", re.IGNORECASE)


class Table:
    """`frame` has numbered columns, and is indexed by the rows' numbers in the file. `parts` is as in `Clues`."""

    def __init__(
        self,
        path: Path,
        layout: str,
        frame: pd.DataFrame,
        names: list[str],
        roles: dict[str, list[int]],
        decimal: str = ".",
        parts: np.ndarray | None = None,
    ) -> None:
        self._path, self._layout, self._names = path, layout, names
        self._rows = frame.index.to_numpy()
        self._values: dict[str, np.ndarray] = {}  # (N, k) for each role
        self._sources: dict[str, list[int]] = {}  # the column that each of those k came from
        self._words: tuple[str, ...] = ()
        for role, columns in roles.items():
            own = [self._parse(role, frame[column], column, decimal, len(columns) == 1) for column in columns]
            self._values[role] = np.concatenate(own, axis=1)
            self._sources[role] = [column for column, part in zip(columns, own, strict=True) for _ in part.T]
            require(
                role in MANY or len(self._sources[role]) == 1,
                f"In {path}, the column {names[columns[0]]!r} holds lists. Give {role} one number in each row.",
            )
        self._notes = ["Columns: " + "; ".join(f"{role} = {self._listed(own)}" for role, own in roles.items()) + "."]
        unused = sorted(set(range(len(names))).difference(*roles.values()))
        if named := [column for column in unused if names[column]]:
            self._notes.append(f"Columns not used: {self._listed(named)}.")
        filled = np.flatnonzero(~np.isnan(np.hstack(list(self._values.values()))).all(axis=1))
        self._parts = np.zeros(len(filled), int) if parts is None else parts[filled]
        clocks = [column for column in unused if _CLOCK.fullmatch(names[column]) and "step" not in roles]
        self._clock = cells.labels(frame[clocks[-1]], decimal)[filled] if clocks else None
        self._keep(filled)

    def log(self, assume: Mapping[str, bool]) -> Log:
        require(len(self._rows), f"{self._path} has no rows under its header. Give a file that holds some steps.")
        self._require_filled("episode", "obs")
        self._number_finals()
        self._require_filled("step")
        require(
            "next_obs" not in self._values or self._values["next_obs"].shape == self._values["obs"].shape,
            f"{self._path} has {self._values['obs'].shape[1]} columns for obs, and another number for next_obs. "
            "Name both with --columns.",
        )
        order = self._put_in_order(assume)
        values, final = self._values, self._finals()
        self._check_finals(final, order.episode)
        for role in values.keys() - {"obs"}:
            values[role][np.isnan(values[role]) & final[:, None]] = "mask" in role
        for role in values.keys() & _ENDS:
            values[role] = np.nan_to_num(values[role], posinf=np.inf, neginf=-np.inf)  # an empty flag is not set
        extras = [role for role in values if role.startswith(EXTRA)]
        self._require_filled("action", "reward", "next_obs", "mask", "next_mask", *extras)
        flags = {role: self._flags(role) for role in (*_ENDS, "mask", "next_mask") if role in values}
        if order.episode is None and "next_obs" not in values and not final.any() and not flags.keys() - MANY:
            order.notes.append(
                "No column marks episodes or their ends, so each row is assumed to follow the one above."
            )
        log = Log(
            self._path,
            self._layout,
            values["obs"],
            values["action"],
            values["reward"][:, 0] if "reward" in values else np.zeros(len(final)),
            values.get("next_obs"),
            episode=order.episode,
            final=final if final.any() else None,
            cut=order.cut,
            skipped=order.skipped,
            has_rewards="reward" in values,
            action_words=self._words,
            extras={role.removeprefix(EXTRA): values[role][:, 0] for role in extras},
            fields={role: self._fields(role) for role in ("obs", "action")},
            column_names=self._names_of("obs"),
            options={"columns", "joined", "newest_first"},
            notes=self._notes + order.notes,
            doubts=order.doubts,
            locate=self._locate,
            **flags,  # type: ignore[arg-type]
        )
        if "info_mask" in values:  # an info that has none leaves NaN, which counts as legal
            log.mask, log.masks_may_be_late = values["info_mask"] != 0, True
            log.masks_found_in = f"the column {self._names[self._sources['info_mask'][0]]!r}"
        return log

    def _parse(self, role: str, column: pd.Series, number: int, decimal: str, alone: bool) -> np.ndarray:
        if role == "episode":
            ranks = cells.labels(column, decimal)
            return np.where(ranks < 0, np.nan, ranks)[:, None]
        if role == "action" and alone and (found := cells.words(column)):
            places, self._words = found
            return places
        try:
            return cells.numbers(column, decimal)
        except cells.BadCell as bad:
            where = f"row {self._rows[bad.position]}, column {self._names[number]!r}"
            raise UsageError(f"{self._path}, {where}: {bad.complaint}") from None

    def _fields(self, role: str) -> dict[str, int]:
        return {
            field_of(self._names[column]): self._sources[role].count(column)
            for column in dict.fromkeys(self._sources[role])
        }

    def _names_of(self, role: str) -> tuple[str, ...]:
        """The numbers in a cell's list get their index too."""
        return tuple(
            self._names[column] if width == 1 else f"{self._names[column]}[{index}]"
            for column, width in Counter(self._sources[role]).items()
            for index in range(width)
        )

    def _finals(self) -> np.ndarray:
        """A row with no action and no reward holds an episode's last observation."""
        return np.isnan(np.hstack([self._values[role] for role in self._values.keys() & {"action", "reward"}])).all(1)

    def _number_finals(self) -> None:
        """Such a row may have no step number either. It follows its episode's highest, or else the row above."""
        if "step" not in self._values:
            return
        step = self._values["step"][:, 0]
        before = np.roll(step, 1)
        if "episode" in self._values:
            before = pd.Series(step).groupby(self._values["episode"][:, 0]).transform("max").to_numpy()
        np.copyto(step, before + 1, where=np.isnan(step) & self._finals())

    def _put_in_order(self, assume: Mapping[str, bool]) -> ordering.Order:
        values, final = self._values, self._finals()
        ended = np.logical_or.reduce([final, *(values[role][:, 0] == 1 for role in values.keys() & _ENDS)])
        label, step = (values[role][:, 0] if role in values else None for role in ("episode", "step"))
        of_the_steps = final, values["obs"], values.get("next_obs"), label, step, self._clock
        order = ordering.arrange(ordering.Clues(self._rows, self._parts, ended, *of_the_steps), assume, self._path)
        self._keep(order.rows)
        if order.repeated is not None:
            complaint = (
                f"row {self._rows[order.repeated]} has the same step of the same episode. Remove or renumber one, or "
                "give logs that were joined as separate files."
            )
            raise self._fault(order.repeated + 1, "step", 0, complaint)
        return order

    def _check_finals(self, final: np.ndarray, episode: np.ndarray | None) -> None:
        starts = np.append(True, final[:-1] if episode is None else np.diff(episode) != 0)
        misplaced = final & (starts if episode is None else ~np.roll(starts, -1))
        for row in np.flatnonzero(misplaced)[:1]:
            raise self._fault(row, "action", 0, "it is empty, as only an episode's last row may be. Fix that row.")

    def _flags(self, role: str) -> np.ndarray:
        values = self._values[role]
        for row, column in np.argwhere((values != 0) & (values != 1))[:1]:
            raise self._fault(row, role, column, f"{values[row, column]:g} is neither true nor false. Fix that cell.")
        return values.astype(bool) if role in MANY else values[:, 0].astype(bool)

    def _require_filled(self, *roles: str) -> None:
        for role in (role for role in roles if role in self._values):
            for row, column in np.argwhere(np.isnan(self._values[role]))[:1]:
                raise self._fault(row, role, column, "it is empty, or NaN. Fill that cell, or remove its episode.")

    def _keep(self, rows: np.ndarray) -> None:
        self._rows, self._values = self._rows[rows], {role: values[rows] for role, values in self._values.items()}

    def _locate(self, row: int, role: str, column: int) -> str:
        return f"row {self._rows[row]}, column {self._names[self._sources[role][column]]!r}"

    def _fault(self, row: int, role: str, column: int, complaint: str) -> UsageError:
        return UsageError(f"{self._path}, {self._locate(row, role, column)}: {complaint}")

    def _listed(self, columns: list[int]) -> str:
        names = [repr(self._names[column])[1:-1] for column in columns]
        return ", ".join(names if len(names) <= 8 else [*names[:6], f"... ({len(names)} in all)", names[-1]])
