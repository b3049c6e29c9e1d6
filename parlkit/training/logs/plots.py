"""Draws curves over seeds: one panel for each env and metric, and one line for each set of settings."""

import io
import json
import textwrap
from collections.abc import Mapping, Sequence
from functools import partial
from itertools import product, zip_longest
from operator import add
from pathlib import Path
from typing import Any

import numpy as np

from parlkit import storage
from parlkit.errors import import_extra, require
from parlkit.notices import warn
from parlkit.training.logs.metrics import Row, read_metrics
from parlkit.training.saving.folder import RunFolder

_FORMATS = (".png", ".svg", ".pdf")
_TELLING = ("eval/elo", "eval/return", "train/return", "train/loss")  # by default, the first that was logged
_NOT_LEARNING = {"seed", "env", "engine", "device", "threads", "subprocesses", "log_every", "checkpoint_every"}
_NOT_LEARNING |= {"eval_every", "eval_episodes", "final_episodes", "eval_max_steps", "video", "tensorboard"}
_COLUMNS, _DPI = 3, 110
_INSIDE, _WIDEST = 5, 48  # the most lines whose legend goes inside a panel, and a label's characters to a row
_STYLES = ("-", "--", ":", "-.")  # for each further ten lines
Panels = Mapping[str, Mapping[str, Sequence[Path]]]  # title -> label -> the runs of its seeds


def plot(paths: Sequence[Path], out: Path | None, metric: str | Sequence[str] = (), labels: Sequence[str] = ()) -> Any:
    """Find the runs in or under `paths`. Those of one label make a line, or else those that differ by seed alone."""
    require(len(labels) in (0, len(paths)), f"There are {len(paths)} folders and {len(labels)} labels. Give one each.")
    by_env: dict[str, dict[Path, dict[str, Any]]] = {}
    for path, label in zip_longest(paths, labels):
        folders = [RunFolder(config.parent) for config in sorted(path.rglob("config.json"))] if path.is_dir() else []
        found = [folder for folder in folders if folder.metrics.exists()]
        require(found, f"There is no run in {path}. Give a run's folder, or a folder that holds some.")
        for folder in found:
            config = storage.read_json(folder.config)
            settings = {"algorithm": config.get("algorithm"), "model_kwargs": {}, **config.get("settings", {})}
            settings |= {layer: name for layer, name in config.get("classes", {}).items() if "parlkit." not in name}
            own = settings if label is None else {"algorithm": label}
            by_env.setdefault(str(settings.get("env")), {})[folder.path.resolve()] = own
    return draw({env: _grouped(runs) for env, runs in by_env.items()}, out, metric)


def draw(panels: Panels, out: Path | None, metric: str | Sequence[str] | None = None) -> Any:
    """A line is the median over seeds, and its band runs from the worst seed to the best.

    With several metrics and several envs, each env has a row, and each metric a column.
    """
    if out is not None:
        require(out.suffix.lower() in _FORMATS, f"A plot is a {' or '.join(_FORMATS)} file, not {out.name}.")
    figures = import_extra("matplotlib.figure", "plot", "A plot")
    tables = {
        run: read_metrics(RunFolder(run).metrics)
        for lines in panels.values()
        for runs in lines.values()
        for run in runs
    }
    names = sorted({name for rows in tables.values() for row in rows for name in row} - {"step"})
    metrics = list(dict.fromkeys([metric] if metric and isinstance(metric, str) else metric or ()))
    metrics = metrics or [next((name for name in _TELLING if name in names), _TELLING[0])]
    unknown = " or ".join(name for name in metrics if name not in names)
    require(
        not unknown, f"These runs have logged no {unknown}. Choose --metric from: {', '.join(names) or 'nothing yet'}."
    )
    count = len(panels) * len(metrics)
    columns = len(metrics) if min(len(panels), len(metrics)) > 1 else min(count, 2 if count == 4 else _COLUMNS)
    rows = -(-count // columns)
    most = max(map(len, panels.values()))
    width, height = (4.6, 3.4) if most <= _INSIDE else (9.5, max(3.4, 0.23 * most + 0.8))
    figure = figures.Figure(figsize=(max(7, width * columns), max(4.4, height * rows) if count == 1 else height * rows))
    figure.set_layout_engine("constrained")
    for index, (title, name) in enumerate(product(panels, metrics), start=1):
        _draw_panel(figure.add_subplot(rows, columns, index), title, name, panels[title], tables)
    figure.supxlabel("Lines are medians over runs; bands span the worst run to the best.", size="x-small")
    if out is not None:
        with storage.replacing(out) as draft:
            figure.savefig(draft, format=out.suffix[1:].lower(), dpi=_DPI)
    figure._repr_png_ = partial(_png, figure)  # so that a notebook shows it without pyplot
    return figure


def _draw_panel(
    axes: Any, title: str, metric: str, lines: Mapping[str, Sequence[Path]], tables: Mapping[Path, list[Row]]
) -> None:
    """A line's colour goes by its place in `lines`, so that it is the same for every metric."""
    for index, (label, runs) in enumerate(lines.items()):
        curves = [np.array([(row["step"], row[metric]) for row in tables[run] if metric in row]) for run in runs]
        if missing := [str(run) for run, curve in zip(runs, curves, strict=True) if not len(curve)]:
            warn(f"{', '.join(missing)} logged no {metric}, and is left out.")
        drawn = {run: curve for run, curve in zip(runs, curves, strict=True) if len(curve)}
        if drawn:
            _draw_line(axes, list(drawn.values()), textwrap.fill(f"{label} ({_count(list(drawn))})", _WIDEST), index)
    axes.set(title=literal(title), xlabel="steps", ylabel=literal(metric))
    axes.locator_params(axis="x", nbins=6)  # more labels than that can run into each other
    axes.xaxis.set_major_formatter(lambda value, _: _short(value))
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.25)
    if axes.lines:
        beside = {"loc": "upper left", "bbox_to_anchor": (1, 1)} if len(lines) > _INSIDE else {}
        axes.legend(fontsize="small", frameon=False, **beside)
    else:
        axes.set(xticks=[], yticks=[])
        axes.text(0.5, 0.5, "not logged", ha="center", color="gray", transform=axes.transAxes)


def _count(runs: list[Path]) -> str:
    """Runs count as seeds only if no two have the same one."""
    seeds = {storage.read_json(RunFolder(run).config).get("settings", {}).get("seed") for run in runs}
    return f"{len(runs)} {'seed' if len(seeds) == len(runs) else 'run'}{'s' * (len(runs) > 1)}"


def _draw_line(axes: Any, curves: list[np.ndarray], label: str, index: int) -> None:
    steps = np.unique(np.concatenate([curve[:, 0] for curve in curves]))
    values = np.array([np.interp(steps, curve[:, 0], curve[:, 1], left=np.nan, right=np.nan) for curve in curves])
    marker, color, style = "o" if len(steps) == 1 else None, f"C{index}", _STYLES[index // 10 % len(_STYLES)]
    axes.plot(steps, np.nanmedian(values, axis=0), label=literal(label), color=color, marker=marker, ls=style)
    axes.fill_between(steps, np.nanmin(values, axis=0), np.nanmax(values, axis=0), color=color, alpha=0.18, lw=0)


def _grouped(runs: dict[Path, dict[str, Any]]) -> dict[str, list[Path]]:
    """Each group is labelled with its algorithm, and with the fewest settings that tell it from that one's others."""
    groups: dict[str, list[Path]] = {}
    for algorithm in dict.fromkeys(settings["algorithm"] for settings in runs.values()):
        peers = {run: settings for run, settings in runs.items() if settings["algorithm"] == algorithm}
        names = dict.fromkeys(name for own in peers.values() for name in own if name not in _NOT_LEARNING)
        columns = [[f" {name}={_as_typed(own.get(name))}" for own in peers.values()] for name in names]
        labels = [str(algorithm)] * len(peers)
        while True:
            longer = max(([*map(add, labels, column)] for column in columns), key=_variety, default=labels)
            if _variety(longer) == _variety(labels):
                break
            labels = longer
        for label, run in zip(labels, peers, strict=True):
            groups.setdefault(label, []).append(run)
    return groups


def _variety(labels: list[str]) -> int:
    return len(set(labels))


def _png(figure: Any) -> bytes:
    figure.savefig(picture := io.BytesIO(), format="png", dpi=_DPI, bbox_inches="tight")
    return picture.getvalue()


def literal(text: str) -> str:
    """Matplotlib reads $...$ as mathematics."""
    return text.replace("$", r"\$")


def _short(count: float) -> str:
    if count >= 1e6:
        return f"{count / 1e6:g}M"
    return f"{count / 1000:g}k" if count >= 1000 else f"{count:g}"


def _as_typed(value: object) -> str:
    return "none" if value is None else json.dumps(value).replace('"', "")
