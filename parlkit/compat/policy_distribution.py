"""`parl.core.paddle.policy_distribution`, which programs use in algorithms of their own."""

from collections.abc import Sequence
from typing import Any

import paddle
from paddle import Tensor

from parlkit.algorithms.base.distributions import Distribution
from parlkit.errors import MismatchError, require

__all__ = [
    "CategoricalDistribution",
    "DiagGaussianDistribution",
    "PolicyDistribution",
    "SoftCategoricalDistribution",
    "SoftMultiCategoricalDistribution",
]


class PolicyDistribution:
    """It has `sample()`, and for each row `entropy()`, `logp(actions)` and `kl(other)`."""

    _own: Distribution

    def entropy(self) -> Tensor:
        return self._own.entropy()

    def logp(self, actions: Tensor) -> Tensor:
        return self._own.log_prob(actions.reshape([actions.shape[0], -1]).astype("float32"))

    def kl(self, other: Any) -> Tensor:
        return sum((p.exp() * (p - q)).sum(axis=[1, 2]) for p, q in zip(self._own.log_p, other._own.log_p, strict=True))


class DiagGaussianDistribution(PolicyDistribution):
    def __init__(self, logits: tuple[Tensor, Tensor]) -> None:
        require(len(logits) == 2, "Give a pair: the mean, and the log of the standard deviation.", MismatchError)
        _check_rank(*logits)
        self.logits, self._own = logits, Distribution(logits, (), None)
        self.mean, self.logstd, self.std = *logits, logits[1].exp()

    def sample(self) -> Tensor:
        return self._own.sample(None, paddle.randn(self.mean.shape))

    def kl(self, other: Any) -> Tensor:
        spread = (self.std.square() + (self.mean - other.mean).square()) / (2 * other.std.square())
        return (other.logstd - self.logstd + spread - 0.5).sum(axis=1)


class CategoricalDistribution(PolicyDistribution):
    def __init__(self, logits: Tensor) -> None:
        _check_rank(logits)
        self.logits, self._own = logits, Distribution(logits, None, None)

    def sample(self) -> Tensor:
        return _with_gumbel_noise(self.logits).argmax(axis=1)


class SoftCategoricalDistribution(CategoricalDistribution):
    """Its samples are Gumbel-softmax, and have gradients."""

    def sample(self) -> Tensor:
        return paddle.nn.functional.softmax(_with_gumbel_noise(self.logits))


class SoftMultiCategoricalDistribution(PolicyDistribution):
    def __init__(self, logits: Tensor, low: Sequence[int], high: Sequence[int]) -> None:
        counts = [int(top - bottom + 1) for bottom, top in zip(low, high, strict=True)]
        self.logits, self.low, self.high, self._own = logits, low, high, Distribution(logits, counts, None)
        self.categoricals = list(map(SoftCategoricalDistribution, paddle.split(logits, counts, axis=1)))

    def sample(self) -> Tensor:
        return paddle.concat(
            [int(low) + each.sample() for low, each in zip(self.low, self.categoricals, strict=True)], 1
        )


def _check_rank(*logits: Tensor) -> None:
    for each in logits:
        require(each.ndim == 2, f"Give logits of the shape (batch, actions), not {tuple(each.shape)}.", MismatchError)


def _with_gumbel_noise(logits: Tensor) -> Tensor:
    return logits - (-paddle.uniform(logits.shape, min=1e-7, max=1 - 1e-7).log()).log()
