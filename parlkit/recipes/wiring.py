"""Builds an agent from settings, and trains it."""

from collections.abc import Sequence
from typing import Any

from parlkit.agents import QAgent
from parlkit.agents.replay_agent import ReplayAgent
from parlkit.algorithms import DQN, QRDQN, QLearner
from parlkit.envs import Spaces
from parlkit.envs.source import EnvFactory
from parlkit.recipes import parts
from parlkit.recipes.resolving import resolve
from parlkit.recipes.settings import DQNSettings, LearnerSettings, QRDQNSettings, settings_class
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
    agent = build_agent(resolved, source.spaces, model, parts.replay_memory(resolved, source.spaces))
    return train_online(agent, source, resolved, hooks)


def build_agent(settings: LearnerSettings, spaces: Spaces, model: Any, memory: ReplayMemory | None) -> ReplayAgent:
    assert isinstance(settings, DQNSettings | QRDQNSettings)
    return QAgent(
        _q_learner(settings, spaces, model),
        spaces,
        memory=memory,
        exploration=parts.epsilon_greedy(settings),
        batch_size=settings.batch_size,
        sync_every=settings.sync_every,
        normalize=settings.normalize,
        seed=settings.seed,
    )


def _q_learner(settings: DQNSettings | QRDQNSettings, spaces: Spaces, model: Any) -> QLearner:
    network, lr = parts.q_model(settings, spaces, model), parts.learning_rate(settings)
    shared = ("double_q", "kappa", "tau", "clip_norm", "clip_value", "adam_epsilon")
    options: dict[str, Any] = {name: getattr(settings, name) for name in shared}
    options["engine"] = parts.engine(settings)
    if isinstance(settings, DQNSettings):
        return DQN(network, settings.gamma, lr, huber=settings.huber, **options)
    return QRDQN(network, settings.gamma, lr, **options)
