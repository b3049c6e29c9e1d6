"""What DDPG, TD3 and SAC share: everything but their losses."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import paddle
from paddle import Tensor

from parlkit.algorithms.algorithm import Bootstrapping, parl_batch
from parlkit.data import Batch
from parlkit.engine import Adam, Engine
from parlkit.engine.tensors import as_array, inference
from parlkit.errors import require
from parlkit.models import Model


class ActorCriticStats(NamedTuple):
    loss: float  # the critics'
    q: float  # the mean value of the batch's actions
    td_error: np.ndarray  # (B,) its magnitude is the transition's priority
    actor_loss: float | None = None  # None where the actor took no step
    alpha: float | None = None
    entropy: float | None = None


class ActorCriticLearner(Bootstrapping):
    """An actor and its critics, their targets and their two optimisers. Actions are in [-1, 1].

    A subclass writes `critic_loss`, `actor_loss` and `update`. Its noise comes from `rng`, as an input to
    the losses, so that both engines see the same numbers and a checkpoint can keep the generator.
    """

    methods: tuple[str, ...] = ("policy", "value", "get_actor_params", "get_critic_params")
    critics, gaussian = 1, False  # what the model's `value` and `policy` must give
    skips_guards = False
    """Whether `update` changes no Python value that a loss reads, so that the engine may check its guards just once
    for several updates in a row. It is not inherited: a subclass must promise it again."""

    def __init__(
        self,
        model: Model,
        gamma: float,
        tau: float,
        actor_optimizer: Adam,
        critic_optimizer: Adam,
        engine: Engine | str,
        seed: Any = None,
    ) -> None:
        super().__init__(model, gamma, tau, engine)
        missing = [name for name in self.methods if not callable(getattr(model, name, None))]
        require(
            not missing,
            f"{type(self).__name__} needs a Model with the methods {', '.join(self.methods)}. "
            f"Add {' and '.join(missing)} to {type(model).__name__}.",
        )
        self.actor_optimizer, self.critic_optimizer = actor_optimizer, critic_optimizer
        self.rng = np.random.default_rng(seed)
        self.critic_step = self.engine.minimize(self.critic_loss, model.get_critic_params(), critic_optimizer)
        self.actor_step = self.engine.minimize(self.actor_loss, model.get_actor_params(), actor_optimizer)
        self.act = self.engine.function(self.acting_action)
        self.gaussian_of = self.engine.function(self.acting_gaussian)

    def critic_loss(self, *inputs: Any) -> tuple[Tensor, Tensor, Tensor]:
        """The first three fields of `ActorCriticStats`."""
        raise NotImplementedError

    def actor_loss(self, *inputs: Any) -> Any:
        raise NotImplementedError

    def action(self, obs: Tensor) -> Tensor:
        """(B, A) the policy's action, with no noise."""
        return self.model.policy(obs)[0].tanh() if self.gaussian else self.model.policy(obs)

    def acting_action(self, obs: Tensor) -> Tensor:
        with inference(self.model):
            return self.action(obs)

    def acting_gaussian(self, obs: Tensor) -> tuple[Tensor, Tensor]:
        with inference(self.model):
            return self.model.policy(obs)

    def draw_action(self, obs: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """(B, A) actions drawn from a `gaussian` policy, for exploration: tanh(mean + std * N(0, 1)).

        Args:
            obs: a batch of the network's inputs.
            rng: the agent's generator.
        """
        mean, log_std = self.gaussian_of(obs)
        return np.tanh(mean + np.exp(log_std) * rng.standard_normal(mean.shape))

    def update_many(self, batches: Sequence[Batch]) -> list[Any]:
        if not vars(type(self)).get("skips_guards") or "update" in vars(self):
            return super().update_many(batches)
        with self.critic_step.skip_guards(), self.actor_step.skip_guards():
            return super().update_many(batches)

    def predict(self, obs: Any) -> Tensor:
        """The actions for a batch, or for one observation."""
        return paddle.to_tensor(self.act(as_array(obs).astype(np.float32, copy=False)))

    def learn(self, obs: Any, action: Any, reward: Any, next_obs: Any, terminal: Any) -> Any:
        """PARL's update, on tensors or arrays. Returns the critic's loss and the actor's.

        `terminal` marks true ends only, never time limits.
        """
        stats = self.update(self._parl_batch(obs, action, reward, next_obs, terminal))
        return paddle.full([], stats.loss), paddle.full([], stats.actor_loss)

    def noise(self, shape: tuple[int, ...]) -> np.ndarray:
        return self.rng.standard_normal(shape, np.float32)

    def _parl_batch(self, obs: Any, action: Any, reward: Any, next_obs: Any, terminal: Any) -> Batch:
        actions = as_array(action).astype(np.float32)
        actions = actions[:, None] if actions.ndim == 1 else actions
        require(
            actions.ndim == 2 and len(actions) == len(obs),
            f"action has shape {actions.shape}. For a batch of {len(obs)} observations, give ({len(obs)}, act_dim).",
        )
        return parl_batch(obs, actions, reward, next_obs, terminal, self.gamma)
