import numpy as np
import paddle
import pytest

from parlkit.engine.onnx.graph import protos
from parlkit.engine.onnx.portable import to_onnx

from support.runs import needs_compiler


def nodes_of(graph):
    for node in graph.node:
        yield node
        for attribute in node.attribute:
            yield from nodes_of(attribute.g)


@needs_compiler
@pytest.mark.parametrize("row_by_row", [False, True])
def test_every_node_has_a_name_of_its_own(row_by_row):
    """Some versions of ONNX Runtime fuse each set of slices into a node that is named after them."""

    def choices(x):
        return paddle.stack([part[:, at : at + 2].argmax(axis=1) for part in (x, -x) for at in (0, 2)], axis=1)

    written = to_onnx(choices, {"obs": ((4,), np.dtype(np.float32))}, "action", row_by_row)
    names = [node.name for node in nodes_of(protos().ModelProto.FromString(written).graph)]
    assert all(names) and len(set(names)) == len(names) > 8
