"""Writes a comparison of two policies as one HTML page, which holds its pictures and no script."""

import base64
import html
import io
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from parlkit import storage
from parlkit.agents.controller import Actor
from parlkit.data import Step
from parlkit.envs import EnvSource
from parlkit.envs.spaces.spaces import is_team
from parlkit.errors import import_extra
from parlkit.training import behaviour
from parlkit.training.behaviour import Input, flat_actions
from parlkit.training.comparison import Comparison
from parlkit.training.logs.plots import literal
from parlkit.tree import map_tree

_EPISODES, _ACTIONS, _INPUTS = 3, 3, 8  # the most that a picture shows
_MOST_INPUTS = 64  # that are examined
_BINS = 10
_STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; color: #222; max-width: 62rem; margin: 2rem auto; padding: 0 1rem }
h1 { font-size: 1.5rem; overflow-wrap: anywhere } h2 { font-size: 1.2rem; margin-top: 2.5rem } img { max-width: 100% }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: .3rem .9rem; border-bottom: 1px solid #ddd; text-align: right } th:first-child { text-align: left }
"""


def figures() -> Any:
    return import_extra("matplotlib.figure", "plot", "A report")


def write_report(
    out: Path, source: EnvSource, found: Comparison, actors: Sequence[Actor], steps: Sequence[list[Step]]
) -> None:
    header, *rows = [list(map(html.escape, row)) for row in found.table()]
    table = ["<tr><th>" + "<th>".join(header), *(f"<tr><th>{name}<td>" + "<td>".join(rest) for name, *rest in rows)]
    title = html.escape(f"{found.names[0]} against {found.names[1]}, on {source.name}")
    parts = [
        f'<!doctype html><html lang="en"><meta charset="utf-8"><title>{title}</title><style>{_STYLE}</style>',
        f"<h1>{title}</h1><p><strong>{html.escape(found.verdict())}</strong></p><table>{''.join(table)}</table>",
        "<p>Both played from the same reset seeds, with no exploration. The intervals are from a bootstrap over the "
        "pairs of episodes. A limit bounds a mean, so keeping it here is no guarantee for any one step.</p>",
    ]
    if not is_team(actors[0].spaces.observation):
        columns = max((actor.input_names for actor in actors), key=len) or source.observation_names
        for heading, text, figure in _Pictures(found.names, actors, steps, columns).sections():
            parts.append(f"<h2>{heading}</h2><p>{html.escape(text)}</p>{_image(figure, heading)}")
    with storage.replacing(out) as partial:
        partial.write_text("\n".join(parts) + "\n</html>\n", encoding="utf-8")


class _Pictures:
    def __init__(
        self, names: Sequence[str], actors: Sequence[Actor], steps: Sequence[list[Step]], columns: Sequence[str]
    ) -> None:
        self._names, self._actors, self._spaces = names, actors, actors[0].spaces
        self._played = [_joined(own) for own in steps]
        self._outputs = behaviour.outputs_of(self._spaces)
        inputs = [] if self._played[0].obs is None else behaviour.inputs_of(self._spaces, columns)[:_MOST_INPUTS]
        self._inputs = [each for each in inputs if np.ptp(each.of(self._played[0].obs).astype(float))]

    def sections(self) -> Iterator[tuple[str, str, Any]]:
        yield "Sample episodes", "Each column is one reset seed.", self._episodes()
        if not self._inputs:
            return
        first, second = self._names
        most = f" The {_INPUTS} inputs that matter most are shown." if len(self._inputs) > _INPUTS else ""
        differences, summary = self._differences()
        text = f"{second} was shown the observations that {first} met, in order. {summary}{most}"
        yield "Where they act differently", text, differences
        text = (
            f"One input is varied over the values that {first} met, and the others are taken from its steps. A line is "
            f"the median action, and its band spans the middle 80%. A policy with a state has just been reset.{most}"
        )
        yield "How the action responds to each input", text, self._responses()

    def _episodes(self) -> Any:
        played, outputs = self._played, list(self._outputs)[:_ACTIONS]
        curves = {"reward": [own.reward for own in played]}
        curves |= {key: [own.extras[key] for own in played] for key in played[0].extras}
        actions = [flat_actions(self._spaces, own.action) for own in played]
        curves |= {name: [own[:, index] for own in actions] for index, name in enumerate(outputs)}
        curves |= {each.name: [each.of(own.obs) for own in played] for each in self._inputs[:_ACTIONS]}
        numbers = [np.cumsum(_starts(own)) - 1 for own in played]
        count = min(_EPISODES, *(own[-1] + 1 for own in numbers))
        figure, panels = _grid(len(curves) * count, count, 1.5, sharex="col", sharey="row")
        for index, axes in enumerate(panels):
            row, episode = divmod(index, count)
            name, both = list(curves.items())[row]
            for values, number in zip(both, numbers, strict=True):
                axes.plot(values[number == episode], lw=1.2, drawstyle="steps-post")
            axes.set(ylabel="" if episode else literal(name), xlabel="step" if row == len(curves) - 1 else "")
        return self._with_legend(figure)

    def _differences(self) -> tuple[Any, str]:
        own = self._played[0]
        others = behaviour.actions_along(self._actors[1], own.obs, own.mask, _starts(own))
        gaps = flat_actions(self._spaces, own.action).astype(float) - flat_actions(self._spaces, others)
        if any(self._outputs.values()):
            label, sizes = "mean |difference|", np.abs(gaps).mean(axis=1)
            summary = f"Their actions differ by {sizes.mean():.3g} on average, in the env's units."
        else:
            label, sizes = "share that differ", gaps.any(axis=1)
            summary = f"They choose different actions at {sizes.mean():.0%} of the steps."
        summary += " That is when the second is shown the first one's episodes, and so not when each is in control."
        curves = [(each, _binned(each.of(own.obs).astype(float), sizes)) for each in self._inputs]
        shown = sorted(curves, key=lambda found: -np.ptp(found[1][1]))[:_INPUTS]
        figure, panels = _grid(len(shown), 4, 2.1, sharey=True)
        for (each, curve), axes in zip(shown, panels, strict=True):
            axes.plot(*curve, color="C2", marker="o", ms=3)
            axes.set(xlabel=literal(each.name))
        panels[0].set_ylim(bottom=0)
        figure.supylabel(label, size="medium")
        return figure, summary

    def _responses(self) -> Any:
        own, outputs = self._played[0], list(self._outputs)[:_ACTIONS]

        def of(each: Input) -> list[tuple[Any, Any]]:
            return [behaviour.response(actor, own.obs, own.mask, each) for actor in self._actors]

        curves = [(each, of(each)) for each in self._inputs]
        curves.sort(key=lambda found: -sum(np.ptp(actions.mean(axis=1), axis=0).sum() for _, actions in found[1]))
        shown = curves[:_INPUTS]
        figure, panels = _grid(len(shown) * len(outputs), 4, 2.1)
        for index, axes in enumerate(panels):
            output, place = divmod(index, len(shown))
            each, both = shown[place]
            for values, actions in both:
                low, middle, high = np.quantile(actions[..., output], [0.1, 0.5, 0.9], axis=1, method="nearest")
                axes.fill_between(values, low, high, color=axes.plot(values, middle)[0].get_color(), alpha=0.15, lw=0)
            axes.set(xlabel=literal(each.name), ylabel=literal(outputs[output]))
            if place:
                axes.sharey(panels[index - place])
        return self._with_legend(figure)

    def _with_legend(self, figure: Any) -> Any:
        labels = [f" {literal(name)}" for name in self._names]  # it would hide one that starts with an underscore
        figure.legend(figure.axes[0].lines, labels, loc="outside upper center", ncols=2, frameon=False)
        return figure


def _joined(steps: list[Step]) -> Step:
    """The masks are kept only if every step has one."""
    masked = all(step.mask is not None for step in steps)
    rows = [step._replace(mask=step.mask if masked else None, next_mask=None) for step in steps]
    return map_tree(lambda *parts: np.concatenate(parts), *rows)


def _starts(played: Step) -> np.ndarray:
    return np.append(True, (played.terminated | played.truncated)[:-1])


def _binned(values: np.ndarray, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The means of both, in bins that hold like shares of the values."""
    edges = np.quantile(values, np.linspace(0, 1, _BINS + 1)[1:-1])
    bins = np.unique(np.searchsorted(edges, values), return_inverse=True)[1]
    return np.bincount(bins, values) / np.bincount(bins), np.bincount(bins, sizes) / np.bincount(bins)


def _grid(count: int, columns: int, height: float, **sharing: Any) -> tuple[Any, list[Any]]:
    columns = min(columns, count)
    rows = -(-count // columns)
    figure = figures().Figure(figsize=(min(10, 3.4 * columns + 0.5), 0.6 + height * rows), layout="constrained")
    panels = list(figure.subplots(rows, columns, squeeze=False, **sharing).flat)
    for axes in panels:
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(alpha=0.25)
    for axes in panels[count:]:
        axes.remove()
    return figure, panels[:count]


def _image(figure: Any, text: str) -> str:
    figure.savefig(file := io.BytesIO(), format="svg", metadata={"Date": None, "Creator": None})
    return f'<img alt="{text}" src="data:image/svg+xml;base64,{base64.b64encode(file.getvalue()).decode()}">'
