"""What learning/presets.py runs, and the targets that it checks.

No seed here was used in tuning. docs/results.md lists those.
"""

from collections.abc import Callable, Sequence
from statistics import fmean, median
from typing import Any, NamedTuple

from report import ROOT

UNSEEN = range(20, 25)
_LATER = range(25, 30)  # for the tasks on which seeds 20 to 24 led to a change of the defaults
# Settings that learn Pendulum quickly, for the benchmarks that need a policy and measure something else.
SMALL_PENDULUM = ["--hidden", "64", "64", "--lr=3e-3", "--gamma=0.98", "--tau=0.01", "--eval_every=2000"]
SMALL_PENDULUM += ["--normalize_values=false", "--warmup_hold=1", "--bins=0"]


def second_worst(scores: Sequence[float]) -> float:
    return sorted(scores)[1]


class Target(NamedTuple):
    summary: Callable[[Sequence[float]], float]
    least: float

    def __str__(self) -> str:
        name = {min: "every seed", second_worst: "all seeds but one", fmean: "mean", median: "median"}[self.summary]
        return f"{name} {self.least:g}"


class Task(NamedTuple):
    """A score is the success rate if the env reports one, else the mean return."""

    algorithm: str
    env: str
    targets: Sequence[Target] = ()
    seeds: range = range(5)
    episodes: int = 100
    flags: Sequence[str] = ()
    gap: float | None = None  # judge exactly instead: the most by which any seed may fall short of the optimum
    milestone: float | None = None  # a training return whose time is worth reporting
    variant: str = ""  # what the flags are for, in the tables and the folder's name
    beats_next: bool = False  # its worst seed must beat the best of the next task
    facts: dict[str, str] = {}  # more columns for its row  # noqa: RUF012
    subgoals: str | None = None  # their name, if `load` must be given them again
    last_steps: int | None = None  # also report the training return over so many steps at the end

    @property
    def label(self) -> str:
        return ", ".join(filter(None, [self.algorithm, self.variant]))


class Suite(NamedTuple):
    curve: str | None  # the one to draw
    tasks: list[Task]


def by_default(algorithm: str, env: str, steps: int, *targets: Target, flags: Sequence[str] = (), **more: Any) -> Task:
    """A task with no preset."""
    return Task(
        algorithm, env, targets, flags=["--preset=default", f"--steps={steps}", *flags], **{"seeds": UNSEEN, **more}
    )


def _classic(algorithm: str) -> list[Task]:
    return [
        by_default(algorithm, "CartPole-v1", 50_000, Target(min, 475)),
        by_default(algorithm, "Acrobot-v1", 100_000, Target(min, -100), Target(median, -85), seeds=_LATER),
        by_default(algorithm, "MountainCar-v0", 100_000, Target(min, -115), seeds=_LATER),
    ]


_JUDGED_ONCE = ["--eval_every=0", "--final_episodes=1"]  # the benchmark plays episodes of its own


def _atari(algorithm: str, env: str, least: float, *flags: str, seeds: range = UNSEEN[:1], **more: Any) -> Task:
    return Task(algorithm, env, [Target(min, least)], seeds, 30, [*_JUDGED_ONCE, *flags], last_steps=250_000, **more)


def _wide_sac(precision: str) -> Task:
    flags = ["--steps=30000", "--hidden", "256", "256", *_JUDGED_ONCE]
    return Task("sac", "HalfCheetah-v5", (), UNSEEN[:2], 10, [*flags, f"--precision={precision}"], variant=precision)


# Training returns after 2M steps with sticky actions, from the result files of Dopamine (Castro et al., 2018).
_RAINBOW_AND_IQN = {"Qbert": (4_047, 4_058), "Pong": (10.7, 12.8), "Breakout": (32, 72)}


def _sticky(game: str, steps: int) -> Task:
    rainbow, iqn = _RAINBOW_AND_IQN[game]
    return _atari(
        "dqn", f"ALE/{game}-v5", rainbow, f"--steps={steps}", facts={"Rainbow": f"{rainbow:,}", "IQN": f"{iqn:,}"}
    )


_ROBOTS = {"Hopper-v5": 2_400, "Walker2d-v5": 2_400, "Ant-v5": 300, "HalfCheetah-v5": 5_000}  # the least median
_PIXELS = "examples.hdqn.montezuma_pixels"
_ACTORS: dict[str, Any] = {"flags": ["--actors=2"], "variant": "2 actors"}
WITHOUT_NORMALIZED_VALUES = {"dqn": ["--normalize_values=false", "--no_dueling"]}
WITHOUT_NORMALIZED_VALUES["sac"] = ["--normalize_values=false", "--warmup_hold=1", "--bins=0"]
_FLAT = ["--preset=default", "--steps=30000", "--epsilon_steps=20000", "--eval_every=3000", "--eval_episodes=20"]
_KEY_DOOR = [f"--config={ROOT}/examples/hdqn/key_door.toml"]
_CHEETAH = [f"--config={ROOT}/examples/sac/cheetah.toml"]


def _with_and_without_memory(algorithm: str, env: str, steps: int, *least: float) -> list[Task]:
    flags, task = (
        [f"--eval_every={steps // 10}", "--eval_episodes=3", "--final_episodes=1"],
        (algorithm, f"tasks.hidden_state:{env}", steps),
    )
    flags += ["--bins=0"] * (algorithm == "sac")  # as the recurrent preset has it
    return [
        by_default(
            *task,
            *(Target(median, x) for x in least),
            flags=[*flags, "--recurrent=gru"],
            seeds=UNSEEN[:3],
            variant="gru",
        ),
        by_default(*task, flags=flags, seeds=UNSEEN[:3], variant="feedforward"),
    ]


def _by_goal_preset(env: str, steps: int) -> list[Task]:
    flags = ["--preset=goal", f"--steps={steps}", *_JUDGED_ONCE]
    return [Task(algorithm, env, (), UNSEEN[:1], 100, flags) for algorithm in ("ddpg", "sac")]


def _sac(env: str, steps: int, least: float, seeds: range = _LATER[:3]) -> Task:
    return by_default("sac", env, steps, Target(median, least), flags=_JUDGED_ONCE, seeds=seeds, episodes=20)


def _scalar_sac(env: str, steps: int) -> Task:
    flags = [*_JUDGED_ONCE, "--bins=0"]
    return by_default("sac", env, steps, flags=flags, seeds=UNSEEN[:1], episodes=20, variant="scalar critics")


def _with_and_without(algorithm: str, env: str, steps: int, flag: str) -> list[Task]:
    """The defaults, and then one change of them."""
    flags, label = ["--preset=default", f"--steps={steps}", *_JUDGED_ONCE], f"`{flag.replace('=', ' ')}`"
    return [
        Task(algorithm, env, (), UNSEEN[:3], 20, flags, variant="defaults"),
        Task(algorithm, env, (), UNSEEN[:3], 20, [*flags, flag], variant=label),
    ]


def _montezuma(module: str, kind: str, *rest: Any, **more: Any) -> Task:
    flags = [f"--config=examples/hdqn/{module}.toml"]
    return Task("hdqn", f"examples.hdqn.{module}:Montezuma{kind}-v0", *rest, flags=flags, **more)


def _fetch(env: str, *targets: Target, seeds: range = range(27, 30)) -> Suite:
    return Suite("eval/success_rate", [Task("ddpg", env, targets, seeds)])


SUITES = {
    "dqn": Suite(
        "eval/return",
        [
            Task("dqn", "MountainCar-v0", [Target(min, -110), Target(fmean, -103)], range(10, 20), variant="preset"),
            *_classic("dqn"),
            by_default("dqn", "LunarLander-v3", 300_000, Target(median, 200)),
        ],
    ),
    "qrdqn": Suite(
        "eval/return",
        [
            Task("qrdqn", "MountainCar-v0", [Target(median, -110)], variant="preset"),
            *_classic("qrdqn"),
        ],
    ),
    "tabular": Suite(
        None,
        [
            Task("dqn", "Taxi-v4", seeds=range(3), gap=0.25),
            Task("dqn", "Blackjack-v1", seeds=range(3), gap=0.015),
            Task("dqn", "FrozenLake-v1", seeds=range(3), gap=0.05),
        ],
    ),
    "pong": Suite("train/return", [_atari("qrdqn", "PongNoFrameskip-v4", 20, seeds=UNSEEN[:2], milestone=18)]),
    "breakout": Suite("train/return", [_atari("dqn", "BreakoutNoFrameskip-v4", 150, "--steps=3000000")]),
    "sticky": Suite(
        "train/return", [_sticky("Qbert", 2_000_000), _sticky("Pong", 1_000_000), _sticky("Breakout", 1_000_000)]
    ),
    "precision": Suite(None, [_wide_sac("float32"), _wide_sac("bfloat16")]),
    "continuous": Suite(
        "train/return",
        [
            *(
                by_default(name, "Pendulum-v1", 15_000, Target(min, -165), Target(median, -160), episodes=300)
                for name in ("ddpg", "td3", "sac")
            ),
            by_default("ddpg", "MountainCarContinuous-v0", 20_000, Target(median, 90)),
        ],
    ),
    "few_steps": Suite(None, [_sac(env, 50_000, least, range(31, 34)) for env, least in _ROBOTS.items()]),
    "few_steps_scalar": Suite(None, [_scalar_sac(env, 50_000) for env in _ROBOTS]),
    "few_steps_held_out": Suite(
        None,
        [
            _sac("shimmy:dm_control/cartpole-swingup-v0", 50_000, 700),
            _sac("shimmy:dm_control/ball_in_cup-catch-v0", 50_000, 780, range(28, 31)),
            _sac("InvertedPendulum-v5", 20_000, 760),
        ],
    ),
    "deterministic": Suite(
        None,
        [
            task
            for env in ("HalfCheetah-v5", "Walker2d-v5")
            for algorithm in ("ddpg", "td3")
            for task in _with_and_without(algorithm, env, 25_000, "--bins=0")
        ],
    ),
    "costly": Suite(
        None,
        [
            *_with_and_without("sac", "LunarLanderContinuous-v3", 8_000, "--updates_per_round=4"),
            *_with_and_without("sac", "Reacher-v5", 5_000, "--updates_per_round=4"),
            *_with_and_without("sac", "Walker2d-v5", 10_000, "--updates_per_round=4"),
        ],
    ),
    "ppo": Suite(
        "eval/return",
        [
            by_default("ppo", "CartPole-v1", 100_000, Target(min, 475)),
            by_default("a2c", "CartPole-v1", 200_000, Target(median, 475)),
            by_default("ppo", "Acrobot-v1", 100_000, Target(min, -100)),
            by_default("ppo", "Pendulum-v1", 200_000, Target(min, -200)),
        ],
    ),
    "recurrent": Suite(
        "eval/return",
        [
            *_with_and_without_memory("dqn", "cartpole", 50_000, 475),
            *_with_and_without_memory("ppo", "cartpole", 100_000, 475),
            *_with_and_without_memory("sac", "pendulum", 25_000, -220),
            *_with_and_without_memory("ppo", "pendulum", 150_000, -220),
            *_with_and_without_memory("dqn", "Cue", 10_000, 0.95),
            *_with_and_without_memory("ppo", "Cue", 20_000, 0.95),
            *_with_and_without_memory("dqn", "long_cue", 30_000),
            *_with_and_without_memory("ppo", "repeat_previous", 150_000, 0.9),
        ],
    ),
    "ppo_long": Suite(
        "train/return",
        [
            Task("ppo", env, [Target(median, least)], UNSEEN[:3], episodes, [*_JUDGED_ONCE, flag])
            for env, least, episodes, flag in [
                ("HalfCheetah-v5", 3_000, 20, "--preset=mujoco"),
                ("Walker2d-v5", 2_500, 20, "--preset=mujoco"),
                ("Hopper-v5", 2_400, 20, "--preset=mujoco"),
                ("LunarLander-v3", 240, 100, f"--config={ROOT}/examples/ppo/lunar_lander.toml"),
            ]
        ],
    ),
    "goals": Suite(
        "eval/success_rate",
        [
            Task("dqn", "parlkit/BitFlip-v0", [Target(min, 0.95)], UNSEEN[:3], 200),
            Task("dqn", "parlkit/BitFlip-v0", (), UNSEEN[:3], 200, ["--her=off"], variant="no hindsight"),
        ],
    ),
    "goal_preset": Suite(
        None,
        [
            *(Task(algorithm, "FetchReach-v4", [Target(min, 0.98)], UNSEEN[:3]) for algorithm in ("ddpg", "sac")),
            *_by_goal_preset("PointMaze_UMaze-v3", 40_000),
            *_by_goal_preset("highway_env:parking-v0", 20_000),
        ],
    ),
    "chain": Suite(
        None,
        [
            Task("hdqn", "parlkit/StochasticChain-v0", [Target(second_worst, 0.195)], range(20, 30), 20_000),
            Task("hdqn", "parlkit/StochasticChain20-v0", [Target(median, 0.17)], UNSEEN, 20_000),
        ],
    ),
    "keydoor": Suite(
        "eval/success_rate",
        [
            Task("hdqn", "parlkit/KeyDoor-v0", [Target(min, 0.95)], UNSEEN, flags=_KEY_DOOR, variant="tuned"),
            Task("hdqn", "parlkit/KeyDoor-v0", (), UNSEEN),
            Task("dqn", "parlkit/KeyDoor-v0", (), UNSEEN, flags=[*_FLAT, "--no_search"], variant="plain epsilon"),
            Task(
                "dqn", "parlkit/KeyDoor-v0", (), UNSEEN, flags=[*_FLAT, "--hold_exponent=1.5"], variant="held actions"
            ),
        ],
    ),
    "actors": Suite(
        None,
        [
            by_default("dqn", "CartPole-v1", 50_000, Target(median, 475), Target(min, 400), **_ACTORS),
        ],
    ),
    "push": _fetch("FetchPush-v4", Target(median, 0.95), Target(min, 0.9)),
    "push_by_sac": Suite(None, _by_goal_preset("FetchPush-v4", 150_000)[1:]),
    "pick": _fetch("FetchPickAndPlace-v4", Target(median, 0.95), Target(min, 0.9)),
    "slide": _fetch("FetchSlide-v4", Target(median, 0.65), seeds=range(30, 33)),
    "cheetah": Suite("eval/return", [Task("sac", "HalfCheetah-v5", [Target(min, 5_000)], UNSEEN[:3], 20, _CHEETAH)]),
    "montezuma": Suite("eval/return", [_montezuma("montezuma", "Room", [Target(min, 400)], UNSEEN[:3])]),
    "montezuma_pixels": Suite(
        "train/return", [_montezuma("montezuma_pixels", "Pixels", (), UNSEEN[:1], 30, subgoals=f"{_PIXELS}:SUBGOALS")]
    ),
}
