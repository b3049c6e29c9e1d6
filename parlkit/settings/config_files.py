"""Reads `--config`: settings from TOML, YAML or a run's config.json."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import tomli

from parlkit.errors import DamagedFileError, UsageError, require
from parlkit.notices import warn
from parlkit.settings import migrations
from parlkit.settings.base import Settings, check_names, checked_values, fields_of, names_code
from parlkit.settings.fields import Field, checked, default_of, from_text
from parlkit.settings.resolution import fitted_preset

MAX_BYTES = 1_000_000
OF_THE_COMMAND = ("logdir", "resume", "quiet", "ray_address", "config", "trust_config")  # they say nothing of the run
Values = dict[str, Any]


def with_config(cls: type[Settings], given: Values, whole: bool = False) -> tuple[Values, Values]:
    """`given`, over the settings in the file that it names as `config`; and then the implied ones.

    A run records every setting. The implied ones are those that it had from its preset or from the defaults. With
    `whole`, they count as the user's too.
    """
    given = dict(given)
    file, trusted = given.pop("config", None), given.pop("trust_config", False)
    if file is None:
        if trusted:
            warn("--trust_config has no effect without --config.")
        return given, {}
    content = _read(Path(file))
    if not content:
        warn(f"{file} holds no settings. Check that it was saved.")
    algorithm = content.pop("algorithm", cls.algorithm)
    require(
        algorithm == cls.algorithm, f"{file} is for {algorithm}, not {cls.algorithm}. Train that, or edit the file."
    )
    of_a_run = isinstance(content.get("settings"), dict) and "version" in content
    values = _by_name(_of_the_run(cls, content, file) if of_a_run else content, file)
    require(not {"config", "trust_config"} & values.keys(), f"{file} can't set config or trust_config. Remove that.")
    check_names(cls, values, f"{file}: {cls.algorithm}")
    for name in set(names_code(cls, values)) - given.keys():
        or_trust = ", or add --trust_config" if "<" not in str(values[name]) else ""  # if it can be imported at all
        require(
            trusted and or_trust,
            f"{file} names your own {name}, {values[name]}, and code is never imported on a file's say-so. "
            f"Give --{name} again{or_trust}.",
        )
    fields = fields_of(cls)
    try:
        values = {name: _typed(fields[name], value) for name, value in values.items()}
    except UsageError as error:
        raise UsageError(f"In {file}, {error}") from None
    return _repeated(cls, values, given) if of_a_run and not whole else (values | given, {})


def _of_the_run(cls: type[Settings], config: Values, file: str) -> Values:
    """The settings in a run's config.json."""
    if not isinstance(config["version"], int):
        raise DamagedFileError(f"{file} is damaged: its version is not a number.")
    migrations.check_version(Path(file), config["version"])
    trained = config.get("classes", {}).get("Algorithm", "parlkit.")
    if "_built_in" in vars(cls) and not all(name.startswith("parlkit.") for name in trained.split(" + ")):
        warn(f"The run of {file} was trained with the Algorithm {trained}. Give this file to its script or its recipe.")
    return migrations.settings(migrations.record(config)["settings"], fields_of(cls), cls.omits)


def _read(path: Path) -> Values:
    readers: dict[str, Callable[[str], Any]] = {".toml": tomli.loads, ".yaml": _yaml, ".yml": _yaml, ".json": _json}
    require(path.is_file(), f"There is no file {path}. Give --config a TOML or YAML file, or a run's config.json.")
    require(path.suffix.lower() in readers, f"--config takes a {', '.join(readers)} file, not {path.name}. Rename it.")
    require(path.stat().st_size <= MAX_BYTES, f"{path} has over {MAX_BYTES:,} bytes. Give a file of settings alone.")
    try:
        content = readers[path.suffix.lower()](path.read_text(encoding="utf-8-sig"))
    except UnicodeError:
        raise UsageError(f"{path} is not UTF-8 text. Save it in that encoding.") from None
    except (OSError, ValueError, RecursionError) as error:
        raise UsageError(f"Can't read {path}: {' '.join(str(error).split())}. Fix that line.") from error
    require(isinstance(content, dict), f"{path} must hold settings by name, such as lr and steps.")
    return content


def _yaml(text: str) -> object:
    from parlkit.settings.yaml_text import read_yaml

    content = read_yaml(text)
    return {} if content is None else content


def _json(text: str) -> object:
    return json.loads(text, object_pairs_hook=_unique)


def _unique(pairs: list[tuple[str, object]], where: object = "it") -> Values:
    """JSON would keep the last of two values in silence."""
    values: Values = {}
    for name, value in pairs:
        require(name not in values, f"{where} gives {name} twice")
        values[name] = value
    return values


def _by_name(content: Values, where: str) -> Values:
    """`batch-size` is `batch_size`, as in a flag."""
    return _unique([(str(key).replace("-", "_"), value) for key, value in content.items()], where)


def _typed(field: Field, value: Any) -> Any:
    """Text is read as its flag would read it, since TOML has no `none`."""
    texts = value if isinstance(value, list) else [value]
    if texts and all(isinstance(text, str) for text in texts):
        return from_text(field, value)
    return checked(field, value)


def _repeated(cls: type[Settings], recorded: Values, given: Values) -> tuple[Values, Values]:
    """A run's settings under the user's flags. An implied one changes only if it follows from one of those flags."""
    defaults = {name: default_of(field) for name, field in fields_of(cls).items() if name not in OF_THE_COMMAND}
    recorded = defaults | recorded  # as on a resume, a setting that is newer than the run has its default
    preset = recorded["preset"] if recorded["preset"] in cls.presets else "default"
    before, after = (
        defaults | checked_values(cls, fitted_preset(cls, preset, cls._unseen_task(values), values))
        for values in (recorded, recorded | given)
    )
    unset = [name for name in defaults if before[name] is None and isinstance(recorded[name], int | float)]
    derived = [name for name in unset if vars(cls(**recorded | {name: None}))[name] == recorded[name]]
    chosen = {name: recorded[name] for name in defaults if recorded[name] != before[name] and name not in derived}
    values = chosen | ({"env": recorded["env"]} if recorded["env"] else {}) | {"preset": preset} | given
    if values["preset"] != preset:
        return values, {}
    return values, {name: before[name] for name in defaults if name not in values and before[name] == after[name]}
