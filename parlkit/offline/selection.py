"""Recommends one policy of an offline sweep, from its runs' fitted Q evaluations."""

import math
import shutil
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean, stdev
from typing import NamedTuple

from parlkit import storage
from parlkit.offline.fqe import Estimate
from parlkit.training.logs.standings import Standing
from parlkit.training.saving.folder import RunFolder

CLONING = "bc"
POLICY, REPORT = "recommended.safetensors", "recommendation.json"


class Judged(NamedTuple):
    """A trial's estimates, over its seeds."""

    standing: Standing
    logged: float
    fit_error: float  # twice the standard error over the seeds, which differ in the policy and in the fit
    margin: float  # that, together with twice the standard error over the held-out episodes
    supported: bool  # most of its policies act as the data sometimes did

    @property
    def beats_the_log(self) -> bool:
        return self.supported and self.standing.score - self.margin > self.logged


def judged(standing: Standing) -> Judged:
    estimates = [Estimate(**storage.read_json(RunFolder(run).result)["estimate"]) for run in standing.runs]
    values = [estimate.value for estimate in estimates]
    fit_error = 2 * stdev(values) / math.sqrt(len(values)) if len(values) > 1 else 0.0
    margin = math.hypot(fit_error, fmean(estimate.margin for estimate in estimates))
    supported = 2 * sum(estimate.supported for estimate in estimates) > len(estimates)
    return Judged(standing, estimates[0].logged, fit_error, margin, supported)


def choose(trials: Sequence[Judged]) -> Judged | None:
    """Of trials that are best first: the first that is clearly above the logged behaviour and no worse than cloning."""
    clone = next((trial for trial in trials if trial.standing.algorithm == CLONING), None)
    for trial in trials:
        lead = trial.standing.score - clone.standing.score if clone else math.inf
        if trial.beats_the_log and (
            trial is clone or lead > math.hypot(trial.fit_error, clone.fit_error if clone else 0)
        ):
            return trial
    return None


def recommend(path: Path, standings: list[Standing]) -> list[Standing]:
    """The standings with their intervals, and one with its `recommended` run. It writes that policy and the reason."""
    trials = [judged(standing) for standing in standings if standing.scores]
    chosen = choose(trials)
    taken = chosen or next((trial for trial in trials if trial.standing.algorithm == CLONING), None)
    run = taken and _typical_run(taken.standing)
    (path / POLICY).unlink(missing_ok=True)
    if run:
        with storage.replacing(path / POLICY) as partial:
            shutil.copyfile(RunFolder(run).policy("last"), partial)
    report = {"run": run and run.relative_to(path).as_posix(), "beats_the_log": chosen is not None}
    storage.write_json(path / REPORT, {"version": storage.VERSION, **report, "reason": _reason(trials, chosen, taken)})
    done = [
        trial.standing._replace(
            interval=(trial.standing.score - trial.margin, trial.standing.score + trial.margin),
            supported=trial.supported,
            recommended=run if trial is taken else None,
        )
        for trial in trials
    ]
    return done + [standing for standing in standings if not standing.scores]


def _typical_run(standing: Standing) -> Path:
    """The seed with the median estimate. The highest is the likeliest to be flattered."""
    ranked = sorted(zip(standing.scores.values(), standing.runs, strict=True))
    return ranked[len(ranked) // 2][1]


def _reason(trials: Sequence[Judged], chosen: Judged | None, taken: Judged | None) -> str:
    if chosen:
        return (
            f"Recommended: {chosen.standing.label}. Its estimated return is {chosen.standing.score:.4g} +/- "
            f"{chosen.margin:.2g}, against the logged behaviour's {chosen.logged:.4g}."
        )
    logged = f", whose return is {trials[0].logged:.4g}" if trials else ""
    fallback = " If you need a policy, take its clone." if taken else ""
    return (
        f"The data supports no policy over the logged behaviour{logged}. Keep to that behaviour, or log more varied "
        f"episodes.{fallback}"
    )
