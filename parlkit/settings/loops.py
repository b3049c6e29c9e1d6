"""The settings that the loops themselves read."""

from typing import Any, ClassVar, Literal

from parlkit.errors import require
from parlkit.limits import Limit, limits_of
from parlkit.schedules import Constant, OverTheRun, Schedule
from parlkit.settings.base import Settings, note_built_in
from parlkit.settings.fields import Needs, setting

GAMMA = 0.99  # the default discount of every recipe
SETS = ("entities", "pick_from", "max_entities", "max_edges")  # settings that are options of the spaces too
_ENV = Needs("without --env", lambda run: run.source)
_EVALUATIONS = Needs("with --eval_every 0", lambda run: run.settings.eval_every)
_DATA = Needs("without --data", lambda run: run.settings.data)
_ACTORS = Needs("without --actors", lambda run: run.settings.actors)
_THREADS = Needs(
    "on the eager engine's networks", lambda run: run.settings.engine != "eager" or (run.source and run.source.is_atari)
)
_SINGLE_ENVS = Needs("on a vector env from your factory", lambda run: not run.source.is_vector)
_NOT_ATARI = Needs("on Atari, whose games run in --threads threads", lambda run: not run.source.is_atari)
_PACED = Needs("in a loop that never calls run.updates_due()", lambda run: getattr(run, "_paced", True))
_NEW_RUN = Needs("on a run that resumes from a checkpoint", lambda run: not run.resumed)


class RunSettings(Settings):
    """The run, its evaluations and its logs."""

    algorithm: ClassVar[str] = "custom"
    unit: ClassVar[str] = "steps"  # what the run counts

    env: str = setting(
        "MountainCar-v0", "a Gymnasium id; or for your own env, module:function or module:Id-v0", fixed=True, code=True
    )
    env_kwargs: dict[str, Any] = setting({}, "arguments for the env, as JSON or as name=value ...", fixed=True)
    preset: str = setting("auto", "a set of hyperparameters: auto, default, reference, or an env's id", fixed=True)
    config: str | None = setting(None, "a TOML or YAML file of settings, or a run's config.json; flags override it")
    trust_config: bool = setting(False, "import the code that --config names, such as a Model", rare=True)
    seed: int = setting(0, "the random seed of the weights, exploration and episodes", ge=0, le=2**32 - 1, fixed=True)
    logdir: str | None = setting(None, "the run's folder; none makes a new one under runs/")
    resume: bool = setting(False, "go on from the last checkpoint in --logdir")
    engine: Literal["auto", "compiled", "eager"] = setting("auto", "how networks run; auto compiles whatever it can")
    device: Literal["auto", "cpu", "gpu"] = setting("auto", "where networks run; auto uses a GPU if Paddle has one")
    threads: int = setting(1, "CPU threads for compiled networks and for Atari", ge=1, le=256, needs=_THREADS)
    eval_every: int = setting(5_000, "steps between periodic evaluations; 0 for none", ge=0, needs=_ENV)
    eval_episodes: int = setting(10, "episodes in each periodic evaluation", ge=1, needs=(_ENV, _EVALUATIONS))
    final_episodes: int = setting(100, "fresh episodes for the final score", ge=1, needs=_ENV)
    eval_max_steps: int = setting(
        30_000, "steps after which an evaluation episode is cut off", ge=1, needs=_ENV, rare=True
    )
    video: Literal["none", "mp4", "gif"] = setting("none", "record the best of the final episodes in the run's folder")
    stop_value: float | None = setting(None, "end the run when an evaluation reaches this mean return")
    limit: dict[str, Any] = setting(
        {}, "KEY=X ...: the mean over steps of info[KEY], or of a log's column, must be at most X", fixed=True
    )
    episode_limit: dict[str, Any] = setting({}, "KEY=X ...: the same for its sum over an episode", fixed=True)
    budget: int | None = setting(None, "env steps in all, evaluations included", ge=2, needs=_ENV)
    log_every: int = setting(500, "steps between rows of the logs", ge=1)
    log_info: tuple[str, ...] = setting(
        (), "keys of the env's info to draw as curves, in training and evaluation", needs=_ENV
    )
    hooks: tuple[str, ...] = setting((), "your own Hooks, as module:Class or file.py:Class", code=True)
    checkpoint_every: int | None = setting(None, "steps between checkpoints; none paces them by time", ge=1, rare=True)
    quiet: bool = setting(False, "show no progress bar, and don't list the preset's values")
    tensorboard: bool = setting(False, "write the curves as TensorBoard's event files too")

    def _check(self) -> None:
        super()._check()
        require(self.logdir or not self.resume, "--resume needs the run's folder. Add --logdir.")
        require(self.eval_every or self.stop_value is None, "--stop_value needs evaluations. Set --eval_every above 0.")
        require(not self.budget or self.video == "none", "A video would take steps past --budget. Leave one out.")
        self._limits  # noqa: B018  (it checks them)

    def _opponent(self) -> object:
        """What `--opponent` names, if the recipe has that setting."""
        return None

    @property
    def _limits(self) -> list[Limit]:
        return limits_of(self.limit, self.episode_limit)

    @property
    def _cost_keys(self) -> list[str]:
        return list(dict.fromkeys(limit.key for limit in self._limits))

    @property
    def planned_updates(self) -> int:
        """The gradient updates that the whole run is expected to take. In a run, schedules follow its progress."""
        raise NotImplementedError

    def _over_the_run(self, kind: str, start: float, end: float, delay: int = 1) -> Schedule:
        """From `start` to `end`, for something that is expected to be updated once in `delay` updates."""
        if kind == "constant":
            return Constant(start)
        self._schedules.append(OverTheRun(kind, start, end, self.planned_updates // delay))
        return self._schedules[-1]


class DataSettings(RunSettings):
    """Logged data."""

    parsing: ClassVar = ("columns", "time_limit", "action_names", "encoding", "decimal", "assume")  # of the data

    data: tuple[str, ...] = setting((), "files of logged transitions to put in the memory first", needs=_NEW_RUN)
    columns: dict[str, Any] = setting(
        {}, "the columns or arrays to read, as in obs=level,flow action=valve", needs=_DATA, rare=True
    )
    time_limit: int | None = setting(
        None, "the length at which the data's episodes were cut off; 0 for never", ge=0, needs=_DATA, rare=True
    )
    action_names: tuple[str, ...] = setting(
        (), "for actions that are logged as words: those, in the order of the actions' numbers", needs=_DATA, rare=True
    )
    encoding: str | None = setting(
        None, "the encoding of text files, such as gbk; none detects it", needs=_DATA, rare=True
    )
    decimal: Literal[".", ","] | None = setting(
        None, "the decimal mark of text tables; none is the one that their cells show", needs=_DATA, rare=True
    )
    assume: dict[str, Any] = setting(
        {},
        "what a log leaves open, as NAME=true or false: joined, newest_first, late_rewards, sticky_terminals",
        needs=_DATA,
        rare=True,
    )


class OnlineSettings(DataSettings):
    """The online loop."""

    steps: int = setting(100_000, "env steps to train for, summed over the envs", ge=1)
    max_episodes: int | None = setting(None, "end the run after this many training episodes", ge=1)
    num_envs: int = setting(1, "envs that step together", ge=1, le=1024, fixed=True, needs=_SINGLE_ENVS)
    subprocesses: bool = setting(False, "give each env a process of its own", needs=(_SINGLE_ENVS, _NOT_ATARI))
    warmup: int = setting(1_000, "env steps before the first update", ge=0, fixed=True)
    update_every: int = setting(2, "env steps between updates (the training frequency)", ge=1, fixed=True, needs=_PACED)
    updates_per_round: int = setting(
        1, "gradient steps for every --update_every env steps", ge=1, fixed=True, needs=_PACED
    )
    init_from: str | None = setting(
        None, "start from the weights and the normaliser of this run or policy file", needs=_NEW_RUN
    )
    actors: int = setting(0, "Ray actors that collect experience, each in --num_envs envs", ge=0, le=1024)
    ray_address: str | None = setting(
        None, "the HOST:PORT of the actors' Ray cluster; none starts a private Ray", rare=True
    )
    actor_batch: int = setting(32, "transitions that an actor sends at a time", ge=1, le=4096, needs=_ACTORS, rare=True)
    publish_every: int = setting(200, "env steps after which an actor gets new weights", ge=1, needs=_ACTORS, rare=True)

    def _check(self) -> None:
        super()._check()
        require(self.actors or not self.ray_address, "--ray_address is where actors run. Add --actors N.")
        require(not (self.budget and self.actors), "Actors step ahead, past any --budget. Use --num_envs instead.")
        require(
            not self.budget or self.steps + self.num_envs <= self.budget,
            f"--steps {self.steps:,} leaves nothing of --budget for evaluation. Lower it, or leave it out.",
        )

    def _controller(self) -> object:
        """What `--controller` names, if the recipe has that setting."""
        return None

    @property
    def planned_updates(self) -> int:
        return max(0, self.steps - self.warmup) // self.update_every * self.updates_per_round


class OfflineSettings(DataSettings):
    """The offline loop, in which a step is a gradient update."""

    unit: ClassVar[str] = "updates"
    reading: ClassVar = ("env_kwargs", *DataSettings.parsing, "actions", "num_actions", "action_bounds")

    env: str = setting("", "a Gymnasium id, for the spaces, the time limit and evaluation", fixed=True, code=True)
    data: tuple[str, ...] = setting((), "the files of logged transitions to learn from")
    eval_every: int = 2_000
    log_every: int = 200

    updates: int = setting(20_000, "gradient updates to train for", ge=1)
    actions: Literal["auto", "discrete", "continuous"] = setting(
        "auto", "the kind of the data's actions, if there is no --env", fixed=True
    )
    num_actions: int | None = setting(None, "the number of discrete actions, if there is no --env", ge=1, fixed=True)
    action_bounds: tuple[float, ...] = setting(
        (), "LOW HIGH of continuous actions, for all or for each dimension, if there is no --env", fixed=True
    )
    held_out: float | None = setting(
        None,
        "the fraction of episodes kept aside to estimate the return; none is 0.1, or 0 with --env",
        ge=0,
        le=0.9,
        fixed=True,
    )
    estimate_updates: int = setting(
        20_000,
        "updates of the fitted Q evaluation on the held-out episodes; 0 skips it",
        ge=0,
        needs=Needs("with no episodes held out (--held_out)", lambda run: run.settings.held_out),
    )
    estimate_gamma: float | None = setting(
        None,
        "the discount of the estimated return; none is --gamma",
        ge=0,
        le=1,
        needs=Needs("with no estimate", lambda run: run.settings.held_out and run.settings.estimate_updates),
    )

    def _check(self) -> None:
        super()._check()
        require(self.data, f"{self.algorithm} learns from logged data. Give --data FILE.")
        require(self.env or (self.stop_value is None and self.video == "none"), "--stop_value and --video need --env.")
        if self.held_out is None:
            object.__setattr__(self, "held_out", 0.0 if self.env else 0.1)

    @property
    def planned_updates(self) -> int:
        return self.updates


note_built_in(OnlineSettings)
note_built_in(OfflineSettings)
