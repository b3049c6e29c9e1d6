"""The chart of the loops' speeds."""

from pathlib import Path

from matplotlib.figure import Figure

from peers.cases import D3RLPY, OURS, SB3, SBX

_COLOURS = {OURS: "#1f5fbf", SB3: "#e08a1e", SBX: "#3a9b5c", D3RLPY: "#8c6bb1"}


def draw(rates: dict[tuple[str, int], dict[str, float]], path: Path) -> None:
    """A panel for each number of cores. Each case's bars are shares of its fastest library's rate."""
    titles = list(dict.fromkeys(title for title, _ in rates))
    figure = Figure(figsize=(11, 7.5), layout="constrained")
    panels, bars = figure.subplots(1, 2, sharey=True), {}
    for (title, cores), measured in rates.items():
        own = {library: measured[library] for library in _COLOURS if library in measured}
        for index, (library, rate) in enumerate(own.items()):
            place = titles.index(title) + 0.21 * (index - (len(own) - 1) / 2)
            bars[library] = panels[cores - 1].barh(place, rate / max(own.values()), 0.19, color=_COLOURS[library])
            panels[cores - 1].bar_label(bars[library], [f"{rate:,.{0 if rate >= 100 else 1}f}"], padding=3, size=8)
    for panel, title in zip(panels, ("One core", "Two cores"), strict=True):
        panel.set(title=title, xlim=(0, 1.15), xticks=[], ylim=(len(titles) - 0.5, -0.5))
        panel.set_yticks(range(len(titles)), titles)
        panel.spines[["top", "right", "bottom"]].set_visible(False)
    figure.supxlabel("Env steps a second in the whole loop (for CQL, updates; for predict, calls)", size=10)
    figure.legend(bars.values(), bars, loc="outside upper center", ncols=len(bars), frameon=False)
    figure.savefig(path, dpi=100)
