"""Builds an ONNX graph from expressions such as `grad * (1 - out * out)`."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from parlkit.engine.tracing.program import NotCompilable
from parlkit.protobuf import messages

OPSET, IR_VERSION = 18, 9
ONNX_TYPES = {"float32": 1, "uint8": 2, "int8": 3, "uint16": 4, "int16": 5, "int32": 6, "int64": 7}
ONNX_TYPES |= {"bool": 9, "float16": 10, "float64": 11, "uint32": 12, "uint64": 13}


def protos() -> Any:
    """ONNX's message classes. Importing all of `onnx` for them would add a second to every run."""
    return messages("onnx", "onnx_ml_pb2.py")


class Node(NamedTuple):
    kind: str
    reads: list[str]
    writes: list[str]
    attributes: dict[str, Any]


def pruned(nodes: Iterable[Node], outputs: Collection[str]) -> list[Node]:
    """Just the nodes that `outputs` need."""
    needed, kept = set(outputs), []
    for node in reversed(list(nodes)):
        if needed.intersection(node.writes):
            needed.update(node.reads)
            kept.append(node)
    return kept[::-1]


@dataclass(frozen=True, eq=False)
class Value:
    """A tensor in a graph. Those that stand for Paddle's values know their shape; intermediate ones don't."""

    graph: Graph
    name: str
    dtype: np.dtype
    shape: tuple[int, ...] = ()
    constant: np.ndarray | None = None

    __array_ufunc__ = None  # so that `array * value` comes here

    def op(self, kind: str, *others: Any, **attributes: Any) -> Value:
        """Apply an ONNX operator to this value and `others`. Plain numbers take this value's dtype."""
        inputs = [x if isinstance(x, Value) else self.graph.constant(x, self.dtype) for x in others]
        return self.graph.node(kind, [self, *inputs], **attributes)[0]

    def meaning(self, kind: str, *operands: Value, also: Sequence[Value] = (), **attributes: Any) -> Value:
        """Note that this value is one operation on `operands`, which ONNX lacks, but `fusion.py` knows.

        `also` has that operation's further results. They must be made after this value.
        """
        results = [self.name, *(x.name for x in also)]
        self.graph.meanings[self.name] = Node(kind, [x.name for x in operands], results, attributes)
        return self

    def known(self) -> Any:
        """The contents of a constant that an operation takes as an argument, such as an axis."""
        if self.constant is None:
            raise NotCompilable("it computes a shape or an axis from tensors")
        return self.constant.reshape(-1).tolist()

    def shaped(self, shape: Sequence[int]) -> Value:
        """The same value, with its shape declared."""
        return replace(self, shape=tuple(shape))

    def cast(self, dtype: Any) -> Value:
        dtype = np.dtype(dtype)
        if self.constant is not None:
            return self.graph.constant(self.constant, dtype)
        if dtype == self.dtype:
            return self
        return replace(self.op("Cast", to=ONNX_TYPES[dtype.name]), dtype=dtype, shape=self.shape)

    def test(self, kind: str, other: Any) -> Value:
        """A comparison, as bools."""
        return replace(self.op(kind, self._operand(other)), dtype=np.dtype(bool))

    def indicator(self, kind: str, other: Any) -> Value:
        """A comparison, as ones and zeros of this dtype. Multiplying by it is much faster than `Where`."""
        return self.test(kind, other).cast(self.dtype)

    def reshape(self, shape: Sequence[int]) -> Value:
        same_rank = 0 < len(shape) == len(self.shape)  # a shape of () may be one that is not known
        if (
            same_rank
            and min(self.shape) > 0
            and all(new in (old, -1) for new, old in zip(shape, self.shape, strict=True))
        ):
            return self
        return self.op("Reshape", self.graph.ints(shape)).shaped(shape)

    def expand(self, shape: Sequence[int]) -> Value:
        return self.op("Expand", self.graph.ints([1 if size < 0 else size for size in shape])).shaped(shape)

    def transpose(self, *order: int) -> Value:
        return self.op("Transpose", perm=order)

    def reduce(self, kind: str, axes: Sequence[int], keep: bool = True) -> Value:
        return self.op(f"Reduce{kind}", self.graph.ints(axes), keepdims=int(keep)) if len(axes) else self

    def _operand(self, other: Any) -> Value:
        """ONNX Runtime broadcasts a number over a column row by row, so for a column it is written out in full."""
        if isinstance(other, Value):
            return other
        column = np.ndim(other) == 0 and self.shape[-1:] == (1,) and min(self.shape) > 0
        return self.graph.constant(np.full(self.shape, other) if column else other, self.dtype)

    def _arithmetic(self, kind: str, other: Any) -> Value:
        result = self.op(kind, self._operand(other))
        return result.shaped(self.shape) if isinstance(other, int | float) else result

    def __add__(self, other: Any) -> Value:
        return self._arithmetic("Add", other)

    def __sub__(self, other: Any) -> Value:
        return self._arithmetic("Sub", other)

    def __mul__(self, other: Any) -> Value:
        return self._arithmetic("Mul", other)

    def __truediv__(self, other: Any) -> Value:
        return self._arithmetic("Div", other)

    def __rsub__(self, other: Any) -> Value:
        return self._operand(other) - self

    def __rtruediv__(self, other: Any) -> Value:
        return self._operand(other) / self

    def __neg__(self) -> Value:
        return self.op("Neg")

    __radd__, __rmul__ = __add__, __mul__


class Graph:
    """Nodes in the order they were made. An expression that is built twice is computed once."""

    def __init__(self) -> None:
        self._nodes: dict[Any, Node] = {}
        self._constants: dict[Any, Value] = {}
        self.meanings: dict[str, Node] = {}

    @property
    def constants(self) -> list[Value]:
        return list(self._constants.values())

    def constant(self, content: Any, dtype: Any) -> Value:
        array = np.asarray(content).astype(dtype)
        fresh = Value(self, f"constant_{len(self._constants)}", array.dtype, array.shape, array)
        return self._constants.setdefault((array.dtype, array.shape, array.tobytes()), fresh)

    def ints(self, content: Any) -> Value:
        return self.constant(content, np.int64)

    def node(
        self, kind: str, inputs: Sequence[Value], results: int = 1, dtype: Any = None, **attributes: Any
    ) -> list[Value]:
        names = [value.name for value in inputs]
        outputs = [f"{kind}_{len(self._nodes)}_{index}" for index in range(results)]
        key = (kind, tuple(names), results, repr(attributes))
        outputs = self._nodes.setdefault(key, Node(kind, names, outputs, attributes)).writes
        return [Value(self, name, inputs[0].dtype if dtype is None else np.dtype(dtype)) for name in outputs]

    def writer(self, name: str) -> Node | None:
        """The node that gives a value. None for an input, a weight or a constant."""
        return next((node for node in reversed(self._nodes.values()) if name in node.writes), None)

    def nodes(self, outputs: dict[str, Value]) -> list[Node]:
        """Just what `outputs` need, ending with nodes that give them their names."""
        naming = [Node("Identity", [value.name], [name], {}) for name, value in outputs.items()]
        return pruned([*self._nodes.values(), *naming], outputs)

    def proto(self, inputs: Sequence[Value], outputs: dict[str, Value], nodes: Sequence[Node] | None = None) -> Any:
        """A GraphProto of `nodes`, or by default of what `outputs` need."""
        nodes = self.nodes(outputs) if nodes is None else nodes
        needed = {name for node in nodes for name in node.reads}
        graph = protos().GraphProto(name="parlkit")
        for kind, reads, writes, attributes in nodes:
            # ONNX Runtime names a fused node after its parts, and 1.20 and 1.21 then refuse two with one name.
            message = graph.node.add(name=writes[0], op_type=kind, input=reads, output=writes)
            for name, content in attributes.items():
                _fill_attribute(message.attribute.add(name=name), content)
        for value in self._constants.values():
            if value.name in needed and value.constant is not None:
                graph.initializer.add(
                    name=value.name,
                    dims=value.shape,
                    data_type=ONNX_TYPES[value.dtype.name],
                    raw_data=value.constant.tobytes(),
                )
        for value in inputs:
            _describe(graph.input.add(name=value.name), value)
        for name, value in outputs.items():
            _describe(graph.output.add(name=name), value)
        return graph

    def model(
        self,
        inputs: Sequence[Value],
        outputs: dict[str, Value],
        nodes: Sequence[Node] | None = None,
        also: Sequence[str] = (),
    ) -> bytes:
        """`also` names further outputs, whose types are left for ONNX Runtime to infer."""
        model = protos().ModelProto(ir_version=IR_VERSION, producer_name="parlkit")
        model.graph.CopyFrom(self.proto(inputs, outputs, nodes))
        for name in also:
            model.graph.output.add(name=name)
        model.opset_import.add(domain="", version=OPSET)
        return model.SerializeToString()


def _fill_attribute(message: Any, content: Any) -> None:
    if isinstance(content, float):
        message.type, message.f = message.FLOAT, content
    elif isinstance(content, int):
        message.type, message.i = message.INT, content
    elif isinstance(content, str):
        message.type, message.s = message.STRING, content.encode()
    elif isinstance(content, list | tuple):
        message.type = message.INTS
        message.ints.extend(content)
    else:
        message.type = message.GRAPH
        message.g.CopyFrom(content)


def _describe(message: Any, value: Value) -> None:
    tensor = message.type.tensor_type
    tensor.elem_type = ONNX_TYPES[value.dtype.name]
    tensor.shape.SetInParent()
    for axis, size in enumerate(value.shape):
        name = f"{value.name}.rows" if axis else "batch"
        tensor.shape.dim.add(**({"dim_param": name} if size < 0 else {"dim_value": size}))
