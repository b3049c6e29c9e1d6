"""Runs trials in local processes or on Ray, each an ordinary `parlkit train` in a folder of its own, and ranks them."""

import csv
import math
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

import filelock

from parlkit import storage
from parlkit.errors import UsageError, require
from parlkit.limits import excess, from_records
from parlkit.notices import inform, warn
from parlkit.offline.selection import recommend
from parlkit.settings import migrations
from parlkit.sweeps.playoff import played_off
from parlkit.sweeps.processes import Process, in_use, start_training
from parlkit.training.logs.plots import draw
from parlkit.training.logs.standings import Standing, table
from parlkit.training.saving.folder import RunFolder, claiming
from parlkit.training.signals import StopSignals

_WARNING = "parlkit: warning: "
Start = Callable[[Path, list[str]], Process]  # from a run's folder and its arguments


class Trial(NamedTuple):
    label: str  # the settings that vary, as the table shows them
    settings: dict[str, Any]
    arguments: list[str]  # of `parlkit train`, without the seed and the folder
    algorithm: str = ""
    omitted: tuple[str, ...] = ()  # the flags that its recipe once took


def run_trials(
    path: Path,
    trials: Sequence[Trial],
    seeds: Sequence[int],
    workers: int,
    resume: bool,
    start: Start = start_training,
    in_an_env: bool = True,
    shared: Mapping[str, Any] | None = None,
) -> list[Standing]:
    """Run what has not finished yet, and return the trials, best first. A resume may add seeds and trials.

    `shared` has the settings that don't vary, whose code it may need in order to load a run.
    """
    with claiming(path, "sweep"):
        path.mkdir(parents=True, exist_ok=True)
        lock = filelock.FileLock(path / ".lock", timeout=0).acquire()
    with lock:
        folders = _record_plan(path, trials, seeds, resume)
        jobs = {
            folder / f"seed-{seed}": [*trial.arguments, f"--seed={seed}"]
            for seed in seeds
            for trial, folder in zip(trials, folders, strict=True)
        }
        _wait_for_others(list(jobs))
        _run_all(
            {run: arguments for run, arguments in jobs.items() if not RunFolder(run).result.exists()}, workers, start
        )
        standings = [_standing(trial, folder, seeds) for trial, folder in zip(trials, folders, strict=True)]
        results = [_result(run) for standing in standings for run in standing.runs]
        if len(results) > 1 and all("earlier" in result.get("matches", ()) for result in results):
            standings = played_off(standings, [trial.arguments[0] for trial in trials], shared or {})
        standings.sort(key=lambda each: (each.excess or 0, -each.score) if each.scores else (math.inf, 0))
        if any(standing.scores for standing in standings) and not in_an_env:
            standings = recommend(path, standings)
        _write_reports(path, standings, in_an_env)
    return standings


def _record_plan(path: Path, trials: Sequence[Trial], seeds: Sequence[int], resume: bool) -> list[Path]:
    plan = path / "sweep.json"
    require(not RunFolder(path).config.exists(), f"{path} holds a run. Give the sweep another --logdir.")
    require(resume or not plan.exists(), f"{path} already holds a sweep. Add --resume, or use another --logdir.")
    saved = storage.read_json(plan) if plan.exists() else {}
    known = migrations.trials(saved, {trial.arguments[0]: trial.omitted for trial in trials})
    wanted = [trial.arguments for trial in trials]
    for arguments in known:
        require(
            arguments in wanted,
            f"{path} holds a trial that this command doesn't give: {' '.join(map(str, arguments))}. "
            "Resume with the sweep's own flags, or use another --logdir.",
        )
    if why := migrations.why_trials_may_differ(saved, path):
        warn(why)
    known += [arguments for arguments in wanted if arguments not in known]
    storage.write_json(plan, {"version": storage.VERSION, "seeds": list(seeds), "trials": known})
    return [path / f"trial-{known.index(arguments):03d}" for arguments in wanted]


def _wait_for_others(runs: list[Path]) -> None:
    """The runs of a sweep that was killed take a moment to notice, and to save."""
    for run in filter(in_use, runs):
        inform(f"Waiting for the process that is still writing to {run}.")
        while in_use(run):
            time.sleep(0.05)


def _run_all(jobs: dict[Path, list[str]], workers: int, start: Start) -> None:
    waiting, running, ended = list(jobs), dict[Path, Process](), 0
    warned: set[str] = set()
    with StopSignals() as signals:
        try:
            while (waiting or running) and not signals.received:
                while waiting and len(running) < workers:
                    run = waiting.pop(0)
                    running[run] = start(run, jobs[run])
                time.sleep(0.05)
                for run in [run for run, process in running.items() if process.poll() is not None]:
                    ended += 1
                    _report(run, running.pop(run).returncode, f"[{ended}/{len(jobs)}]", warned)
        finally:
            for process in running.values():
                process.terminate()  # it saves a checkpoint first
            for process in running.values():
                process.wait()
        if signals.received:
            raise signals.interruption("To go on, add --resume and the sweep's --logdir.")


def _report(run: Path, status: int | None, count: str, warned: set[str]) -> None:
    """Pass on the run's warnings, apart from those that an earlier run gave, and then its score."""
    lines = (run / "output.txt").read_text(errors="replace").strip().splitlines() or ["no output"]
    for line in lines:
        if line.startswith(_WARNING) and line not in warned:
            warned.add(line)
            warn(f"{run}: {line.removeprefix(_WARNING)}")
    if status == 0:
        result = _result(run)
        measure = "Elo" if "elo" in result else "estimated return" if result["return_mean"] is None else "return"
        inform(f"{count} {run}: {measure} {_score(run):.5g}")
        return
    warn(f"{count} {run} failed with status {status}: {lines[-1].removeprefix('parlkit: error: ')}")


def _standing(trial: Trial, folder: Path, seeds: Sequence[int]) -> Standing:
    runs = {seed: folder / f"seed-{seed}" for seed in seeds}
    scores = {seed: _score(run) for seed, run in runs.items() if RunFolder(run).result.exists()}
    failed = [seed for seed in seeds if seed not in scores]
    measured = [from_records(_result(runs[seed])) for seed in scores]
    means = {limit: fmean(own[limit] for own in measured) for limit in (measured[0] if measured else ())}
    over = excess(means) if means else None
    return Standing(trial.label, trial.settings, folder, scores, failed, trial.algorithm, excess=over)


def _result(run: Path) -> dict[str, Any]:
    return storage.read_json(RunFolder(run).result)


def _score(run: Path) -> float:
    result = _result(run)
    return result["estimate"]["value"] if result["return_mean"] is None else result.get("elo", result["return_mean"])


def _write_reports(path: Path, standings: Sequence[Standing], in_an_env: bool) -> None:
    with storage.replacing(path / "ranking.csv") as partial, partial.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, lineterminator="\n").writerows(table(standings))  # a label starts with a name of ours
    best = {standing.label: standing.runs for standing in standings[:10] if standing.scores}
    try:
        if best and in_an_env:
            draw({path.name: best}, path / "curves.png")
    except UsageError as error:
        warn(f"There is no curves.png. {error}")
