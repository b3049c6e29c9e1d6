"""Builds an agent from settings, and trains it."""

from collections.abc import Sequence
from typing import Any

from parlkit.agents import ContinuousAgent, HierarchicalAgent, QAgent
from parlkit.agents.replay_agent import ReplayAgent
from parlkit.algorithms import (
    BC,
    CQL,
    DDPG,
    DQN,
    HDQN,
    QRDQN,
    SAC,
    TD3,
    ActorCriticLearner,
    DiscreteBC,
    DiscreteCQL,
    QLearner,
)
from parlkit.envs import Spaces, Subgoals
from parlkit.envs.source import EnvFactory
from parlkit.models import Model
from parlkit.recipes import hierarchy, parts
from parlkit.recipes.catalogue import settings_class
from parlkit.recipes.estimating import Estimating
from parlkit.recipes.logged_data import dataset, logged_memory
from parlkit.recipes.offline_settings import BCSettings, CQLSettings
from parlkit.recipes.resolving import resolve
from parlkit.recipes.settings import (
    ActorCriticSettings,
    DDPGSettings,
    DQNSettings,
    HDQNSettings,
    LearnerSettings,
    NetworkSettings,
    QSettings,
    TD3Settings,
)
from parlkit.replay import ReplayMemory
from parlkit.training import Hook, Run, train_offline, train_online
from parlkit.training.experience import OpenExperience, own_play


def train(
    algorithm: str,
    env: str | EnvFactory | None = None,
    *,
    model: Any = None,
    meta_model: Any = None,
    subgoals: Subgoals | str | None = None,
    hooks: Sequence[Hook] = (),
    experience: OpenExperience = own_play,
    **settings: Any,
) -> Run:
    """`parlkit train`, from Python. `settings` are its flags, such as `steps=20_000`.

    `env` is an id, or a function that builds a new env or vector env. `model` is your Model's class, or
    its `module:Class` name; `meta_model` and `subgoals` are h-DQN's. Returns the finished run, with its
    `agent`, `path` and `result`.
    """
    factory = None if isinstance(env, str) else env
    if isinstance(env, str):
        settings["env"] = env
    own = {"model": model, "meta_model": meta_model, "subgoals": subgoals}
    settings |= {name: _name_of(name, given) for name, given in own.items() if given is not None}
    model, meta_model, own_subgoals = (None if isinstance(given, str) else given for given in own.values())
    resolved = resolve(settings_class(algorithm), settings, factory)
    if isinstance(resolved, BCSettings):
        data = dataset(resolved, factory)
        agent = build_agent(resolved, data.spaces, model, logged_memory(resolved, data))
        judge = parts.env_source(resolved, factory, data.spaces) if resolved.env else None
        return train_offline(agent, judge, resolved, [Estimating(), *hooks])
    assert isinstance(resolved, LearnerSettings)
    source = parts.env_source(resolved, factory)
    if isinstance(resolved, HDQNSettings):
        chosen = hierarchy.subgoals(resolved, source, own_subgoals)
        memories = hierarchy.level_memories(resolved, source.spaces)
        both = build_hierarchy(resolved, source.spaces, chosen, (meta_model, model), memories)
        return train_online(both, source, resolved, hooks, experience=experience)
    agent = build_agent(resolved, source.spaces, model, parts.replay_memory(resolved, source))
    return train_online(agent, source, resolved, hooks, experience=experience)


def _name_of(setting: str, given: Any) -> str:
    """What the settings record of the user's code."""
    if isinstance(given, str):
        return given
    if not callable(given):
        return f"<{setting}>"
    named = given if hasattr(given, "__qualname__") else type(given)
    return f"{named.__module__}:{named.__qualname__}"


def build_agent(settings: NetworkSettings, spaces: Spaces, model: Any, memory: ReplayMemory | None) -> ReplayAgent:
    shared = _pick(settings, "batch_size", "seed")
    shared.update(memory=memory, normalize=parts.scaling(settings))
    if isinstance(settings, BCSettings):
        return _offline_agent(settings, spaces, model, shared)
    if isinstance(settings, ActorCriticSettings):
        algorithm = _actor_critic_learner(settings, parts.actor_critic(settings, spaces, model))
        return ContinuousAgent(algorithm, spaces, exploration=parts.action_noise(settings), **shared)
    assert isinstance(settings, QSettings)
    learner = _q_learner(settings, parts.q_model(settings, spaces, model))
    return QAgent(learner, spaces, exploration=parts.epsilon_greedy(settings), sync_every=settings.sync_every, **shared)


def build_hierarchy(
    settings: HDQNSettings, spaces: Spaces, subgoals: Subgoals, models: tuple[Any, Any], memories: tuple[Any, Any]
) -> HierarchicalAgent:
    """Each pair is the meta-controller's, and then the controller's."""
    levels = hierarchy.levels(settings)
    meta, controller = map(_q_learner, levels, hierarchy.level_models(settings, spaces, len(subgoals), *models))
    return HierarchicalAgent(
        HDQN(meta, controller, discount_steps=settings.discount_steps),
        spaces,
        subgoals,
        meta_memory=memories[0],
        memory=memories[1],
        meta_exploration=parts.epsilon_greedy(levels[0]),
        exploration=parts.epsilon_greedy(levels[1]),
        normalize=parts.scaling(settings),
        **_pick(settings, "option_steps", "other_subgoals", "failing_epsilon", "batch_size", "sync_every", "seed"),
    )


def _offline_agent(settings: BCSettings, spaces: Spaces, model: Any, shared: dict[str, Any]) -> ReplayAgent:
    lr = parts.learning_rate(settings)
    if not isinstance(settings, CQLSettings):
        options = _pick(settings, "clip_norm", "clip_value", "adam_epsilon")
        options["engine"] = parts.engine(settings)
        if spaces.discrete:
            return QAgent(DiscreteBC(parts.q_model(settings, spaces, model), lr, **options), spaces, **shared)
        return ContinuousAgent(BC(parts.actor(settings, spaces, model), lr, **options), spaces, **shared)
    options = _optimiser_options(settings) | _pick(settings, "min_q_weight")
    if spaces.discrete:
        options |= _pick(settings, "double_q", "kappa")
        learner = DiscreteCQL(parts.q_model(settings, spaces, model), lr=lr, **options)
        return QAgent(learner, spaces, sync_every=settings.sync_every, **shared)
    algorithm = CQL(
        parts.actor_critic(settings, spaces, model),
        actor_lr=parts.actor_learning_rate(settings),
        critic_lr=lr,
        policy_eval_start=settings.cloning_updates,
        with_automatic_entropy_tuning=settings.learn_alpha,
        with_lagrange=settings.lagrange_thresh is not None,
        lagrange_thresh=settings.lagrange_thresh or 0.0,
        seed=(settings.seed, 1),
        **options,
        **_pick(settings, "alpha", "sampled_actions", "cloning_weight", "backup_entropy"),
        **_pick(settings, "log_space", "target_entropy"),
    )
    return ContinuousAgent(algorithm, spaces, **shared)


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


def _optimiser_options(settings: NetworkSettings) -> dict[str, Any]:
    options = _pick(settings, "gamma", "tau", "clip_norm", "clip_value", "adam_epsilon")
    options["engine"] = parts.engine(settings)
    return options


def _pick(settings: NetworkSettings, *names: str) -> dict[str, Any]:
    return {name: getattr(settings, name) for name in names}
