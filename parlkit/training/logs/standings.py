"""How the trials of a sweep did."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from parlkit.training.logs.statistics import bootstrap_interval, interquartile_mean


class Standing(NamedTuple):
    """How one trial of a sweep did.

    Attributes:
        label: its varied settings, as the ranking shows them.
        settings: the same by name, which `parlkit.train` takes as they are.
        folder: holds a run for each seed.
        scores: the final return of each seed that finished, or its Elo where agents compete. With no env, it is the
            estimated, discounted return.
        failed: the other seeds.
        algorithm: its name.
        interval: with no env, the score less and plus twice its standard error, over seeds and held-out episodes.
        supported: with no env, whether its policies seldom do what the data hardly ever did.
        recommended: with no env, the run to use, in the one trial that has it.
        excess: with limits, 0 if the mean over its seeds keeps each. Otherwise it is the most by which one is passed,
            as a share of that limit, and the trial ranks below those with less.
    """

    label: str
    settings: dict[str, Any]
    folder: Path
    scores: dict[int, float]
    failed: list[int]
    algorithm: str = ""
    interval: tuple[float, float] | None = None
    supported: bool = True
    recommended: Path | None = None
    excess: float | None = None

    @property
    def score(self) -> float:
        """The interquartile mean of the scores, or NaN if every run failed."""
        return float(interquartile_mean(list(self.scores.values()))) if self.scores else float("nan")

    @property
    def runs(self) -> list[Path]:
        """The folders of the runs that finished."""
        return [self.folder / f"seed-{seed}" for seed in self.scores]


def aligned(rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def table(standings: Sequence[Standing]) -> list[list[str]]:
    estimated = any(standing.interval for standing in standings)
    columns = ["estimate", "low", "high", "supported"] if estimated else ["iqm", "low95", "high95"]
    limited = any(standing.excess is not None for standing in standings)
    columns += ["limits"] if limited else []
    rows = [["rank", "trial", *columns, "seeds", "failed", "settings"]]
    for rank, standing in enumerate(standings, start=1):
        scores = list(standing.scores.values())
        interval = standing.interval or (bootstrap_interval(scores) if len(scores) > 1 else ())
        figures = [f"{value:.5g}" for value in ([standing.score, *interval] if scores else [])]
        counts = [str(len(scores)), str(len(standing.failed))]
        if limited:
            counts.insert(0, ("broken" if standing.excess else "kept") if scores else "")
        if estimated:
            counts.insert(0, ("yes" if standing.supported else "no") if scores else "")
        rows.append([str(rank), standing.folder.name, *(figures + [""] * 3)[:3], *counts, standing.label])
    return rows
