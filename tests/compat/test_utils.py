"""`parl.utils`"""

from pathlib import Path

import numpy as np
import paddle
import pytest
from visualdl import LogReader

from parlkit import UsageError, datasets
from parlkit.compat.utils import logger, summary
from parlkit.compat.utils.csv_logger import CSVLogger
from parlkit.compat.utils.memory import ReplayMemory
from parlkit.compat.utils.schedulers import LinearDecayScheduler, PiecewiseScheduler


def filled(size, count, act_dim=0):
    memory = ReplayMemory(size, 1, act_dim)
    for step in range(count):
        memory.append([step], np.array([step % 2]), np.array([10.0 * step]), [step + 1], step == count - 1)
    return memory


def test_a_batch_has_parls_shapes_and_whole_rows():
    obs, action, reward, next_obs, terminal = filled(4, 6).sample_batch(50)
    assert [x.shape for x in (obs, action, reward, next_obs, terminal)] == [(50, 1), (50,), (50,), (50, 1), (50,)]
    assert set(obs[:, 0]) == {2, 3, 4, 5}
    np.testing.assert_equal([action, reward, next_obs[:, 0]], [obs[:, 0] % 2, 10 * obs[:, 0], obs[:, 0] + 1])
    assert filled(4, 2, act_dim=1).sample_batch(3)[1].shape == (3, 1)


def test_the_file_has_parls_layout_and_is_a_data_set():
    filled(4, 6).save("memory")
    file = np.load("memory.npz")
    assert (file["obs"][:, 0].tolist(), file["other"].tolist()) == ([4, 5, 2, 3], [4, 2])
    assert datasets.load("memory.npz").reward.tolist() == [20, 30, 40, 50]


@pytest.mark.parametrize(("size", "kept"), [(3, {4, 5, 9}), (4, {3, 4, 5, 9}), (8, {2, 3, 4, 5, 9})])
def test_a_loaded_memory_keeps_the_newest_and_drops_the_oldest_next(size, kept):
    filled(4, 6).save("memory.npz")
    memory = ReplayMemory(size, 1, 0)
    memory.load("memory.npz")
    memory.append([9], 0, 0, [0], False)
    assert set(memory.obs[: memory.size(), 0]) == kept


@pytest.mark.parametrize(("size", "kept"), [(2, [9, 1, 2]), (5, [0, 1, 2, 9])])
def test_appending_after_d4rl_data_corrupts_nothing(size, kept):
    rows, memory = np.arange(3.0), ReplayMemory(size, 1, 1)
    names = ("observations", "actions", "next_observations")
    memory.load_from_d4rl({"rewards": rows, "terminals": rows > 1, **dict.fromkeys(names, rows[:, None])})
    memory.append([9], [9], 9, [9], False)
    assert memory.reward[: len(memory)].tolist() == kept
    assert rows.tolist() == [0, 1, 2]


def test_a_file_that_does_not_fit_is_refused_and_nothing_is_lost():
    ReplayMemory(4, 2, 0).save("wide.npz")
    np.savez("objects.npz", **dict.fromkeys(["obs", "action", "reward", "next_obs", "terminal"], np.array([{}])))
    np.savez("other.npz", obs=np.zeros(1))
    Path("text.npz").write_text("obs")
    memory = filled(4, 3)
    faults = {
        "wide": "obs_dim",
        "objects": "never opened",
        "other": "has no action",
        "text": "damaged",
        "no": "no file",
    }
    for name, message in faults.items():
        with pytest.raises(UsageError, match=message):
            memory.load(f"{name}.npz")
    assert memory.reward.tolist() == [0, 10, 20, 0]


def test_schedulers_advance_and_then_answer():
    linear, piecewise = LinearDecayScheduler(10, 4), PiecewiseScheduler([(0, 0.1), (2, 0.2), (3, 0.3), (5, 0.4)])
    assert [linear.step(), linear.step(2), linear.step(5)] == [7.5, 2.5, 0]
    assert [piecewise.step(), piecewise.step(), piecewise.step(3)] == [0.1, 0.2, 0.4]


def test_the_logger_deletes_nothing(capsys):
    Path("logs").mkdir()
    Path("logs/model.ckpt").touch()
    for word in ("first", "second"):
        logger.set_dir("logs")
        logger.warn("the %s", word)
    assert Path("logs/model.ckpt").exists()
    assert Path("logs/log.log").read_text() == capsys.readouterr().out
    assert "@test_utils.py" in Path("logs/log.log").read_text()
    assert logger.auto_set_dir() == logger.auto_set_dir("k") != logger.auto_set_dir("d")


def test_visualdl_reads_the_summary():
    logger.set_dir("logs")
    for step, value in enumerate([1, np.array([2.0]), paddle.full([], 3.0)]):
        summary.add_scalar("won %", value, float(step))
    summary.add_histogram("weights", np.arange(9.0), 0)
    reader = LogReader(file_path=str(next(Path("logs").glob("vdlrecords.*"))))
    assert [(row.id, row.value) for row in reader.get_data("scalar", "won percent")] == [(0, 1), (1, 2), (2, 3)]
    assert sum(reader.get_data("histogram", "weights")[0].histogram.hist) == 9


def test_csv_rows_keep_their_columns_and_their_text():
    table = CSVLogger("deep/table.csv")
    table.log_dict({"loss": paddle.full([], 0.5), "note": "=1+1"})
    table.log_dict({"note": "-3", "loss": -1})
    with pytest.raises(UsageError, match="every row the keys"):
        table.log_dict({"loss": 1})
    table.close()
    assert Path("deep/table.csv").read_text() == "loss,note\n0.5,'=1+1\n-1,-3\n"
