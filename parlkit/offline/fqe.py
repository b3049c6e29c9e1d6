"""Fitted Q evaluation: judges a policy from logged data alone."""

import copy
import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import paddle

from parlkit.agents.controller import Controller
from parlkit.agents.policy.inputs import make_preprocessor
from parlkit.algorithms import BC, DiscreteBC
from parlkit.algorithms.fqe import FittedQ
from parlkit.data import Batch
from parlkit.datasets import Dataset
from parlkit.engine.tensors import random_state_kept
from parlkit.errors import require
from parlkit.limits import Limit, as_records
from parlkit.models import Actor, QModel
from parlkit.models.actor_critic import Critic
from parlkit.notices import inform, warn
from parlkit.replay import LoggedMemory
from parlkit.reward_limit import without_faults
from parlkit.schedules import Linear
from parlkit.settings.loops import GAMMA
from parlkit.training import Hook, Run
from parlkit.training.behaviour import actions_along
from parlkit.training.evaluation import as_actor, policy_in
from parlkit.tree import map_tree, take

ALIKE = 0.1  # two estimates that differ by under this share may do so by the error of their fits
_HIDDEN, _LR = (64, 64), 2e-3
_MOST_STEPS = 100_000  # of the horizon
_FEW_EPISODES, _CHECKED_ROWS = 10, 2_000
_RARE, _FAR, _TOO_MANY = 0.1, 3.0, 0.1  # a share of the uniform probability; standard deviations; a share of the states


class Estimate(NamedTuple):
    value: float  # the policy's discounted return from the episodes' first observations
    logged: float  # the data's own, in the same episodes
    margin: float  # twice the standard error of their difference; it leaves out the fit's own error
    episodes: int
    gamma: float
    horizon: int
    warnings: tuple[str, ...]
    supported: bool = True  # the policy seldom does what the data hardly ever did

    def __str__(self) -> str:
        gain = self.value - self.logged
        alike = abs(gain) <= max(self.margin, ALIKE * abs(self.logged))
        verdict = "about as good as" if alike else "better than" if gain > 0 else "worse than"
        return (
            f"By fitted Q evaluation, the policy looks {verdict} what was logged: a discounted return of "
            f"{self.value:.4g} against the data's {self.logged:.4g} (gamma {self.gamma:g}, up to {self.horizon:,} "
            f"steps, {self.episodes:,} episode{'s' * (self.episodes > 1)})."
        )


def estimate(
    agent: Any,
    data: Dataset,
    episodes: np.ndarray | None = None,
    *,
    gamma: float = 0.99,
    updates: int = 20_000,
    seed: int = 0,
    between_updates: Callable[[], None] = lambda: None,
) -> Estimate:
    """Estimate the greedy policy's discounted return by fitted Q evaluation (FQE), with no env.

    The result has the policy's `value`, the data's own `logged` return, their `margin` and any `warnings`.

    Args:
        agent: a trained or loaded agent with one policy, or a controller, as for `evaluate`. A controller with a state
            is shown each logged episode in turn, so its state is the one that the logged steps would have left.
        data: logged transitions, all of which are used to fit the policy's values.
        episodes: the indices of the episodes from whose starts it is judged; by default all whole ones. Give
            episodes that the policy did not learn from.
        updates: gradient updates of the fit.
        seed: the random seed of the fit.
        between_updates: called before each of those updates.
    """
    actor: Any = as_actor(policy_in(agent), data.spaces)
    require(
        isinstance(actor, Controller) or (list(actor.policies().values()) == [actor] and not actor.policy.state_size),
        "This agent's action depends on a subgoal or on earlier steps, and not on one row. Evaluate it in an env.",
    )
    require(0 <= gamma <= 1 and updates >= 1, "An estimate needs a gamma from 0 to 1, and at least 1 update.")
    require(data.has_rewards, "The data has no rewards, so it can't tell a policy's return. Log them.")
    actor.spaces.check_within(data.spaces, "data")
    data = replace(data, spaces=data.spaces.with_options(actor.spaces.options))
    episodes = np.flatnonzero(np.isfinite(data.returns)) if episodes is None else np.asarray(episodes)
    require(len(episodes), "The data has no whole episode to judge the policy on. Log some from start to end.")
    data = replace(data, reward=without_faults(data.reward, data.terminal | data.truncated))
    to_go = _returns_to_go(data, gamma)
    unit = float(np.sqrt(np.mean(to_go**2))) or 1.0  # values are fitted in this, so that they are near 1
    memory, rng = LoggedMemory(data, reward_scale=1 / unit), np.random.default_rng([seed, 2])
    size = 32 if data.spaces.has_images else 256

    features = _features(actor, data)

    def draw(memory: LoggedMemory) -> Batch:
        between_updates()
        batch = memory.sample(size, gamma, rng)
        return batch._replace(obs=features(batch.obs), next_obs=features(batch.next_obs))

    with random_state_kept():
        paddle.seed(seed)
        fitted = _fitted_q(memory, gamma, updates, rng)
        cloner = _cloner(data, updates // 8)

    actions, next_actions = _choices(actor, data)
    # Each sync carries values one step further back.
    sync_every = max(1, updates // (2 * min(fitted.horizon, round(3 / max(1 - gamma, 1e-9))) + 20))
    for update in range(1, updates + 1):
        batch = draw(memory)
        fitted.fit(batch, next_actions[batch.rows])
        if update % sync_every == 0:
            fitted.sync_target()
    firsts = data.bounds[episodes]
    values = unit * np.concatenate(
        [
            fitted.from_the_start(features(memory.get(rows, gamma).obs), actions[rows])
            for rows in np.array_split(firsts, math.ceil(len(firsts) / size))
        ]
    )

    others = LoggedMemory(data, held_out=episodes) if len(episodes) < len(data.returns) else memory
    for _ in range(updates // 8):
        cloner.update(draw(others))
    rows = data.rows_of(episodes)
    rows = rows[:: math.ceil(len(rows) / _CHECKED_ROWS)]
    batch = memory.get(rows, gamma)
    foreign = _share_foreign(cloner, batch._replace(obs=features(batch.obs)), actions[rows])
    margin = 2 * float(np.std(values - to_go[firsts])) / math.sqrt(max(1, len(firsts) - 1))
    summary = float(values.mean()), float(to_go[firsts].mean()), margin, len(firsts), gamma, fitted.horizon
    return Estimate(*summary, _warnings(len(firsts), foreign), foreign <= _TOO_MANY)


def estimated_costs(
    agent: Any, data: Dataset, limits: Sequence[Limit], episodes: np.ndarray | None, *, gamma: float, **options: Any
) -> dict[Limit, float]:
    """A cost per step is its estimated discounted sum, over the discounted length of the logged episodes."""
    episodes = np.flatnonzero(np.isfinite(data.returns)) if episodes is None else episodes
    lengths = np.diff(data.bounds)[episodes]
    span, rates = float(np.cumsum(gamma ** np.arange(lengths.max()))[lengths - 1].mean()), {}
    for key in {limit.key for limit in limits}:
        costs = replace(data, reward=data.extras[key], has_rewards=True)
        rate = estimate(agent, costs, episodes, gamma=gamma, **options).value / span
        rates[key] = float(np.clip(rate, costs.reward.min(), costs.reward.max()))
    return {limit: rates[limit.key] * (float(lengths.mean()) if limit.per_episode else 1) for limit in limits}


class FQEHook(Hook):
    """At the end of an offline run, estimates the policy's return on the held-out episodes, for result.json."""

    def on_start(self, run: Run) -> None:
        settings = run.settings
        self._updates = settings.estimate_updates if settings.held_out else 0
        self._gamma = discount_of(settings) if self._updates else 1.0

    def on_result(self, run: Run) -> None:
        memory: LoggedMemory = run.agent.memory
        if not self._updates or not memory.data.has_rewards:
            return
        if not len(memory.held_out):
            warn("The policy's return can't be estimated, because the data has too few whole episodes. Log more.")
            return
        inform(f"Estimating the policy's return on {len(memory.held_out):,} held-out episodes.")
        options: dict[str, Any] = {"gamma": self._gamma, "updates": self._updates, "seed": run.settings.seed}
        options["between_updates"] = run.check_signals
        found = estimate(run.agent, memory.data, memory.held_out, **options)
        for warning in found.warnings:
            warn(warning)
        run.result["estimate"] = found._asdict()
        run.remarks.append(str(found))
        if not run.source:  # whose final episodes would have measured them
            run.result |= as_records(
                estimated_costs(run.agent, memory.data, run.settings._limits, memory.held_out, **options)
            )


def discount_of(settings: Any) -> float:
    """That of a run's estimates."""
    own = getattr(settings, "estimate_gamma", None)
    return getattr(settings, "gamma", GAMMA) if own is None else own


def _returns_to_go(data: Dataset, gamma: float) -> np.ndarray:
    returns, total = [], 0.0
    for reward, last in zip(data.reward[::-1].tolist(), (data.terminal | data.truncated)[::-1].tolist(), strict=True):
        total = reward + gamma * total * (not last)
        returns.append(total)
    return np.array(returns[::-1])


def _fitted_q(memory: LoggedMemory, gamma: float, updates: int, rng: np.random.Generator) -> FittedQ:
    data = memory.data
    horizon = int(np.diff(data.bounds).max())
    if gamma < 1 and not (np.isfinite(data.returns) & data.truncated[data.bounds[1:] - 1]).any():
        horizon = max(horizon, math.ceil(5 / (1 - gamma)))  # no time limit shows, so the policy may take longer
    choices = data.spaces.act_dim
    extra, outputs = (2, choices) if data.spaces.discrete else (2 + choices, 1)
    model = Critic(data.spaces.obs_dim, extra, _HIDDEN, outputs=outputs)
    reward_range = min(0.0, float(memory.rewards.min())), max(0.0, float(memory.rewards.max()))
    return FittedQ(model, gamma, min(horizon, _MOST_STEPS), reward_range, Linear(_LR, 0, updates), "auto", rng)


def _cloner(data: Dataset, updates: int) -> BC | DiscreteBC:
    spaces, lr = data.spaces, Linear(_LR, 0, max(1, updates))
    if spaces.discrete:
        return DiscreteBC(QModel(spaces.obs_dim, spaces.act_dim, _HIDDEN), lr)
    return BC(Actor(spaces.obs_dim, spaces.act_dim, _HIDDEN), lr)


def _features(actor: Any, data: Dataset) -> Any:
    """Turns packed observations into the inputs of our own networks."""
    if isinstance(actor, Controller):
        features = make_preprocessor(data.spaces, "auto", False)
        rows = np.arange(0, len(data), math.ceil(len(data) / _CHECKED_ROWS))
        features.fit(data.spaces.observations.pack(step.obs) for step in data.steps(rows))
        return features
    features = copy.copy(actor.encoder)
    features.indices = False  # they take one-hot categories, whatever the agent's network does
    return features


def _choices(actor: Any, data: Dataset) -> tuple[np.ndarray, np.ndarray]:
    """The policy's actions in each row's observation and in its next one, in the data's network units."""
    now, then, from_env = [], [], data.spaces.actions.from_env
    if isinstance(actor, Controller):  # which may have a state
        for start, stop in pairwise(data.bounds):
            own, last = np.arange(start, stop), np.array([stop - 1])
            shown = take((data.obs, data.mask), own), take((data.next_obs, data.next_mask), last)
            obs, masks = map_tree(lambda *parts: np.concatenate(parts), *shown)
            actions = from_env(actions_along(actor, obs, _some_legal(masks), np.arange(len(own) + 1) == 0))
            now.append(actions[:-1])
            then.append(actions[1:])
    else:
        for rows in np.array_split(np.arange(len(data)), range(256, len(data), 256)):
            now.append(from_env(actor.act(take(data.obs, rows), False, _some_legal(take(data.mask, rows)))))
            then.append(from_env(actor.act(take(data.next_obs, rows), False, _some_legal(take(data.next_mask, rows)))))
    return np.concatenate(now), np.concatenate(then)


def _some_legal(masks: np.ndarray | None) -> np.ndarray | None:
    """A terminal observation has no legal action."""
    return None if masks is None else masks | ~masks.any(axis=1, keepdims=True)


def _share_foreign(cloner: BC | DiscreteBC, batch: Batch, choices: np.ndarray) -> float:
    """The share of these states in which the data would hardly ever have done as the policy does."""
    usual = cloner.act(batch.obs)
    if choices.ndim > 1:  # continuous actions
        std = np.sqrt(np.mean((batch.action - usual) ** 2, axis=0)) + 0.01
        return float(np.mean(np.abs((choices - usual) / std).max(axis=1) > _FAR))
    odds = np.exp(usual - usual.max(axis=1, keepdims=True)) * (1 if batch.mask is None else batch.mask)
    return float(np.mean(odds[np.arange(len(odds)), choices] < _RARE * odds.mean(axis=1)))


def _warnings(episodes: int, foreign: float) -> tuple[str, ...]:
    few = f"The estimate rests on only {episodes} episode{'s' * (episodes > 1)}, so it is rough. Log more."
    unseen = (
        f"The data can't support the estimate: in {foreign:.0%} of the states, the policy does what the data hardly "
        "ever did, so the outcome is a guess. Keep it closer to the data, or log more varied actions."
    )
    return tuple(text for text, applies in [(few, episodes < _FEW_EPISODES), (unseen, foreign > _TOO_MANY)] if applies)
