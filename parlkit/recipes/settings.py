"""The settings of the online algorithms, and those that all share. The defaults here serve an env with no preset."""

from dataclasses import dataclass
from typing import ClassVar, Literal

from parlkit.errors import require
from parlkit.training.fields import redefault, setting
from parlkit.training.settings import OnlineSettings, RunSettings

Activation = Literal["relu", "tanh", "elu", "silu", "gelu"]


@dataclass(frozen=True, kw_only=True)
class NetworkSettings(RunSettings):
    """The network and the optimiser"""

    model: str | None = setting(None, "your own Model, as module:Class or file.py:Class", fixed=True)
    hidden: tuple[int, ...] = setting((64, 64), "widths of the dense layers", least=1, most=16_384, fixed=True)
    activation: tuple[Activation, ...] = setting(("relu",), "one for all those layers, or one for each", fixed=True)
    conv: Literal["auto", "nature", "wide", "small", "board"] = setting(
        "auto", "the convolutions for an image; auto goes by its size", fixed=True
    )
    normalize: Literal["auto", "none", "bounds", "running"] = setting(
        "auto", "how observations are scaled; auto is bounds for an image, else running", fixed=True
    )
    obs_clip: float = setting(10.0, "running scaling clips to this many deviations", above=0, fixed=True)
    obs_raw_clip: float | None = setting(None, "having first clipped the raw numbers to this size", above=0, fixed=True)
    obs_least_std: float = setting(0.0, "and takes a smaller deviation as this", least=0, fixed=True)
    gamma: float = setting(0.99, "the discount", least=0, most=1)
    lr: float = setting(1e-3, "Adam's learning rate at the start", above=0, most=1)
    lr_schedule: Literal["constant", "linear", "cosine"] = setting("linear", "how it moves over the run's updates")
    lr_end: float = setting(0.0, "the learning rate at the end", least=0, most=1)
    adam_epsilon: float = setting(1e-8, "Adam's epsilon", above=0)
    clip_norm: float | None = setting(None, "clip the gradient to this global norm", above=0)
    clip_value: float | None = setting(None, "clip each element of the gradient to this size", above=0)
    batch_size: int = setting(64, "transitions in an update", least=1, most=65_536)
    n_step: int = setting(3, "steps of real reward before bootstrapping", least=1, most=100, fixed=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        require(
            len(self.activation) in (1, len(self.hidden)),
            f"--activation has {len(self.activation)} names for {len(self.hidden)} layers. Give one, or one each.",
        )


@dataclass(frozen=True, kw_only=True)
class LearnerSettings(NetworkSettings, OnlineSettings):
    """The memory"""

    mem_size: int = setting(100_000, "transitions that the replay memory holds", least=1, fixed=True)
    prioritized: bool = setting(False, "replay by TD error, with importance weights", fixed=True)
    priority_alpha: float = setting(0.6, "the exponent of priorities", least=0, most=2, fixed=True)
    priority_beta: float = setting(0.4, "the weights' exponent at the start; it rises to 1", least=0, most=1)

    def __post_init__(self) -> None:
        super().__post_init__()
        require(
            self.batch_size <= self.mem_size,
            f"--batch_size {self.batch_size} is more than the memory holds. Raise --mem_size from {self.mem_size}.",
        )


@dataclass(frozen=True, kw_only=True)
class GoalSettings(LearnerSettings):
    """Hindsight replay, for an env with goals"""

    her: Literal["auto", "future", "final", "episode", "off"] = setting(
        "auto", "where in its episode a new goal comes from; auto is future if the env has goals", fixed=True
    )
    her_ratio: float = setting(4.0, "relabelled transitions for each real one", least=0)
    goal_threshold: float | None = setting(
        None,
        "learn from 0 within this distance of the goal and -1 beyond, not from compute_reward",
        least=0,
        fixed=True,
    )
    moved_weight: float = setting(
        1.0, "draw episodes whose achieved goal moved this much more often", least=1, most=1000
    )
    moved_distance: float = setting(0.05, "how far it must have moved", least=0, fixed=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        require(
            self.her != "off" or self.goal_threshold is None, "--goal_threshold is for hindsight. Drop it or --her off."
        )


@dataclass(frozen=True, kw_only=True)
class AtariSettings(GoalSettings):
    """Atari"""

    frame_size: int = setting(84, "frames are scaled to this side, in grey", least=8, most=210, fixed=True)
    frame_stack: int = setting(4, "frames in an observation", least=1, most=32, fixed=True)
    life_loss: bool = setting(True, "in training, a lost life stops bootstrapping")
    clip_rewards: bool = setting(True, "in training, rewards are clipped to [-1, 1]")


@dataclass(frozen=True, kw_only=True)
class QSettings(AtariSettings):
    """Q-learning"""

    double_q: bool = setting(True, "the online network picks the next action")
    dueling: bool = setting(False, "separate value and advantage heads", fixed=True)
    sync_every: int = setting(100, "updates between target syncs", least=1)
    tau: float = setting(1.0, "the share of the way that a sync moves the target; 1 is hard", above=0, most=1)
    epsilon_start: float = setting(1.0, "the chance of a random action at the start", least=0, most=1)
    epsilon_end: float = setting(0.02, "and after its decay", least=0, most=1)
    epsilon_schedule: Literal["linear", "exponential", "constant"] = setting("linear", "constant keeps the start")
    epsilon_steps: int | None = setting(None, "the decay's length or time constant; none is 15% of --steps", least=1)
    hold_exponent: float | None = setting(2.0, "hold a random action for zipf(this) steps; none for 1", above=1)
    max_hold: int = setting(100, "but for at most this many", least=1)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.epsilon_steps is None:  # settled now, so that extending the run doesn't raise epsilon again
            object.__setattr__(self, "epsilon_steps", max(1, round(0.15 * self.steps)))


@dataclass(frozen=True, kw_only=True)
class DQNSettings(QSettings):
    """DQN"""

    algorithm: ClassVar[str] = "dqn"

    huber: bool = setting(False, "the Huber loss in place of the squared error")
    kappa: float = setting(1.0, "the Huber threshold", above=0)


@dataclass(frozen=True, kw_only=True)
class HDQNSettings(DQNSettings):
    """h-DQN"""

    algorithm: ClassVar[str] = "hdqn"

    env: str = redefault(DQNSettings, "env", "parlkit/KeyDoor-v0")
    n_step: int = redefault(DQNSettings, "n_step", 1)

    subgoals: str | None = setting(None, "your own Subgoals, as module:NAME or file.py:NAME", fixed=True)
    subgoal_features: tuple[int, ...] = setting((), "or the cells of a grid over these features", least=0, fixed=True)
    subgoal_bins: int = setting(4, "slices of a bounded feature, there and by default", least=2, most=1_000, fixed=True)
    option_steps: int = setting(50, "the controller gives a subgoal up after this many", least=1, fixed=True)
    other_subgoals: int = setting(3, "it also learns from each step for this many others", least=0, most=999)
    failing_epsilon: float = setting(0.0, "its least epsilon, times its subgoal's recent failure rate", least=0, most=1)
    controller_gamma: float = setting(0.9, "its discount; --gamma is the meta-controller's", least=0, most=1)
    discount_steps: bool = setting(True, "gamma applies for each step of an option, and not once", fixed=True)
    meta_model: str | None = setting(None, "the meta-controller's Model; --model is the controller's", fixed=True)
    meta_lr: float | None = setting(None, "its learning rate at the start; none is --lr", above=0, most=1)
    meta_mem_size: int = setting(20_000, "options that its memory holds", least=1, fixed=True)
    meta_epsilon_end: float = setting(0.1, "its chance of a random subgoal, after the decay", least=0, most=1)
    meta_epsilon_steps: int | None = setting(None, "that decay's length; none is --epsilon_steps", least=1)

    def __post_init__(self) -> None:
        super().__post_init__()
        require(not (self.subgoals and self.subgoal_features), "Give --subgoals or --subgoal_features, not both.")
        require(self.her in ("auto", "off") and self.goal_threshold is None, "h-DQN has no --her. Use --subgoals.")
        require(self.batch_size <= self.meta_mem_size, "--batch_size is more than --meta_mem_size. Raise the latter.")


@dataclass(frozen=True, kw_only=True)
class QRDQNSettings(QSettings):
    """QR-DQN"""

    algorithm: ClassVar[str] = "qrdqn"

    quantiles: int = setting(16, "quantiles of each action's return", least=1, most=1024, fixed=True)
    kappa: float = setting(1.0, "the Huber threshold; 0 is plain quantile regression", least=0)


@dataclass(frozen=True, kw_only=True)
class ActorCriticSettings(GoalSettings):
    """The actor, the critics and exploration"""

    env: str = redefault(LearnerSettings, "env", "Pendulum-v1")
    update_every: int = redefault(LearnerSettings, "update_every", 1)
    hidden: tuple[int, ...] = redefault(LearnerSettings, "hidden", (128, 128))
    batch_size: int = redefault(LearnerSettings, "batch_size", 128)
    mem_size: int = redefault(LearnerSettings, "mem_size", 1_000_000)
    n_step: int = redefault(LearnerSettings, "n_step", 1)

    actor_lr: float | None = setting(None, "the actor's learning rate at the start; none is --lr", above=0, most=1)
    tau: float = setting(0.005, "the share of the way that a sync moves the target", above=0, most=1)
    noise: float = setting(0.1, "the deviation of the noise on actions in [-1, 1]", least=0)
    noise_kind: Literal["gaussian", "ou"] = setting("gaussian", "independent, or an Ornstein-Uhlenbeck process")
    ou_theta: float = setting(0.15, "the share of itself that the latter forgets each step", above=0, most=1)
    epsilon: float = setting(0.0, "the chance of a uniform action, after the warm-up's", least=0, most=1)
    hold_exponent: float | None = redefault(QSettings, "hold_exponent", None)
    max_hold: int = redefault(QSettings, "max_hold", 100)


@dataclass(frozen=True, kw_only=True)
class DDPGSettings(ActorCriticSettings):
    """DDPG"""

    algorithm: ClassVar[str] = "ddpg"

    sync_every: int = redefault(QSettings, "sync_every", 1)
    target_clip: tuple[float, ...] = setting(
        (), "the lowest and the highest return that a target may have; empty for any"
    )
    action_penalty: float = setting(0.0, "the weight of mean(action^2) in the actor's loss", least=0)
    bootstrap_terminals: bool = setting(False, "treat the end of an episode as a time limit")


@dataclass(frozen=True, kw_only=True)
class TD3Settings(ActorCriticSettings):
    """TD3"""

    algorithm: ClassVar[str] = "td3"

    policy_noise: float = setting(0.2, "the deviation of the noise on the target's action", least=0)
    noise_clip: float = setting(0.5, "the size to which that is clipped", least=0)
    policy_freq: int = setting(2, "updates between steps of the actor and the targets", least=1)


@dataclass(frozen=True, kw_only=True)
class SACSettings(ActorCriticSettings):
    """SAC"""

    algorithm: ClassVar[str] = "sac"

    noise: float = redefault(ActorCriticSettings, "noise", 0.0)

    alpha: float = setting(0.2, "the temperature, or its first value if it is learned", least=0)
    learn_alpha: bool = setting(True, "adjust it to hold the policy's entropy at a target", fixed=True)
    log_space: bool = setting(True, "learn its logarithm", fixed=True)
    target_entropy: float | None = setting(None, "none is minus the number of action dimensions")
