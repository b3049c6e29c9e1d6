"""A small function for every form of every operation that compiles: `CASES[name] = (function, *operand shapes)`."""

import math

import paddle
import paddle.nn.functional as F

M, IMAGES = (3, 4), (2, 4, 7, 6)


def positive(x):
    return x * x + 0.5


def ints(*values):
    return paddle.to_tensor(list(values), "int64")


def frozen_batch_norm(x, scale, bias):
    mean, variance = paddle.full([4], 0.3), paddle.full([4], 1.7)
    return F.batch_norm(x, mean, variance, scale, bias, training=False)


def flags(x, *tests):
    return x * sum(test.astype("float32") * 2**bit for bit, test in enumerate(tests))


UNARY = "relu tanh sigmoid silu swish mish log_sigmoid softplus leaky_relu elu selu gelu hardtanh celu hardswish"
UNARY += " hardsigmoid softsign tanhshrink glu"
CASES = {name: (getattr(F, name), M) for name in f"{UNARY} softmax log_softmax normalize".split()}
CASES |= {name: (getattr(paddle, name), M) for name in ["exp", "abs", "sin", "cos", "floor", "erf", "square"]}
CASES |= {
    name: (lambda x, name=name: getattr(paddle, name)(positive(x)), M)
    for name in ["log", "log1p", "sqrt", "rsqrt", "reciprocal"]
}
for name in ["add", "subtract", "multiply", "divide", "maximum", "minimum"]:
    CASES[name] = (getattr(paddle, name), M, M)
    CASES[f"{name} broadcast"] = (getattr(paddle, name), (3, 1, 4), (2, 1))
    CASES[f"{name} bias"] = (getattr(paddle, name), M, (4,))
for name in ["sum", "mean", "max", "min", "amax", "amin", "logsumexp"]:
    reduction = getattr(paddle, name)
    CASES[name] = (reduction, M)
    CASES[f"{name} last axis"] = (lambda x, f=reduction: f(x, axis=-1), (2, 3, 4))
    CASES[f"{name} kept axes"] = (lambda x, f=reduction: f(x, axis=[0, 2], keepdim=True), (2, 3, 4))
for tx in (False, True):
    for ty in (False, True):
        shapes = ((4, 3) if tx else M, (5, 4) if ty else (4, 5))
        product = lambda x, y, tx=tx, ty=ty: paddle.matmul(x, y, tx, ty)  # noqa: E731
        CASES[f"matmul {tx} {ty}"] = (product, *shapes)
        CASES[f"matmul rows {tx} {ty}"] = (product, (2, *shapes[0]), shapes[1])
        CASES[f"matmul batches {tx} {ty}"] = (product, (3, *shapes[0]), (3, *shapes[1]))
for batch in (2, 16):  # each side of the switch to gathered patches
    for name, options in {
        "plain": {},
        "strided": {"stride": 2},
        "padded": {"stride": [3, 2], "padding": [1, 2]},
        "lopsided": {"padding": [0, 1, 2, 0]},
        "same": {"stride": 2, "padding": "SAME"},
        "valid": {"padding": "VALID"},
        "dilated": {"dilation": 2},
    }.items():
        convolve = lambda x, w, b, options=options: F.conv2d(x, w, b, **options)  # noqa: E731
        CASES[f"conv2d {name} {batch}"] = (convolve, (batch, 3, 8, 7), (5, 3, 3, 2), (5,))
CASES |= {
    "conv2d in bands": (lambda x, w: F.conv2d(x, w, padding=1) / 200, (16, 8, 33, 31), (2, 8, 3, 3)),
    "bias of many rows": (lambda x, b: (x + b) / 10, (128, 64), (64,)),
    "column and numbers": (lambda x: (2 - x) * 3 + 1 / positive(x) + (x > 0.1).astype("float32"), (5, 1)),
    "sign": (lambda x: x * paddle.sign(x), M),
    "relu6": (lambda x: F.relu6(6 * x), M),
    "softplus beta": (lambda x: F.softplus(30 * x, beta=2), M),
    "prelu": (F.prelu, M, (1,)),
    "prelu channels": (F.prelu, M, (4,)),
    "clip": (lambda x: x.clip(-0.3, 0.5) + x.clip(min=0.1), M),
    "scale": (lambda x: (2 - x / 3) + paddle.scale(x, 2.0, 1.0, bias_after_scale=False), M),
    "pow": (lambda x: x**2 + x**3 + paddle.pow(x, 2) + paddle.pow(positive(x), 1.5), M),
    "pow of tensors": (lambda x, y: positive(x) ** y, M, (4,)),
    "max ties": (lambda x: paddle.concat([x, x], 1).max(1) + paddle.concat([x, x], 1).amin(1), M),
    "maximum ties": (lambda x: paddle.maximum(x, x.detach()) + 3 * paddle.minimum(x.detach(), x), M),
    "std": (lambda x: x.std(1), M),
    "cumsum": (lambda x: x.cumsum(1), M),
    "compare": (lambda x: flags(x, x > 0, x >= 0.5, x < 0.2, x <= -1, x.floor() == 0, x.floor() != 1), M),
    "bitwise": (lambda x: flags(x, (x > 0) & (x < 1), (x > 1) | (x < 0), ~(x > 0)), M),
    "logical": (
        lambda x: flags(x, (x > 0).logical_and(x < 1), (x > 1).logical_or(x < 0), (x > 0).logical_not()),
        M,
    ),
    "where": (lambda x, y: paddle.where(x > 0, x, y) + paddle.where(x > y, x, paddle.ones_like(x)), M, M),
    "constants": (lambda x: x * paddle.arange(4).astype("float32") + paddle.to_tensor([1.0, 2, 3, 4]), M),
    "linspace": (lambda x: x * paddle.linspace(0, 1, 4), M),
    "detach and clone": (lambda x: x.clone() * x.detach(), M),
    "argmax": (lambda x: x.take_along_axis(x.argmax(1, keepdim=True), 1) * x.argmax().astype("float32"), M),
    "argmin": (lambda x: x * F.one_hot(x.argmin(1), 4), M),
    "take broadcast": (lambda x: x.take_along_axis(ints(1, 0).reshape([2, 1, 1]), 1), (2, 3, 4)),
    "gather": (lambda x: paddle.gather(x, ints(2, 0, 2), 1), M),
    "index_select": (lambda x: paddle.index_select(x, ints(2, 0, 2), 0), M),
    "embedding": (lambda x: F.embedding(ints(2, 0, 2, 1).reshape([2, 2]), x), M),
    "slice": (lambda x: x[1:, :-1] * x[0, 1:] * x[-1, -1], M),
    "strided slice": (lambda x: x[:, 1::2], M),
    "reshape": (lambda x: x.reshape([-1, 2]).unsqueeze(1).squeeze(1).flatten(), M),
    "transpose": (lambda x: x.transpose([2, 0, 1]), (2, 3, 4)),
    "expand": (lambda x: x.expand([2, 3, 4]), (3, 1)),
    "tile": (lambda x: x.tile([2, 1, 3]) + x.tile([3]), M),
    "concat": (lambda x, y: paddle.concat([x, y], -1), M, (3, 2)),
    "stack": (lambda x, y: paddle.stack([x, y], 1), M, M),
    "split": (lambda x: paddle.split(x, [1, -1], 1)[1] * paddle.split(x, 4, 1)[2], M),
    "unbind": (lambda x: x.unbind(1)[2] * x.unbind(1)[0], M),
    "pad": (lambda x: F.pad(x, [1, 2, 0, 3], value=0.5), IMAGES),
    "bmm": (paddle.bmm, (2, 3, 4), (2, 4, 5)),
    "matrix times vector": (paddle.matmul, M, (4,)),
    "vector times matrix": (paddle.matmul, (3,), M),
    "layer norm": (lambda x, scale, bias: F.layer_norm(x, [4], scale, bias), (2, 3, 4), (4,), (4,)),
    "bare layer norm": (lambda x: F.layer_norm(x, [3, 4]), (2, 3, 4)),
    "group norm": (lambda x, scale, bias: F.group_norm(x, 2, weight=scale, bias=bias), IMAGES, (4,), (4,)),
    "frozen batch norm": (frozen_batch_norm, IMAGES, (4,), (4,)),
    "idle dropout": (lambda x: F.dropout(x, 0.3, training=False), M),
    "mse": (F.mse_loss, M, M),
    "l1": (F.l1_loss, M, M),
    "huber": (lambda x, y: F.smooth_l1_loss(x, y, delta=0.7), M, M),
    "cross entropy": (lambda x: F.cross_entropy(x, ints(3, 0, 1)), M),
    "soft cross entropy": (lambda x: F.cross_entropy(x, F.softmax(x.detach() ** 2), soft_label=True), M),
    "max pool": (lambda x: F.max_pool2d(x, 3, 2, padding=1), IMAGES),
    "average pool": (lambda x: F.avg_pool2d(x, 2), IMAGES),
    "global pool": (lambda x: F.adaptive_avg_pool2d(x, 1), IMAGES),
}


ELEMENTARY = (
    "log log1p log2 log10 expm1 sqrt rsqrt reciprocal tan asin acos atan sinh cosh asinh acosh atanh ceil round"
)
CASES |= {f"{name} of anything": (getattr(paddle, name), M) for name in f"{ELEMENTARY} trunc".split()}
CASES |= {f"power {y}": (lambda x, y=y: x**y, M) for y in (0, 1, 2, 3, 0.5, -1, -0.5)}
CASES |= {f"pow {y}": (lambda x, y=y: paddle.pow(x, y), M) for y in (0, 1, 2, 3, 0.5, -1)}
for batch in (2, 16):
    CASES[f"grouped conv2d {batch}"] = (
        lambda x, w: F.conv2d(x, w, stride=2, padding=1, groups=2),
        (batch, 4, 7, 6),
        (6, 2, 3, 2),
    )
    CASES[f"transposed conv2d {batch}"] = (
        lambda x, w: F.conv2d_transpose(x, w, stride=2, padding=1, output_padding=1),
        (batch, 4, 3, 2),
        (4, 2, 3, 3),
    )
for mode in "reflect", "replicate", "circular":
    CASES[f"pad {mode}"] = (lambda x, mode=mode: F.pad(x, [1, 2, 0, 3], mode), IMAGES)
for reduction in "mean", "sum", "none":
    CASES[f"nll {reduction}"] = (lambda x, how=reduction: F.nll_loss(x, ints(3, -100, 1), reduction=how), M)
for equation, *shapes in [
    ("ij,kj->ik", M, (5, 4)),
    ("bhqd,bhkd->bhqk", (2, 2, 3, 4), (2, 2, 5, 4)),
    ("...j,kj->...k", (2, 3, 4), (5, 4)),
    ("ij,jk->i", M, (4, 5)),
    ("bi,oij,bj->bo", M, (2, 4, 5), (3, 5)),
    ("ij,ij->ij", M, (1, 4)),
    ("ijk->ki", (2, 3, 4)),
]:
    CASES[f"einsum {equation}"] = (lambda *operands, equation=equation: paddle.einsum(equation, *operands), *shapes)


def batch_norm(x, scale, bias, **options):
    mean, variance = paddle.full([4], 0.3), paddle.full([4], 1.7)
    return F.batch_norm(x, mean, variance, scale, bias, training=True, **options)


def causal(size):
    return paddle.tril(paddle.ones([size, size], "bool"))


CASES |= {
    "sqrt of a clipped value": (lambda x: x.clip(min=0).sqrt(), M),
    "clip between tensors": (lambda x: x.clip(-(x > 0).astype("float32").mean(), 1), M),
    "log of sigmoid": (lambda x: F.sigmoid(x).log(), M),
    "softplus threshold": (lambda x: F.softplus(x, threshold=1), M),
    "approximate gelu": (lambda x: F.gelu(x, approximate=True), M),
    "elu alpha": (lambda x: F.elu(x, 0.5), M),
    "prelu images": (F.prelu, IMAGES, (4,)),
    "any power of tensors": (lambda x, y: x**y, M, M),
    "power of a number": (lambda x: 2**x, M),
    "remainder": (lambda x, y: x % y, M, (4,)),
    "integers": (
        lambda x: x * ((ints(-7, 7, 3, 0) // 2) + 9 * (ints(-7, 7, 3, 0) % 3) + ~ints(1)).astype("float32"),
        M,
    ),
    "lerp": (lambda x, y: paddle.lerp(x, y, 0.3), M, (4,)),
    "classify": (lambda x: flags(x.nan_to_num(1, 2, 3), x.isnan(), x.isinf(), x.isfinite()), M),
    "equal": (lambda x: flags(x * 0 + 1, x == 0, x != 0, x == x.flip([0])), M),
    "xor": (lambda x: flags(x, (x > 0) ^ (x < 1), (x > 1).logical_xor(x > 0)), M),
    "any and all": (lambda x: flags(x, (x > 1).any(0), (x > -1).all(1, keepdim=True), (x > 2).any()), M),
    "masked_fill": (lambda x, y: x.masked_fill(y > 0, -1e9) + 0 * y.clip(0, 1), M, (4,)),
    "triangles": (lambda x: paddle.concat([x.tril(), x.triu(1), x.tril(-1)]), (2, 3, 4)),
    "eye": (lambda x: x * paddle.eye(3, 4), M),
    "diagonal": (lambda x: x.diagonal(1, 1, 2), (2, 3, 4)),
    "prod": (lambda x: x.prod(1), M),
    "l1 norm": (lambda x: x.norm(1, axis=1), M),
    "whole norm": (lambda x: x.norm(), M),
    "flat cumsum": (lambda x: x.cumsum(), M),
    "count": (lambda x: x * (x > 0).astype("int64").cumsum(1).astype("float32") / (x > 0).sum().astype("float32"), M),
    "cumprod": (lambda x: x.cumprod(1), M),
    "sort": (lambda x: x.sort(1), M),
    "sort descending": (lambda x: x.sort(0, descending=True), (2, 3, 4)),
    "argsort": (lambda x: x * x.argsort(1).astype("float32"), M),
    "topk": (lambda x: x.topk(2)[0], M),
    "smallest": (lambda x: x.take_along_axis(x.topk(2, 0, largest=False)[1], 0), M),
    "softmax inner axis": (lambda x: F.softmax(x, 1), (2, 3, 4)),
    "log_softmax inner axis": (lambda x: F.log_softmax(x, 1), (2, 3, 4)),
    "masked entropy": (
        lambda x: (F.softmax(y := x.masked_fill(~causal(3), -math.inf)) * F.log_softmax(y)).sum(1),
        (3, 3),
    ),
    "masked cross entropy": (lambda x: F.cross_entropy(x + causal(3).astype("float32").log(), ints(0, 0, 1)), (3, 3)),
    "unnormalised soft labels": (lambda x: F.cross_entropy(x, paddle.full(M, 0.5), soft_label=True), M),
    "ignored class": (lambda x: F.cross_entropy(x, ints(3, 0, 1), ignore_index=0), M),
    "smoothed cross entropy": (lambda x: F.cross_entropy(x, ints(3, 0, 1), label_smoothing=0.1), M),
    "label_smooth": (F.label_smooth, M),
    "weighted nll": (lambda x: F.nll_loss(x, ints(3, 0, 1), paddle.to_tensor([1.0, 2, 3, 4])), M),
    "kl": (lambda x: F.kl_div(x, paddle.linspace(0, 1, 12).reshape(M), "none"), M),
    "kl of logs": (lambda x: F.kl_div(x, paddle.linspace(-2, 0, 12).reshape(M), "none", log_target=True), M),
    "bce": (lambda x: F.binary_cross_entropy(x.nan_to_num().clip(0, 1), paddle.eye(*M), reduction="none"), M),
    "bce with logits": (lambda x: F.binary_cross_entropy_with_logits(x, paddle.eye(*M), reduction="none"), M),
    "cosine similarity": (F.cosine_similarity, M, M),
    "padded embedding": (lambda x: F.embedding(ints(2, 0, 2, 1), x, padding_idx=2), M),
    "index by tensors": (lambda x: x[ints(0, 2, 2), ints(1, -1, -1)] + x[ints(1, 1, 0)].sum(1), M),
    "index_sample": (lambda x: paddle.index_sample(x, ints(0, 3, 1, 1, 2, 0).reshape([3, 2])), M),
    "put": (lambda x, y: x.put_along_axis(ints(0, 3, 1, 1, 2, 0).reshape([3, 2]), y, 1), M, (3, 2)),
    "put and add": (lambda x, y: x.put_along_axis(ints(0, 3, 1, 1, 2, 0).reshape([3, 2]), y, 1, "add"), M, (3, 2)),
    "assign a number": (lambda x: x * paddle.static.setitem(paddle.ones(M), (slice(1, None), -1), 3.0), M),
    "assign a column": (
        lambda x, y: x * paddle.static.setitem(paddle.ones(M), (slice(None), 1), y.detach()) + y.sum(),
        M,
        (3,),
    ),
    "slice_scatter": (lambda x, y: paddle.slice_scatter(x, y, [1], [0], [4], [2]), M, (3, 2)),
    "index_put": (lambda x, y: paddle.index_put(x, (ints(0, 2), ints(1, -1)), y), M, (2,)),
    "index_put rows": (lambda x, y: paddle.index_put(x, (ints(2, 2, 0),), y, accumulate=True), M, (4,)),
    "index_put mask": (lambda x, y: paddle.index_put(x, (x > 0,), y), M, (1,)),
    "index by a number in a tensor": (
        lambda x: x[(x > 0).astype("int64").sum() % 3] * x[:, -(x[0, 0] > 0).astype("int64")].sum(),
        M,
    ),
    "scale and fill by a tensor": (
        lambda x: paddle.scale(x, n := (x > 0).astype("float32").mean()) + paddle.full(M, n),
        M,
    ),
    "reversed": (lambda x: x[:, ::-1] + x[::-2].sum(0) + x[:, 2:0:-1].sum(), M),
    "flip": (lambda x: x.flip([0, -1]), (2, 3, 4)),
    "roll": (lambda x: x.roll([1, -2], [0, 1]) * x.roll(5), M),
    "repeat_interleave": (lambda x: x.repeat_interleave(2, 1), (2, 3, 4)),
    "expand_as": (lambda x: x.expand_as(paddle.ones([2, 3, 4])), (3, 1)),
    "unstack": (lambda x: paddle.concat(x.unstack(1)[::-1]), M),
    "pad every axis": (lambda x: F.pad(x, [0, 1, 2, 0], value=0.5), M),
    "pad channels last": (lambda x: F.pad(x, [1, 2], data_format="NLC"), (2, 3, 4)),
    "shape as a tensor": (lambda x: x + paddle.full([paddle.shape(x)[0], 1], 2.0), M),
    "sequence_mask": (lambda x: x * F.sequence_mask(ints(1, 4, 0), 4, "float32"), M),
    "dot": (paddle.dot, M, M),
    "mv": (paddle.mv, M, (4,)),
    "addmm": (lambda b, x, y: paddle.addmm(b, x, y, beta=0.5, alpha=2.0), (3, 5), M, (4, 5)),
    "attention": (lambda q, k, v: F.scaled_dot_product_attention(q, k, v, is_causal=True), *[(2, 3, 2, 4)] * 3),
    "batch norm": (batch_norm, (6, 4), (4,), (4,)),
    "batch norm of images": (batch_norm, IMAGES, (4,), (4,)),
    "batch norm channels last": (lambda *operands: batch_norm(*operands, data_format="NLC"), (2, 3, 4), (4,), (4,)),
    "instance norm": (lambda x, scale, bias: F.instance_norm(x, weight=scale, bias=bias), IMAGES, (4,), (4,)),
    "depthwise conv2d": (lambda x, w: F.conv2d(x, w, padding=1, groups=4), IMAGES, (8, 1, 3, 3)),
    "depthwise transposed conv2d": (lambda x, w: F.conv2d_transpose(x, w, groups=4), IMAGES, (4, 1, 2, 2)),
    "conv2d channels last": (lambda x, w: F.conv2d(x, w, padding=1, data_format="NHWC"), (2, 7, 6, 3), (5, 3, 3, 2)),
    "conv1d": (lambda x, w, b: F.conv1d(x, w, b, padding=[2, 0], dilation=2), (2, 3, 7), (5, 3, 2), (5,)),
    "conv1d channels last": (lambda x, w: F.conv1d(x, w, stride=2, data_format="NLC"), (16, 7, 3), (5, 3, 2)),
    "padded average pool": (lambda x: F.avg_pool2d(x, 3, 2, 1) + F.avg_pool2d(x, 3, 2, 1, exclusive=False), IMAGES),
    "pool channels last": (lambda x: F.max_pool2d(x, 2, data_format="NHWC"), IMAGES),
    "pool 1d": (lambda x: F.max_pool1d(x, 2) + F.avg_pool1d(x, 2), (2, 3, 4)),
    "adaptive max pool": (lambda x: F.adaptive_max_pool2d(x, [1, 2]), IMAGES),
    "pool indices": (lambda x: (pair := F.max_pool2d(x, 2, return_mask=True))[0] * pair[1].astype("float32"), IMAGES),
}
