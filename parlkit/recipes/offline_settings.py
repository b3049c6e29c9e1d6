"""The settings of the algorithms that learn from logged data."""

from dataclasses import dataclass
from typing import ClassVar

from parlkit.recipes.settings import ActorCriticSettings, NetworkSettings, QSettings, SACSettings
from parlkit.training.fields import redefault, setting
from parlkit.training.settings import OfflineSettings


@dataclass(frozen=True, kw_only=True)
class BCSettings(OfflineSettings, NetworkSettings):
    """Behaviour cloning"""

    algorithm: ClassVar[str] = "bc"

    batch_size: int = redefault(NetworkSettings, "batch_size", 128)
    n_step: int = redefault(NetworkSettings, "n_step", 1)


@dataclass(frozen=True, kw_only=True)
class PenaltySettings(BCSettings):
    """CQL's penalty"""

    min_q_weight: float = setting(1.0, "its weight; 0 leaves the plain learner", least=0)
    reward_scale: float | None = setting(
        None, "rewards are multiplied by this; none brings them near 1", above=0, fixed=True
    )
    clip_rewards: bool = setting(False, "having first been clipped to [-1, 1]", fixed=True)
    tau: float = redefault(QSettings, "tau", 1.0)


@dataclass(frozen=True, kw_only=True)
class DiscreteCQLSettings(PenaltySettings):
    """With discrete actions"""

    quantiles: int | None = setting(None, "stand on QR-DQN with this many; none on DQN", least=1, most=1024, fixed=True)
    kappa: float = setting(1.0, "the Huber threshold", above=0)
    double_q: bool = redefault(QSettings, "double_q", True)
    dueling: bool = redefault(QSettings, "dueling", False)
    sync_every: int = redefault(QSettings, "sync_every", 100)


@dataclass(frozen=True, kw_only=True)
class ContinuousCQLSettings(DiscreteCQLSettings):
    """With continuous actions"""

    sampled_actions: int = setting(10, "from each of the penalty's three distributions", least=1, most=1_000)
    lagrange_thresh: float | None = setting(None, "learn a multiplier that holds the penalty here", fixed=True)
    cloning_updates: int = setting(0, "the actor clones the data for this many updates first", least=0)
    cloning_weight: float = setting(0.0, "and its loss then keeps this much of that term", least=0)
    backup_entropy: bool = setting(False, "keep SAC's entropy term in the target")
    actor_lr: float | None = redefault(ActorCriticSettings, "actor_lr", None)
    alpha: float = redefault(SACSettings, "alpha", 0.2)
    learn_alpha: bool = redefault(SACSettings, "learn_alpha", True)
    log_space: bool = redefault(SACSettings, "log_space", True)
    target_entropy: float | None = redefault(SACSettings, "target_entropy", None)


@dataclass(frozen=True, kw_only=True)
class CQLSettings(ContinuousCQLSettings):
    """CQL"""

    algorithm: ClassVar[str] = "cql"
