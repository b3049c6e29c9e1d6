"""config.json: what a run records of itself, and what may differ from that when it is resumed or loaded."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from parlkit import __version__, storage
from parlkit.errors import require
from parlkit.notices import warn
from parlkit.settings import migrations
from parlkit.settings.base import fields_of, values_of
from parlkit.settings.config_files import OF_THE_COMMAND
from parlkit.settings.fields import recorded
from parlkit.settings.loops import RunSettings
from parlkit.user_code import class_name

if TYPE_CHECKING:
    from parlkit.agents.env_agent import EnvAgent

Config = dict[str, Any]
OFF_ATARI = {"frame_stack": 1, "clip_rewards": False}  # what these come to, where they are None


def describe(settings: RunSettings, agent: EnvAgent) -> Config:
    return {
        "version": storage.VERSION,
        "parlkit": __version__,
        "algorithm": settings.algorithm,
        "classes": classes_of(agent),
        "settings": recorded_settings(settings),
        "spaces": agent.spaces.to_json(),
    }


def classes_of(agent: EnvAgent) -> dict[str, str]:
    """The class of each of the three layers, with those of its parts, and the kinds of the network's layers."""
    agents = [agent, *agent.policies().values()]
    layers = {"Model": [x.alg.model for x in agents], "Algorithm": [x.alg for x in agents], "Agent": agents}
    names = {layer: " + ".join(dict.fromkeys(class_name(type(x)) for x in parts)) for layer, parts in layers.items()}
    kinds = {type(layer).__name__ for layer in agent.alg.model.sublayers() if not layer.sublayers()}
    return names | {"layers": ", ".join(sorted(kinds))}


def warn_of_other_classes(saved: Config, classes: dict[str, str], remedy: str) -> None:
    for layer, then in saved.get("classes", {}).items():
        if classes.get(layer, then) != then:
            warn(f"This run was trained with the {layer} {then}, and now has {classes[layer]}. {remedy}")


def check_same_recipe(algorithm: str, saved: Config, where: object) -> None:
    then = saved.get("algorithm")
    require(then == algorithm, f"{where} is a {then} run, not {algorithm}. Resume it as that, or use another --logdir.")


def changes(settings: RunSettings, saved: Config) -> dict[str, str]:
    """How each setting differs from the saved run's. A change that a resumed run can't honour is refused."""
    check_same_recipe(settings.algorithm, saved, settings.logdir)
    before, fields = saved["settings"], fields_of(type(settings))
    found = {
        name: f"--{name} (it was {before[name]}, and is now {value})"
        for name, value in recorded_settings(settings).items()
        if before.get(name, value) != value and not (name in OFF_ATARI and None in (value, before[name]))
    }
    refused = [text for name, text in found.items() if fields[name].metadata.get("fixed")]
    require(not refused, f"A resumed run can't change {', '.join(refused)}. Give the old value, or start a new run.")
    return found


def check_same_task(config: Config, saved: Config) -> None:
    """Refuse to resume on other data or spaces, or with another loss."""
    if config.get("data_crc32") != saved.get("data_crc32") and (why := migrations.why_the_data_may_differ(saved)):
        warn(why)
        saved = saved | {"data_crc32": config.get("data_crc32")}
    for key, what in {"data_crc32": "The data has", "spaces": "The env's spaces have"}.items():
        require(config.get(key) == saved.get(key), f"{what} changed since the run began. Restore that, or start anew.")
    now = config["classes"]["Algorithm"]
    then = saved.get("classes", {}).get("Algorithm", now)
    require(
        then == now,
        f"This run was trained with the Algorithm {then}, and would go on with {now}. Resume it with the script or "
        "the recipe that began it, or start a new run from its weights with --init_from.",
    )
    warn_of_other_classes(saved, config["classes"], "Resume it with the script that began it, if that is a mistake.")


def recorded_settings(settings: RunSettings) -> dict[str, Any]:
    return {name: recorded(value) for name, value in values_of(settings).items() if name not in OF_THE_COMMAND}
