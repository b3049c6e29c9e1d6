"""The settings that the loops themselves read."""

from dataclasses import dataclass, fields
from typing import Any, ClassVar, Literal

from parlkit.errors import require
from parlkit.training.fields import checked, redefault, setting


@dataclass(frozen=True, kw_only=True)
class RunSettings:
    """The run"""

    algorithm: ClassVar[str] = "custom"
    unit: ClassVar[str] = "steps"  # what the run counts

    env: str = setting("MountainCar-v0", "a Gymnasium id, or module:Id-v0", fixed=True)
    env_kwargs: dict[str, Any] = setting({}, "arguments for the env, as JSON or as name=value ...", fixed=True)
    preset: str = setting("auto", "auto, default, reference, or the name of an env's preset", fixed=True)
    seed: int = setting(0, "decides the weights, exploration and episodes", least=0, most=2**32 - 1, fixed=True)
    logdir: str | None = setting(None, "the run's folder; none makes a new one under runs/")
    resume: bool = setting(False, "go on from the last checkpoint in --logdir")
    engine: Literal["auto", "compiled", "eager"] = setting("auto", "auto compiles whatever it can")
    device: Literal["auto", "cpu", "gpu"] = setting("auto", "auto uses a GPU if Paddle has one")
    threads: int = setting(1, "threads for compiled networks and for Atari", least=1, most=256)
    eval_every: int = setting(5_000, "steps between evaluations; 0 for none", least=0)
    eval_episodes: int = setting(10, "episodes in each of those", least=1)
    final_episodes: int = setting(100, "fresh episodes for the final score", least=1)
    eval_max_steps: int = setting(30_000, "evaluation cuts an episode off here", least=1)
    video: Literal["none", "mp4", "gif"] = setting("none", "record the best of the final episodes in the run's folder")
    stop_value: float | None = setting(None, "end the run when an evaluation reaches this return")
    log_every: int = setting(500, "steps between rows of the logs", least=1)
    checkpoint_every: int | None = setting(None, "steps between checkpoints; none paces them by time", least=1)
    quiet: bool = setting(False, "show no progress bar")

    def __post_init__(self) -> None:
        for field in fields(self):
            object.__setattr__(self, field.name, checked(field, getattr(self, field.name)))
        require(self.logdir or not self.resume, "--resume needs the run's folder. Add --logdir.")
        require(self.eval_every or self.stop_value is None, "--stop_value needs evaluations. Set --eval_every above 0.")

    @property
    def planned_updates(self) -> int:
        raise NotImplementedError


@dataclass(frozen=True, kw_only=True)
class DataSettings(RunSettings):
    """Logged data"""

    data: tuple[str, ...] = setting((), "files of logged transitions, which an online run puts in its memory first")
    columns: dict[str, Any] = setting({}, "a table's columns, as in obs=level,flow action=valve")
    time_limit: int | None = setting(None, "its episodes were cut off at this length; 0 for never", least=0)


@dataclass(frozen=True, kw_only=True)
class OnlineSettings(DataSettings):
    """The loop"""

    steps: int = setting(100_000, "env steps in all, summed over the envs", least=1)
    max_episodes: int | None = setting(None, "end the run after this many training episodes", least=1)
    num_envs: int = setting(1, "envs that step together", least=1, most=1024, fixed=True)
    subprocesses: bool = setting(False, "give each env a process of its own")
    warmup: int = setting(1_000, "steps before the first update", least=0, fixed=True)
    update_every: int = setting(2, "steps between rounds of updates", least=1, fixed=True)
    updates_per_round: int = setting(1, "updates in each round", least=1, fixed=True)
    init_from: str | None = setting(None, "start from the weights and the scaling of this run or policy file")
    actors: int = setting(0, "Ray actors that play, each with --num_envs envs, while this learns", least=0, most=1024)
    ray_address: str | None = setting(None, "the HOST:PORT of their cluster; none starts a private Ray here")
    actor_batch: int = setting(32, "transitions that an actor sends at a time", least=1, most=4096)
    publish_every: int = setting(200, "steps of the run after which an actor gets new weights", least=1)

    def __post_init__(self) -> None:
        super().__post_init__()
        require(self.actors or not self.ray_address, "--ray_address is where actors run. Add --actors N.")

    @property
    def planned_updates(self) -> int:
        return max(0, self.steps - self.warmup) // self.update_every * self.updates_per_round


@dataclass(frozen=True, kw_only=True)
class OfflineSettings(DataSettings):
    """The loop, in which a step is an update"""

    unit: ClassVar[str] = "updates"
    reading: ClassVar = ("env_kwargs", "columns", "time_limit", "actions", "num_actions", "action_bounds")  # the data

    env: str = setting("", "a Gymnasium id, for the spaces, the time limit and evaluation; optional", fixed=True)
    data: tuple[str, ...] = setting((), "the files of logged transitions")
    eval_every: int = redefault(RunSettings, "eval_every", 2_000)
    log_every: int = redefault(RunSettings, "log_every", 200)

    updates: int = setting(20_000, "updates in all", least=1)
    actions: Literal["auto", "discrete", "continuous"] = setting("auto", "their kind, with no env", fixed=True)
    num_actions: int | None = setting(None, "they are the whole numbers from 0 to below this", least=1, fixed=True)
    action_bounds: tuple[float, ...] = setting((), "or they lie in LOW HIGH, for all or for each dimension", fixed=True)
    held_out: float | None = setting(
        None,
        "the share of episodes kept to estimate the return; none is 0.1, or 0 with --env",
        least=0,
        most=0.9,
        fixed=True,
    )
    estimate_updates: int = setting(20_000, "updates of that fitted Q evaluation; 0 skips it", least=0)

    def __post_init__(self) -> None:
        super().__post_init__()
        require(self.data, f"{self.algorithm} learns from logged data. Give --data FILE.")
        require(self.env or (self.stop_value is None and self.video == "none"), "--stop_value and --video need --env.")
        if self.held_out is None:
            object.__setattr__(self, "held_out", 0.0 if self.env else 0.1)

    @property
    def planned_updates(self) -> int:
        return self.updates
