"""The distribution of an on-policy algorithm's actions, in Paddle operations."""

import math
from collections.abc import Sequence
from itertools import groupby

import paddle
from paddle import Tensor

_LOG_SQRT_2PI = 0.5 * math.log(2 * math.pi)
_LARGEST_LOG_RATIO = 20.0  # the square of a gradient through such a ratio still fits in float32


class Distribution:
    """K categorical distributions and a diagonal Gaussian of D numbers, all independent. An action is (B, K + D).

    Args:
        output: What a Model's `policy` gives: (B, C + D) logits and then means; and if D > 0, with those the (D,) or
            (B, D) log standard deviations.
        choices: The number of values of each choice, which sum to C. None is one choice among all the logits, if any.
        mask: (B, C) bools, true for the legal values. None if all are.
    """

    def __init__(self, output: Tensor | Sequence[Tensor], choices: Sequence[int] | None, mask: Tensor | None) -> None:
        row, self.log_std = output if isinstance(output, tuple | list) else (output, None)
        width = row.shape[1] - (0 if self.log_std is None else self.log_std.shape[-1])
        choices = [width] * bool(width) if choices is None else choices
        self.mean = None if self.log_std is None else _columns(row, width, row.shape[1])
        self.log_p: list[Tensor] = []  # (B, k, n) for each run of k choices among n values
        start = 0
        for count, run in groupby(choices):
            many = len(list(run))
            logits = _columns(row, start, start + many * count)
            if mask is not None:
                legal = _columns(mask, start, start + many * count)
                logits = paddle.where(legal, logits, paddle.full_like(logits, -1e9))
            self.log_p.append(paddle.nn.functional.log_softmax(logits.reshape([-1, many, count]), axis=2))
            start += many * count

    def mode(self) -> Tensor:
        picks = [log_p.argmax(axis=2).astype("float32") for log_p in self.log_p]
        return _joined(picks if self.mean is None else [*picks, self.mean])

    def sample(self, gumbel: Tensor | None, normal: Tensor | None) -> Tensor:
        """From (B, C) standard Gumbel noise and (B, D) standard normal noise."""
        parts, start = [], 0
        for log_p in self.log_p:
            noise = _columns(gumbel, start, start := start + log_p.shape[1] * log_p.shape[2])
            parts.append((log_p + noise.reshape([-1, *log_p.shape[1:]])).argmax(axis=2).astype("float32"))
        return _joined(parts if self.mean is None else [*parts, self.mean + self.log_std.exp() * normal])

    def log_prob(self, action: Tensor) -> Tensor:
        """(B,)"""
        terms, start = [], 0
        for log_p in self.log_p:
            index = _columns(action, start, start := start + log_p.shape[1]).astype("int64")
            terms.append(log_p.take_along_axis(index.unsqueeze(2), axis=2).squeeze(2))
        if self.mean is not None:
            z = (_columns(action, start, action.shape[1]) - self.mean) * (-self.log_std).exp()
            terms.append(-0.5 * z.square() - self.log_std - _LOG_SQRT_2PI)
        return _joined(terms).sum(axis=1)

    def entropy(self) -> Tensor:
        """(B,)"""
        terms = [-(log_p.exp() * log_p).sum(axis=2) for log_p in self.log_p]
        if self.mean is not None:
            terms.append(paddle.full_like(self.mean, 0.5 + _LOG_SQRT_2PI) + self.log_std)
        return _joined(terms).sum(axis=1)

    def divergence(self, other: "Distribution") -> Tensor:
        """(B,) KL(self || other)."""
        terms = [(p.exp() * (p - q)).sum(axis=2) for p, q in zip(self.log_p, other.log_p, strict=True)]
        if self.mean is not None:
            log_ratio, gap = self.log_std - other.log_std, (self.mean - other.mean) * (-other.log_std).exp()
            terms.append(0.5 * (gap.square() + (2 * log_ratio).exp() - 1) - log_ratio)
        return _joined(terms).sum(axis=1)


def probability_ratio(log_ratio: Tensor) -> Tensor:
    """`exp(log_ratio)`, which stays finite however far the policy has moved."""
    return log_ratio.clip(max=_LARGEST_LOG_RATIO).exp()


def _columns(rows: Tensor, start: int, stop: int) -> Tensor:
    return rows if stop - start == rows.shape[1] else rows[:, start:stop]


def _joined(parts: list[Tensor]) -> Tensor:
    return paddle.concat(parts, axis=1) if parts[1:] else parts[0]
