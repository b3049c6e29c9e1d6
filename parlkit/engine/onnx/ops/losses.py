"""Paddle's fused losses."""

from parlkit.engine.onnx.graph import Value
from parlkit.engine.onnx.ops.activations import sigmoid
from parlkit.engine.onnx.ops.indexing import is_class
from parlkit.engine.onnx.ops.reductions import floored_log_softmax
from parlkit.engine.onnx.ops.table import entry, only_if, select


@entry("huber_loss")
def huber_loss(input: Value, label: Value, delta: float) -> tuple[Value, Value]:
    residual = label - input
    clipped = residual.op("Clip", -delta, delta)
    return clipped * (residual - 0.5 * clipped), residual


@entry("huber_loss_grad")
def huber_loss_grad(residual: Value, out_grad: Value, delta: float) -> tuple[Value, Value]:
    slope = out_grad * select(residual.test("GreaterOrEqual", -delta), residual.op("Min", delta), -delta)
    return -slope, slope


def _targets(label: Value, scores: Value, ignore_index: int) -> tuple[Value, Value]:
    """Whether each score is that of its row's class, and whether each row counts."""
    index = label.reshape(scores.shape[:-1])
    ignored = index.test("Equal", ignore_index)
    counts = ignored.op("Not").op("Unsqueeze", label.graph.ints([-1]))
    return is_class(select(ignored, 0, index), scores.shape[-1]).op("And", counts), counts


@entry("cross_entropy_with_softmax")
def cross_entropy(
    input: Value, label: Value, soft_label: bool, use_softmax: bool, axis: int, ignore_index: int
) -> tuple[Value, Value]:
    only_if(use_softmax and axis in (-1, len(input.shape) - 1), "cross entropy on probabilities or on an inner axis")
    logs = floored_log_softmax(input, -1)
    terms = logs * label if soft_label else select(_targets(label, input, ignore_index)[0], logs, 0)
    return logs.op("Exp"), -terms.reduce("Sum", [-1])


@entry("cross_entropy_with_softmax_grad")
def cross_entropy_grad(label: Value, softmax: Value, loss_grad: Value, soft_label: bool, ignore_index: int) -> Value:
    if soft_label:
        return loss_grad * (softmax - label)
    hits, counts = _targets(label, softmax, ignore_index)
    return select(counts, loss_grad * softmax - select(hits, loss_grad, 0), 0)


@entry("nll_loss")
def nll_loss(
    input: Value, label: Value, weight: Value | None, ignore_index: int, reduction: str
) -> tuple[Value, Value]:
    only_if(len(input.shape) == 2, "nll_loss on images")
    hits = _targets(label, input, ignore_index)[0]
    weights = hits.cast(input.dtype) if weight is None else select(hits, weight, 0)
    losses, total = -select(hits, input * weights, 0), weights.reduce("Sum", [0, 1], keep=False)
    summed = losses.reduce("Sum", [1] if reduction == "none" else [0, 1], keep=False)
    return summed / select(total.test("Equal", 0), 1, total) if reduction == "mean" else summed, total


@entry("nll_loss_grad")
def nll_loss_grad(
    input: Value,
    label: Value,
    weight: Value | None,
    total_weight: Value,
    out_grad: Value,
    ignore_index: int,
    reduction: str,
) -> Value:
    slope = -(out_grad / total_weight if reduction == "mean" else out_grad).reshape([-1, 1])
    return select(_targets(label, input, ignore_index)[0], slope if weight is None else slope * weight, 0)


@entry("kldiv_loss")
def kldiv_loss(x: Value, label: Value, reduction: str, log_target: bool) -> Value:
    only_if(reduction == "none", "kldiv_loss with a reduction of its own")
    if log_target:
        return label.op("Exp") * (label - x)
    return select(label.test("LessOrEqual", 0), 0, label * (label.op("Log") - x))


@entry("kldiv_loss_grad")
def kldiv_loss_grad(label: Value, out_grad: Value, log_target: bool) -> Value:
    return -label.op("Exp") * out_grad if log_target else select(label.test("LessOrEqual", 0), 0, -label * out_grad)


@entry("bce_loss")
def bce_loss(input: Value, label: Value) -> Value:
    valid = input.test("Equal", input.op("Clip", 0, 1))
    input = input * input.graph.constant([1], input.dtype).op(
        "Gather", valid.op("Not").cast("int64")
    )  # fails, as Paddle does
    return (label - 1) * (1 - input).op("Log").op("Max", -100) - label * input.op("Log").op("Max", -100)


@entry("bce_loss_grad")
def bce_loss_grad(input: Value, label: Value, out_grad: Value) -> Value:
    return out_grad * ((input - label) / ((1 - input) * input).op("Max", 1e-12))


@entry("sigmoid_cross_entropy_with_logits")
def logistic_loss(x: Value, label: Value, pos_weight: Value | None, normalize: bool, ignore_index: int) -> Value:
    only_if(pos_weight is None and not normalize, "binary cross entropy with pos_weight")
    loss = select(x.test("Greater", 0), x, 0) - x * label + (1 + (-x.op("Abs")).op("Exp")).op("Log")
    return select(_is_ignored(label, ignore_index), 0, loss)


@entry("sigmoid_cross_entropy_with_logits_grad")
def logistic_loss_grad(x: Value, label: Value, out_grad: Value, ignore_index: int) -> Value:
    slope = sigmoid(x) - x.indicator("Equal", 0) - label  # Paddle's kernel takes sigmoid(0) as -0.5
    return select(_is_ignored(label, ignore_index), 0, out_grad * slope)


def _is_ignored(label: Value, ignore_index: int) -> Value:
    return label.cast("int32").test("Equal", ignore_index)


@entry("label_smooth")
def label_smooth(label: Value, prior_dist: Value | None, epsilon: float) -> Value:
    return (1 - epsilon) * label + (epsilon / label.shape[-1] if prior_dist is None else epsilon * prior_dist)


@entry("label_smooth_grad")
def label_smooth_grad(out_grad: Value, epsilon: float) -> Value:
    return (1 - epsilon) * out_grad
