from pathlib import Path

import pytest

from parlkit import UsageError
from parlkit.training.logs.metrics import read_metrics

TABLE = "step,a,b\n10,1.5,\n20,-2,3\n"


def read(text, encoding="utf-8"):
    Path("metrics.csv").write_bytes(text.encode(encoding))
    return read_metrics(Path("metrics.csv"))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    "text",
    [
        *(TABLE.replace(old, new) for old, new in [(",", ";"), (",", "\t"), ("\n", "\r\n"), ("\n2", "\n  \n2")]),
        *(TABLE + torn for torn in ["3", "30,1", "30,1,-"]),
        TABLE.strip(),
    ],
)
def test_a_table_that_was_saved_again_or_torn_by_a_kill_reads_the_same(text, encoding):
    assert read(text, encoding) == [{"step": 10, "a": 1.5}, {"step": 20, "a": -2, "b": 3}]


@pytest.mark.parametrize(
    ("text", "fault"),
    [
        (TABLE.replace("-2", "n/a"), "line 3: .*'n/a'"),
        (TABLE.replace("1.5,", "1.5"), "line 2: it has 2 cells for 3 columns"),
        ("My run\n" + TABLE, "line 1: the header has no step column"),
    ],
)
def test_anything_else_is_refused_with_its_line(text, fault):
    with pytest.raises(UsageError, match=fault):
        read(text)
