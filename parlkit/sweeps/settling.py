"""Settles the choice of an offline sweep by a few real episodes."""

from pathlib import Path
from typing import Any

from parlkit import storage
from parlkit.agents.agent import PathLike
from parlkit.envs.makers import EnvFactory
from parlkit.errors import require
from parlkit.limits import described, excess
from parlkit.offline.selection import REPORT, publish
from parlkit.recipes import Recipe
from parlkit.recipes.loading import open_saved
from parlkit.training.evaluation import evaluate


def settle(
    sweep: PathLike,
    env: str | EnvFactory,
    episodes: int = 3,
    *,
    env_kwargs: dict[str, Any] | None = None,
    seed: int = 0,
    algorithm: str | type[Recipe] | None = None,
    **code: object,
) -> dict[str, Any]:
    """Play the candidates of an offline sweep on the same episodes, and recommend the best that keeps the limits.

    They are the trials that the estimates can't separate, and the leading trial of each algorithm. It rewrites
    recommended.safetensors and recommendation.json, and returns the contents of the latter.

    Args:
        sweep: the sweep's folder.
        env: a Gymnasium id or a function that builds an env.
        episodes: how many each candidate plays.
        env_kwargs: arguments for the env.
        seed: decides the episodes' reset seeds.
        algorithm: your own recipe, if a trial used one.
        **code: your own `model` and the like, as for `load`.
    """
    path = Path(sweep)
    report = storage.read_json(path / REPORT) if (path / REPORT).exists() else {}
    require(report.get("candidates"), f"{path} lists no candidates. Run the offline sweep, with --resume if it is old.")
    ranks, lines, steps = {}, [], 0
    for run, label in report["candidates"].items():
        saved = open_saved(path / run, "last", algorithm, code, if_needed=True)
        source, settings = saved.env_source(env, env_kwargs), saved.settings
        found = evaluate(saved.agent, source, episodes, seed=seed, info=settings._cost_keys)
        measured, steps = found._against(settings._limits), steps + sum(each.length for each in found.episodes)
        ranks[run] = excess(measured), -found.mean
        lines.append(f"{label}: {found}" + (f"; {described(measured)}." if measured else "."))
    best = min(ranks, key=ranks.__getitem__)
    kept = not ranks[best][0]
    outcome = f"Recommended: {report['candidates'][best]}" if kept else "No policy was found within the limits"
    returns = {run: -rank[1] for run, rank in ranks.items()}
    report |= {"run": best if kept else None, "episodes": episodes, "returns": returns}
    report["reason"] = "\n".join([*lines, f"{outcome}, after {steps:,} env steps."])
    publish(path, report)
    return report
