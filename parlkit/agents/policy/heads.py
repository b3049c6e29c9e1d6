"""The three ways in which a network's outputs become actions: by Q-values, by an actor, and by a distribution."""

from typing import Any

import numpy as np
import paddle

from parlkit.agents.policy.exploration import ActionNoise, EpsilonGreedy
from parlkit.agents.policy.exported_actions import box_in_paddle, discrete_in_paddle, factored_in_paddle
from parlkit.agents.policy.network import NetworkPolicy
from parlkit.agents.policy.preprocessor import Normalization
from parlkit.algorithms import PopArt, losses
from parlkit.data import NO_EXTRAS, Extras
from parlkit.envs import Spaces
from parlkit.envs.spaces.actions import BoxActions, DiscreteActions
from parlkit.errors import require

_DISCRETE_ONLY = "Action masks apply to discrete actions only. Leave the mask out."
_UNIFORM = 1e-7, 1 - 1e-7  # where the logarithms of a draw are finite in float32


class _Searching(NetworkPolicy):
    """A policy whose exploration may search for a first reward.

    Attributes:
        popart: the value normalisation, which knows whether some reward has differed yet.
    """

    popart: PopArt | None = None

    def _follow_the_search(self, exploration: EpsilonGreedy | ActionNoise) -> None:
        if self.popart and getattr(exploration, "search", False):
            exploration.searching = self.popart.waiting


class QPolicy(_Searching):
    """Epsilon-greedy on Q. Its network has `act` for arrays, and `q_values` for tensors."""

    exploration: EpsilonGreedy

    def __init__(
        self,
        network: Any,
        spaces: Spaces,
        exploration: EpsilonGreedy | None,
        normalize: str | Normalization,
        rng: np.random.Generator,
    ) -> None:
        self._choices, self.exploration = spaces.discrete_actions(), exploration or EpsilonGreedy()
        super().__init__(network, spaces, normalize, rng)

    def _choose(self, inputs: Any, mask: np.ndarray | None, explore: bool) -> tuple[np.ndarray, Extras]:
        if mask is not None:
            mask = np.asarray(mask, bool)
            require(mask.shape == (len(inputs), self._choices.size), "Give one action mask for each observation.")
            require(mask.any(axis=1).all(), "The action mask allows no action. Allow one, or end the episode.")
        random: dict[int, int] = {}
        if explore:
            self._follow_the_search(self.exploration)
            random = self.exploration.choose(len(inputs), self._choices.size, mask, self.rng)
            if len(random) == len(inputs):
                return np.array(list(random.values())), NO_EXTRAS
        q = self.network.act(self.encoded(inputs))
        best = (q if mask is None else np.where(mask, q, -np.inf)).argmax(1)
        for env in random:
            best[env] = random[env]
        return best, NO_EXTRAS

    def around(self, actions: np.ndarray, mask: np.ndarray | None) -> np.ndarray:
        for env, action in self.exploration.choose(len(actions), self._choices.size, mask, self.rng).items():
            actions[env] = action
        return actions

    def _decide(self, features: Any, mask: paddle.Tensor | None = None) -> paddle.Tensor:
        return discrete_in_paddle(self._choices, losses.greedy(self.network.q_values(features), mask))


class ActorPolicy(_Searching):
    """An actor's action in [-1, 1], or a sample if it is `gaussian`, with noise to explore.

    Its network has `act`, `draw_action` and `gaussian_of` for arrays, and `action` for tensors.
    """

    exploration: ActionNoise
    draws = True  # whether a Gaussian policy explores by its own spread, besides the exploration's noise

    def __init__(
        self,
        network: Any,
        spaces: Spaces,
        exploration: ActionNoise | None,
        normalize: str | Normalization,
        rng: np.random.Generator,
    ) -> None:
        self._box, self.exploration = spaces.box_actions(), exploration or ActionNoise(0.0 if network.gaussian else 0.1)
        super().__init__(network, spaces, normalize, rng)

    def _choose(self, inputs: Any, mask: np.ndarray | None, explore: bool) -> tuple[np.ndarray, Extras]:
        require(mask is None, _DISCRETE_ONLY)
        network, features = self.network, self.encoded(inputs)
        if not explore:
            return network.act(features), NO_EXTRAS
        self._follow_the_search(self.exploration)
        draws = network.gaussian and self.draws
        if draws and self.exploration.theta < 1:
            mean, log_std = network.gaussian_of(features)
            return self.exploration.perturb(mean, self.rng, np.exp(log_std)), NO_EXTRAS
        actions = network.draw_action(features, self.rng) if draws else network.act(features)
        return self.exploration.perturb(actions, self.rng), NO_EXTRAS

    def around(self, actions: np.ndarray, mask: np.ndarray | None) -> np.ndarray:
        return self.exploration.perturb(actions, self.rng)

    def _decide(self, features: Any, mask: paddle.Tensor | None = None) -> paddle.Tensor:
        return box_in_paddle(self._box, self.network.action(features))


class StochasticPolicy(NetworkPolicy):
    """The mode of a distribution, or to explore a sample, whose extras are `log_prob` and the unclipped `drawn`.

    Its network has `act` and `draw` for arrays, and `action` for tensors.
    """

    def __init__(self, network: Any, spaces: Spaces, normalize: str | Normalization, rng: np.random.Generator) -> None:
        super().__init__(network, spaces, normalize, rng)
        self._logits, self._means = sum(spaces.choices), spaces.act_dim - sum(spaces.choices)
        self._firsts = np.cumsum([0, *spaces.choices])[:-1]

    def _choose(self, inputs: Any, mask: np.ndarray | None, explore: bool) -> tuple[np.ndarray, Extras]:
        features, size, extras = self.encoded(inputs), len(inputs), NO_EXTRAS
        mask = mask if mask is None else self._checked(mask, size)
        if explore:
            gumbel = self.rng.gumbel(size=(size, self._logits)).astype(np.float32) if self._logits else None
            normal = self.rng.standard_normal((size, self._means), np.float32) if self._means else None
            action, log_prob = self.network.draw(features, mask, gumbel, normal)
            extras = {"drawn": action, "log_prob": log_prob}
        elif self.sampler:
            uniform = self.sampler.random((size, self._logits)).clip(*_UNIFORM)
            action, _ = self.network.draw(features, mask, -np.log(-np.log(uniform)).astype(np.float32), None)
        else:
            action = self.network.act(features, mask)
        return action[:, 0].astype(np.intp) if isinstance(self._actions, DiscreteActions) else action, extras

    def _checked(self, mask: Any, size: int) -> np.ndarray:
        require(self._logits, _DISCRETE_ONLY)
        mask = np.asarray(mask, bool)
        require(mask.shape == (size, self._logits), "Give one action mask for each observation.")
        allowed = np.logical_or.reduceat(mask, self._firsts, axis=1).all()
        require(allowed, "The action mask allows no value of some choice. Allow one, or end the episode.")
        return mask

    def _decide(
        self, features: Any, mask: paddle.Tensor | None = None, noise: paddle.Tensor | None = None
    ) -> paddle.Tensor:
        """With uniform `noise` for each action, it samples by the Gumbel-max trick."""
        if self._picked or noise is not None:  # a set's number of choices may be any
            logits = self.network.model.policy(features)
            logits = logits if noise is None else logits - (-noise.clip(*_UNIFORM).log()).log()
            return discrete_in_paddle(self.spaces.discrete_actions(), losses.greedy(logits, mask))
        action, layout = self.network.action(features, mask), self._actions
        if isinstance(layout, DiscreteActions):
            return discrete_in_paddle(layout, action.reshape([-1]).astype("int64"))
        return box_in_paddle(layout, action) if isinstance(layout, BoxActions) else factored_in_paddle(layout, action)
