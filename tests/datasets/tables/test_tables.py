"""A table gives the same transitions however it was saved, and a fault is named by row and column."""

import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from parlkit import UsageError, datasets, ram

from support.logs import ACTION, DONE, NEXT_OBS, OBS, REWARD, TERMINAL, assert_three_episodes, table

NO_NEXT = {"next_obs_0": None, "next_obs_1": None}


def load(text, encoding="utf-8", **options):
    Path("log").write_bytes((text if isinstance(text, str) else text.to_csv(index=False)).encode(encoding))
    return datasets.load("log", **options)


@settings(derandomize=True, max_examples=60, deadline=None, suppress_health_check=list(HealthCheck), database=None)
@given(
    dialect=st.sampled_from([(",", "."), (";", ","), ("\t", "."), ("\t", ","), (";", "."), (",", ",")]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    newline=st.sampled_from(["\n", "\r\n", "\r"]),
    title=st.sampled_from(["", "Données, 3 épisodes\n\n", "sep=;\n"]),
    flags=st.sampled_from([bool, int, float, lambda flag: str(flag).upper()]),
    spelling=st.sampled_from([str, str.upper, lambda name: f" {name.replace('_', ' ').title()} "]),
    rows=st.permutations(range(6)),
    columns=st.permutations(range(10)),
    index=st.booleans(),
)
def test_a_spreadsheets_habits_change_nothing(dialect, encoding, newline, title, flags, spelling, rows, columns, index):
    frame = table(terminated=[flags(bool(flag)) for flag in TERMINAL]).iloc[rows, columns].rename(columns=spelling)
    lines = frame.to_csv(sep=dialect[0], decimal=dialect[1], index=index).splitlines()
    text = title + "\n".join([*lines[:3], "", dialect[0] * 9, *lines[3:], ""])
    assert_three_episodes(load(text.replace("\n", newline), encoding))


def test_parquet_may_hold_lists():
    lists = {"obs_0": None, "obs_1": None, "obs": list(OBS), "next_obs": list(NEXT_OBS)}
    table(**NO_NEXT | lists).to_parquet("log")
    assert_three_episodes(datasets.load("log"))
    assert_three_episodes(load(table(**NO_NEXT | lists)))


def test_grouped_thousands_and_repeated_headers_are_read():
    lines = table(reward=[f"{reward:,.2f}" for reward in REWARD]).to_csv(index=False).splitlines(keepends=True)
    assert_three_episodes(load("".join([*lines[:4], lines[0], *lines[4:]])))


def test_the_next_row_or_a_closing_one_gives_the_next_observation():
    assert_three_episodes(load(table(**NO_NEXT)), [0, 1, 2, 4])
    closing = pd.DataFrame({"episode": [1, 2], "obs_0": NEXT_OBS[[3, 5], 0], "obs_1": NEXT_OBS[[3, 5], 1]})
    assert_three_episodes(load(pd.concat([closing, table(**NO_NEXT)])))


@pytest.mark.parametrize("missing", [("episode",), ("step",), ("episode", "step")])
def test_done_and_a_time_limit_are_enough(missing):
    frame = table(**NO_NEXT, **dict.fromkeys([*missing, "terminated", "truncated"]), done=DONE)
    assert_three_episodes(load(frame, time_limit=3), [0, 1, 2, 4])


def test_a_missing_row_never_joins_its_neighbours():
    steps = np.array([0, 1, 2, 4, 5])
    data = load(pd.DataFrame({"step": steps, "obs": steps, "action": 0, "reward": 1, "terminated": steps == 5}))
    assert (data.obs[:, 0].tolist(), data.next_obs[:3, 0].tolist()) == ([0, 1, 4, 5], [1, 2, 5])
    assert "1 steps are missing, first after row 4" in str(data) and np.isnan(data.returns).all()


def test_flags_name_an_engineers_columns_in_any_language():
    names = {"obs_0": "温度 甲", "obs_1": "温度 乙", "action": "Valve", "reward": "profit", "episode": "batch"}
    frame = table(**NO_NEXT, episode=["run2", *["run9"] * 3, "run10", "run10"]).rename(columns=names)
    columns = {"obs": "温度*", "action": "valve", "reward": "profit", "episode": "batch"}
    assert_three_episodes(load(frame, columns=columns), [0, 1, 2, 4])
    with pytest.raises(UsageError, match=r"no column for obs or action or reward.*'Valve'.*--columns obs=NAME"):
        load(frame)


def test_obs_10_comes_after_obs_9_and_columns_fill_a_tuple():
    wide = pd.DataFrame({f"obs_{i}": [i] for i in sorted(range(12), key=str)} | {"action": 0, "reward": 1, "done": 1})
    assert load(wide).obs.tolist() == [list(range(12))]
    hand = "state_0,state_1,state_2,action,reward,done\n20,5,1,0,1,yes\n"
    assert [part.tolist() for part in load(hand, env="Blackjack-v1").obs] == [[20], [5], [1]]


@pytest.mark.parametrize(
    ("row", "column", "cell", "fault"),
    [
        (2, "obs_1", "abc", "row 4, column 'obs_1': 'abc' is not a number"),
        (2, "obs_1", "1,5", "row 4, column 'obs_1': '1,5' is not a number"),
        (1, "obs_0", "", "row 3, column 'obs_0': it is empty"),
        (1, "reward", "", "row 3, column 'reward': it is empty"),
        (5, "reward", "inf", "row 7, column 'reward': inf is not a finite"),
        (4, "action", "7", r"row 6, column 'action': 7 is not an action in Discrete\(3\)"),
        (0, "truncated", "2", "row 2, column 'truncated': 2 is neither true nor false"),
        (2, "step", "0", "row 4, column 'step': row 3 has the same step"),
    ],
)
def test_a_bad_cell_is_named_by_row_and_column(row, column, cell, fault):
    frame = pd.read_csv(io.StringIO(table().to_csv(index=False)), dtype=str)
    frame.loc[row, column] = cell
    with pytest.raises(UsageError, match=fault):
        load(frame, num_actions=3)


@pytest.mark.parametrize(
    ("text", "fault"),
    [
        ("obs,action,reward\n1,0,1\n1,5,0,1\n", "row 3: there are more cells"),
        ('obs,action,reward\n1,0,1\n"1,0,1\n', "row 3: a quotation mark is never closed"),
        ("obs,action,reward\n", "no rows under its header"),
        ("obs,state,action,reward\n1,1,0,1\n", "both 'obs' and 'state' could be obs"),
        ("obs,action,reward\n1,0,1\n", "no transitions"),
    ],
)
def test_a_bad_table_is_explained(text, fault):
    with pytest.raises(UsageError, match=fault):
        load(text)


def test_a_table_past_the_limit_is_refused_unread(monkeypatch):
    monkeypatch.setattr(ram, "memory_limit", lambda: 1_000)
    with pytest.raises(UsageError, match="Save it as HDF5"):
        load(table())


def test_parquets_categories_are_read_as_their_values():
    frame = table(action=np.array(["cool", "heat", "wait"])[ACTION]).astype("category")
    frame.to_parquet("log")
    assert_three_episodes(data := datasets.load("log"))
    assert data.spaces.action_names == ("cool", "heat", "wait")


@pytest.mark.parametrize("keys", [["episode"], ["day"], ["day", "episode"], ["action"]])
def test_a_partitioned_folder_is_one_table(keys):
    table(day=["1/9"] * 3 + ["1/10"] * 3).to_parquet("log", partition_cols=keys)
    Path("log/_SUCCESS").touch()
    assert_three_episodes(data := datasets.load("log"))
    assert not data.doubts


def test_a_folders_files_are_in_the_order_of_their_numbers_and_may_differ_in_types():
    frame = table(**NO_NEXT, step=None, episode=None)
    Path("log").mkdir()
    frame[:1].to_parquet("log/part-9.parquet")
    frame[1:4].astype({"reward": int}).to_parquet("log/part-10.parquet")
    frame[4:].to_parquet("log/part-11.parquet")
    assert_three_episodes(datasets.load("log"), [0, 1, 2, 4])
    Path("log/part-12.parquet").touch()
    with pytest.raises(UsageError, match=r"part-12\.parquet is not a whole Parquet file"):
        datasets.load("log")


def test_partitions_that_lose_the_order_of_the_rows_are_refused():
    table(**NO_NEXT, step=None).to_parquet("log", partition_cols=["action"])
    with pytest.raises(UsageError, match=r"partitioned by action.*--columns step=NAME"):
        datasets.load("log")


@pytest.mark.parametrize(
    ("encoding", "words"), [("gbk", ["冷却", "加热", "等待"]), ("cp1252", ["arrêt", "baisse", "été"])]
)
def test_words_in_a_guessed_encoding_are_never_stored(encoding, words):
    frame = table(action=np.array(words)[ACTION])
    with pytest.raises(UsageError, match="--encoding"):
        load(frame, encoding)
    assert datasets.load("log", encoding=encoding).spaces.action_names == tuple(words)
    assert load(frame).spaces.action_names == tuple(words)
