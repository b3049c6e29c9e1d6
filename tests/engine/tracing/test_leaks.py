import gc
from collections import Counter

from support.runs import AUTO, needs_compiler, short_run


def objects_after_a_run():
    short_run(steps=70, warmup=60, engine=AUTO)
    gc.collect()
    return Counter(type(each).__qualname__ for each in gc.get_objects())


@needs_compiler
def test_runs_in_one_process_leave_no_objects_behind():
    _, before, _, after = (objects_after_a_run() for _ in range(4))
    grown = after - before
    assert grown.pop("list", 0) < 200  # Paddle loses a list of names whenever it constructs a tensor
    assert grown.total() < 20, grown.most_common(5)
