"""What a run takes from the one that `--init_from` names: its network's settings, and its task."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import parlkit
from parlkit import user_code
from parlkit.settings.base import Preset
from parlkit.settings.loops import GAMMA, SETS, DataSettings

_OF_THE_NETWORK = ["hidden", "activation", "conv", "dueling", "layer_norm", "quantiles", "shared_torso", "squash_mean"]
_OF_THE_NETWORK += ["normalize", "obs_clip", "obs_raw_clip", "obs_least_std", "goal_offset", "drop_keys"]
_OF_THE_NETWORK += ["recurrent", "recurrent_size", "last_action", "actor_layer_norm", "bins"]
_OF_THE_TASK = ["env_kwargs", "single_env", "eval_env", "eval_env_kwargs", "eval_max_steps"]
_OF_THE_RETURN = ["gamma", "clip_rewards", "life_loss", "goal_threshold"]
_USUAL_OFFLINE = {"gamma": GAMMA, "clip_rewards": False}


def config_of(run: str) -> dict[str, Any]:
    from parlkit.training.saving.folder import read_policy

    return read_policy(Path(run))["config"]


def inherited(given: Mapping[str, Any]) -> Preset:
    """The settings that it starts with. Code is not among them. Its policy is worth following at once."""
    config = config_of(given["init_from"])
    theirs, spaces = config["settings"], parlkit.Spaces.from_json(config["spaces"])
    names = list(_OF_THE_NETWORK)
    if bool(given.get("model")) == bool(theirs.get("model")):
        names.append("model_kwargs")
    if not theirs["env"] or is_same_env(given.get("env"), theirs["env"]):
        names += _of_the_task(theirs, given)
    if list(given.get("data", ())) == theirs.get("data"):
        names += DataSettings.parsing
    values = {"dueling": False, "layer_norm": False, "shared_torso": False, "squash_mean": True, "epsilon_start": 0.1}
    values |= {"goal_offset": False, "actor_layer_norm": False, "bins": 0}
    values |= {name: theirs[name] for name in names if theirs.get(name) is not None}
    values |= {name: value for name in SETS if (value := getattr(spaces.options, name))}
    if spaces.options.frame_stack > 1:
        values["frame_stack"] = spaces.options.frame_stack
    if theirs["env"]:
        values["env"] = theirs["env"]
    return {name: value for name, value in values.items() if not (name.endswith("env") and user_code.is_code(value))}


def _of_the_task(theirs: Mapping[str, Any], given: Mapping[str, Any]) -> list[str]:
    left_out = set()
    if "updates" in theirs:  # what an offline run left at its default, the env's preset may know better
        left_out |= {name for name, usual in _USUAL_OFFLINE.items() if theirs.get(name) == usual}
    if "eval_env" in given and not is_same_env(given["eval_env"] or "", theirs.get("eval_env") or ""):
        left_out.add("eval_env_kwargs")
    return [name for name in _OF_THE_TASK + _OF_THE_RETURN if name not in left_out]


def is_same_env(ours: str | None, theirs: str) -> bool:
    """Whether they name one env, by its id, by its module, or as a function from Python. None takes theirs."""
    if ours is None:
        return True
    if ":" in ours and ":" in theirs:
        return user_code.same_name(ours, theirs)
    return ours.rpartition(":")[2].strip("<>") == theirs.rpartition(":")[2].strip("<>")


def frames_of(run: str) -> Preset:
    """The Atari frames that a saved run's network takes."""
    atari = parlkit.envs.AtariOptions.giving(parlkit.Spaces.from_json(config_of(run)["spaces"]))
    fits = 8 <= atari.frame_size <= 210 and atari.frame_stack <= 32
    return {"frame_size": atari.frame_size, "frame_stack": atari.frame_stack} if fits else {}
