import numpy as np
import pytest

from parlkit.replay import Priorities
from parlkit.schedules import Linear

ROWS = np.array([0, 31, 32, 1500, 4999])  # across the branches of a tree with three levels


def prioritised(errors, **options):
    priorities = Priorities(**options)
    priorities.allocate(5000)
    priorities.update(ROWS, np.array(errors, np.float32))
    return priorities


def shares(priorities, rows):
    drawn = priorities.draw(40_000, np.random.default_rng(0))
    assert set(drawn) <= set(rows)
    return [(drawn == row).mean() for row in rows]


def test_rows_are_drawn_by_their_error_to_the_power_alpha():
    priorities = prioritised([1, -4, 9, 16, 100], alpha=0.5)  # priorities 1, 2, 3, 4 and 10, of 20
    assert shares(priorities, ROWS) == pytest.approx([0.05, 0.1, 0.15, 0.2, 0.5], abs=0.01)


def test_a_new_row_gets_the_highest_priority_so_far():
    priorities = prioritised([1, 1, 1, 1, 3], alpha=1)
    priorities.admit(77)
    assert shares(priorities, [*ROWS, 77])[-2:] == pytest.approx([0.3, 0.3], abs=0.01)


def test_weights_undo_the_bias_as_beta_rises():
    priorities = prioritised([1, 4, 4, 16, 1], alpha=1, beta=Linear(0.0, 1.0, 2))  # one update so far: beta 0.5
    assert priorities.weights(ROWS) == pytest.approx([1, 0.5, 0.5, 0.25, 1], rel=1e-4)
    priorities.update(ROWS[:1], np.ones(1))
    assert priorities.weights(ROWS) == pytest.approx([1, 0.25, 0.25, 1 / 16, 1], rel=1e-4)
