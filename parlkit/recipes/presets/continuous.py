"""The presets of the online actor-critics, and the rules that fit them to a run."""

from parlkit.recipes.presets.common import IMAGES, UNNORMALIZED, has_own_algorithm, has_own_model
from parlkit.settings.base import Preset
from parlkit.settings.resolution import Draft, still_in_force

LONG_WARM_UP = 5_000
SCALAR: Preset = {  # for critics that give one number
    "bins": 0,
    "n_step": 1,
    "lr": 1e-3,
    "tau": 0.005,
    "noise_kind": "gaussian",
    "ou_theta": 0.15,
    "actor_layer_norm": False,
    "normalize": "auto",
    "warmup": 1_000,
}
PLAIN: Preset = UNNORMALIZED | {"bins": 0, "warmup_hold": 1}  # what a published configuration leaves out is off
_RECURRENT: Preset = {"recurrent": "gru", "bins": 0, "batch_size": 256, "update_every": 4, "mem_size": 200_000}
_GOAL: Preset = SCALAR | {
    "steps": 600_000,
    "gamma": 0.96,
    "hidden": (128, 128, 128),
    "layer_norm": True,
    "actor_layer_norm": True,
    "goal_offset": True,
    "balance": 0.8,
    "practice": 0.5,
    "n_step": 2,
    "normalize": "robust",
    "lr": 1.2e-3,
    "lr_end": 5e-5,
    "batch_size": 256,
    "warmup": LONG_WARM_UP,
    "update_every": 10,
    "updates_per_round": 5,
    "tau": 0.01,
    "noise": 0.15,
    "epsilon": 0.1,
    "hold_exponent": 1.7,
    "max_hold": 8,
    "search": False,
    "eval_every": 25_000,
    "eval_episodes": 20,
    "log_every": 5_000,
}
GOAL_PRESETS: dict[str, Preset] = {  # a task's own preset only says how long it takes
    "goal": _GOAL,
    "FetchReach-v4": _GOAL | {"steps": 10_000, "eval_every": 2_000, "log_every": 1_000},
    "FetchPush-v4": _GOAL | {"steps": 150_000},
    "FetchSlide-v4": _GOAL | {"steps": 500_000},
    "FetchPickAndPlace-v4": _GOAL | {"steps": 240_000},
}
TWIN_REFERENCE: Preset = PLAIN | {
    "hidden": (256, 256),
    "lr": 3e-4,
    "lr_schedule": "constant",
    "batch_size": 256,
}
PRESETS: dict[str, Preset] = {
    "default": {},
    "Pendulum-v1": {"steps": 15_000},
    "MountainCarContinuous-v0": {"steps": 20_000},
    "image": IMAGES | {"bins": 0},
    **GOAL_PRESETS,
    "recurrent": _RECURRENT,
    "scalar": SCALAR,
}


def fit_the_critics(draft: Draft) -> Preset:
    """With no bins, the preset `scalar` fills in what the chosen one leaves open, and with bins the task does.

    A Model or an Algorithm of the user's own has none, unless they ask for them.
    """
    written = (vars(cls).get("presets", {}).get("scalar") for cls in draft.recipe.__mro__)
    scalar = still_in_force(draft.recipe, "scalar", next(filter(None, written)))
    is_own = has_own_model(draft) or has_own_algorithm(draft)
    if not draft._replace(preset=scalar | draft.preset if is_own else draft.preset).value("bins"):
        return scalar | draft.preset
    fitted = _warm_up(draft, LONG_WARM_UP)
    if (draft.task.act_dim() or 1) > 1:
        fitted["warmup_hold"] = 1  # repeating one action takes a slow system far, but several hold a robot in a pose
    return {name: value for name, value in fitted.items() if draft.is_open(name)}


def shorter_warm_up(draft: Draft) -> Preset:
    """On a goal env, a short run has less than the preset's warm-up."""
    is_long = draft.name in GOAL_PRESETS and "warmup" in draft.preset
    return _warm_up(draft, draft.preset["warmup"]) if is_long else {}


def _warm_up(draft: Draft, longest: int) -> Preset:
    """A twentieth of the run, and at least 1,000 steps."""
    return {"warmup": min(longest, max(SCALAR["warmup"], draft.value("steps") // 20))}


def goal_as_it_is(draft: Draft) -> Preset:
    """A Model of the user's own gets the achieved goal as it is, unless they ask for `goal_offset`."""
    return {"goal_offset": draft.default("goal_offset")} if has_own_model(draft) else {}


def half_the_time_limit(draft: Draft) -> Preset:
    """The `goal` preset looks ahead for half of the time limit, so that it finds the way round an obstacle."""
    if draft.name != "goal" or draft.preset.get("gamma") != _GOAL["gamma"] or not (limit := draft.task.time_limit()):
        return {}
    return {"gamma": round(min(max(1 - 2 / limit, _GOAL["gamma"]), 0.995), 4)}
