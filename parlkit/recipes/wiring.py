"""Builds an agent from settings, and trains it."""

from collections.abc import Sequence
from typing import Any

from parlkit.agents import ContinuousAgent, QAgent
from parlkit.agents.replay_agent import ReplayAgent
from parlkit.algorithms import DDPG, DQN, QRDQN, SAC, TD3, ActorCriticLearner, QLearner
from parlkit.envs import Spaces
from parlkit.envs.source import EnvFactory
from parlkit.models import Model
from parlkit.recipes import parts
from parlkit.recipes.resolving import resolve
from parlkit.recipes.settings import (
    ActorCriticSettings,
    DDPGSettings,
    DQNSettings,
    LearnerSettings,
    QSettings,
    TD3Settings,
    settings_class,
)
from parlkit.replay import ReplayMemory
from parlkit.training import Hook, Run, train_online


def train(
    algorithm: str,
    env: str | EnvFactory | None = None,
    *,
    model: Any = None,
    hooks: Sequence[Hook] = (),
    **settings: Any,
) -> Run:
    """`parlkit train`, from Python. `settings` are its flags, such as `steps=20_000`.

    `env` is an id, or a function that builds a new env or vector env. `model` is your Model's class, or
    its `module:Class` name. Returns the finished run, with its `agent`, `path` and `result`.
    """
    factory = None if isinstance(env, str) else env
    if isinstance(env, str):
        settings["env"] = env
    if isinstance(model, str):
        settings["model"], model = model, None
    elif model is not None:
        named = model if hasattr(model, "__qualname__") else type(model)
        settings["model"] = f"{named.__module__}:{named.__qualname__}"
    resolved = resolve(settings_class(algorithm), settings, factory)
    source = parts.env_source(resolved, factory)
    agent = build_agent(resolved, source.spaces, model, parts.replay_memory(resolved, source))
    return train_online(agent, source, resolved, hooks)


def build_agent(settings: LearnerSettings, spaces: Spaces, model: Any, memory: ReplayMemory | None) -> ReplayAgent:
    shared = _pick(settings, "batch_size", "seed")
    shared.update(memory=memory, normalize=parts.scaling(settings))
    if isinstance(settings, ActorCriticSettings):
        algorithm = _actor_critic_learner(settings, parts.actor_critic(settings, spaces, model))
        return ContinuousAgent(algorithm, spaces, exploration=parts.action_noise(settings), **shared)
    assert isinstance(settings, QSettings)
    learner = _q_learner(settings, parts.q_model(settings, spaces, model))
    return QAgent(learner, spaces, exploration=parts.epsilon_greedy(settings), sync_every=settings.sync_every, **shared)


def _q_learner(settings: QSettings, model: Model) -> QLearner:
    options = _optimiser_options(settings) | _pick(settings, "double_q", "kappa")
    if isinstance(settings, DQNSettings):
        return DQN(model, lr=parts.learning_rate(settings), huber=settings.huber, **options)
    return QRDQN(model, lr=parts.learning_rate(settings), **options)


def _actor_critic_learner(settings: ActorCriticSettings, model: Model) -> ActorCriticLearner:
    options = _optimiser_options(settings)
    options.update(actor_lr=parts.actor_learning_rate(settings), critic_lr=parts.learning_rate(settings))
    if isinstance(settings, DDPGSettings):
        return DDPG(
            model, **options, **_pick(settings, "sync_every", "target_clip", "action_penalty", "bootstrap_terminals")
        )
    options["seed"] = (settings.seed, 1)  # a stream apart from the agent's
    if isinstance(settings, TD3Settings):
        return TD3(model, **options, **_pick(settings, "policy_noise", "noise_clip", "policy_freq"))
    return SAC(model, **options, **_pick(settings, "alpha", "learn_alpha", "log_space", "target_entropy"))


def _optimiser_options(settings: LearnerSettings) -> dict[str, Any]:
    options = _pick(settings, "gamma", "tau", "clip_norm", "clip_value", "adam_epsilon")
    options["engine"] = parts.engine(settings)
    return options


def _pick(settings: LearnerSettings, *names: str) -> dict[str, Any]:
    return {name: getattr(settings, name) for name in names}
