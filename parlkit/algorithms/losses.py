"""Losses and their parts, as pure functions of tensors. None of them knows a network or an optimiser.

B is the batch size, A the number of actions or of action dimensions, and N the number of quantiles.

Recurring arguments:
    q: (B, A) Q-values.
    action: (B,) action indices, from 0.
    mean: (B, A) mean of the Gaussian, before tanh.
    log_std: (B, A) log of its standard deviation.
"""

import math
from collections.abc import Sequence

import paddle
from paddle import Tensor

from parlkit.errors import require
from parlkit.models.categorical import Categorical

_SPREAD = 0.75  # the standard deviation of a categorical target, in bins


def check_ranks(**tensors: tuple[Tensor, int]) -> None:
    """Raise a `UsageError` unless each tensor has its rank and all have the same batch size.

    This catches shapes that would broadcast silently, such as (B, 1) with (B,).

    Args:
        **tensors: `name=(tensor, rank)` for each tensor. The name appears in the error.
    """
    sizes = {name: tuple(tensor.shape) for name, (tensor, _) in tensors.items()}
    for name, (tensor, rank) in tensors.items():
        require(tensor.ndim == rank, f"{name} must have {rank} axes, but its shape is {sizes[name]}.")
    require(len({shape[0] for shape in sizes.values()}) == 1, f"The batch sizes differ: {sizes}.")


def greedy(q: Tensor, mask: Tensor | None = None) -> Tensor:
    """The (B,) indices `argmax_a q[a]` over the legal actions. Where no action is legal, it is action 0."""
    return (q if mask is None else paddle.where(mask, q, paddle.full_like(q, -3e38))).argmax(axis=1)


def at_action(values: Tensor, action: Tensor) -> Tensor:
    """Select each row's action: (B,) from (B, A), or (B, N) from (B, A, N).

    Args:
        values: (B, A) Q-values or (B, A, N) quantiles.
    """
    index = action.reshape([-1] + [1] * (values.ndim - 1))
    return values.take_along_axis(index, axis=1).squeeze(1)


def huber(error: Tensor, kappa: float) -> Tensor:
    """The elementwise Huber loss: `error^2 / 2` if `|error| <= kappa`, else `kappa * (|error| - kappa / 2)`.

    Args:
        error: Errors, of any shape.
    """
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
    """The (B,) TD error of Q-learning (Mnih et al., 2015). No gradient flows through the target.

        reward + discount * next_q[argmax_a selector[a]] - q[action]

    Args:
        next_q: (B, A) the target network's Q-values in the next state.
        selector: (B, A) values that pick the next action: `next_q`, or the online network's for double Q-learning.
    """
    check_ranks(q=(q, 2), action=(action, 1), reward=(reward, 1), discount=(discount, 1), next_q=(next_q, 2))
    target = reward + discount * at_action(next_q, greedy(selector, next_mask))
    return target.detach() - at_action(q, action)


def advantage(q: Tensor, action: Tensor, mask: Tensor | None = None) -> Tensor:
    """The (B,) `q[action] - max_a q[a]` over the legal actions, which is never positive.

    Args:
        q: (B, A) Q-values.
    """
    check_ranks(q=(q, 2), action=(action, 1))
    return at_action(q, action) - at_action(q, greedy(q, mask))


def quantile_target(
    reward: Tensor, discount: Tensor, next_quantiles: Tensor, selector: Tensor, next_mask: Tensor | None = None
) -> Tensor:
    """The (B, N) target quantiles of QR-DQN, `reward + discount * next_quantiles[a*]`, with no gradient.

    `a*` is the legal action whose quantiles in `selector` have the highest mean.

    Args:
        next_quantiles: (B, A, N) the target network's quantiles in the next state.
        selector: (B, A, N) `next_quantiles`, or the online network's for double Q-learning.
    """
    check_ranks(reward=(reward, 1), discount=(discount, 1), next_quantiles=(next_quantiles, 3), selector=(selector, 3))
    chosen = at_action(next_quantiles, greedy(selector.mean(axis=2), next_mask))
    return (reward.unsqueeze(1) + discount.unsqueeze(1) * chosen).detach()


def quantile_huber(quantiles: Tensor, target: Tensor, kappa: float) -> Tensor:
    """The (B,) quantile Huber loss (Dabney et al., 2018, equation 10).

        sum_i mean_j |tau_i - 1[d_ij < 0]| * huber(d_ij, kappa)

    Here `d_ij = target_j - quantiles_i` and `tau_i = (i + 0.5) / N`. As in the paper, it is not divided by kappa.

    Args:
        quantiles: (B, N) predicted quantiles of the action taken.
        target: (B, N') samples of the target distribution.
        kappa: The Huber threshold. 0 gives plain quantile regression, with `|d_ij|`.
    """
    check_ranks(quantiles=(quantiles, 2), target=(target, 2))
    count = quantiles.shape[1]
    tau = ((paddle.arange(count).astype("float32") + 0.5) / count).unsqueeze(1)  # (N, 1)
    d = target.unsqueeze(1) - quantiles.unsqueeze(2)  # (B, N, N')
    weight = (tau - (d < 0).astype("float32")).abs()
    return (weight * (huber(d, kappa) if kappa else d.abs())).mean(axis=2).sum(axis=1)


def td_target(reward: Tensor, discount: Tensor, next_q: Tensor) -> Tensor:
    """The (B,) TD target of a critic, `reward + discount * next_q`, with no gradient.

    Args:
        next_q: (B, 1) value of the next state.
    """
    check_ranks(reward=(reward, 1), discount=(discount, 1), next_q=(next_q, 2))
    return (reward + discount * next_q.squeeze(1)).detach()


def critic_regression(values: Sequence[Tensor], target: Tensor, weight: Tensor | None) -> tuple[Tensor, Tensor, Tensor]:
    """The critics' loss: the sum over critics of `mean(weight * (target - Q_i)^2)`.

    Args:
        values: One (B, 1) tensor of `Q_i(s, a)` for each critic.
        target: (B,) TD targets.

    Returns:
        The scalar loss, the scalar mean of all values, and the (B,) TD error averaged over the critics.
    """
    q = paddle.concat(list(values), axis=1)
    check_ranks(q=(q, 2), target=(target, 1))
    require(q.shape[1] == len(values), f"A critic must return (batch, 1), not {tuple(values[0].shape)}.")
    errors = target.unsqueeze(1) - q
    return weighted_mean(errors.square().sum(axis=1), weight), q.mean(), errors.mean(axis=1)


def categorical_regression(
    values: Sequence[Categorical], target: Tensor, weight: Tensor | None
) -> tuple[Tensor, Tensor, Tensor]:
    """As `critic_regression`, with the HL-Gauss loss in place of the squared error (Farebrother et al., 2024).

    That is the cross-entropy from a Gaussian around the target, with a standard deviation of 0.75 bins. A target
    beyond the bins counts as the nearest, but its TD error is whole.

    Args:
        values: One `Categorical` with (B, 1, N) logits for each critic. They share their bins.
        target: (B,) TD targets.
    """
    both = Categorical(paddle.concat([each.logits for each in values], axis=1), values[0].centres)
    check_ranks(logits=(both.logits, 3), target=(target, 1))
    target, centres = target.detach().unsqueeze(1), both.centres
    logs = paddle.nn.functional.log_softmax(both.logits, axis=2)
    q = (logs.detach().exp() * centres).sum(axis=2)
    gaps = (centres - target.maximum(centres[:1]).minimum(centres[-1:])) / (_SPREAD * (centres[1:2] - centres[:1]))
    wanted = paddle.nn.functional.softmax((-0.5 * gaps.square()).clip(min=-30.0), axis=1).unsqueeze(1)
    each = -(wanted * logs).sum(axis=[1, 2])
    return weighted_mean(each, weight), q.mean(), (target - q).mean(axis=1)


def squashed_gaussian(mean: Tensor, log_std: Tensor, noise: Tensor) -> tuple[Tensor, Tensor]:
    """Sample a tanh-squashed Gaussian by reparameterisation (Haarnoja et al., 2018, appendix C).

        u = mean + std * noise,  a = tanh(u),  log pi(a) = sum(log N(u; mean, std) - log(1 - tanh(u)^2))

    Returns:
        The (B, A) actions and their (B, 1) log densities.
    """
    u = mean + log_std.exp() * noise
    gaussian = -0.5 * noise.square() - log_std - 0.5 * math.log(2 * math.pi)
    log_slope = 2 * (math.log(2) - u - paddle.nn.functional.softplus(-2 * u))  # log(1 - tanh(u)^2), without overflow
    return u.tanh(), (gaussian - log_slope).sum(axis=-1, keepdim=True)


def squashed_log_density(mean: Tensor, log_std: Tensor, action: Tensor) -> Tensor:
    """The (B, 1) log density of given actions under a tanh-squashed Gaussian.

    Args:
        action: (B, A) actions in [-1, 1]. They are clipped to [-0.999, 0.999], so that atanh is finite.
    """
    inside = action.clip(-0.999, 0.999)
    u = 0.5 * ((1 + inside).log() - (1 - inside).log())
    gaussian = -0.5 * ((u - mean) * (-log_std).exp()).square() - log_std - 0.5 * math.log(2 * math.pi)
    return (gaussian - (1 - inside.square()).log()).sum(axis=-1, keepdim=True)


def saturation(action: Tensor) -> Tensor:
    """The scalar `-mean(log(1 - action^2))`, whose gradient before a tanh does not vanish at the bounds.

    Args:
        action: (B, A) actions in [-1, 1].
    """
    return -(1 + 1e-6 - action.square()).log().mean()


def cql_penalty(q: Tensor, action: Tensor, mask: Tensor | None = None) -> Tensor:
    """The (B,) CQL penalty, `logsumexp_a q[a] - q[action]` over the legal actions (Kumar et al., 2020, equation 4).

    On logits, the same formula is the cross entropy.

    Args:
        q: (B, A) Q-values or logits.
    """
    check_ranks(q=(q, 2), action=(action, 1))
    legal = q if mask is None else paddle.where(mask, q, paddle.full_like(q, -1e30))
    return legal.logsumexp(axis=1) - at_action(q, action)


def sampled_cql_penalty(scores: Tensor, q: Tensor) -> Tensor:
    """The (B,) CQL penalty for continuous actions, `logsumexp_k scores[k] - q` (Kumar et al., 2020, appendix F).

    Args:
        scores: (B, K) Q-values of K sampled actions, minus their log densities for importance sampling.
        q: (B, 1) Q-value of the logged action.
    """
    check_ranks(scores=(scores, 2), q=(q, 2))
    return scores.logsumexp(axis=1) - q.squeeze(1)


def policy_gradient(log_prob: Tensor, advantage: Tensor) -> Tensor:
    """The (B,) objective `log pi(a|s) * A`, whose gradient is the policy gradient. None flows through A.

    Args:
        log_prob: (B,) log-probabilities of the actions taken.
    """
    check_ranks(log_prob=(log_prob, 1), advantage=(advantage, 1))
    return log_prob * advantage.detach()


def clipped_surrogate(ratio: Tensor, advantage: Tensor, epsilon: float) -> Tensor:
    """PPO's (B,) objective (Schulman et al., 2017, equation 7). No gradient flows through A.

        min(ratio * A, clip(ratio, 1 - epsilon, 1 + epsilon) * A)

    Args:
        ratio: (B,) `pi(a|s) / pi_old(a|s)`.
        epsilon: How far the ratio may gainfully move from 1.
    """
    check_ranks(ratio=(ratio, 1), advantage=(advantage, 1))
    advantage = advantage.detach()
    return paddle.minimum(ratio * advantage, ratio.clip(1 - epsilon, 1 + epsilon) * advantage)


def expectile_loss(error: Tensor, expectile: float) -> Tensor:
    """(B,) `|expectile - 1[error < 0]| * error^2` (Kostrikov et al., 2022, equation 5).

    Args:
        error: (B,) each target, minus the value that is fitted to their expectile.
        expectile: From 0 to 1. 0.5 gives half the squared error.
    """
    check_ranks(error=(error, 1))
    return (expectile - (error < 0).astype(error.dtype)).abs() * error.square()


def advantage_weights(advantage: Tensor, beta: float, normalize: bool = False, max_weight: float = 100.0) -> Tensor:
    """(B,) `min(exp(beta * A), max_weight)`, with no gradient (Kostrikov et al., 2022, equation 7).

    Args:
        beta: The inverse temperature.
        normalize: Whether A is first divided by its root mean square over the batch, or by 0.001 if that is more.
        max_weight: Upper bound on the weights.
    """
    check_ranks(advantage=(advantage, 1))
    advantage = advantage.detach()
    if normalize:
        advantage = advantage / advantage.square().mean().sqrt().clip(min=1e-3)
    return (beta * advantage).clip(max=math.log(max_weight)).exp()


def straight_through(logits: Tensor, mask: Tensor | None = None) -> Tensor:
    """(B, A) the best legal action, one-hot, with the gradient of the softmax (Jang et al., 2017).

    Args:
        logits: (B, A) logits. With standard Gumbel noise added, the result is a sample of their softmax.
    """
    legal = logits if mask is None else paddle.where(mask, logits, paddle.full_like(logits, -1e9))
    soft = paddle.nn.functional.softmax(legal, axis=1)
    return paddle.nn.functional.one_hot(legal.argmax(axis=1), logits.shape[1]) + (soft - soft.detach())


def weighted_mean(losses: Tensor, weight: Tensor | None) -> Tensor:
    """The scalar loss of a batch, `mean(weight * losses)`.

    Args:
        losses: (B,) loss of each transition.
    """
    if weight is None:
        return losses.mean()
    check_ranks(losses=(losses, 1), weight=(weight, 1))
    return (losses * weight).mean()
