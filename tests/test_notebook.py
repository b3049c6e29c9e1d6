"""What a notebook needs, and the example notebook itself."""

import nbclient
import nbformat
import numpy as np
import pandas as pd
import pytest

import parlkit
from parlkit import UsageError, datasets

from support.envs import Throttle
from support.runs import ROOT, assert_same_weights, run_cli, short_run


def frame(rows=120):
    rng = np.random.default_rng(0)
    columns = {"episode": np.arange(rows) // 20, "obs": rng.normal(size=rows), "reward": rng.normal(size=rows)}
    return pd.DataFrame(columns | {"action": rng.choice(["heat", "rest"], rows)})


def offline(data, **more):
    return parlkit.train("iql", data=data, updates=20, hidden=(8,), estimate_updates=0, quiet=True, **more)


def test_a_dataframe_and_a_dataset_train_as_their_file_does():
    frame().to_csv("log.csv", index=False)
    as_kept = frame().astype({"action": "category"}).set_index("episode")
    for data in frame(), as_kept, datasets.load("log.csv"), [frame()[:60], frame()[60:]]:
        assert_same_weights(offline("log.csv").agent, offline(data).agent)


def test_an_online_run_starts_from_a_dataset_and_goes_on():
    data = datasets.load(parlkit.collect(lambda obs: [0.1], "log.hdf5", 50, env=Throttle))
    runs = [short_run(Throttle, "td3", data=each, steps=60) for each in (data, "log.hdf5")]
    assert_same_weights(*(parlkit.train(run, steps=80).agent for run in runs))


@pytest.mark.parametrize(
    ("attempt", "fault"),
    [
        (lambda: offline(np.zeros((9, 3))), "a path, a DataFrame or a Dataset, not a ndarray"),
        (lambda: offline(frame().assign(obs=np.inf)), "the DataFrame"),
        (lambda: offline(datasets.load(frame()), time_limit=5), "has been read already"),
        (lambda: offline(datasets.load(frame()), env="Pendulum-v1"), "this env has"),
        (lambda: parlkit.train("iql", logdir=offline(frame()).path, resume=True), "Give it again as data="),
        (lambda: parlkit.sweep("iql", data=frame()), "Save the data as a file"),
    ],
)
def test_a_mistake_with_data_in_memory_is_explained(attempt, fault):
    with pytest.raises(UsageError, match=fault):
        attempt()


def test_a_run_goes_on_with_its_code_its_data_and_its_quiet(capsys):
    run = parlkit.train(short_run(Throttle, "td3", steps=100, lr=lambda update: 1e-3), steps=200)
    assert run.resumed and run.steps == 200 and "steps/s" not in capsys.readouterr().err
    assert parlkit.train(offline(frame()), updates=30).steps == 30


def test_a_run_has_its_curves_a_repr_and_the_means_of_its_infos(capsys):
    run = short_run("support.envs:Throttle", "td3", log_info=["position"], logdir="run")
    assert run.metrics["eval/return"].dropna().index.tolist() == [100, 200, 300]
    assert repr(run).startswith("<Run: Final return") and repr(run).endswith("Run: run>")
    assert run.result["info"] == {"position": pytest.approx(run.result["return_mean"] / 10)}
    assert "position per step" in run_cli(capsys, "eval", "run", "--env", "support.envs:Throttle")[1]


def test_a_plot_names_its_lines_by_the_fewest_settings_or_by_labels():
    runs = [short_run(steps=100, lr=lr, tau=tau, seed=seed) for lr, tau, seed in [(1, 1, 0), (1, 1, 1), (0.5, 0.5, 0)]]
    for labels, shown in [
        ((), ["dqn lr=1.0 (2 seeds)", "dqn lr=0.5 (1 seed)"]),
        (["a", "b", "b"], ["a (1 seed)", "b (2 seeds)"]),
    ]:
        figure = parlkit.plot(runs, labels=labels)
        assert [text.get_text().replace("tau", "lr") for text in figure.axes[0].get_legend().texts] == shown
    assert figure._repr_png_().startswith(b"\x89PNG")
    with pytest.raises(UsageError, match="3 folders and 1 labels"):
        parlkit.plot(runs, labels="a")


def test_the_example_notebook_runs_and_shows_its_plot(tmp_path):
    notebook = nbformat.read(ROOT / "examples/notebook.ipynb", as_version=4)
    client = nbclient.NotebookClient(notebook, timeout=200, resources={"metadata": {"path": tmp_path}})
    client.km = client.create_kernel_manager()
    client.km.transport, client.km.ip = "ipc", str(tmp_path / "kernel")  # so that no port is opened
    outputs = [output for cell in client.execute().cells for output in cell.get("outputs", ())]
    assert any("image/png" in output.get("data", ()) for output in outputs)
    assert not any("warning" in output.get("text", "") for output in outputs)
