"""The curves outlast a locked file and a resume, and TensorBoard reads them."""

import sys
from pathlib import Path

import gymnasium
import pytest
from tensorboard.backend.event_processing import event_accumulator, plugin_event_accumulator
from visualdl import LogReader

import parlkit
from parlkit import UsageError, storage
from parlkit.training.logs.metrics import MetricsWriter, read_metrics
from parlkit.training.saving.folder import RunFolder

from support.runs import short_run

RUN = RunFolder(Path("run"))
SHORT = {"logdir": "run", "steps": 60, "log_every": 10, "eval_every": 20, "engine": "eager"}


class Spreadsheet(parlkit.Hook):
    """Holds metrics.csv over these steps, as on Windows: it can be neither appended to nor replaced."""

    def __init__(self, monkeypatch, steps):
        self.steps, self.locked = steps, 0 in steps
        opened, replace = Path.open, Path.replace
        monkeypatch.setattr(Path, "open", lambda path, mode="r", *a, **k: opened(self.free(path, mode), mode, *a, **k))
        monkeypatch.setattr(Path, "replace", lambda path, target: replace(path, self.free(target, "w")))

    def free(self, path, mode):
        if self.locked and path.name == "metrics.csv" and mode[0] != "r":
            raise PermissionError(13, "Permission denied")
        return path

    def on_step(self, run, step):
        self.locked = run.steps in self.steps


def logged_steps():
    return [row["step"] for row in read_metrics(RUN.metrics)]


def test_a_locked_table_gets_its_rows_later_in_the_run(monkeypatch, capsys):
    assert short_run(hooks=[Spreadsheet(monkeypatch, range(15, 45))], **SHORT).finished
    err = capsys.readouterr().err
    assert err.count("Can't write") == err.count("up to date again") == 1
    assert logged_steps() == list(range(10, 61, 10))


def test_a_table_that_is_locked_to_the_end_gets_its_rows_from_a_resume(monkeypatch, capsys):
    spreadsheet = Spreadsheet(monkeypatch, range(25, 65))
    short_run(hooks=[spreadsheet], **SHORT)
    assert "lacks its last 4 rows" in capsys.readouterr().err and logged_steps() == [10, 20]
    short_run(hooks=[spreadsheet], resume=True, **SHORT | {"steps": 80})  # it starts locked
    assert logged_steps() == list(range(10, 81, 10))


def test_a_table_that_is_moved_away_starts_again_with_its_header():
    writer = MetricsWriter(Path("metrics.csv"), -1)
    writer.write({"step": 1, "a": 1})
    Path("metrics.csv").unlink()
    writer.write({"step": 2, "a": 5})
    assert read_metrics(Path("metrics.csv")) == [{"step": 2, "a": 5}]


def test_tensorboard_reads_each_step_once_after_a_kill_and_a_resume():
    settings = SHORT | {"algorithm": "qrdqn", "quantiles": 5, "checkpoint_every": 30, "tensorboard": True}
    short_run(**settings)
    RUN.checkpoints()[0].unlink()  # as if it was killed after step 30's checkpoint, in the middle of a record
    (first,) = RUN.path.glob("events.out.tfevents.*")
    first.write_bytes(first.read_bytes()[:-9])
    short_run(resume=True, **settings | {"steps": 80})

    events = event_accumulator.EventAccumulator("run", {"scalars": 0, "histograms": 0}).Reload()
    rows = read_metrics(RUN.metrics)
    assert set(events.Tags()["scalars"]) == {name for row in rows for name in row} - {"step"}
    for name in events.Tags()["scalars"]:
        assert [point.step for point in events.Scalars(name)] == [row["step"] for row in rows if name in row]
        wanted = [row[name] for row in rows if name in row]
        assert [point.value for point in events.Scalars(name)] == pytest.approx(wanted, rel=1e-5)
    served = plugin_event_accumulator.EventAccumulator("run").Reload()  # what its server reads with
    assert [point.step for point in served.Tensors("train/epsilon")] == list(range(10, 81, 10))
    assert [point.step for point in served.Tensors("eval/return_distribution")] == [20, 40, 60, 80]
    histogram = events.Histograms("eval/return_distribution")[0].histogram_value
    assert histogram.num == sum(histogram.bucket) == 5 and histogram.min < histogram.sum / 5 < histogram.max


def test_a_run_from_before_the_setting_gains_tensorboard_with_its_earlier_scalars():
    short_run(**SHORT)
    config = storage.read_json(RUN.config)
    del config["settings"]["tensorboard"]
    storage.write_json(RUN.config, config)
    assert not list(RUN.path.glob("events*"))
    short_run(resume=True, tensorboard=True, **SHORT | {"steps": 80})
    points = event_accumulator.EventAccumulator("run").Reload().Scalars("train/epsilon")
    assert [point.step for point in points] == list(range(10, 81, 10))


def test_without_the_extra_tensorboard_is_refused_before_a_folder_is_made(monkeypatch):
    monkeypatch.setitem(sys.modules, "tensorboard.compat.proto.event_pb2", None)
    with pytest.raises(UsageError, match="--tensorboard needs the tensorboard extra"):
        short_run(tensorboard=True, **SHORT)
    assert not RUN.path.exists()


@pytest.mark.parametrize("key", ["T (°C)", 'load; "%", a;b;c;d;e;f;g;h;i;j;k;l;m;n;o;p;q;r', " 温度\n=$1$ "])
def test_any_key_of_info_becomes_a_curve_in_every_log(key):
    class Thermometer(gymnasium.Wrapper):
        def step(self, action):
            return *self.env.step(action)[:4], {key: 21.5}

    settings = {"wrappers": [Thermometer], "log_info": [key], "tensorboard": True, **SHORT}
    short_run(**settings | {"steps": 20})
    short_run(**settings | {"steps": 40}, resume=True)
    events = event_accumulator.EventAccumulator("run").Reload()
    for name in (" ".join(f"{phase}/info/{key}".split()) for phase in ("train", "eval")):
        assert [row[name] for row in read_metrics(RUN.metrics) if row["step"] in (20, 40)] == [21.5] * 2
        assert events.Scalars(name)[-1].value == 21.5
        assert LogReader(file_path=str(RUN.visualdl)).get_data("scalar", name.replace("%", "\uff05"))[-1].value == 21.5
