"""Pure batched functions. Each knows no network or optimiser, and returns a value for each sample.

B is the batch size, A the number of actions or of their dimensions, and N the number of quantiles.
"""

import math
from collections.abc import Sequence

import paddle
from paddle import Tensor

from parlkit.errors import require


def check_ranks(**tensors: tuple[Tensor, int]) -> None:
    """Refuse a shape that would broadcast silently."""
    sizes = {name: tuple(tensor.shape) for name, (tensor, _) in tensors.items()}
    for name, (tensor, rank) in tensors.items():
        require(tensor.ndim == rank, f"{name} must have {rank} axes, but its shape is {sizes[name]}.")
    require(len({shape[0] for shape in sizes.values()}) == 1, f"The batch sizes differ: {sizes}.")


def greedy(q: Tensor, mask: Tensor | None = None) -> Tensor:
    """(B,) the best legal action in (B, A). Where none is legal, action 0."""
    return (q if mask is None else paddle.where(mask, q, paddle.full_like(q, -3e38))).argmax(axis=1)


def at_action(values: Tensor, action: Tensor) -> Tensor:
    """(B,) from (B, A), or (B, N) from (B, A, N)."""
    index = action.reshape([-1] + [1] * (values.ndim - 1))
    return values.take_along_axis(index, axis=1).squeeze(1)


def huber(error: Tensor, kappa: float) -> Tensor:
    """error^2 / 2 within kappa of zero, and kappa * (|error| - kappa / 2) beyond."""
    slope = error.detach().clip(-kappa, kappa)  # this is the gradient too, so none need flow through it
    return slope * (error - 0.5 * slope)


def td_error(
    q: Tensor,
    action: Tensor,
    reward: Tensor,
    discount: Tensor,
    next_q: Tensor,
    selector: Tensor,
    next_mask: Tensor | None = None,
) -> Tensor:
    """(B,) Q-learning's error (Mnih et al., 2015). `selector` picks the next action, and `next_q` values it.

    Pass the online network's values as `selector` for double Q (van Hasselt et al., 2016).
    """
    check_ranks(q=(q, 2), action=(action, 1), reward=(reward, 1), discount=(discount, 1), next_q=(next_q, 2))
    target = reward + discount * at_action(next_q, greedy(selector, next_mask))
    return target.detach() - at_action(q, action)


def quantile_target(
    reward: Tensor, discount: Tensor, next_quantiles: Tensor, selector: Tensor, next_mask: Tensor | None = None
) -> Tensor:
    """(B, N) samples of the return. The next action is the one with the highest mean in `selector`."""
    check_ranks(reward=(reward, 1), discount=(discount, 1), next_quantiles=(next_quantiles, 3), selector=(selector, 3))
    chosen = at_action(next_quantiles, greedy(selector.mean(axis=2), next_mask))
    return (reward.unsqueeze(1) + discount.unsqueeze(1) * chosen).detach()


def quantile_huber(quantiles: Tensor, target: Tensor, kappa: float) -> Tensor:
    """(B,) equation 10 of Dabney et al. (2018): sum_i mean_j |tau_i - 1[d_ij < 0]| huber(d_ij).

    Here d_ij = target_j - quantiles_i and tau_i = (i + 0.5) / N. As in the paper, it is not divided by
    kappa, and kappa = 0 is plain quantile regression, with |d_ij|.
    """
    check_ranks(quantiles=(quantiles, 2), target=(target, 2))
    count = quantiles.shape[1]
    tau = ((paddle.arange(count).astype("float32") + 0.5) / count).unsqueeze(1)  # (N, 1)
    d = target.unsqueeze(1) - quantiles.unsqueeze(2)  # (B, N, N')
    weight = (tau - (d < 0).astype("float32")).abs()
    return (weight * (huber(d, kappa) if kappa else d.abs())).mean(axis=2).sum(axis=1)


def td_target(reward: Tensor, discount: Tensor, next_q: Tensor) -> Tensor:
    """(B,) from a critic's (B, 1) values."""
    check_ranks(reward=(reward, 1), discount=(discount, 1), next_q=(next_q, 2))
    return (reward + discount * next_q.squeeze(1)).detach()


def critic_regression(values: Sequence[Tensor], target: Tensor, weight: Tensor | None) -> tuple[Tensor, Tensor, Tensor]:
    """For critics' (B, 1) values: the sum of their mean squared errors, the mean value and the (B,) mean error."""
    q = paddle.concat(list(values), axis=1)
    check_ranks(q=(q, 2), target=(target, 1))
    require(q.shape[1] == len(values), f"A critic must return (batch, 1), not {tuple(values[0].shape)}.")
    errors = target.unsqueeze(1) - q
    return weighted_mean(errors.square().sum(axis=1), weight), q.mean(), errors.mean(axis=1)


def squashed_gaussian(mean: Tensor, log_std: Tensor, noise: Tensor) -> tuple[Tensor, Tensor]:
    """The (B, A) action tanh(mean + std * noise), and its (B, 1) log density (Haarnoja et al., 2018, appendix C)."""
    u = mean + log_std.exp() * noise
    gaussian = -0.5 * noise.square() - log_std - 0.5 * math.log(2 * math.pi)
    log_slope = 2 * (math.log(2) - u - paddle.nn.functional.softplus(-2 * u))  # log(1 - tanh(u)^2), without overflow
    return u.tanh(), (gaussian - log_slope).sum(axis=-1, keepdim=True)


def squashed_log_density(mean: Tensor, log_std: Tensor, action: Tensor) -> Tensor:
    """(B, 1) the log density of given actions under that policy. Those at a bound are moved just inside it."""
    inside = action.clip(-0.999, 0.999)
    u = 0.5 * ((1 + inside).log() - (1 - inside).log())
    gaussian = -0.5 * ((u - mean) * (-log_std).exp()).square() - log_std - 0.5 * math.log(2 * math.pi)
    return (gaussian - (1 - inside.square()).log()).sum(axis=-1, keepdim=True)


def cql_penalty(q: Tensor, action: Tensor, mask: Tensor | None = None) -> Tensor:
    """(B,) logsumexp over the legal actions of (B, A), less the given action's value.

    On Q-values it is CQL's penalty (Kumar et al., 2020, equation 4), and on logits the cross entropy.
    """
    check_ranks(q=(q, 2), action=(action, 1))
    legal = q if mask is None else paddle.where(mask, q, paddle.full_like(q, -1e30))
    return legal.logsumexp(axis=1) - at_action(q, action)


def sampled_cql_penalty(scores: Tensor, q: Tensor) -> Tensor:
    """(B,) the same for continuous actions (appendix F there), from (B, K) scores of sampled ones and the (B, 1) Q."""
    check_ranks(scores=(scores, 2), q=(q, 2))
    return scores.logsumexp(axis=1) - q.squeeze(1)


def weighted_mean(losses: Tensor, weight: Tensor | None) -> Tensor:
    """The batch's loss, with importance weights if there are any."""
    if weight is None:
        return losses.mean()
    check_ranks(losses=(losses, 1), weight=(weight, 1))
    return (losses * weight).mean()


softmax_gap, sampled_gap = cql_penalty, sampled_cql_penalty  # their first names
