"""The algorithms that the commands know, by name."""

from parlkit.errors import require
from parlkit.recipes.offline_settings import BCSettings, CQLSettings
from parlkit.recipes.settings import (
    DDPGSettings,
    DQNSettings,
    HDQNSettings,
    NetworkSettings,
    QRDQNSettings,
    SACSettings,
    TD3Settings,
)

ALGORITHMS: dict[str, type[NetworkSettings]] = {
    cls.algorithm: cls
    for cls in (
        DQNSettings,
        QRDQNSettings,
        DDPGSettings,
        TD3Settings,
        SACSettings,
        HDQNSettings,
        CQLSettings,
        BCSettings,
    )
}


def settings_class(algorithm: str) -> type[NetworkSettings]:
    require(algorithm in ALGORITHMS, f"There is no algorithm {algorithm!r}. Choose from: {', '.join(ALGORITHMS)}.")
    return ALGORITHMS[algorithm]
