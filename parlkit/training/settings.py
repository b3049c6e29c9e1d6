"""The settings that the loop itself reads."""

from dataclasses import dataclass, fields
from typing import Any, ClassVar, Literal

from parlkit.errors import require
from parlkit.training.fields import checked, setting


@dataclass(frozen=True, kw_only=True)
class RunSettings:
    """The run"""

    algorithm: ClassVar[str] = "custom"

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


@dataclass(frozen=True, kw_only=True)
class OnlineSettings(RunSettings):
    """The loop"""

    steps: int = setting(100_000, "env steps in all, summed over the envs", least=1)
    max_episodes: int | None = setting(None, "end the run after this many training episodes", least=1)
    num_envs: int = setting(1, "envs that step together", least=1, most=1024, fixed=True)
    subprocesses: bool = setting(False, "give each env a process of its own")
    warmup: int = setting(1_000, "steps before the first update", least=0, fixed=True)
    update_every: int = setting(2, "steps between rounds of updates", least=1, fixed=True)
    updates_per_round: int = setting(1, "updates in each round", least=1, fixed=True)

    @property
    def planned_updates(self) -> int:
        return max(0, self.steps - self.warmup) // self.update_every * self.updates_per_round
