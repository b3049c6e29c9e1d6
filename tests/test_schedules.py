import math

import numpy as np
import paddle
import pytest

from parlkit.engine import Adam
from parlkit.schedules import Linear, named


@pytest.mark.parametrize(
    ("kind", "values"),
    [
        ("constant", [1, 1, 1, 1]),
        ("linear", [1, 0.8, 0.2, 0.2]),
        ("cosine", [1, 0.2 + 0.4 * (1 + math.sqrt(0.5)), 0.2, 0.2]),
        ("exponential", [1, 0.2 + 0.8 * math.exp(-0.25), 0.2 + 0.8 / math.e, 0.2 + 0.8 / math.e**3]),
    ],
)
def test_values_from_1_towards_a_fifth_over_100_steps(kind, values):
    assert [named(kind, 1.0, 0.2, 100)(step) for step in (0, 25, 100, 300)] == pytest.approx(values)


def test_an_optimizer_takes_a_schedule_at_any_time_and_its_checkpoint_keeps_it():
    first, second = Adam(0.5), Adam(0.5)
    for optimizer in (first, second):
        optimizer.attach(paddle.nn.Linear(1, 1).parameters())
    first.set_lr(Linear(1, 0, 4))
    first.apply(np.ones(2, np.float32))
    second.set_state(first.get_state())
    assert first.get_lr() == second.get_lr() == 0.75
