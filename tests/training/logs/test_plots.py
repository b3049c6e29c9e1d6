from pathlib import Path

import pytest
from matplotlib.figure import Figure

from parlkit import storage
from parlkit.training.logs.statistics import bootstrap_interval, interquartile_mean

from support.runs import run_cli, short_run


def test_runs_that_differ_by_seed_alone_share_a_line_and_a_band(capsys, monkeypatch):
    for seed, (lr, scores) in enumerate([(0.1, (1, 10)), (0.1, (2, 30)), (0.1, (6, 20)), (0.2, (5, 5))]):
        run = short_run(steps=5, seed=seed, lr=lr)
        (run.path / "metrics.csv").write_text("step,eval/return\n100,{}\n150,\n200,{}\n".format(*scores))
    figures, save = [], Figure.savefig
    monkeypatch.setattr(Figure, "savefig", lambda figure, *a, **k: (figures.append(figure), save(figure, *a, **k)))
    assert run_cli(capsys, "plot", "runs", "--out", "curves.png")[0] == 0
    (axes,) = figures[0].axes
    lines = {line.get_label(): line.get_xydata().tolist() for line in axes.lines}
    assert lines == {"dqn lr=0.1 (3 seeds)": [[100, 2], [200, 20]], "dqn lr=0.2 (1 seed)": [[100, 5], [200, 5]]}
    assert {tuple(point) for band in axes.collections for point in band.get_paths()[0].vertices} >= {
        (100, 6),
        (200, 10),
    }
    assert Path("curves.png").read_bytes().startswith(b"\x89PNG")
    status, _, err = run_cli(capsys, "plot", "runs", "--out", "curves.png", "--metric", "luck")
    assert status == 2 and "Choose --metric from: eval/return" in err


def test_the_interquartile_mean_ignores_the_outer_quarters():
    assert interquartile_mean([1000, 1, 2, 3, 6, -1000, 0, 7]) == 3
    assert interquartile_mean([1, 2, 9]) == 4


def test_the_interval_of_two_seeds_spans_them_and_narrows_with_more():
    assert bootstrap_interval([0, 10]) == (0, 10)
    low, high = bootstrap_interval(list(range(101)))
    assert (low, high) == pytest.approx((42.5, 57.5), abs=1.5)  # its standard error is about 3.8


def test_runs_with_the_same_seed_are_not_counted_as_seeds(capsys, monkeypatch):
    for _ in range(2):
        short_run(steps=5)
    figures = []
    monkeypatch.setattr(Figure, "savefig", lambda figure, *_, **__: figures.append(figure))
    assert run_cli(capsys, "plot", "runs", "--out", "curves.png")[0] == 0
    assert [line.get_label() for line in figures[0].axes[0].lines] == ["dqn (2 runs)"]


def test_each_metric_gets_a_panel_for_each_env(capsys, monkeypatch):
    for name, env, table in [("a", "A", "1,2,3"), ("b", "B", "1,4,5")]:
        Path("runs", name).mkdir(parents=True)
        storage.write_json(Path("runs", name, "config.json"), {"version": 1, "settings": {"env": env}})
        Path("runs", name, "metrics.csv").write_text(f"step,x,y\n{table}\n")
    figures = []
    monkeypatch.setattr(Figure, "savefig", lambda figure, *_, **__: figures.append(figure))

    def panels(*words):
        assert run_cli(capsys, "plot", "--out", "curves.png", *words)[0] == 0
        return [(axes.get_title(), axes.get_ylabel(), *axes.lines[0].get_ydata()) for axes in figures[-1].axes]

    both = [("A", "x", 2), ("A", "y", 3), ("B", "x", 4), ("B", "y", 5)]
    assert panels("runs", "--metric", "x", "y") == panels("--metric", "x", "--metric", "y", "runs") == both
    assert panels("--metric", "y", "runs/a", "runs/b") == both[1::2]
    assert "logged no z" in run_cli(capsys, "plot", "runs", "--out", "curves.png", "--metric", "x", "z")[2]
    assert run_cli(capsys, "plot", "--out", "curves.png", "--metric", "x", "nowhere")[0] == 2
