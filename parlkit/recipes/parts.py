"""The choices that depend on the spaces and the settings. The examples and `parlkit train` both call these."""

from functools import partial
from typing import Any

import paddle

from parlkit import schedules
from parlkit.agents import ActionNoise, EpsilonGreedy, Scaling
from parlkit.agents.continuous import box_actions
from parlkit.agents.q import discrete_actions
from parlkit.engine import Engine
from parlkit.engine.tensors import use_device
from parlkit.envs import AtariOptions, EnvSource, Spaces
from parlkit.envs.goals import has_goals
from parlkit.envs.source import EnvFactory
from parlkit.models import Actor, ActorCritic, Model, QModel
from parlkit.recipes import user_models
from parlkit.recipes.offline_settings import CQLSettings
from parlkit.recipes.settings import (
    ActorCriticSettings,
    AtariSettings,
    DDPGSettings,
    GoalSettings,
    LearnerSettings,
    NetworkSettings,
    QSettings,
    SACSettings,
)
from parlkit.replay import FrameMemory, HindsightMemory, Priorities, ReplayMemory


def env_source(settings: NetworkSettings, factory: EnvFactory | None = None, spaces: Spaces | None = None) -> EnvSource:
    """For an offline run, give the data's `spaces`, which decide the size of Atari frames."""
    atari = AtariOptions.giving(spaces) if spaces else None
    if isinstance(settings, AtariSettings):
        atari = AtariOptions(settings.frame_size, settings.frame_stack, settings.life_loss, settings.clip_rewards)
    return EnvSource(factory or settings.env, settings.env_kwargs, atari)


def engine(settings: NetworkSettings) -> Engine:
    return Engine(settings.engine, settings.threads)


def q_model(settings: NetworkSettings, spaces: Spaces, model: Any = None) -> Model:
    """The user's `model` class, or the one that the settings name, or a `QModel`; seeded, on the device."""
    discrete_actions(spaces)
    quantiles = getattr(settings, "quantiles", None)
    dueling = getattr(settings, "dueling", False)
    ready_made = partial(QModel, activation=settings.activation, dueling=dueling, conv=settings.conv)
    return _build_model(settings, spaces, model, ready_made, quantiles=quantiles)


def actor_critic(settings: ActorCriticSettings | CQLSettings, spaces: Spaces, model: Any = None) -> Model:
    """The same for an `ActorCritic`, with the critics and the kind of policy that the algorithm needs."""
    box_actions(spaces)
    twin, gaussian = not isinstance(settings, DDPGSettings), isinstance(settings, SACSettings | CQLSettings)
    ready_made = partial(ActorCritic, activation=settings.activation, conv=settings.conv, twin=twin, gaussian=gaussian)
    return _build_model(settings, spaces, model, ready_made)


def actor(settings: NetworkSettings, spaces: Spaces, model: Any = None) -> Model:
    """The same for an `Actor`."""
    return _build_model(settings, spaces, model, partial(Actor, activation=settings.activation, conv=settings.conv))


def _build_model(settings: NetworkSettings, spaces: Spaces, model: Any, ready_made: Any, **offered: Any) -> Model:
    use_device(settings.device)
    if model is None:
        model = user_models.find(settings.model) if settings.model else ready_made
    paddle.seed(settings.seed)
    return user_models.construct(model, spaces, hidden=settings.hidden, **offered)


def scaling(settings: NetworkSettings) -> Scaling:
    return Scaling(settings.normalize, settings.obs_clip, settings.obs_raw_clip, settings.obs_least_std)


def learning_rate(settings: NetworkSettings) -> schedules.Schedule:
    return schedules.named(settings.lr_schedule, settings.lr, settings.lr_end, settings.planned_updates)


def actor_learning_rate(settings: ActorCriticSettings | CQLSettings) -> schedules.Schedule:
    """The critics' schedule, scaled to start at `actor_lr` and to span the actor's own updates."""
    scale = (settings.actor_lr or settings.lr) / settings.lr
    updates = settings.planned_updates // getattr(settings, "policy_freq", 1)
    return schedules.named(settings.lr_schedule, scale * settings.lr, scale * settings.lr_end, updates)


def action_noise(settings: ActorCriticSettings) -> ActionNoise:
    return ActionNoise(
        settings.noise,
        theta=settings.ou_theta if settings.noise_kind == "ou" else 1.0,
        epsilon=settings.epsilon,
        uniform_steps=0 if settings.init_from else settings.warmup,
        hold_exponent=settings.hold_exponent,
        max_hold=settings.max_hold,
    )


def epsilon_greedy(settings: QSettings) -> EpsilonGreedy:
    epsilon = schedules.named(
        settings.epsilon_schedule, settings.epsilon_start, settings.epsilon_end, settings.epsilon_steps or 1
    )
    return EpsilonGreedy(epsilon, hold_exponent=settings.hold_exponent, max_hold=settings.max_hold)


def priorities(settings: LearnerSettings) -> Priorities | None:
    beta = schedules.named("linear", settings.priority_beta, 1.0, settings.planned_updates)
    return Priorities(settings.priority_alpha, beta) if settings.prioritized else None


def replay_memory(settings: LearnerSettings, source: EnvSource) -> ReplayMemory:
    """A hindsight memory for an env with goals, and for images the one that stores each frame once."""
    spaces = source.spaces
    if isinstance(settings, GoalSettings) and settings.her != "off" and (settings.her != "auto" or has_goals(spaces)):
        return HindsightMemory(
            settings.mem_size,
            source.goals(settings.goal_threshold),
            settings.n_step,
            priorities(settings),
            strategy="future" if settings.her == "auto" else settings.her,
            ratio=settings.her_ratio,
            moved_weight=settings.moved_weight,
            moved_distance=settings.moved_distance,
        )
    return plain_memory(settings, spaces, source.new_channels)


def plain_memory(settings: LearnerSettings, spaces: Spaces, new_channels: int | None = None) -> ReplayMemory:
    if spaces.observations.image_axes:
        return FrameMemory(settings.mem_size, settings.n_step, priorities(settings), new_channels=new_channels)
    return ReplayMemory(settings.mem_size, settings.n_step, priorities(settings))
