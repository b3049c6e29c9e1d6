"""Runs the `reference` presets, which hold published settings, and writes the tables in docs/results/.

    python benchmarks learning.references dqn      # on MountainCar
    python benchmarks learning.references ddpg     # on FetchReach and FetchPush
    python benchmarks learning.references rates    # the start of each preset that is meant for a GPU

It resumes if run again.
"""

import json
from pathlib import Path

from processes import parlkit_command
from report import ROOT, publish

from learning.offline import PONG, collected
from learning.presets import options, run_suite
from learning.suites import UNSEEN, Suite, Task
from parlkit.recipes.registry import BUILT_IN
from parlkit.training.logs.metrics import read_metrics


def reference(algorithm: str, env: str, seeds: int, published: str, *flags: str) -> Task:
    facts = {"The source's": published}
    return Task(
        algorithm, env, (), UNSEEN[:seeds], flags=["--preset=reference", *flags], variant="reference", facts=facts
    )


SUITES = {
    "dqn": Suite("eval/return", [reference("dqn", "MountainCar-v0", 3, "-116 to -127")]),
    "ddpg": Suite(
        "eval/success_rate",
        [
            reference("ddpg", "FetchReach-v4", 1, "1.0 at 2,500", "--steps=25000", "--eval_every=2500", "--video=none"),
            reference("ddpg", "FetchPush-v4", 1, "0.9 at 350,000, 0.98 at 600,000", "--steps=600000", "--video=none"),
        ],
    ),
}


def rate(out: Path, algorithm: str, env: str, unit: str, count: int, *flags: object) -> list[object]:
    """From the last three quarters of a short run, which leaves out compiling."""
    run = out / f"rate-{algorithm}-{env}"
    given = ["--env", env, "--preset=reference", *flags]
    short = [f"--{unit}={count}", f"--log_every={count // 4}", "--eval_every=0", "--final_episodes=1"]
    parlkit_command("train", algorithm, *given, *short, "--logdir", run, "--resume")
    first, *_, last = read_metrics(run / "metrics.csv")
    per_second = (last["step"] - first["step"]) / (last["time/seconds"] - first["time/seconds"])
    whole = BUILT_IN[algorithm].presets[json.loads((run / "config.json").read_text())["settings"]["preset"]][unit]
    return [algorithm, env, f"{per_second:.3g} {unit}", f"{whole:,}", f"{whole / per_second / 3600:.0f}"]


def rates(out: Path) -> None:
    cheetah = out / "untrained-cheetah"
    parlkit_command(
        "train", "sac", "--env=HalfCheetah-v5", "--steps=10", "--final_episodes=1", "--logdir", cheetah, "--resume"
    )
    frames = collected(ROOT / "examples/qrdqn/pong.safetensors", out / "some-pong.hdf5", 2_000, 0.2)
    vectors = collected(cheetah, out / "some-cheetah.hdf5", 2_000, 1)
    rows = [
        rate(out, "qrdqn", PONG, "steps", 1_600, "--stop_value=none"),
        rate(out, "cql", PONG, "updates", 160, "--data", frames, "--estimate_updates=0"),
        rate(out, "cql", "HalfCheetah-v5", "updates", 400, "--data", vectors, "--estimate_updates=0"),
    ]
    publish("rates", ["Algorithm", "Env", "A second", "The preset's length", "Hours"], rows)


if __name__ == "__main__":
    arguments = options(__doc__, [*SUITES, "rates"]).parse_args()
    if arguments.suite == "rates":
        rates(arguments.out)
    else:
        suite, arguments.suite = SUITES[arguments.suite], f"reference_{arguments.suite}"
        run_suite(suite, arguments)
