"""What every run shows, as hooks like any user's: curves, a progress bar, and the settings that had no effect."""

import sys
import time
from collections import deque
from collections.abc import Sequence, Set
from itertools import groupby
from statistics import fmean
from typing import Any

from tqdm import tqdm

from parlkit import user_code
from parlkit.data import Step, plain_names
from parlkit.envs import Episode
from parlkit.envs.spaces.spaces import Spaces, is_team
from parlkit.errors import require
from parlkit.notices import inform, warn
from parlkit.settings.base import built_in, fields_of, without_effect
from parlkit.settings.loops import RunSettings
from parlkit.training.choices import Choices
from parlkit.training.evaluation import Evaluation
from parlkit.training.hooks import Hook
from parlkit.training.logs.info_curves import InfoMeans
from parlkit.training.prices import curve
from parlkit.training.run import Run

_RECENT = 20  # episodes that the bar averages


def standard_hooks(settings: RunSettings, total: int, own: Sequence[Hook]) -> list[Hook]:
    """These, with the user's own."""
    named = [user_code.find(name, "--hooks") for name in settings.hooks]
    own = [*own, *(hook() if callable(hook) else hook for hook in named)]
    require(all(isinstance(hook, Hook) for hook in own), "hooks must be instances of subclasses of parlkit.Hook.")
    infos = [InfoCurves()] if settings.log_info else []
    return [Choices(), Overview(), Curves(), *infos, *([] if settings.quiet else [Bar(total)]), *own, UnusedSettings()]


def _described(piece: Any, spaces: Spaces) -> str:
    rows, width = piece.roles["entities"].space.shape
    kind = f"a set of up to {rows:,} entities of {width} numbers"
    if "links" in piece.roles:
        kind = f"a graph of up to {rows:,} nodes of {width} numbers, and {piece.roles['links'].space.shape[0]:,} edges"
    name = piece.name if piece.name == "obs" else f"obs.{piece.name}"
    return f"{name} as {kind}{', from which the action picks' if piece is spaces.picked else ''}"


class Overview(Hook):
    """Says how each part of the observation is read. A quiet run does so only if one might be an image."""

    def on_start(self, run: Run) -> None:
        spaces, parts = run.agent.spaces, []
        if is_team(spaces.observation):
            return
        for piece in spaces.observations.pieces:
            if piece in spaces.sets:
                parts.append(_described(piece, spaces))
                continue
            for leaf in piece.leaves:
                columns = piece.feature_columns(leaf)
                width, kind = columns.stop - columns.start, "one-hot input" if leaf.categorical else "number"
                count = f"1 {kind}" if width == 1 else f"{width:,} {kind}s"
                image = f"an image of {' x '.join(map(str, piece.shape))} (channels first), for convolutions"
                parts.append(f"{leaf.name} as {image if piece.image_axes else count}")
        parts += [f"obs.{key} not at all" for key in spaces.options.drop_keys]
        frames = spaces.options.frame_stack
        stacked = f" The last {frames} observations are stacked." if frames > 1 else ""
        if not run.settings.quiet or any(len(leaf.space.shape) > 1 for leaf in spaces.observations.leaves):
            inform(f"Reading {'; '.join(parts)}.{stacked}")


class InfoCurves(Hook):
    def on_start(self, run: Run) -> None:
        self._means, self._stepped = InfoMeans(run.settings.log_info), False

    def on_step(self, run: Run, step: Step) -> None:
        self._means.add(step.info or ())
        self._stepped = True

    def on_log(self, run: Run) -> None:
        for name, value in self._means.curves("train").items():
            run.log(name, value)

    def on_end(self, run: Run) -> None:
        if self._stepped and (missing := ", ".join(sorted(self._means.never_seen))):
            warn(f"--log_info has no effect for {missing}: no step's info had a number under that key.")


class UnusedSettings(Hook):
    """It waits for the first updates, and for the settings that a user's recipe adds, until the end."""

    def on_start(self, run: Run) -> None:
        self._updates_at_start, self._said = run.agent.updates, set[str]()
        self._ours = built_in(type(run.settings))

    def on_log(self, run: Run) -> None:
        if self._ours and run.agent.updates > self._updates_at_start:
            self._say(run, self._ours)

    def on_end(self, run: Run) -> None:
        self._say(run, self._ours)

    def on_result(self, run: Run) -> None:
        self._say(run, fields_of(type(run.settings)).keys() - self._said)

    def _say(self, run: Run, names: Set[str]) -> None:
        for name, warning in without_effect(run).items():
            if name in names:
                warn(warning)
        self._said, self._ours = self._said | {*names}, set()


class Curves(Hook):
    """Logs the mean of everything that happened since the row before."""

    def on_start(self, run: Run) -> None:
        self._episodes: list[Episode] = []
        self._stats: list[Any] = []
        self._since = run.steps, time.perf_counter()

    def on_update(self, run: Run, stats: Any) -> None:
        self._stats.append(stats)

    def on_episode(self, run: Run, episode: Episode) -> None:
        self._episodes.append(episode)

    def on_evaluation(self, run: Run, evaluation: Evaluation) -> None:
        run.log("eval/return", evaluation.mean)
        run.log("eval/return_std", evaluation.std)
        for limit, value in evaluation._against(run.settings._limits).items():
            run.log(curve("eval/limit", limit), value)
        _log_each_agent(run, "eval", evaluation)
        if evaluation.success_rate is not None:
            run.log("eval/success_rate", evaluation.success_rate)
        if evaluation.elo is not None:
            run.log("eval/elo", evaluation.elo)
        for opponent, games in evaluation.matches.items():
            records = games.by_seat
            for seat, record in zip(plain_names(list(records)), records.values(), strict=True):
                for outcome, count in record._asdict().items():
                    run.log(f"eval/{opponent}/{seat}/{outcome}", count / sum(record))

    def on_log(self, run: Run) -> None:
        series: dict[str, list[Any]] = {
            "train/return": [episode.total_reward for episode in self._episodes],
            "train/length": [episode.length for episode in self._episodes],
            "train/success_rate": [episode.success for episode in self._episodes if episode.success is not None],
        }
        scalars = {name if "/" in name else f"train/{name}": value for name, value in _scalars(run).items()}
        scalars |= {f"train/{name}": rate for name, rate in run.agent._learning_rates().items()}
        taken = {*series, *scalars}
        for names, alike in groupby(self._stats, _names):
            rows = [tuple(stats.values()) if isinstance(stats, dict) else stats for stats in alike]
            for name, column in zip(names, zip(*rows, strict=True) if names else (), strict=True):
                curve = f"train/update_{name}" if f"train/{name}" in taken else f"train/{name}"
                series.setdefault(curve, []).extend(_numbers(column))
        for name, values in series.items():
            if values:
                run.log(name, fmean(values))
        _log_each_agent(run, "train", Evaluation(self._episodes))
        for name, value in scalars.items():
            run.log(name, value)
        steps, started = self._since
        run.log("time/steps_per_second", (run.steps - steps) / (time.perf_counter() - started))
        run.log("time/seconds", run.seconds)
        self.on_start(run)


class Bar(Hook):
    def __init__(self, total: int) -> None:
        self._total = total
        self._recent: deque[Episode] = deque(maxlen=_RECENT)
        self._evaluation: dict[str, str] = {}
        self._loss: float | None = None

    def on_start(self, run: Run) -> None:
        self._offline = run.settings.unit == "updates"
        self._interval = 0.2 if sys.stderr.isatty() else 10.0  # a log file gets few lines
        self._due = time.monotonic() + self._interval
        self._bar = tqdm(
            total=max(self._total, run.steps),
            initial=run.steps,
            unit=f" {run.settings.unit}",
            unit_scale=True,
            dynamic_ncols=True,
            mininterval=0,
            miniters=0,
            smoothing=0.05,
            bar_format="{percentage:3.0f}%|{bar}| {n_fmt} [{elapsed}<{remaining}, {rate_noinv_fmt}{postfix}]",
        )

    def on_step(self, run: Run, step: Step) -> None:
        self._show_if_due(run)

    def on_update(self, run: Run, stats: Any) -> None:
        if self._offline:
            self._loss = getattr(stats, "loss", None)
            self._show_if_due(run)

    def on_episode(self, run: Run, episode: Episode) -> None:
        self._recent.append(episode)

    def on_evaluation(self, run: Run, evaluation: Evaluation) -> None:
        self._evaluation = {"eval": f"{evaluation.mean:.4g}"}
        if evaluation.success_rate is not None:
            self._evaluation["success"] = f"{evaluation.success_rate:.2f}"
        if evaluation.elo is not None:
            self._evaluation["elo"] = f"{evaluation.elo:.0f}"

    def on_end(self, run: Run) -> None:
        self._show(run)
        self._bar.close()

    def _show_if_due(self, run: Run) -> None:
        if time.monotonic() >= self._due:
            self._due = time.monotonic() + self._interval
            self._show(run)

    def _show(self, run: Run) -> None:
        shown = {"return": f"{fmean(e.total_reward for e in self._recent):.4g}"} if self._recent else {}
        if self._loss is not None:
            shown["loss"] = f"{self._loss:.3g}"
        if "epsilon" in (scalars := _scalars(run)):
            shown["epsilon"] = f"{scalars['epsilon']:.2g}"
        self._bar.set_postfix_str(", ".join(f"{k}={v}" for k, v in (shown | self._evaluation).items()), refresh=False)
        self._bar.update(min(run.steps, self._bar.total) - self._bar.n)


def _log_each_agent(run: Run, prefix: str, evaluation: Evaluation) -> None:
    returns = evaluation.by_agent
    for name, value in zip(plain_names(list(returns)), returns.values(), strict=True):
        run.log(f"{prefix}/return/{name}", value)


def _names(stats: object) -> tuple[str, ...]:
    return tuple(stats) if isinstance(stats, dict) else getattr(stats, "_fields", ())


def _numbers(column: Sequence[Any]) -> list[float]:
    """Its single numbers, whether Python's, NumPy's or Paddle's."""
    if all(type(x) is float for x in column):
        return list(column)
    return [float(x) for x in column if isinstance(x, int | float) or getattr(x, "ndim", None) == 0]


def _scalars(run: Run) -> dict[str, float]:
    """Those of exploration, which an offline run has none of."""
    return run.agent.scalars() if run.settings.unit == "steps" else {}
