"""The choices that depend on the spaces and the settings. The examples and `parlkit train` both call these."""

from typing import Any

import paddle

from parlkit import schedules
from parlkit.agents import EpsilonGreedy
from parlkit.agents.q import discrete_actions
from parlkit.engine import Engine
from parlkit.engine.tensors import use_device
from parlkit.envs import AtariOptions, EnvSource, Spaces
from parlkit.envs.source import EnvFactory
from parlkit.models import Model, QModel
from parlkit.recipes import user_models
from parlkit.recipes.settings import AtariSettings, LearnerSettings, QSettings
from parlkit.replay import FrameMemory, Priorities, ReplayMemory


def env_source(settings: LearnerSettings, factory: EnvFactory | None = None) -> EnvSource:
    atari = None
    if isinstance(settings, AtariSettings):
        atari = AtariOptions(settings.frame_size, settings.frame_stack, settings.life_loss, settings.clip_rewards)
    return EnvSource(factory or settings.env, settings.env_kwargs, atari)


def engine(settings: LearnerSettings) -> Engine:
    return Engine(settings.engine, settings.threads)


def q_model(settings: QSettings, spaces: Spaces, model: Any = None) -> Model:
    """The user's `model` class, or the one that the settings name, or a `QModel`; seeded, on the device."""
    discrete_actions(spaces)
    use_device(settings.device)
    if model is None and settings.model:
        model = user_models.find_class(settings.model)
    paddle.seed(settings.seed)
    quantiles = getattr(settings, "quantiles", None)
    if model is not None:
        return user_models.construct(model, spaces, hidden=settings.hidden, quantiles=quantiles)
    return QModel(
        spaces.obs_dim,
        spaces.act_dim,
        settings.hidden,
        activation=settings.activation,
        dueling=settings.dueling,
        quantiles=quantiles,
        conv=settings.conv,
    )


def learning_rate(settings: LearnerSettings) -> schedules.Schedule:
    return schedules.named(settings.lr_schedule, settings.lr, settings.lr_end, settings.planned_updates)


def epsilon_greedy(settings: QSettings) -> EpsilonGreedy:
    epsilon = schedules.named(
        settings.epsilon_schedule, settings.epsilon_start, settings.epsilon_end, settings.epsilon_steps or 1
    )
    return EpsilonGreedy(epsilon, hold_exponent=settings.hold_exponent, max_hold=settings.max_hold)


def replay_memory(settings: LearnerSettings, spaces: Spaces) -> ReplayMemory:
    """For images, the memory that stores each frame once."""
    beta = schedules.named("linear", settings.priority_beta, 1.0, settings.planned_updates)
    priorities = Priorities(settings.priority_alpha, beta) if settings.prioritized else None
    kind = FrameMemory if spaces.observations.image_axes else ReplayMemory
    return kind(settings.mem_size, settings.n_step, priorities)
