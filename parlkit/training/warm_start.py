"""Readies an agent for an online run: its env is checked, and it may get another run's weights, or logged data."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from parlkit import datasets
from parlkit.agents.env_agent import EnvAgent
from parlkit.agents.model_agent import ModelAgent
from parlkit.agents.replay_agent import ReplayAgent
from parlkit.data import State
from parlkit.envs import EnvSource, Spaces
from parlkit.errors import require
from parlkit.notices import inform, warn
from parlkit.settings.loops import OnlineSettings
from parlkit.training.saving.folder import RunFolder, read_policy


def warm_start(agent: EnvAgent, source: EnvSource, settings: OnlineSettings) -> None:
    resumes = settings.resume and settings.logdir and RunFolder(Path(settings.logdir)).checkpoints()
    agent.wrappers = source.wrappers
    source.unchanged = ("rewards",) if settings.data else ()
    if fault := source.unsaved_statistics or (source.evaluation and source.evaluation.unsaved_statistics):
        require(resumes, fault)
        warn(fault)  # a run that an earlier release began must still go on
    if resumes:
        return  # the checkpoint holds the weights and the data
    policies = list(agent.policies().values())
    require(
        policies == [agent] or not (settings.init_from or settings.data),
        f"{settings.algorithm} has several policies, and so takes no --init_from or --data. Leave them out.",
    )
    require(
        not (agent.on_policy and settings.data),
        f"{settings.algorithm} learns from its own steps alone, and takes no --data. Clone the data with `parlkit "
        "train bc`, and give that run as --init_from.",
    )
    if settings.init_from:
        _take_weights(policies[0], read_policy(Path(settings.init_from)), settings.init_from)
    if settings.data:
        _fill_memory(policies[0], source, settings)


def _take_weights(agent: ModelAgent, saved: State, where: str) -> None:
    """Its actor will do without its critics, and a Gaussian actor's mean does for a deterministic one."""
    theirs = Spaces.from_json(saved["config"]["spaces"])
    require(
        (theirs.act_dim, theirs.choices) == (agent.spaces.act_dim, agent.spaces.choices),
        f"{where} acts in {theirs.action}, and this env in {agent.spaces.action}, so its weights don't fit. Start from "
        "a run with the same actions, or leave --init_from out.",
    )
    theirs.check_within(agent.spaces, "env")
    radii = [getattr(spaces.actions, "radius", 0.0) for spaces in (theirs, agent.spaces)]
    require(
        np.allclose(radii[0], radii[1], rtol=0.02),
        f"{where} acts in {theirs.action}, and its weights would give other actions in {agent.spaces.action}. Train it "
        "with this --env, which gives the bounds, or wrap the env so that it has the policy's.",
    )
    own, given = agent.get_weights(), agent._under_own_names(saved["policy"]["weights"])
    shared = [name for name in own if name in given]
    misfits = [name for name in shared if own[name].shape != given[name].shape]
    require(
        shared and not misfits,
        f"The weights in {where} don't fit this network{f', at {misfits[0]}' if misfits else ''}. Use the same sizes "
        "and Model: qrdqn goes on from a run with quantiles, and dqn from one without.",
    )
    agent.set_weights({**own, **{name: given[name] for name in shared}})
    agent.encoder.set_state(saved["policy"]["encoder"])
    agent._take_value_units(saved["policy"], shared)
    fresh = f", and {len(own) - len(shared)} that it lacks start anew" * (len(own) > len(shared))
    inform(f"Starting from {len(shared)} arrays of weights in {where}{fresh}.")


def _fill_memory(agent: ReplayAgent, source: EnvSource, settings: OnlineSettings) -> None:
    data = datasets.load(settings.data, source, **{name: getattr(settings, name) for name in settings.parsing})
    require(data.length is None, "Windows of several steps can't go into a replay memory. Collect with nstep 1.")
    room = 0 if agent.memory is None else agent.memory.capacity
    require(len(data) <= room, f"The data has {len(data):,} transitions. Raise --mem_size from {room:,} to hold them.")
    if any(origin.get("wrappers", "") != source.interface for origin in data.origins):
        source.unchanged += ("observations", "actions")
    for note in data.notes:
        inform(note)
    for step in data.steps():
        agent.remember(step._replace(reward=step.reward.clip(-1, 1)) if source.clips_rewards else step)
    inform(f"The memory starts with {len(data):,} logged transitions.")
