"""The commands as functions."""

import json
from pathlib import Path

import numpy as np
import pytest

import parlkit
from parlkit import UsageError, datasets
from parlkit.recipes import DQNSettings
from parlkit.schedules import Linear

from support.runs import MUNCHAUSEN, assert_same_weights, run_cli, run_python, short_run, small

SCRIPT = """
import json, parlkit
from parlkit.schedules import Linear

class Net(parlkit.models.QModel):
    pass

def main():
    settings = json.loads({settings!r}) | {{"lr": Linear(0.01, 0, 9), "model": Net, "frame_size": 9}}
    plan = {{"seeds": [4], "grid": {{"alpha": [0.5]}}, "logdir": "sweep"}}
    for each in parlkit.sweep(Munchausen, "CartPole-v1", **plan, **settings):
        print(each.settings, list(each.scores), each.runs[0])
"""


def write_script(ending):
    recipe = Path(MUNCHAUSEN.rpartition(":")[0]).read_text()
    Path("mine.py").write_text(recipe + SCRIPT.format(settings=json.dumps(small("dqn") | {"steps": 70})) + ending)


def test_a_script_sweeps_its_own_classes_and_hears_of_settings_with_no_effect():
    write_script("if __name__ == '__main__':\n    main()\n")
    out, err = run_python("mine.py")
    assert out == "{'alpha': 0.5} [4] sweep/trial-000/seed-4\n" and err.count("--frame_size has no effect") == 1
    swept = parlkit.load(out.split()[-1], algorithm=MUNCHAUSEN, model="mine.py:Net")
    alone = short_run(algorithm="munchausen", steps=70, seed=4, alpha=0.5, lr=Linear(0.01, 0, 9), model="mine.py:Net")
    assert_same_weights(swept, alone.agent)


def test_a_script_with_no_main_guard_is_told_so():
    write_script("main()\n")
    assert 'Call it under if __name__ == "__main__"' in run_python("mine.py", status=1)[1]


def test_what_a_new_process_cannot_get_is_refused_before_any_run():
    class Local(DQNSettings):
        pass

    for algorithm, options, fault in [
        (Local, {}, "top level of a .py file"),
        ("dqn", {"env": lambda: None}, "must import your env"),
        ("dqn", {"lr": lambda count: 0.1}, "Use parlkit.schedules"),
        ("dqn", {"grid": {"lr": 0.1}}, "as a list"),
        ("dqn", {"grid": {"lr": [0.1]}, "random": {"lr": "0.1:0.2"}}, "Both --grid and --random"),
    ]:
        with pytest.raises(UsageError, match=fault):
            parlkit.sweep(algorithm, **options)
    assert not Path("runs").exists()


def test_collect_writes_what_the_command_does_from_a_run_or_an_agent(capsys):
    run = short_run(steps=60)
    assert (
        run_cli(capsys, "collect", run.path, "--out", "a", "--transitions", 40, "--epsilon", 0.5, "--seed", 2)[0] == 0
    )
    options = {"epsilon": 0.5, "seed": 2, "quiet": True}
    written = (
        parlkit.collect(run, "b", 40, **options),
        parlkit.collect(run.agent, "c", 40, env="CartPole-v1", **options),
    )
    for path in written:
        np.testing.assert_array_equal(datasets.load(path).obs, datasets.load("a").obs)
    with pytest.raises(UsageError, match="Give --env or env="):
        parlkit.collect(run.agent, "d", 40)


def test_export_takes_a_run_and_its_checkpoint():
    run = short_run(steps=100)
    assert [path.stem for path in parlkit.export(run, "policy", "paddle", checkpoint="best")] == ["policy"] * 3
    with pytest.raises(UsageError, match="this is loaded"):
        parlkit.export(run.agent, "policy.onnx", checkpoint="best")
