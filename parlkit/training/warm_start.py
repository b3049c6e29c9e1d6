"""Readies an agent for an online run: its env is checked, and it may start from a controller, a policy or a log."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np

from parlkit.agents.env_agent import EnvAgent
from parlkit.agents.model_agent import ModelAgent
from parlkit.agents.replay_agent import ReplayAgent
from parlkit.agents.resumable import ResumableController
from parlkit.data import State, Step
from parlkit.envs import EnvSource, Spaces
from parlkit.errors import require
from parlkit.notices import inform, warn
from parlkit.settings.loops import OnlineSettings
from parlkit.training.hooks import Hook
from parlkit.training.logged_rows import LoggedRows
from parlkit.training.prices import Prices
from parlkit.training.run import Run
from parlkit.training.saving.folder import RunFolder, read_policy
from parlkit.training.takeover import Takeover

_MOST_UPDATES = 2_000  # of the cloning, and of the fit of the values
_SMALL_LOG_STD = -3.0


def starting_parts(agent: EnvAgent, source: EnvSource, settings: OnlineSettings) -> dict[str, Any]:
    """Ready the agent. Returns the hooks that it then needs, by their names in a checkpoint."""
    parts: dict[str, Any] = {}
    if limits := settings._limits:
        agent._keep_costs(settings._cost_keys)
        parts["prices"] = Prices(limits)
    if (control := settings._controller()) is not None:
        parts["takeover"] = Takeover(ResumableController(control, agent.spaces), parts.get("prices"))
    if radius := getattr(settings, "anchor", 0):
        require(isinstance(agent, ReplayAgent), f"A {type(agent).__name__} can't be anchored. Give --anchor 0.")
        agent._anchor(radius, control is not None)  # type: ignore[attr-defined]
        parts["fitting"] = Fitting(follows_controller=control is not None)
    if settings.data:
        parts["logged"] = LoggedRows(agent, source, settings)
    agent.input_names = source.observation_names
    if _take_over_from_others(agent, source, settings) and settings.data:
        data = parts["logged"].fill()
        if limits:
            parts["prices"].take_log(data, data.reward)
    return parts


class Fitting(Hook):
    """Fits the values before the policy moves: to a log before the first step, and again after the warm-up.

    The policy first clones the log, unless it has come from another run, or else the controller.
    """

    def __init__(self, follows_controller: bool) -> None:
        self._follows_controller, self._done = follows_controller, False

    def on_start(self, run: Run) -> None:
        if not run.steps and run.agent.memory and not (run.settings.init_from or self._follows_controller):
            self._fit(run, clone=True)

    def on_step(self, run: Run, step: Step) -> None:
        if not self._done and run.steps >= run.settings.warmup and run.agent.memory:
            self._fit(run, clone=self._follows_controller and not run.settings.init_from)
            self._done = True

    def get_state(self) -> State:
        return {"done": self._done}

    def set_state(self, state: State) -> None:
        self._done = state["done"]

    def _fit(self, run: Run, clone: bool) -> None:
        phase, agent = run._phase.now, run.agent
        run._before_updates()
        agent._fit(min(_MOST_UPDATES, 2 * len(agent.memory)), clone)  # type: ignore[attr-defined]
        run._phase.now = phase


def _take_over_from_others(agent: EnvAgent, source: EnvSource, settings: OnlineSettings) -> bool:
    """Returns whether the run is new."""
    resumes = settings.resume and settings.logdir and RunFolder(Path(settings.logdir)).checkpoints()
    agent.wrappers = source.wrappers
    source.unchanged = ("rewards",) if settings.data else ()
    if fault := source.unsaved_statistics or (source.evaluation and source.evaluation.unsaved_statistics):
        require(resumes, fault)
        warn(fault)  # a run that an earlier release began must still go on
    if resumes:
        return False  # the checkpoint holds the weights and the data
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
        policies[0]._waits_for_values = True
    return True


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
    if "actor.log_std_head.bias" in own:  # if that starts anew, the policy should be nearly deterministic, as it was
        own["actor.log_std_head.weight"] = np.zeros_like(own["actor.log_std_head.weight"])
        own["actor.log_std_head.bias"] = np.full_like(own["actor.log_std_head.bias"], _SMALL_LOG_STD)
    agent.set_weights({**own, **{name: given[name] for name in shared}})
    agent.encoder.set_state(saved["policy"]["encoder"])
    agent.input_names = tuple(saved["policy"].get("input_names", agent.input_names))
    agent._take_value_units(saved["policy"], shared)
    fresh = f", and {len(own) - len(shared)} that it lacks start anew" * (len(own) > len(shared))
    inform(f"Starting from {len(shared)} arrays of weights in {where}{fresh}.")
