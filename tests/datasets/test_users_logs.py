"""Logs as other people write them: each is read right, or with a message that names the flag for it."""

import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from gymnasium.spaces import Box, Dict, Discrete

import parlkit
from parlkit import UsageError, datasets
from parlkit.datasets.tables import text

from support.envs import Quiz
from support.logs import (
    ACTION,
    DONE,
    EPISODE,
    NEXT_OBS,
    OBS,
    REWARD,
    STEP,
    TERMINAL,
    TIMEOUT,
    assert_three_episodes,
    hdf5,
    npz,
    table,
)
from support.runs import AUTO, ROOT, run_cli

FOLLOWED = [0, 1, 2, 4]
NO_NEXT = {"next_obs_0": None, "next_obs_1": None}


def load(content, written_in="utf-8", **options):
    Path("log").write_bytes((content if isinstance(content, str) else content.to_csv(index=False)).encode(written_in))
    return datasets.load("log", **options)


def pairs(data):
    """Each transition that is not terminal, as (obs, next_obs)."""
    return sorted(zip(data.obs[~data.terminal, 0].tolist(), data.next_obs[~data.terminal, 0].tolist(), strict=True))


@pytest.mark.parametrize(("delimiter", "cell", "other"), [("\t", "1,200", "."), (";", "1.200", ",")])
def test_a_number_that_may_have_thousands_is_read_with_a_warning_that_names_the_flag(delimiter, cell, other, capsys):
    content = f"obs|action|reward|done\n1|0|{cell}|0\n2|1|800|1\n".replace("|", delimiter)
    assert load(content).reward.tolist() == pytest.approx([1.2, 800])
    said = capsys.readouterr().err
    assert f"warning: log: {cell} in row 2 is read as 1.2, but may be 1200" in said and f'--decimal "{other}"' in said
    assert load(content, decimal=other).reward.tolist() == [1200, 800] and not capsys.readouterr().err


def test_one_cell_anywhere_in_the_file_settles_the_decimal_mark():
    data = load("obs\taction\treward\n" + "1\t0\t1,200\n" * 5_000 + "0.5\t1\t800\n")
    assert data.reward[0] == 1200 and not data.doubts


def test_a_second_header_in_another_order_is_read_by_name():
    frame = table(remark="fine")
    first, second = frame[:4].to_csv(index=False), frame[4:][frame.columns[::-1]].to_csv(index=False)
    assert_three_episodes(load(first + second))
    with pytest.raises(UsageError, match="row 6 is another header, without one column 'reward'"):
        load(first + second.replace("reward", "profit"))


@pytest.mark.parametrize("header", ["", "episode,obs,action,reward\n"])
def test_episode_ids_that_restart_are_kept_apart(header):
    logs = ["".join(f"{time // 4},{start + time},0,1\n" for time in range(8)) for start in (0, 100)]
    content = "episode,obs,action,reward\n" + header.join(logs)
    data = load(content, time_limit=4)
    assert len(data.returns) == 4 and all(after == before + 1 for before, after in pairs(data))
    assert "joined=false" in data.doubts[0] and not load(content, time_limit=4, assume={"joined": True}).doubts
    assert (3, 100) in pairs(load(content, time_limit=8, assume={"joined": False}))


def test_01_and_1_are_two_episodes():
    assert pairs(load("episode,obs,action,reward\n01,0,0,1\n01,1,0,1\n1,7,0,1\n1,8,0,1\n")) == [(0, 1), (7, 8)]


@pytest.mark.parametrize("missing", [["step"], ["step", "episode"], ["episode"], ["step", *NO_NEXT]])
def test_rows_that_are_newest_first_are_turned_round(missing):
    data = load(table(**dict.fromkeys(missing))[::-1])
    assert_three_episodes(data, FOLLOWED if "next_obs_0" in missing else range(6))
    assert not data.doubts


def test_falling_timestamps_turn_the_rows_round_with_a_warning():
    times = pd.date_range("2024-12-31 23:58", periods=6, freq="min")
    data = load(table(**NO_NEXT, step=None, episode=None, Timestamp=times)[::-1])
    assert_three_episodes(data, FOLLOWED)
    assert "--assume newest_first=false" in data.doubts[0]


def test_interleaved_rows_with_no_episode_column_are_refused():
    with pytest.raises(UsageError, match=r"rows of several episodes are mixed.*--columns episode=NAME"):
        load(pd.DataFrame({"step": np.arange(20) // 2, "obs": np.arange(20), "action": 0, "reward": 1}))


def test_walks_on_a_ring_are_cut_at_the_time_limit_and_have_no_terminal():
    rng = np.random.default_rng(0)
    moves = rng.integers(2, size=(50, 20))
    walks = np.column_stack([rng.integers(5, size=50), 2 * moves - 1]).cumsum(axis=1) % 5
    assert (walks[1:, 0] == walks[:-1, -1]).any()
    frame = {"obs": walks[:, :-1], "action": moves, "reward": walks[:, 1:] == 0, "next_obs": walks[:, 1:]}
    data = load(pd.DataFrame({name: column.ravel() for name, column in frame.items()}), time_limit=20)
    assert np.diff(data.bounds).tolist() == [20] * 50 and not data.terminal.any() and not data.doubts
    np.testing.assert_array_equal(data.obs[:, 0], walks[:, :-1].ravel())


def test_a_header_in_gbk_is_read_right_or_the_message_names_the_flag():
    frame = table(**NO_NEXT).rename(columns={"obs_0": "温度", "obs_1": "压力"})
    try:
        assert_three_episodes(load(frame, "gbk", columns={"obs": "温度,压力"}), FOLLOWED)
    except UsageError as error:
        assert "give --encoding" in str(error)
    assert_three_episodes(load(frame, "gbk", columns={"obs": "温度,压力"}, encoding="gbk"), FOLLOWED)
    with pytest.raises(UsageError, match=r"can't be read as text.*--encoding"):
        load(frame, "gbk", encoding="utf-8")


@pytest.mark.parametrize("encoding", ["gbk", "utf-8"])
def test_labels_that_first_appear_late_in_a_file_keep_their_episodes_apart(encoding):
    labels = np.repeat([*(f"run{number}" for number in range(11)), "早班", "中班", "晚班"], 500)
    frame = pd.DataFrame({"episode": labels, "obs": np.arange(7_000) / 8, "action": 0, "reward": 1.5})
    assert frame.to_csv(index=False).index("早班") > 65_536
    assert len(load(frame, encoding).returns) == 14


def steps(**names):
    columns = {"obs": OBS, "action": ACTION, "reward": REWARD, "next_obs": NEXT_OBS, "episode": EPISODE, "step": STEP}
    columns |= {"terminated": TERMINAL, "truncated": TIMEOUT}
    return {names.get(name, name): column.tolist() for name, column in columns.items()}


def lines(records):
    return "".join(json.dumps(record) + "\n" for record in records)


def test_json_has_a_step_in_each_line_or_in_each_item_of_a_list():
    records = pd.DataFrame(steps()).to_dict("records")
    for content in (lines(records), json.dumps(records, indent=2), json.dumps(steps())):
        assert_three_episodes(load(content))
    with pytest.raises(UsageError, match="line 6: this is not whole JSON"):
        load(lines(records)[:-9])
    assert_three_episodes(load(lines([{"title": "a plant"}]) + table().to_csv(index=False)))


@pytest.mark.parametrize("ends", [{"terminated": "terminateds", "truncated": "truncateds"}, None])
def test_rllibs_json_has_a_batch_in_each_line(ends):
    names = {"action": "actions", "reward": "rewards", "next_obs": "new_obs", "episode": "eps_id", "step": "t"}
    whole = steps(**names, **ends or {}) | {"eps_id": (2**60 + EPISODE).tolist(), "infos": [{"a": "b"}] * 6}
    if not ends:
        whole = {name: whole[name] for name in whole.keys() - {"terminated", "truncated"}} | {"dones": DONE.tolist()}
    batches = [{name: own[rows] for name, own in whole.items()} for rows in (slice(2), slice(2, 6))]
    data = load(lines({"type": "SampleBatch"} | batch for batch in batches), time_limit=3)
    assert_three_episodes(data)
    assert "RLlib" in data.sources[0]
    with pytest.raises(UsageError, match=r"compressed pickle.*output_compress_columns=\[\]"):
        load(lines([batches[0] | {"obs": "BCJNGGhAkgAAAAAAAAB", "new_obs": "BCJNGGhAkgAAAAAAAAB"}]))


@pytest.mark.parametrize("save", [npz, hdf5])
def test_columns_name_arrays_too(save):
    arrays = {"x": OBS[:, 0], "y": OBS[:, 1], "acts": ACTION, "rews": REWARD, "rewards": 0 * REWARD, "over": DONE}
    columns = {"obs": "x,y", "action": "acts", "reward": "rews", "done": "over"}
    assert_three_episodes(datasets.load(save("data", **arrays), columns=columns, time_limit=3), FOLLOWED)
    assert "--columns reward has no effect" in datasets.load("data", columns=columns | {"reward": "typo"}).doubts[0]


def test_imitations_trajectories_have_one_more_observation_each_and_their_infos_stay_unread():
    obs = np.insert(OBS, [1, 4, 6], NEXT_OBS[[0, 3, 5]], axis=0)
    arrays = {"obs": obs, "acts": ACTION, "rews": REWARD, "indices": [1, 4], "terminal": [True, True, False]}
    data = datasets.load(npz("data", **arrays, infos=np.array([{}] * 6)), time_limit=3)
    assert_three_episodes(data)
    np.testing.assert_array_equal(data.returns, [1.5, 5, np.nan])


def test_demonstrations_in_words_and_with_no_reward_are_cloned_and_keep_their_words(capsys):
    place = np.random.default_rng(0).normal(size=400)
    frame = pd.DataFrame(
        {"episode": np.arange(400) // 20, "obs": place, "action": np.where(place > 0, "left", "Right")}
    )
    frame.to_csv("log.csv", index=False)
    run = parlkit.train("bc", data="log.csv", updates=200, lr=0.01, quiet=True)
    agent = parlkit.load(run.path)
    assert [agent.spaces.action_names[agent.predict([x])] for x in (1.0, -1.0)] == ["left", "Right"]
    assert "estimate" not in run.result and "warning" not in capsys.readouterr().err
    assert "left: " in run_cli(capsys, "inspect", "log.csv")[1]
    format = "onnx" if AUTO == "compiled" else "paddle"
    assert "(0 left, 1 Right)" in run_cli(capsys, "export", run.path, "--format", format, "--out", "policy")[1]
    with pytest.raises(UsageError, match=r"no column for reward.*parlkit train bc"):
        parlkit.train("cql", data="log.csv")


def test_words_take_an_envs_numbers_only_in_an_order_that_the_user_gives():
    frame = table(action=np.array(["push left", "none", "push right"])[ACTION])
    with pytest.raises(UsageError, match="--action_names none push left push right"):
        load(frame, env="MountainCar-v0")
    assert_three_episodes(load(frame, env="MountainCar-v0", action_names=["Push left", "none", "push right"]))
    with pytest.raises(UsageError, match="row 2, column 'action': 'push right' is not among the actions"):
        load(frame, action_names=["push left", "none"])


def test_parquets_structs_and_lists_of_lists_are_read_and_fill_a_dict_by_name():
    obs, next_obs = ([{"y": [[y]], "x": {"at": x}} for x, y in own.tolist()] for own in (OBS, NEXT_OBS))
    frame = table(**NO_NEXT, obs_0=None, obs_1=None, obs=obs, next_obs=next_obs, reward=None)
    frame.assign(info=[{"profit": reward} for reward in REWARD]).to_parquet("log")
    space = Dict(x=Dict(at=Box(-9, 9)), y=Box(-9, 9, (1, 1)))
    data = datasets.load(
        "log", lambda: Quiz(space, [space.sample()], Discrete(3), [0]), columns={"reward": "info.profit"}
    )
    np.testing.assert_equal(data.next_obs, {"x": {"at": NEXT_OBS[:, :1]}, "y": NEXT_OBS[:, 1:, None]})
    np.testing.assert_array_equal(data.reward, REWARD)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_minaris_arrow_format_names_the_extra_that_it_needs(tmp_path, monkeypatch):
    minari = pytest.importorskip("minari")
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    episode = {"actions": [0], "rewards": [1.0], "terminations": [True], "truncations": [False]}
    buffers = [minari.data_collector.EpisodeBuffer(observations=OBS[:2], infos={}, **episode)]
    spaces = {"observation_space": Box(-9, 9, (2,)), "action_space": Discrete(2)}
    minari.create_dataset_from_buffers("one-v0", buffers, data_format="arrow", **spaces)
    assert len(datasets.load("one-v0")) == 1
    for name in [name for name in sys.modules if name.startswith("minari") and "arrow" in name]:
        monkeypatch.delitem(sys.modules, name)
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    with pytest.raises(UsageError, match=r'Arrow format.*pip install "\.\[parquet\]"'):
        datasets.load("one-v0")


@pytest.mark.parametrize("error", [MemoryError(), pd.errors.ParserError("C error: out of memory")])
def test_a_table_that_runs_out_of_ram_gets_a_message(error, monkeypatch):
    def fail(*arguments, **options):
        raise error

    monkeypatch.setattr(text.pd, "read_csv", fail)
    with pytest.raises(UsageError, match="doesn't fit in the RAM that is left"):
        load(table())


def test_antmazes_runs_of_terminals_are_one_episode_each():
    near_goal = np.zeros((10, 100), bool)
    near_goal[2, 60:], near_goal[7, 50:70], near_goal[7, 80:] = True, True, True
    arrays = {"observations": np.arange(1_000.0), "actions": np.arange(1_000) % 2, "rewards": near_goal.ravel() * 1.0}
    path = hdf5("data", **arrays, terminals=near_goal.ravel(), timeouts=np.arange(1_000) % 100 == 99)
    data = datasets.load(path)
    assert "10: 2 ended, 8 cut off" in str(data) and data.returns.mean() == 0.2 and len(data) + data.dropped == 1_000
    assert "sticky_terminals=false" in data.doubts[0]
    assert len(datasets.load(path, assume={"sticky_terminals": False}).returns) == 88


def test_an_old_d3rlpy_files_rewards_lie_one_step_late():
    arrays = {"observations": np.arange(6.0), "actions": np.arange(6) % 2, "rewards": [0, 1, 2, 0, 4, 5]}
    arrays |= {"terminals": np.arange(6) == 2, "episode_terminals": np.arange(6) % 3 == 2}
    data = datasets.load(hdf5("old", **arrays, discrete_action=True))
    assert (data.reward.tolist(), data.next_obs[:, 0].tolist()) == ([1, 2, 4, 5], [1, 2, 4, 5])
    assert data.terminal.tolist() == [False, True, False, False] and "late_rewards=false" in data.doubts[0]
    new = datasets.load(hdf5("new", **arrays, discrete_action=True, version="1.0"))
    assert new.reward.tolist() == [0, 1, 2, 0, 4] and not new.doubts
    assert "late_rewards=true" in datasets.load(hdf5("by hand", **arrays)).doubts[0]


@pytest.mark.parametrize(
    ("options", "fault"),
    [
        ({"encoding": "utf-9"}, "no encoding"),
        ({"assume": {"sorted": True}}, "It takes: joined"),
        ({"decimal": ";"}, "point"),
    ],
)
def test_a_bad_option_is_explained(options, fault):
    with pytest.raises(UsageError, match=fault):
        load(table(), **options)


def test_an_option_that_fits_no_file_gives_a_warning(capsys):
    datasets.load(npz("data", obs=OBS, actions=ACTION, rewards=REWARD), encoding="gbk", assume={"joined": True})
    assert [line.split(": ")[2] for line in capsys.readouterr().err.splitlines()] == [
        "--encoding has no effect",
        "--assume joined has no effect",
    ]


def test_envs_that_are_out_of_step_are_not_taken_for_episodes_of_a_row_from_each():
    rows = [(100 * env + time, 3 * env + time % 3) for time in range(6) for env in range(4)]  # steps rise by env
    Path("a.csv").write_text("obs,step,action,reward\n" + "".join(f"{obs},{step},0,1\n" for obs, step in rows))
    assert "--columns episode=NAME" in datasets.load("a.csv").doubts[0]
    lines = (f"{obs},{step},0,1,{obs + 1}\n" for obs, step in rows)
    Path("b.csv").write_text("obs,step,action,reward,next_obs\n" + "".join(lines))
    assert datasets.load("b.csv").bounds.tolist() == [0, 6, 12, 18, 24]


def test_no_fuzzed_log_is_misread_in_silence_and_the_fuzzer_would_notice(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    from fuzzing import logs

    def verdicts(count):
        return [logs.verdict(seed, Path("log")) for seed in range(count)]

    found = verdicts(150)
    assert not {logs.MISREAD, logs.CRASHED} & set(found) and found.count(logs.SAME) > 120
    # Two interleaved logs with the same ids in one file, and interleaved episodes whose step numbers often fall.
    assert logs.verdict(1_003_205, Path("log")) == logs.EXPLAINED
    assert logs.verdict(1_004_203, Path("log")) == logs.SAME
    monkeypatch.setattr("parlkit.datasets.tables.ordering._is_newest_first", lambda *arguments: False)
    assert logs.MISREAD in verdicts(60)
