"""Recognises a file by its content, and makes a data set of it."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from parlkit import user_code
from parlkit.datasets import action_words, conventions, masks
from parlkit.datasets.dataset import Dataset, join
from parlkit.datasets.episodes import ignores_time_limit, transitions
from parlkit.datasets.log import Log
from parlkit.datasets.reading import Reading
from parlkit.datasets.spaces import action_space, check_finite, conform, observation_space, text_keys
from parlkit.envs import AtariOptions, EnvSource, SpaceOptions, Spaces
from parlkit.envs.makers import EnvFactory
from parlkit.errors import UsageError, require
from parlkit.notices import warn
from parlkit.settings.loops import SETS

_PICKLE = (
    "is a pickle, and opening one can run any code that it holds. Save the data as HDF5 instead: in DI-engine, "
    "with collect.data_type='hdf5'."
)
_REFUSED = {
    **dict.fromkeys([b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05"], _PICKLE),
    **dict.fromkeys([b"\x1f\x8b", b"BZh", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd"], "is compressed. Unpack it first."),
    b"\x93NUMPY": "holds one array. Save observations, actions, rewards and terminals with numpy.savez.",
    b"\xd0\xcf\x11\xe0": "is a spreadsheet. Save it as CSV.",
}
_APPLIES_TO = {
    "columns": "is a table, or has arrays of those names",
    "encoding": "is text",
    "decimal": "is a text table",
    "joined": "is a table",
    "newest_first": "is a table",
    "late_rewards": "lacks next observations",
    "sticky_terminals": "marks both terminals and timeouts as D4RL's do",
}


def load(
    path: Any,
    env: str | EnvFactory | EnvSource | Spaces | None = None,
    *,
    env_kwargs: dict[str, Any] | None = None,
    columns: Mapping[str, Any] | None = None,
    time_limit: int | None = None,
    actions: str = "auto",
    num_actions: int | None = None,
    action_bounds: Sequence[float] = (),
    action_names: Sequence[str] = (),
    encoding: str | None = None,
    decimal: str | None = None,
    assume: Mapping[str, bool] | None = None,
    needs_rewards: bool = True,
    extras: Sequence[str] = (),
) -> Dataset:
    """Read the transitions in a file, or in several files from one env. Print the result to see what was understood.

    A file is recognised by its content. The spaces and the time limit come from the arguments, or else from the file.
    What is still unknown is assumed, and listed in the result's `notes`. A file that can be read in two ways
    gives a warning, and so does an option that has no effect.

    Args:
        path: An HDF5, .npz, CSV, TSV, JSON or Parquet file, a Minari data set's folder, a folder of Parquet files,
            a pandas DataFrame, or a list of those. A `Dataset` is returned as it is, if it fits `env`.
        env: An env id, a function that builds an env, or an `EnvSource`. It gives the spaces and the time limit.
            A `Spaces` gives those alone.
        env_kwargs: Keyword arguments with which to build `env`.
        columns: The names of each role's columns or arrays, as in `{"obs": ["level", "flow"], "action": "valve"}`.
        time_limit: The number of steps after which episodes were truncated, or 0 for none. It overrides the env's.
        actions: Without `env`: "discrete", "continuous", or "auto" to decide from the logged actions.
        num_actions: Without `env`: the number of discrete actions, which count from 0.
        action_bounds: Without `env`: the (low, high) of continuous actions, once or for each dimension in turn.
        action_names: For actions that are logged as words: those, in the order of the actions' numbers.
        encoding: That of text files, such as "gbk". By default it is detected.
        decimal: The decimal mark of text tables, "." or ",". By default it is the one that their cells show.
        assume: Settles what a file leaves open: true or false for `joined`, `newest_first`, `late_rewards` or
            `sticky_terminals`. docs/datasets.md explains them.
        needs_rewards: Whether a file with no rewards is refused. Cloning needs none.
        extras: The names of further columns, arrays or infos to read, such as a cost. Each has one number in a row.
    """
    require(actions in ("auto", "discrete", "continuous"), f"actions is discrete or continuous, not {actions!r}.")
    require(min(time_limit or 0, num_actions or 0) >= 0, "time_limit and num_actions can't be negative.")
    kinds = {actions, "discrete" if num_actions else "auto", "continuous" if action_bounds else "auto"} - {"auto"}
    require(len(kinds) < 2, "--num_actions is for discrete actions and --action_bounds for continuous. Give one kind.")
    require(env is None or not kinds, "--env declares the actions. Drop --actions, --num_actions and --action_bounds.")
    if env_kwargs and env is None:
        warn("--env_kwargs has no effect: there is no --env to build.")
    elif env_kwargs and isinstance(env, EnvSource) and env_kwargs != env.kwargs:
        warn("--env_kwargs has no effect: an EnvSource has its own kwargs.")
    reading = Reading(columns or {}, encoding, decimal, action_names, assume or {}, needs_rewards, extras)
    items = [user_code.value_of(item) for item in (path if isinstance(path, list | tuple) else [path])]
    if any(isinstance(item, Dataset) for item in items):
        is_reread = columns or encoding or decimal or assume or kinds or action_names or time_limit is not None
        require(not is_reread and len(items) == 1, "A Dataset has been read already. Give it alone, with no options.")
        return _as_it_is(items[0], env, env_kwargs, reading)
    logs = _read_all(items, reading)
    spaces, sets = next((log.spaces for log in logs if log.spaces), None), dict[str, Any]()
    if spaces is not None:
        texts = next(log.text_keys for log in logs if log.spaces)
        sets = {name: getattr(spaces.options, name) for name in SETS}
        spaces = replace(spaces, options=SpaceOptions(drop_keys=texts, factored=spaces.options.factored, **sets))
    observation = spaces.observation if spaces else observation_space(logs[0].obs)
    if env is not None:
        atari = AtariOptions.giving(Spaces(observation, observation))
        source = env if isinstance(env, EnvSource | Spaces) else _source(env, env_kwargs, atari, SpaceOptions(**sets))
        return _fitted(logs, source, time_limit, action_names)
    if action_names := action_names or action_words.found(logs):
        require("continuous" not in kinds, "Actions that have names are discrete. Drop --actions and --action_bounds.")
        num_actions = num_actions or len(action_names)
    if spaces is None or kinds:
        options = SpaceOptions(drop_keys=logs[0].text_keys)
        spaces = Spaces(observation, action_space(logs, actions, num_actions, action_bounds), options)
    return _fitted(logs, spaces, time_limit, action_names)


def _as_it_is(data: Dataset, env: Any, env_kwargs: dict[str, Any] | None, reading: Reading) -> Dataset:
    require(data.has_rewards or not reading.needs_rewards, "This Dataset has no rewards. Only cloning can use it.")
    for key in reading.extras:
        require(key in data.extras, f"This Dataset lacks {key!r}. Give that to datasets.load, among its extras.")
    if env is not None:
        if not isinstance(env, EnvSource | Spaces):
            env = _source(env, env_kwargs, AtariOptions.giving(data.spaces), data.spaces.options)
        data.spaces.check_within(env if isinstance(env, Spaces) else env.spaces, "env")
    return data


def _source(
    env: str | EnvFactory, kwargs: dict[str, Any] | None, atari: AtariOptions | None, options: SpaceOptions
) -> EnvSource:
    """The env, without the keys of its observation that hold text."""
    source = EnvSource(env, kwargs, atari, options=options)
    try:
        source.spaces  # noqa: B018  (it builds the first env)
    except UsageError:
        if not (keys := text_keys(getattr(source._first, "observation_space", None))):
            raise
        return EnvSource(env, kwargs, atari, options=options._replace(drop_keys=keys))
    return source


def _fitted(
    logs: list[Log], spaces: Spaces | EnvSource, time_limit: int | None, action_names: Sequence[str]
) -> Dataset:
    given = time_limit
    if isinstance(spaces, EnvSource):
        for log in [log for log in logs if spaces.is_bare and log.origin.get("wrappers")]:
            raise UsageError(
                f"{log.path} was collected under {log.origin['wrappers']}, so its rows may not be in the values of "
                f"{spaces.name}. Give --env a function that applies those wrappers, or in an online run --wrappers."
            )
        time_limit = spaces.time_limit if given is None else given
        spaces = spaces.spaces
    spaces = action_words.named(spaces, logs, action_names)
    for log in logs:
        conform(log, spaces)
    if given is not None and all(causes := [ignores_time_limit(log, given) for log in logs]):
        warn(f"--time_limit has no effect: {causes[0]}.")
    data = join([transitions(log, spaces, time_limit, given is not None) for log in logs])
    for doubt in data.doubts:
        warn(doubt)
    return data


def _read_all(paths: Sequence[Any], reading: Reading) -> list[Log]:
    require(paths, "There is no data to read. Give --data FILE.")
    logs = [_read(each, reading) for each in paths]
    require(
        len({log.reward.shape[1:] for log in logs}) == 1,
        "Some of these files hold windows of several steps, and others don't. Give files of one kind.",
    )
    for log in logs:
        for key in reading.extras:
            require(key in log.extras, f"{log.path} has no column {key!r}. Check the name, or log it at each step.")
            finite = np.isfinite(log.extras[key])
            require(finite.all(), f"In {log.path}, {key} is not finite in row {finite.argmin()}, from 0. Fix that row.")
        conventions.align_rewards(log, reading.assume)
        conventions.end_at_first_terminals(log, reading.assume)
        require(len(log.acted), f"{log.path} has no rows with an action. Give a file that holds some steps.")
        check_finite(log)
        masks.find_in_observations(log)
    given = [name for name in ("columns", "encoding", "decimal") if getattr(reading, name)] + [*reading.assume]
    for name in [name for name in given if not any(name in log.options for log in logs)]:
        warn(f"--{'assume ' * (name in reading.assume)}{name} has no effect: no file {_APPLIES_TO[name]}.")
    return logs


def _read(given: Any, reading: Reading) -> Log:
    import h5py  # late: h5py and pandas are slow to import

    from parlkit.datasets.arrays import archives, minari_sets
    from parlkit.datasets.tables import files as table_files

    if not isinstance(given, str | os.PathLike):
        return table_files.read_frame(given, reading)
    require(given != "<data>", "This run's data was a DataFrame or a Dataset, and has no file. Give it again as data=.")
    path = Path(given)
    require(path.exists(), f"There is no file {path}. Check the path.")
    try:
        if folder := minari_sets.find(path):
            return minari_sets.read(folder, reading.extras)
        if path.is_dir() and table_files.parquet_parts(path):
            return table_files.read_parquet(path, reading)
        require(path.is_file(), f"{path} is not a file, nor a folder of Minari's or of Parquet files. Name the files.")
        with path.open("rb") as file:
            head = file.read(8)
        require(head, f"{path} is empty. Give a file that holds some steps.")
        for magic, complaint in _REFUSED.items():
            require(not head.startswith(magic), f"{path} {complaint}")
        if head.startswith(b"PK\x03\x04"):
            return archives.read_npz(path, reading, _PICKLE)
        if h5py.is_hdf5(path):
            return archives.read_hdf5(path, reading)
        return (table_files.read_parquet if head.startswith(b"PAR1") else table_files.read_text)(path, reading)
    except MemoryError:
        raise UsageError(
            f"{path} doesn't fit in the RAM that is left. Save it as HDF5, which is read in pieces."
        ) from None
    except OSError as error:
        raise UsageError(f"Can't read {path}: {error}. Check that it is whole, and that you may read it.") from error
