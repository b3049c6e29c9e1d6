"""Rates a sweep's self-play runs against each other, since each run's own Elo has a scale of its own."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from parlkit.notices import inform
from parlkit.recipes.loading import Saved, open_saved
from parlkit.training.evaluation import evaluate
from parlkit.training.games.ratings import rating
from parlkit.training.logs.standings import Standing

_PANEL, _GAMES = 4, 100  # opponents, and games against each
_OF_THE_ENV = {"env", "env_kwargs", "eval_env", "eval_env_kwargs"}


def played_off(standings: Sequence[Standing], recipes: Sequence[str], shared: Mapping[str, Any]) -> list[Standing]:
    """Every run plays the same few runs of the sweep, which count as 0. Each standing comes with its recipe's name."""
    if any(_OF_THE_ENV & standing.settings.keys() for standing in standings):
        return list(standings)
    runs = {
        run: (standing, recipe) for standing, recipe in zip(standings, recipes, strict=True) for run in standing.runs
    }

    def opened(run: Path) -> Saved:
        standing, recipe = runs[run]
        return open_saved(run, "auto", recipe, {**shared, **standing.settings}, if_needed=True)

    own = {run: elo for each in standings for run, elo in zip(each.runs, each.scores.values(), strict=True)}
    panel = [opened(run).agent for run in sorted(own, key=own.__getitem__)[-_PANEL:]]
    inform(f"Each run now plays {_GAMES} games against each of the {len(panel)} that were rated highest.")

    def elo(run: Path) -> float:
        saved = opened(run)
        source = saved.env_source()
        return rating([(0, evaluate(saved.agent, source, _GAMES, opponent=other).episodes) for other in panel])

    return [each._replace(scores=dict(zip(each.scores, map(elo, each.runs), strict=True))) for each in standings]
