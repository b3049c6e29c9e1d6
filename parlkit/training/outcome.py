"""How a run has scored: its latest and its best periodic evaluation, and the final one."""

from collections.abc import Callable, Sequence
from pathlib import Path

from parlkit.data import State
from parlkit.limits import Limit, excess
from parlkit.training.evaluation import Evaluation
from parlkit.training.games.ratings import Record


class Scores:
    """Periodic evaluations rank by how far they are past a limit, then by Elo or success rate, then by return.

    They all play the same episodes, which may be too few to show a rare cost. So among those within the limits, one
    ranks lower the nearer it may be to a limit, which `doubt` says.

    Attributes:
        evaluated_at: the step of the latest.
        latest: its mean return, or None before the first.
    """

    def __init__(self, limits: Sequence[Limit]) -> None:
        self._limits, self.latest_excess, self._best_excess = limits, 0.0, 0.0
        self.doubt: Callable[[Evaluation], float] = lambda _: 0.0
        self._latest_doubt = self._best_doubt = 0.0
        self.evaluated_at = 0
        self.latest: float | None = None
        self._latest_success, self._rated = 0.0, False  # an Elo rating takes the place of a success rate
        self._best: list[float] | None = None

    def add(self, evaluation: Evaluation, step: int) -> None:
        self.evaluated_at, self.latest = step, evaluation.mean
        if evaluation.elo is not None and not self._rated:
            self._rated, self._best = True, None  # those before were not matches
        self._latest_success = (evaluation.elo if self._rated else evaluation.success_rate) or 0.0
        self.latest_excess, self._latest_doubt = excess(evaluation._against(self._limits)), self.doubt(evaluation)

    def latest_is_best(self) -> bool:
        if self._best is None or self.latest is None:
            return True
        latest = [-self.latest_excess, -self._latest_doubt, self._latest_success, self.latest]
        return latest >= [-self._best_excess, -self._best_doubt, *self._best]

    def keep_as_best(self) -> None:
        """Call it once the latest policy has been saved as the best."""
        assert self.latest is not None
        self._best, self._best_excess = [self._latest_success, self.latest], self.latest_excess
        self._best_doubt = self._latest_doubt

    def shortfall(self, folder: Path) -> str:
        """What to say if the latest was not the best."""
        if self._best is None or self.latest is None or self.latest_is_best() or self._limits:
            return ""
        if self._latest_success < self._best[0]:
            measure, last, best = "Elo" if self._rated else "success rate", self._latest_success, self._best[0]
        else:
            measure, last, best = "return", self.latest, self._best[1]
        digits = next(count for count in range(4, 18) if f"{last:.{count}g}" != f"{best:.{count}g}")
        return (
            f"The last evaluation's {measure}, {last:.{digits}g}, is below the best one's, {best:.{digits}g}. "
            f"For the best policy, give --checkpoint best, or use parlkit.load({str(folder)!r}, 'best')."
        )

    def get_state(self) -> State:
        latest: State = {"latest": self.latest, "latest_success": self._latest_success, "rated": self._rated}
        if self._limits:
            latest["excess"] = [self.latest_excess, self._best_excess]
            latest["doubted"] = [self._latest_doubt, self._best_doubt]
        return {"evaluated_at": self.evaluated_at, **latest, "best": self._best}

    def set_state(self, state: State) -> None:
        self.evaluated_at, self.latest, self._best = state["evaluated_at"], state["latest"], state["best"]
        self._latest_success, self._rated = state["latest_success"], state.get("rated", False)
        self.latest_excess, self._best_excess = state.get("excess", (0.0, 0.0))
        self._latest_doubt, self._best_doubt = state.get("doubted", (0.0, 0.0))


def final_figures(final: Evaluation | None) -> dict[str, object]:
    """The final evaluation's part of result.json. A run with no env has no such evaluation."""
    if final is None:
        return {"return_mean": None, "return_std": None, "final_episodes": 0, "capped_episodes": 0}
    figures: dict[str, object] = {
        "return_mean": final.mean,
        "return_std": final.std,
        "final_episodes": len(final.episodes),
        "capped_episodes": sum(episode.capped for episode in final.episodes),
    }
    if final.success_rate is not None:
        figures["success_rate"] = final.success_rate
    if final.by_agent:
        figures["return_by_agent"] = final.by_agent
    if final.elo is not None:
        figures["elo"] = final.elo
        figures["matches"] = {
            opponent: {seat: record._asdict() for seat, record in each.by_seat.items()}
            for opponent, each in final.matches.items()
        }
    return figures


def match_lines(result: State) -> list[str]:
    names = {"random": "a random player", "opponent": "the opponent", "earlier": "earlier policies"}
    return [
        f"As {seat}, against {names[opponent]}: {Record(**counts)}."
        for opponent, seats in result.get("matches", {}).items()
        for seat, counts in seats.items()
    ]
