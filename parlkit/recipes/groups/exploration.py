"""The settings of exploration."""

from __future__ import annotations

from typing import Any, Literal

from parlkit import agents, schedules
from parlkit.recipes.groups.base import OnlineGroup, with_flag
from parlkit.settings.fields import Needs, setting


def _acts_at_random(run: Any) -> bool:
    return getattr(run.settings, "epsilon", 1) > 0 or (run.settings.warmup > 0 and not run.settings.init_from)


EPSILON_DECAY = Needs("with --epsilon_schedule constant", lambda run: run.settings.epsilon_schedule != "constant")
_NOISE = Needs("with --noise 0", lambda run: run.settings.noise or getattr(run.agent.alg, "gaussian", False))
_OU = Needs("without --noise_kind ou", lambda run: run.settings.noise_kind == "ou")
_RANDOM = Needs("when no action is random, with --epsilon 0 and no random warm-up", _acts_at_random)
_SEARCH = Needs("without normalised values", lambda run: getattr(run.settings, "normalize_values", False) is not False)
_WARM_UP = Needs(
    "with --hold_exponent, or with no random warm-up",
    lambda run: run.settings.warmup and not (run.settings.hold_exponent or run.settings.init_from),
)


class _HeldActions(OnlineGroup):
    """Temporally extended exploration."""

    hold_exponent: float | None = setting(
        None, "repeat each random action for zipf(this) steps; none takes it just once", gt=1, needs=_RANDOM
    )
    max_hold: int = setting(
        100, "the most steps for which a random action is repeated", ge=1, needs=with_flag("hold_exponent"), rare=True
    )
    search: bool = setting(
        True, "until some reward has differed, take only random actions, and repeat each", needs=_SEARCH, rare=True
    )


class EpsilonGreedy(_HeldActions):
    """Epsilon-greedy exploration."""

    epsilon_start: float = setting(1.0, "epsilon, the probability of a random action, at the start", ge=0, le=1)
    epsilon_end: float = setting(0.02, "epsilon after its decay", ge=0, le=1, needs=EPSILON_DECAY)
    epsilon_schedule: Literal["linear", "exponential", "constant"] = setting(
        "linear", "how epsilon decays; constant keeps --epsilon_start", rare=True
    )
    epsilon_steps: int | None = setting(
        None, "env steps of epsilon's decay, or its time constant; none is 15% of --steps", ge=1, needs=EPSILON_DECAY
    )

    def _check(self) -> None:
        super()._check()
        if self.epsilon_steps is None:  # settled now, so that extending the run doesn't raise epsilon again
            object.__setattr__(self, "epsilon_steps", max(1, round(0.15 * self.steps)))

    def make_exploration(self) -> agents.EpsilonGreedy:
        """The exploration of a `QAgent`."""
        epsilon = schedules.named(self.epsilon_schedule, self.epsilon_start, self.epsilon_end, self.epsilon_steps or 1)
        return agents.EpsilonGreedy(
            epsilon, hold_exponent=self.hold_exponent, max_hold=self.max_hold, search=self.search
        )


class ActionNoise(_HeldActions):
    """Exploration with continuous actions."""

    noise: float = setting(0.1, "the standard deviation of the noise on actions, which are scaled to [-1, 1]", ge=0)
    noise_kind: Literal["gaussian", "ou"] = setting(
        "gaussian",
        "whether the noise, and a Gaussian policy's, is independent or an Ornstein-Uhlenbeck process",
        needs=_NOISE,
    )
    ou_theta: float = setting(0.15, "the mean reversion of Ornstein-Uhlenbeck noise", gt=0, le=1, needs=(_NOISE, _OU))
    epsilon: float = setting(0.0, "the probability of a uniformly random action, after the warm-up", ge=0, le=1)
    warmup_hold: int = setting(
        40, "repeat each random action of the warm-up for zipf(1.2) steps, at most this many", ge=1, needs=_WARM_UP
    )

    def make_exploration(self) -> agents.ActionNoise:
        """The exploration of a `ContinuousAgent`. Its warm-up is uniformly random, unless it starts from a policy."""
        is_gentle = vars(self).get("anchor", 0) > 0
        return agents.ActionNoise(
            schedules.Linear(self.noise, self.noise / 3, self.steps) if is_gentle else self.noise,
            theta=self.ou_theta if self.noise_kind == "ou" else 1.0,
            epsilon=self.epsilon,
            uniform_steps=0 if self.init_from or is_gentle else self.warmup,
            uniform_hold=self.warmup_hold,
            hold_exponent=self.hold_exponent,
            max_hold=self.max_hold,
            search=self.search,
        )
