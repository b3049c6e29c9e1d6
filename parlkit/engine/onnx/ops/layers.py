"""Matrix products, einsum and dropout."""

import math

from parlkit.engine.onnx.graph import Value
from parlkit.engine.onnx.ops.table import TABLE, entry, only_if, unbroadcast


@entry("matmul", "bmm")
def matmul(x: Value, y: Value, transpose_x: bool = False, transpose_y: bool = False) -> Value:
    if len(x.shape) == len(y.shape) == 2 and (transpose_x or transpose_y):
        return x.op("Gemm", y, transA=int(transpose_x), transB=int(transpose_y))
    return (_swapped(x) if transpose_x else x).op("MatMul", _swapped(y) if transpose_y else y)


def _swapped(x: Value) -> Value:
    rank = len(x.shape)
    return x.transpose(*range(rank - 2), rank - 1, rank - 2) if rank > 1 else x


@entry("matmul_grad", "bmm_grad")
def matmul_grad(
    x: Value, y: Value, out_grad: Value, transpose_x: bool = False, transpose_y: bool = False
) -> tuple[Value, Value]:
    if len(y.shape) == 1:  # a vector is a matrix with one column
        dx, dy = matmul_grad(x, y.reshape([*y.shape, 1]), out_grad.reshape([*out_grad.shape, 1]), transpose_x)
        return dx, dy.reshape(y.shape)
    if len(y.shape) == 2 and len(x.shape) != 2 and not transpose_x:  # one matrix applied to many rows
        rows = math.prod(x.shape[:-1])
        flat_grad = out_grad.reshape([rows, out_grad.shape[-1]])
        dx, dy = matmul_grad(x.reshape([rows, x.shape[-1]]), y, flat_grad, False, transpose_y)
        return dx.reshape(x.shape), dy
    only_if(len(x.shape) > 1, "the product of a vector and a batch of matrices")
    dx = matmul(y, out_grad, transpose_y, True) if transpose_x else matmul(out_grad, y, False, not transpose_y)
    dy = matmul(out_grad, x, True, transpose_x) if transpose_y else matmul(x, out_grad, not transpose_x, False)
    batch = out_grad.shape[:-2]
    return unbroadcast(dx, batch + x.shape[-2:], x.shape), unbroadcast(dy, batch + y.shape[-2:], y.shape)


TABLE |= {
    "mv": lambda x, vec: matmul(x, vec),
    "mv_grad": lambda x, vec, out_grad: matmul_grad(x, vec, out_grad),
    "dot": lambda x, y: (x * y).reduce("Sum", [-1], keep=False),
    "addmm": lambda input, x, y, alpha, beta: beta * input + alpha * matmul(x, y),
}


@entry("dot_grad")
def dot_grad(x: Value, y: Value, out_grad: Value) -> tuple[Value, Value]:
    column = out_grad.reshape([*x.shape[:-1], 1])
    return column * y, column * x


@entry("addmm_grad")
def addmm_grad(input: Value, x: Value, y: Value, out_grad: Value, alpha: float, beta: float) -> tuple[Value, ...]:
    return unbroadcast(out_grad * beta, out_grad.shape, input.shape), *matmul_grad(x, y, out_grad * alpha)


@entry("einsum")
def einsum(x: list[Value], equation: str) -> tuple[Value, list[Value], list[Value]]:
    """Its gradient is given the other two results, in place of the operands."""
    if len(x) == 1:  # ONNX Runtime 1.23 can't both sum and transpose a lone operand
        return x[0].op("Einsum", 1, equation=equation.replace("->", ",->")), x, x
    return x[0].op("Einsum", *x[1:], equation=equation), x, x


@entry("einsum_grad")
def einsum_grad(x_shape: list[Value], out_grad: Value, equation: str) -> list[Value]:
    operands, _, result = equation.partition("->")
    labelled = list(zip(operands.split(","), x_shape, strict=True))
    only_if(all(len(set(labels)) == len(labels) for labels, _ in labelled), "the gradient of a diagonal in einsum")
    gradients = []
    for at, (labels, x) in enumerate(labelled):
        others = [(result, out_grad), *labelled[:at], *labelled[at + 1 :]]
        sizes = [max((y.shape[its.index(one)] for its, y in others if one in its), default=0) for one in labels]
        shared = "".join(one for one, size in zip(labels, sizes, strict=True) if size)
        summed = einsum([y for _, y in others], f"{','.join(its for its, _ in others)}->{shared}")[0]
        full = [max(pair) for pair in zip(sizes, x.shape, strict=True)]
        gradients.append(unbroadcast(summed.reshape([size or 1 for size in sizes]).expand(full), full, x.shape))
    return gradients


@entry("dropout")
def dropout(x: Value, p: Value, is_test: bool, mode: str) -> Value:
    only_if(is_test, "dropout in training mode")
    return x if mode == "upscale_in_train" else x * (1 - p.known()[0])


@entry("dropout_grad")
def dropout_grad(out_grad: Value, p: Value, is_test: bool, mode: str) -> Value:
    return dropout(out_grad, p, is_test, mode)
