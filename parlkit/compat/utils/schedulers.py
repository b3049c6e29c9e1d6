"""PARL's schedulers. Unlike ours they count for themselves: `step` advances, and then gives the value."""

from collections.abc import Sequence
from itertools import pairwise

from parlkit.errors import MismatchError, require
from parlkit.schedules import Linear, Schedule


class _Scheduler:
    def __init__(self, schedule: Schedule) -> None:
        self._schedule, self.cur_step = schedule, 0

    def step(self, step_num: int = 1) -> float:
        require(step_num >= 1, f"A scheduler advances by 1 step or more, not {step_num}.", MismatchError)
        self.cur_step += step_num
        return self._schedule(self.cur_step)


class LinearDecayScheduler(_Scheduler):
    def __init__(self, start_value: float, max_steps: int) -> None:
        require(max_steps > 0, f"max_steps must be positive, not {max_steps}.", MismatchError)
        super().__init__(Linear(start_value, 0.0, max_steps))
        self.start_value, self.max_steps = start_value, max_steps


class PiecewiseScheduler(_Scheduler):
    """`scheduler_list` holds (step, value) pairs. Each value holds from its step on."""

    def __init__(self, scheduler_list: Sequence[tuple[int, float]]) -> None:
        rising = all(first[0] < second[0] for first, second in pairwise(scheduler_list))
        require(
            scheduler_list and rising,
            f"Give (step, value) pairs whose steps rise, unlike {scheduler_list}.",
            MismatchError,
        )
        super().__init__(self._value_at)
        self.scheduler_list = scheduler_list

    def _value_at(self, count: int) -> float:
        begun = [value for step, value in self.scheduler_list if step <= count]
        return begun[-1] if begun else self.scheduler_list[0][1]
