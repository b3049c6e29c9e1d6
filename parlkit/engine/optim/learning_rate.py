"""An optimiser's learning rate: a number, a schedule, or one of Paddle's schedulers."""

import copy
import math
from typing import TypeAlias

import numpy as np
import paddle
from paddle.optimizer.lr import LRScheduler, ReduceOnPlateau

from parlkit import schedules
from parlkit.data import State
from parlkit.errors import MismatchError, require
from parlkit.notices import warn
from parlkit.schedules import Schedule

LearningRate: TypeAlias = float | Schedule | LRScheduler
_PATIENCE = 1000  # updates, after which a scheduler that nobody has stepped is reported


class FromScheduler:
    """A schedule that reads a Paddle scheduler.

    As in Paddle, the scheduler is its owner's to step. A training loop that leaves its user no place for that calls
    `drive`, as `paddle.Model.fit` would. A copy is then stepped once for each update, until the owner steps the
    original. So several optimisers can share a scheduler, and nothing is ever stepped twice.
    """

    def __init__(self, scheduler: LRScheduler, updates: int) -> None:
        self.scheduler = scheduler
        self._epoch, self._since = scheduler.last_epoch, updates  # where the owner left it, and at which update
        self._copy: LRScheduler | None = None
        self._reported = isinstance(scheduler, ReduceOnPlateau)  # which is rightly stepped seldom

    def drive(self, updates: int) -> None:
        """Step it from this update on, unless its owner does, or it needs a metric."""
        untouched = self.scheduler.last_epoch == self._epoch
        if self._copy is None and untouched and not isinstance(self.scheduler, ReduceOnPlateau):
            self._copy, self._since = copy.deepcopy(self.scheduler), updates

    def __call__(self, updates: int) -> float:
        if self.scheduler.last_epoch != self._epoch:
            self._hand_back(updates)
        elif self._copy is not None:
            while self._copy.last_epoch - self._epoch < updates - self._since:
                self._copy.step()
            return float(self._copy())
        elif not self._reported and updates - self._since >= _PATIENCE:
            self._reported = True
            warn(
                f"Nothing has stepped the {type(self.scheduler).__name__} scheduler in {_PATIENCE} updates, so the "
                "learning rate has not moved. Call its step() in your loop, or optimizer.drive_scheduler() once."
            )
        return float(self.scheduler())

    def _hand_back(self, updates: int) -> None:
        if self._copy is not None and updates - self._since > self.scheduler.last_epoch - self._epoch:
            warn(
                f"Your code has stepped the {type(self.scheduler).__name__} scheduler, and sets the learning rate "
                f"from now on. For the {updates - self._since} updates before, it was stepped at every update. To "
                "step it yourself from the start, pass lr=lambda updates: scheduler()."
            )
        self._copy = None

    def get_state(self) -> State:
        own = self._copy and scheduler_state(self._copy)
        return {"scheduler": scheduler_state(self.scheduler), "copy": own, "epoch": self._epoch, "since": self._since}

    def set_state(self, state: State) -> None:
        restore_scheduler(self.scheduler, state["scheduler"])
        self._epoch, self._since, self._copy = state["epoch"], state["since"], None
        if state["copy"] is not None:
            self._copy = copy.deepcopy(self.scheduler)
            restore_scheduler(self._copy, state["copy"])


def as_schedule(lr: LearningRate, updates: int) -> Schedule:
    """A function from the count of updates, which is now `updates`, to the learning rate."""
    schedule = FromScheduler(lr, updates) if isinstance(lr, LRScheduler) else schedules.as_schedule(lr)
    now = schedule(updates)
    require(0 <= now < math.inf, f"The learning rate must be zero or positive, not {now}.")
    return schedule


def scheduler_state(scheduler: LRScheduler) -> State:
    """All its numbers. Its own `state_dict` leaves some out, such as the period of CosineAnnealingWarmRestarts."""
    numbers, inner = {}, {}
    for name, value in vars(scheduler).items():
        if isinstance(value, LRScheduler):
            inner[name] = scheduler_state(value)
        elif isinstance(value, paddle.Tensor | np.ndarray | np.generic) and math.prod(value.shape) == 1:
            numbers[name] = value.item()
        elif _is_numbers(value) and name != "verbose":
            numbers[name] = copy.copy(value)
    return {"kind": type(scheduler).__name__, "numbers": numbers, "inner": inner}


def restore_scheduler(scheduler: object, state: State) -> None:
    """`scheduler` is whatever stands where one was saved."""
    if not isinstance(scheduler, LRScheduler) or type(scheduler).__name__ != state["kind"]:
        raise missing_scheduler(state)
    for name, inner in state["inner"].items():
        restore_scheduler(getattr(scheduler, name, None), inner)
    vars(scheduler).update(copy.deepcopy(state["numbers"]))


def missing_scheduler(state: State) -> MismatchError:
    return MismatchError(
        f"The saved optimiser takes its learning rate from a {state['kind']} scheduler, and this one doesn't. "
        "Give it one before you restore it."
    )


def _is_numbers(value: object) -> bool:
    return value is None or all(isinstance(x, int | float) for x in (value if type(value) is list else [value]))
