"""A known log, written in a random ordinary way, and the verdict on how it is read back."""

import csv
import io
import json
import logging
import random
from collections import Counter
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from parlkit import UsageError, datasets

SAME, SAME_WITH_WARNING = "the same transitions", "the same, with a warning"
SETTLED, EXPLAINED = "a message, and the same with the flags that it names", "a message that no flag settles"
MISREAD, CRASHED = "misread in silence", "crashed"
VERDICTS = SAME, SAME_WITH_WARNING, SETTLED, EXPLAINED, MISREAD, CRASHED
_WORDS = {  # a title, a remark, an episode's label and two sensors, in an encoding that holds them
    "utf-8": ("Журнал, 温度", "ok ✓", "回合", "温度", "давление"),
    "utf-8-sig": ("Données", "café, thé", "épisode ", "température", "débit"),
    "utf-16": ("Protokoll; Anlage 2", "größer", "Lauf ", "Höhe", "Füllstand"),
    "cp1252": ("Relevé de l'usine", "à vérifier", "série ", "température", "débit"),
    "gbk": ("一号锅炉运行记录", "正常", "批次", "温度", "压力"),
    "shift_jis": ("運転記録", "正常です", "試行", "温度", "圧力"),
    "ascii": ("Plant log", "fine", "run", "level", "flow"),
}
Row = dict[str, Any]


class Case(NamedTuple):
    habits: dict[str, Any]
    expected: Counter[tuple[Any, ...]]
    options: dict[str, Any]  # what any user would give
    remedies: dict[str, Any]  # the flags that say how it was written


def verdict(seed: int, path: Path) -> str:
    case = write(seed, path)
    try:
        same, told = _read(path, case.expected, case.options)
        if same:
            return SAME_WITH_WARNING if told else SAME
        if not told:
            return MISREAD
        same, told = _read(path, case.expected, case.options | case.remedies)
    except Exception:
        return CRASHED
    return SETTLED if same else EXPLAINED if told else MISREAD


def write(seed: int, path: Path) -> Case:
    rng = random.Random(seed)
    while not _can_be_told(habits := _habits(rng)):
        pass
    parts = [_episodes(rng, habits) for _ in range(1 + bool(habits["joined"]))]
    tables, first = [], 0
    for episodes in parts:
        tables.append(_rows(rng, habits, episodes, 0 if habits["ids_restart"] else first, sum(map(len, tables))))
        first += len(episodes)
    tables = tables[::-1] if habits["order"] == "newest first" else tables
    {"csv": _write_csv, "parquet": _write_parquet}.get(habits["file"], _write_json)(rng, habits, tables, path)

    has_next = habits["next_obs"] or habits["closing_row"]
    expected = Counter(
        _key(step["obs"], step["action"], step["reward"], step["next_obs"], step["terminated"])
        for episodes in parts
        for episode in episodes
        for step in episode
        if has_next or step["terminated"] or step is not episode[-1]
    )
    options: dict[str, Any] = {"time_limit": habits["limit"]}
    if habits["own_names"]:
        options["columns"] = {"obs": _obs_names(habits)}
    remedies = {"assume": {"joined": bool(habits["joined"]) and habits["ids_restart"]}}
    remedies["assume"] |= {"joined": True} if habits["joined"] and not habits["ids"] else {}
    remedies["assume"] |= {"newest_first": habits["order"] == "newest first"}
    text = {"encoding": habits["encoding"], "decimal": habits["decimal"]} if habits["file"] == "csv" else {}
    return Case(habits, expected, options, remedies | text)


def _habits(rng: random.Random) -> dict[str, Any]:
    choices: dict[str, list[Any]] = {
        "file": ["csv"] * 7 + ["json lines", "json batches", "parquet"],
        "limit": [5, 8, 20],
        "width": [1, 2, 2, 11],
        "obs": ["small", "small", "large", "few"],
        "places": [1, 2, 3, 6],
        "action": ["whole", "whole", "words", "real"],
        "reward": ["real", "whole", "thousands"],
        "ids": [None, None, "numbers", "numbers", "from 1", "padded", "labels", "random"],
        "ids_restart": [True, False],
        "step": [None, None, 0, 1, "through the log"],
        "next_obs": [True, False],
        "closing_row": [False, False, True],
        "ends": [("terminated", "truncated"), ("terminated", "truncated"), ("done",), ("terminated",), ()],
        "order": ["in turn"] * 4 + ["interleaved", "newest first", "shuffled"],
        "joined": [None] * 4 + ["no header", "a header", "another header"],
        "timestamps": [False, False, True],
        "remarks": [False, True],
        "own_names": [False, False, True],
        "lists": [False] * 4 + [True],
        "encoding": list(_WORDS),
        "delimiter": [",", ",", ";", "\t"],
        "decimal": [".", ".", ","],
        "grouping": [False, False, True],
        "flags": [("0", "1"), ("False", "True"), ("FALSE", "TRUE"), ("0.0", "1.0"), ("", "1")],
        "spelling": [str, str, str.upper, lambda name: name.replace("_", " ").title()],
        "title": [False, False, True],
        "index": [False, False, True],
        "empty_rows": [False, False, True],
        "newline": ["\n", "\r\n"],
    }
    return {name: rng.choice(own) for name, own in choices.items()}


def _can_be_told(habits: dict[str, Any]) -> bool:
    """Whether the file shows enough for a careful person to recover the log, or at least to doubt."""
    ids, counted, has_next, ends = habits["ids"], habits["step"] in (0, 1), habits["next_obs"], habits["ends"]
    distinct = habits["obs"] != "few" and (habits["obs"] == "large" or habits["places"] >= 3 or habits["width"] > 1)
    separated = ids or counted or (has_next and distinct) or habits["closing_row"] or ends
    needs = {
        "in turn": separated,
        "interleaved": ids or counted or has_next,
        "newest first": (habits["step"] is not None or has_next or habits["timestamps"] or (ids and ends))
        and separated,
        "shuffled": (counted or habits["step"]) and ids,
    }
    nested = habits["lists"] or habits["file"] != "csv"
    clashes = [
        habits["closing_row"] and has_next,
        habits["own_names"] and (has_next or nested or habits["width"] != 2),
        habits["file"] == "json batches" and habits["closing_row"],
    ]
    return bool(needs[habits["order"]]) and not any(clashes)


def _episodes(rng: random.Random, habits: dict[str, Any]) -> list[list[Row]]:
    def number(scale: float) -> float:
        return round(rng.gauss(0, scale), habits["places"])

    def observation(before: list[float] | None) -> list[float]:
        if habits["obs"] == "few":  # a walk on a ring
            return [(x + rng.choice([-1, 1])) % 6 for x in before or rng.choices(range(6), k=habits["width"])]
        return [number(3 if habits["obs"] == "small" else 2_000) for _ in range(habits["width"])]

    draws = {
        "whole": lambda: rng.randrange(-1, 3),
        "words": lambda: rng.choice(["left", "right", "none"]),
        "real": lambda: number(1) + 0.5,
        "thousands": lambda: rng.choice([800, 1_200, -3_500, 12_000]),
    }
    episodes, limit = [], habits["limit"]
    for left in reversed(range(rng.randint(3, 8))):
        unmarked = not left and not habits["ends"]  # a short last episode would look unfinished
        length, obs, steps = limit if unmarked else min(limit, rng.randint(2, 2 * limit)), observation(None), []
        if habits["order"] == "newest first" and habits["ends"] == ("terminated",) and not episodes:
            length = min(length, limit - 1)  # with no terminal at all, nothing might show which way time runs
        for time in range(length):
            last, after = time == length - 1, observation(obs)
            ends = {"terminated": last and length < limit, "truncated": last and length == limit, "done": last}
            action, reward = draws[habits["action"]](), draws[habits["reward"]]()
            action, reward = (round(x, habits["places"]) if isinstance(x, float) else x for x in (action, reward))
            steps.append({"obs": obs, "action": action, "reward": reward, "next_obs": after, **ends})
            obs = after
        episodes.append(steps)
    return episodes


def _rows(rng: random.Random, habits: dict[str, Any], episodes: list[list[Row]], first: int, past: int) -> list[Row]:
    words, queues = _WORDS[habits["encoding"]], []
    for number, episode in enumerate(episodes, start=first):
        label = {
            "from 1": number + 1,
            "padded": f"{number:03}",
            "labels": f"{words[2]}{number}",
            "random": f"{random.Random(number).getrandbits(60)}",
        }.get(habits["ids"], number)
        kept = ["obs", "action", "reward", *["next_obs"] * habits["next_obs"], *habits["ends"]]
        own = [{name: step[name] for name in kept} for step in episode]
        own += [dict.fromkeys(kept) | {"obs": episode[-1]["next_obs"]}] * habits["closing_row"]
        for time, row in enumerate(own):
            row |= {"episode": label} if habits["ids"] else {}
            row |= {"step": time + habits["step"]} if habits["step"] in (0, 1) else {}
        queues.append(own)
    rows: list[Row] = []
    while queues:
        for queue in queues[: 3 if habits["order"] == "interleaved" else 1]:
            rows.append(queue.pop(0))
        queues = [queue for queue in queues if queue]
    for time, row in enumerate(rows, start=past):
        row |= {"step": time} if habits["step"] == "through the log" else {}
        row |= {"timestamp": str(datetime(2024, 3, 1) + timedelta(minutes=7 * time))} if habits["timestamps"] else {}
        row |= {"remark": rng.choice([words[1], ""])} if habits["remarks"] else {}
    return {"newest first": rows[::-1], "shuffled": rng.sample(rows, len(rows))}.get(habits["order"], rows)


def _obs_names(habits: dict[str, Any]) -> list[str]:
    return list(_WORDS[habits["encoding"]][3:])


def _write_csv(rng: random.Random, habits: dict[str, Any], tables: list[list[Row]], path: Path) -> None:
    def cell(value: Any, name: str) -> str:
        if value is None or isinstance(value, str | list):
            return "" if value is None else str(value)
        if isinstance(value, bool):
            return habits["flags"][value].replace(".", habits["decimal"])
        grouping = "," * (habits["grouping"] and name != "episode")
        text = f"{value:{grouping}.{habits['places']}f}" if isinstance(value, float) else f"{value:{grouping}}"
        return text.translate(str.maketrans(".,", ",.")) if habits["decimal"] == "," else text

    def cells(row: Row) -> dict[str, str]:
        for name in [] if habits["lists"] else [name for name in ("obs", "next_obs") if name in row]:
            names = _obs_names(habits) if habits["own_names"] else [f"{name}_{i}" for i in range(habits["width"])]
            row = {key: x for key, x in row.items() if key != name} | dict(zip(names, row[name], strict=True))
        return {name: cell(value, name) for name, value in row.items()}

    text, names = io.StringIO(), list(cells(tables[0][0]))
    writer = csv.writer(text, delimiter=habits["delimiter"], lineterminator=habits["newline"])
    writer.writerows([[_WORDS[habits["encoding"]][0]], []] * habits["title"])
    for part, rows in enumerate(tables):
        if not part or habits["joined"] == "another header":
            rng.shuffle(names)
        if not part or habits["joined"] != "no header":
            writer.writerow([""] * habits["index"] + [habits["spelling"](name) for name in names])
        for index, row in enumerate(map(cells, rows)):
            writer.writerow([index] * habits["index"] + [row[name] for name in names])
            writer.writerows([rng.choice([[], [""] * len(names)])] * (habits["empty_rows"] and rng.random() < 0.05))
    path.write_bytes(text.getvalue().encode(habits["encoding"]))


def _nested(habits: dict[str, Any], tables: list[list[Row]]) -> list[Row]:
    """Observations are lists, or else structs."""

    def struct(obs: list[float]) -> dict[str, Any]:
        return {"velocity": obs[0]} | ({"position": obs[1:]} if obs[1:] else {})

    rows = [row for rows in tables for row in rows]
    as_struct = () if habits["lists"] else ("obs", "next_obs")
    return [{name: struct(value) if name in as_struct else value for name, value in row.items()} for row in rows]


def _write_parquet(rng: random.Random, habits: dict[str, Any], tables: list[list[Row]], path: Path) -> None:
    pd.DataFrame(_nested(habits, tables)).to_parquet(path)


def _write_json(rng: random.Random, habits: dict[str, Any], tables: list[list[Row]], path: Path) -> None:
    records = _nested(habits, tables)
    if habits["file"] == "json batches":
        size = rng.choice([1, 7, 200])
        batches = [records[start : start + size] for start in range(0, len(records), size)]
        records = [{name: [row[name] for row in batch] for name in batch[0]} for batch in batches]
    lines = [json.dumps(record, ensure_ascii=habits["index"]) for record in records]
    path.write_bytes(habits["newline"].join(lines).encode())


def _key(obs: Any, action: Any, reward: Any, next_obs: Any, terminal: Any) -> tuple[Any, ...]:
    numbers = [*obs, reward, *([] if terminal else next_obs), *([] if isinstance(action, str) else np.ravel(action))]
    return *np.float32(numbers).tolist(), action if isinstance(action, str) else None, bool(terminal)


def _read(path: Path, expected: Counter[tuple[Any, ...]], options: dict[str, Any]) -> tuple[bool, bool]:
    """Whether it gives those transitions, with no step joined to another episode's, and whether it gives a message."""
    logger = logging.getLogger("parlkit")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        data = datasets.load(path, **options)
    except UsageError:
        return False, True
    finally:
        logger.setLevel(level)
    names = data.spaces.action_names
    actions = [names[action] for action in data.action] if names else data.action
    found = Counter(map(_key, data.obs, actions, data.reward, data.next_obs, data.terminal))
    going_on = ~(data.terminal | data.truncated)[:-1]
    return found == expected and (data.next_obs[:-1] == data.obs[1:])[going_on].all(), bool(data.doubts)
