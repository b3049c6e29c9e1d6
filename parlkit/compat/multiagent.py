"""PARL's MADDPG and QMIX, whose callers hold the batches, and its particle envs."""

import importlib
import pkgutil
from collections.abc import Sequence
from typing import Any

import numpy as np
import paddle
from paddle import Tensor

from parlkit.algorithms import losses
from parlkit.algorithms.base.algorithm import Algorithm, frozen_copy, require_methods
from parlkit.algorithms.base.parl_batches import per_row
from parlkit.algorithms.base.value_learner import Bootstrapping
from parlkit.compat import policy_distribution as distributions
from parlkit.compat.env.old_gym import Box, old_space
from parlkit.engine import Adam, Engine, RMSProp
from parlkit.engine.tensors import Array, as_array
from parlkit.errors import import_extra, require
from parlkit.models import Model

_SCENARIOS: dict[str, dict[str, object]] = {  # with the arguments in which PARL's differ from today's defaults
    **{
        f"simple{kind}": {}
        for kind in ("", "_adversary", "_crypto", "_push", "_speaker_listener", "_tag", "_world_comm")
    },
    "simple_spread": {"local_ratio": 0},
}


def _floats(*values: Array) -> tuple[np.ndarray, ...]:
    return tuple([as_array(value).astype(np.float32, copy=False) for value in values])


class MADDPG(Bootstrapping):
    """One agent's part of MADDPG (Lowe et al., 2017). Discrete actions are Gumbel-softmax samples."""

    def __init__(
        self,
        model: Model,
        agent_index: int,
        act_space: Sequence[Any],
        gamma: float,
        tau: float,
        actor_lr: float,
        critic_lr: float,
        *,
        engine: Engine | str = "auto",
    ) -> None:
        super().__init__(model, gamma, tau, engine)
        require_methods(self, model, ("policy", "value", "get_actor_params", "get_critic_params"))
        require(0 <= agent_index < len(act_space), f"agent_index must be from 0 to {len(act_space) - 1}.")
        self.agent_index, self.act_space, own = agent_index, act_space, act_space[agent_index]
        self._bounds = (list(own.low), list(own.high)) if hasattr(own, "num_discrete_space") else None
        self.continuous_actions = not hasattr(own, "n") and self._bounds is None
        self.actor_optimizer, self.critic_optimizer = Adam(actor_lr, clip_norm=0.5), Adam(critic_lr, clip_norm=0.5)
        self._actor_step = self.engine.minimize(self._actor_loss, model.get_actor_params(), self.actor_optimizer)
        self._critic_step = self.engine.minimize(self._critic_loss, model.get_critic_params(), self.critic_optimizer)
        self._predict = self.engine.function(self._without_noise)
        networks = self.model, self.target_model
        self._sample = [self.engine.function(lambda obs, net=net: self._drawn(net.policy(obs))) for net in networks]
        self._value = [self.engine.function(lambda *both, net=net: _joint_value(net, *both)) for net in networks]

    def predict(self, obs: Array) -> Tensor:
        return paddle.to_tensor(self._predict(*_floats(obs)))

    def sample(self, obs: Array, use_target_model: bool = False) -> Tensor:
        return paddle.to_tensor(self._sample[use_target_model](*_floats(obs)))

    def Q(self, obs_n: Sequence[Array], act_n: Sequence[Array], use_target_model: bool = False) -> Tensor:
        return paddle.to_tensor(self._value[use_target_model](_floats(*obs_n), _floats(*act_n)))

    def learn(self, obs_n: Sequence[Array], act_n: Sequence[Array], target_q: Array) -> Tensor:
        """A step of the actor, one of the critic towards `target_q`, and a soft update. Returns the critic's loss."""
        obs_n, act_n = _floats(*obs_n), _floats(*act_n)
        self._actor_step(obs_n, act_n)
        loss = self._critic_step(obs_n, act_n, *_floats(per_row(target_q, "target_q", len(obs_n[0]))))
        self.sync_target()
        return paddle.full([], loss.item())

    def _without_noise(self, obs: Tensor) -> Tensor:
        output = self.model.policy(obs)
        return output[0].tanh() if self.continuous_actions else paddle.nn.functional.softmax(output)

    def _drawn(self, output: Tensor) -> Tensor:
        if self.continuous_actions:
            return distributions.DiagGaussianDistribution(output).sample().tanh()
        if self._bounds:
            return distributions.SoftMultiCategoricalDistribution(output, *self._bounds).sample()
        return distributions.SoftCategoricalDistribution(output).sample()

    def _actor_loss(self, obs_n: Sequence[Tensor], act_n: Sequence[Tensor]) -> Tensor:
        output, actions = self.model.policy(obs_n[self.agent_index]), list(act_n)
        actions[self.agent_index] = self._drawn(output)
        raw = paddle.concat(list(output), axis=-1) if self.continuous_actions else output
        return 1e-3 * raw.square().mean() - _joint_value(self.model, obs_n, actions).mean()

    def _critic_loss(self, obs_n: Sequence[Tensor], act_n: Sequence[Tensor], target: Tensor) -> Tensor:
        return (_joint_value(self.model, obs_n, act_n).reshape(target.shape) - target).square().mean()


def _joint_value(model: Model, obs_n: Sequence[Tensor], act_n: Sequence[Tensor]) -> Tensor:
    return model.value(list(obs_n), list(act_n))  # a PARL critic may join the two with +


class QMIX(Algorithm):
    """QMIX (Rashid et al., 2018) on whole, padded episodes, with a recurrent network that the agents share."""

    def __init__(
        self,
        agent_model: Model,
        qmixer_model: Model,
        double_q: bool = True,
        gamma: float = 0.99,
        lr: float = 5e-4,
        clip_grad_norm: float | None = None,
        *,
        engine: Engine | str = "auto",
    ) -> None:
        require_methods(self, agent_model, ("init_hidden",))
        self.model = Model()
        self.model.agent, self.model.mixer = self.agent_model, self.qmixer_model = agent_model, qmixer_model
        self.target_model = frozen_copy(self.model)
        self.target_agent_model, self.target_qmixer_model = self.target_model.agent, self.target_model.mixer
        self.n_agents, self.double_q, self.gamma = qmixer_model.n_agents, double_q, gamma
        self.optimizer = RMSProp(lr, rho=0.99, epsilon=1e-5, clip_norm=clip_grad_norm)
        self._step = Engine.of(engine).minimize(self._loss, self.model.parameters(), self.optimizer)

    def _init_hidden_states(self, batch_size: int) -> None:
        """PARL's agents call this to start an episode, and then keep `hidden_states` themselves."""
        self.hidden_states = self._first_state(self.agent_model, batch_size)

    def predict_local_q(self, obs: Tensor, hidden_state: Tensor) -> tuple[Tensor, Tensor]:
        with paddle.no_grad():
            return self.agent_model(obs, hidden_state)

    def learn(
        self,
        state_batch: Array,
        actions_batch: Array,
        reward_batch: Array,
        terminated_batch: Array,
        obs_batch: Array,
        available_actions_batch: Array,
        filled_batch: Array,
    ) -> tuple[float, float]:
        """Each is (batch, time, ...), and `filled_batch` is 1 for padding. Returns the loss and the mean TD error."""
        floats = _floats(state_batch, reward_batch, terminated_batch, obs_batch, filled_batch)
        actions, legal = as_array(actions_batch).astype(np.int64), as_array(available_actions_batch) != 0
        loss, error = self._step(*floats, actions, legal)
        return loss.item(), error.item()

    def sync_target(self) -> None:
        self.model.sync_weights_to(self.target_model)

    def _first_state(self, network: Model, batch_size: int) -> Tensor:
        first = network.init_hidden()
        return first.reshape([1, 1, -1]).expand([batch_size, self.n_agents, first.shape[-1]])

    def _unrolled(self, network: Model, obs: Tensor) -> Tensor:
        """(batch, time, agents, actions)"""
        state, values = self._first_state(network, obs.shape[0]), []
        for now in obs.unbind(1):
            q, state = network(now.reshape([-1, now.shape[-1]]), state)
            values.append(q.reshape([obs.shape[0], self.n_agents, -1]))
        return paddle.stack(values, axis=1)

    def _loss(
        self, state: Tensor, reward: Tensor, ended: Tensor, obs: Tensor, filled: Tensor, action: Tensor, legal: Tensor
    ) -> tuple[Tensor, Tensor]:
        q, shape = self._unrolled(self.agent_model, obs), action[:, 1:].shape

        def rows(steps: Tensor) -> Tensor:
            return steps.reshape([-1, steps.shape[-1]])

        chosen = losses.at_action(rows(q[:, :-1]), action[:, :-1].reshape([-1])).reshape(shape)
        with paddle.no_grad():
            next_q = rows(self._unrolled(self.target_agent_model, obs)[:, 1:])
            best = losses.greedy(rows(q[:, 1:]) if self.double_q else next_q, rows(legal[:, 1:]))
            next_total = self.target_qmixer_model(losses.at_action(next_q, best).reshape(shape), state[:, 1:])
        target, real = reward[:, :-1] + self.gamma * (1 - ended[:, :-1]) * next_total, 1 - filled[:, :-1]
        error = (target - self.qmixer_model(chosen, state[:, :-1])) * real
        return error.square().sum() / real.sum(), error.sum() / real.sum()


class MAenv:
    """A particle env with a list for each thing that the agents have. It takes one-hot actions, or ones in [-1, 1]."""

    def __init__(self, scenario_name: str, continuous_actions: bool = False) -> None:
        require(scenario_name in _SCENARIOS, f"MAenv has {', '.join(_SCENARIOS)}; not {scenario_name!r}.")
        modules = pkgutil.iter_modules(import_extra("mpe2", "pettingzoo", "MAenv").__path__)
        name = max(each.name for each in modules if each.name.rpartition("_v")[0] == scenario_name)
        make = importlib.import_module(f"mpe2.{name}").parallel_env
        self.env = make(max_cycles=25, continuous_actions=continuous_actions, **_SCENARIOS[scenario_name])
        self.continuous_actions, self.agents_name = continuous_actions, self.env.possible_agents
        self._seed: int | None = None
        self.n = len(self.agents_name)
        self.observation_space = [old_space(self.env.observation_space(each)) for each in self.agents_name]
        self.action_space: list[Any] = [old_space(self.env.action_space(each)) for each in self.agents_name]
        self.obs_shape_n = [space.shape[0] for space in self.observation_space]
        self.act_shape_n = [space.shape[0] if continuous_actions else space.n for space in self.action_space]

    def seed(self, seed: int | None = None) -> None:
        self._seed = seed

    def reset(self) -> list[np.ndarray]:
        seed, self._seed = self._seed, None
        return self._listed(self.env.reset(seed=seed)[0])

    def step(self, actions: Sequence[Any]) -> tuple[list[Any], ...]:
        own = map(self._env_action, actions, self.action_space)
        obs, rewards, terminations, truncations, infos = self.env.step(dict(zip(self.agents_name, own, strict=True)))
        done = {name: terminations[name] or truncations[name] for name in terminations}
        return tuple(map(self._listed, (obs, rewards, done, infos)))

    def render(self, mode: str = "human") -> object:
        self.env.unwrapped.render_mode = mode
        return self.env.render()

    def close(self) -> None:
        self.env.close()

    def _env_action(self, action: np.ndarray, space: Box) -> int | np.ndarray:
        if not self.continuous_actions:
            return int(np.argmax(action))
        return (space.low + (np.clip(action, -1, 1) + 1) * (space.high - space.low) / 2).astype(space.dtype)

    def _listed(self, by_agent: dict[str, Any]) -> list[Any]:
        return [by_agent[name] for name in self.agents_name]
