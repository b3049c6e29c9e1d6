"""Brings what older releases saved into the present format, so that no other module need know theirs.

Each function is pure, and takes the saved data. `storage` passes whatever it reads through `record` or `state`.
docs/formats.md says how the versions differ.
"""

from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from parlkit.errors import DamagedFileError

VERSION = 3
Saved = dict[str, Any]

_NEWER_THAN_THE_RUN: Saved = {"layer_norm": False, "normalize_values": False, "warmup_hold": 1}  # as in effect
_NEWER_THAN_THE_RUN |= {"actor_layer_norm": False, "bins": 0, "policy_freq": 1, "anchor": 0.0}
_NEWER_THAN_THE_RUN |= {"action_gap": 0.0, "saturation_penalty": 0.0, "bound_targets": False, "precision": "float32"}
_NOT_ON_ATARI = {"frame_stack": 1, "clip_rewards": False}
_CHANGED_DEFAULTS = ("dueling", "n_step", "lr", "tau", "alpha", "warmup", "normalize", *_NEWER_THAN_THE_RUN)
_CHANGED_DEFAULTS += ("hold_exponent", "search", "noise_kind", "ou_theta")


def check_version(path: Path, version: int) -> None:
    if version > VERSION:
        raise DamagedFileError(
            f"{path} has format version {version}, from a newer parlkit; this one reads up to {VERSION}.",
            "Upgrade parlkit to open it.",
        )
    if version < 1:
        raise DamagedFileError(f"{path} is damaged: there is no format version {version}.")


# A run's config


def record(saved: Saved) -> Saved:
    """A JSON file with a version. Only a run's config has changed, and its `version` still says what wrote it."""
    if saved.get("version") == VERSION or not isinstance(saved.get("settings"), dict):
        return saved
    values = dict(saved["settings"])
    if saved.get("version") == 1 and "frame_stack" in values:
        values |= _for_atari_alone(values, saved.get("spaces", {}))
    if values.get("actors") and values.get("practice"):  # actors have never practised
        values["practice"] = 0.0
    if "epsilon_start" in values and values.get("hold_exponent", True) is None:  # that also turned the search off
        values["search"] = False
    if "noise_kind" in values and "hold_exponent" in values:  # and continuous actions had none
        values["search"] = False
    return saved | {"settings": values}


def _for_atari_alone(values: Saved, spaces: Saved) -> Saved:
    """In version 1, an online run's `frame_stack` and `clip_rewards` applied to Atari alone, whatever they were.

    Where only the observations' shape suggests Atari, a default becomes None, which has that meaning today.
    """
    stack, side = values["frame_stack"], values.get("frame_size")
    if spaces.get("observation", {}).get("shape") != [stack, side, side]:
        return _NOT_ON_ATARI
    if "ALE/" in values["env"] or "NoFrameskip" in values["env"]:
        return {}
    return {"frame_stack": None if stack == 4 else stack, "clip_rewards": None if values["clip_rewards"] else False}


def unused(config: Saved) -> list[str]:
    """The settings that this run's command may name, though its release ignored them."""
    if config.get("version") != 1 or "frame_stack" not in config["settings"]:
        return []
    return list(_NOT_ON_ATARI) if _for_atari_alone(config["settings"], config["spaces"]) is _NOT_ON_ATARI else []


def settings(recorded: Saved, present: Collection[str], omitted: Collection[str]) -> Saved:
    """A run's settings for a recipe that has those in `present`, and no longer takes those in `omitted`."""
    newer = {name: value for name, value in _NEWER_THAN_THE_RUN.items() if name in present}
    return newer | {name: value for name, value in recorded.items() if name not in omitted}


def former_defaults(config: Saved, present: Collection[str]) -> Saved:
    """A run's values of the settings whose defaults have changed, for a program that resumes it and names none."""
    values = settings(config.get("settings", {}), present, ())
    return {name: values[name] for name in _CHANGED_DEFAULTS if name in values and name in present}


def why_the_data_may_differ(config: Saved) -> str | None:
    """A warning, if the release that began this run read the same files as other transitions."""
    if config.get("parlkit") != "0.1.0":
        return None
    return (
        "The data gives other transitions than when the run began under parlkit 0.1, which dropped some rewards. "
        "The run goes on with these. If the files have changed, stop it and restore them."
    )


# A sweep's plan


def trials(plan: Saved, omitted: Mapping[str, Collection[str]]) -> list[list[str]]:
    """Each trial's recipe and flags, without those that the recipe of that name no longer takes."""
    return [_without_flags(words, omitted.get(words[0], ())) for words in plan.get("trials", [])]


def _without_flags(words: list[str], names: Collection[str]) -> list[str]:
    kept, flag = [], ""
    for word in words:
        if word.startswith("--"):
            flag = word[2:].partition("=")[0]
        if flag not in names:
            kept.append(word)
    return kept


def why_trials_may_differ(plan: Saved, path: Path) -> str | None:
    """A warning, if the runs that a resumed sweep starts will have other defaults than those that it began with."""
    if plan.get("version") not in (1, 2):
        return None
    return (
        f"{path} began under the defaults of parlkit 0.1. Its runs that have started keep those, and "
        "the others get today's. To compare like with like, start a new sweep."
    )


# Policies and checkpoints


def state(saved: Saved, version: int) -> Saved:
    """A policy or a checkpoint, or any of its top-level parts."""
    if version == VERSION:
        return saved
    for step in _STEPS:
        saved = _everywhere(step, saved)
    if "credit" not in saved.get("agent", {}) and "counts" in saved.get("agent", {}):
        saved = saved | {"agent": _team_of_the_first_release(saved["agent"], saved["policy"])}
    if "state_encoder" in saved.get("agent", {}):
        saved = saved | {"agent": _team_with_extras(saved["agent"], saved["config"]["spaces"])}
    return saved | {"config": record(saved["config"])} if isinstance(saved.get("config"), dict) else saved


def _everywhere(step: Callable[[Saved], Saved], value: Any) -> Any:
    """Applies a step to every dict, since a part's place depends on the agent. A step knows its part by its keys."""
    if isinstance(value, dict):
        return step({key: _everywhere(step, item) for key, item in value.items()})
    return [_everywhere(step, item) for item in value] if isinstance(value, list) else value


def _normalizer(part: Saved) -> Saved:
    """Version 1 left a feature that never varied in its own units."""
    if part.keys() >= {"mode", "shift", "scale", "count"}:
        return {"scale_of_constants": 1.0} | part
    return part


def _outliers(part: Saved) -> Saved:
    """A normaliser with no histogram has seen only ordinary values. They go in the first of each feature's 256 bins."""
    if part.keys() >= {"mode", "count", "mean", "variance"} and part["mean"].ndim == 1:
        count, mean = part["count"], part["mean"]
        bins = np.stack([np.full_like(mean, count), mean, count * part["variance"]])
        return {"outliers": {"first": [], "origin": mean, "used": 256 * np.arange(len(mean)), "bins": bins}} | part
    return part


def _run(part: Saved) -> Saved:
    """Early checkpoints were all saved between two steps, and knew the success rate of the best evaluation alone."""
    if part.keys() >= {"evaluated_at", "latest", "best", "seconds_saving"}:
        return {"exact": True, "latest_success": part["best"][0] if part["best"] else 0.0} | part
    return part


def _rollout(part: Saved) -> Saved:
    """Before version 3, a rollout's rows had no masks of their next observations, and at first none was idle."""
    if part.keys() >= {"env", "mask", "log_prob"}:
        return {"idle": np.zeros_like(part["env"]), "next_mask": np.ones_like(part["mask"])} | part
    return part


_STEPS = (_normalizer, _outliers, _run, _rollout)


def _team_of_the_first_release(team: Saved, policy: Saved) -> Saved:
    """It kept nothing about who is paid, or about agents that have left, so those records start empty."""
    credit = {"differed": False, "paid_in_absence": False, "range": np.array([np.inf, -np.inf])}
    if "state_encoder" in team:
        return team | {"credit": credit, "late": [], "explorations": [each["exploration"] for each in policy["groups"]]}
    if "groups" in team:
        return team | {"credit": credit, "absences": [[] for _ in team["groups"]]}
    return team


def _team_with_extras(team: Saved, spaces: Saved) -> Saved:
    """Before version 3, each agent's reward, termination and whether it acted were at the end of the action column."""
    if team["memory"] is None:
        return team
    count, arrays = len(dict(spaces["observation"]["spaces"])["agents"]["spaces"]), team["memory"]["arrays"]
    names = "action", "extra.rewards", "extra.terminated", "extra.acted"
    columns = np.split(arrays["action"], count * np.arange(-3, 0), axis=1)
    return team | {"memory": team["memory"] | {"arrays": arrays | dict(zip(names, columns, strict=True))}}
