"""Every setting of every algorithm. The defaults here serve an env with no preset."""

from dataclasses import dataclass
from typing import ClassVar, Literal

from parlkit.errors import require
from parlkit.training.fields import setting
from parlkit.training.settings import OnlineSettings

Activation = Literal["relu", "tanh", "elu", "silu", "gelu"]


@dataclass(frozen=True, kw_only=True)
class LearnerSettings(OnlineSettings):
    """The network, the optimiser and the memory"""

    model: str | None = setting(None, "your own Model, as module:Class or file.py:Class", fixed=True)
    hidden: tuple[int, ...] = setting((64, 64), "widths of the dense layers", least=1, most=16_384, fixed=True)
    activation: tuple[Activation, ...] = setting(("relu",), "one for all those layers, or one for each", fixed=True)
    conv: Literal["auto", "nature", "wide", "small", "board"] = setting(
        "auto", "the convolutions for an image; auto goes by its size", fixed=True
    )
    normalize: Literal["auto", "none", "bounds", "running"] = setting(
        "auto", "how observations are scaled; auto is bounds for an image, else running", fixed=True
    )
    gamma: float = setting(0.99, "the discount", least=0, most=1)
    lr: float = setting(1e-3, "Adam's learning rate at the start", above=0, most=1)
    lr_schedule: Literal["constant", "linear", "cosine"] = setting("linear", "how it moves over the run's updates")
    lr_end: float = setting(0.0, "the learning rate at the end", least=0, most=1)
    adam_epsilon: float = setting(1e-8, "Adam's epsilon", above=0)
    clip_norm: float | None = setting(None, "clip the gradient to this global norm", above=0)
    clip_value: float | None = setting(None, "clip each element of the gradient to this size", above=0)
    batch_size: int = setting(64, "transitions in an update", least=1, most=65_536)
    mem_size: int = setting(100_000, "transitions that the replay memory holds", least=1, fixed=True)
    n_step: int = setting(3, "steps of real reward before bootstrapping", least=1, most=100, fixed=True)
    prioritized: bool = setting(False, "replay by TD error, with importance weights", fixed=True)
    priority_alpha: float = setting(0.6, "the exponent of priorities", least=0, most=2, fixed=True)
    priority_beta: float = setting(0.4, "the weights' exponent at the start; it rises to 1", least=0, most=1)

    def __post_init__(self) -> None:
        super().__post_init__()
        require(
            self.batch_size <= self.mem_size,
            f"--batch_size {self.batch_size} is more than the memory holds. Raise --mem_size from {self.mem_size}.",
        )
        require(
            len(self.activation) in (1, len(self.hidden)),
            f"--activation has {len(self.activation)} names for {len(self.hidden)} layers. Give one, or one each.",
        )


@dataclass(frozen=True, kw_only=True)
class AtariSettings(LearnerSettings):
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
class QRDQNSettings(QSettings):
    """QR-DQN"""

    algorithm: ClassVar[str] = "qrdqn"

    quantiles: int = setting(16, "quantiles of each action's return", least=1, most=1024, fixed=True)
    kappa: float = setting(1.0, "the Huber threshold; 0 is plain quantile regression", least=0)


ALGORITHMS: dict[str, type[LearnerSettings]] = {cls.algorithm: cls for cls in (DQNSettings, QRDQNSettings)}


def settings_class(algorithm: str) -> type[LearnerSettings]:
    require(algorithm in ALGORITHMS, f"There is no algorithm {algorithm!r}. Choose from: {', '.join(ALGORITHMS)}.")
    return ALGORITHMS[algorithm]
