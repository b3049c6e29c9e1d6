import math

import pytest

from parlkit.schedules import named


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
