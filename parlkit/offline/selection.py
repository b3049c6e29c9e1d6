"""Recommends one policy of an offline sweep, from its runs' fitted Q evaluations."""

import math
import shlex
import shutil
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean, stdev
from typing import Any, NamedTuple

from parlkit import storage
from parlkit.offline.fqe import ALIKE, Estimate
from parlkit.training.logs.standings import Standing
from parlkit.training.saving.folder import RunFolder

CLONING = "bc"
POLICY, REPORT = "recommended.safetensors", "recommendation.json"
_NAMED = 5  # rivals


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
    clone = _clone(trials)
    for trial in trials:
        lead = trial.standing.score - clone.standing.score if clone else math.inf
        if trial.beats_the_log and (
            trial is clone or lead > math.hypot(trial.fit_error, clone.fit_error if clone else 0)
        ):
            return trial
    return None


def rivals_of(taken: Judged, trials: Sequence[Judged]) -> list[Judged]:
    """The other trials that the estimates don't show to be worse. A fit may be out by a share of its value."""

    def is_close(trial: Judged) -> bool:
        doubt = max(math.hypot(taken.margin, trial.margin), ALIKE * abs(taken.standing.score))
        return trial.standing.score >= taken.standing.score - doubt

    return [trial for trial in trials if trial is not taken and is_close(trial)]


def recommend(path: Path, standings: list[Standing]) -> list[Standing]:
    """The standings with their intervals, and one with its `recommended` run. It writes that policy and the reason."""
    trials = [judged(standing) for standing in standings if standing.scores]
    allowed = [trial for trial in trials if not trial.standing.excess]
    chosen = choose(allowed)
    taken = chosen or _clone(allowed) or (allowed[0] if allowed and _clone(trials) else None)
    rivals = rivals_of(taken, allowed) if taken else []
    leaders = {trial.standing.algorithm: trial for trial in reversed(trials)}.values()
    candidates = {
        _typical_run(trial.standing).relative_to(path).as_posix(): trial.standing.label
        for trial in trials
        if trial is taken or trial in [*rivals, *leaders]
    }
    report = storage.read_json(path / REPORT) if (path / REPORT).exists() else {}
    if not (report.get("episodes") and report["candidates"] == candidates):  # or real episodes have settled it
        report = {
            "version": storage.VERSION,
            "run": taken and _typical_run(taken.standing).relative_to(path).as_posix(),
            "beats_the_log": chosen is not None,
            "separated": taken is not None and not rivals,
            "candidates": candidates,
            "reason": _reason(trials, chosen, taken) + _doubt(path, rivals),
        }
        publish(path, report)
    run = report["run"] and path / report["run"]
    done = [
        trial.standing._replace(
            interval=(trial.standing.score - trial.margin, trial.standing.score + trial.margin),
            supported=trial.supported,
            recommended=run if run in trial.standing.runs else None,
        )
        for trial in trials
    ]
    return done + [standing for standing in standings if not standing.scores]


def publish(path: Path, report: dict[str, Any]) -> None:
    """Write the report, and a copy of the policy of its run."""
    if report["run"]:
        with storage.replacing(path / POLICY) as partial:
            shutil.copyfile(RunFolder(path / report["run"]).policy("last"), partial)
    else:
        (path / POLICY).unlink(missing_ok=True)
    storage.write_json(path / REPORT, report)


def summary(path: Path) -> str:
    report = storage.read_json(path / REPORT)
    return f"{report['reason']} Policy: {path / POLICY}" if report["run"] else report["reason"]


def _clone(trials: Sequence[Judged]) -> Judged | None:
    return next((trial for trial in trials if trial.standing.algorithm == CLONING), None)


def _typical_run(standing: Standing) -> Path:
    """The median estimate's, among the seeds that keep the limits. The highest is the likeliest to be flattered."""
    ranked = [run for _, run in sorted(zip(standing.scores.values(), standing.runs, strict=True))]
    ranked = [run for run in ranked if storage.read_json(RunFolder(run).result).get("within_limits", True)] or ranked
    return ranked[len(ranked) // 2]


def _reason(trials: Sequence[Judged], chosen: Judged | None, taken: Judged | None) -> str:
    if chosen:
        return (
            f"Recommended: {chosen.standing.label}. Its estimated return is {chosen.standing.score:.4g} +/- "
            f"{chosen.margin:.2g}, against the logged behaviour's {chosen.logged:.4g}."
        )
    if trials and all(trial.standing.excess for trial in trials):
        return "By the estimates, every policy breaks a limit. Log more episodes that keep the limits."
    logged = f", whose return is {trials[0].logged:.4g}" if trials else ""
    name = taken and ("its clone" if taken.standing.algorithm == CLONING else taken.standing.label)
    fallback = f" If you need a policy, take {name}." if taken else ""
    return (
        f"The data supports no policy over the logged behaviour{logged}. Keep to that behaviour, or log more varied "
        f"episodes.{fallback}"
    )


def _doubt(path: Path, rivals: Sequence[Judged]) -> str:
    if not rivals:
        return ""
    names = [trial.standing.label for trial in rivals]
    listed = ", ".join(names[:_NAMED]) + (f" and {len(names) - _NAMED} more" if names[_NAMED:] else "")
    command = shlex.join(["parlkit", "eval", str(path), "--env", "ENV", "--episodes", "3"])
    return f" But the estimates can't separate it from {listed}. A few real episodes can: `{command}`."
