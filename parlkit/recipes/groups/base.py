"""The base of a group, which may use the settings that every recipe has without inheriting those fields."""

from typing import TYPE_CHECKING

from parlkit.training.base_settings import Settings
from parlkit.training.fields import Needs

if TYPE_CHECKING:
    from parlkit.recipes.offline import OfflineRecipe as OfflineGroup
    from parlkit.recipes.online import OnlineRecipe as OnlineGroup
    from parlkit.recipes.recipe import Recipe as Group
else:
    Group = OfflineGroup = OnlineGroup = Settings

__all__ = ["Group", "OfflineGroup", "OnlineGroup", "with_flag"]


def with_flag(name: str) -> Needs:
    return Needs(f"without --{name}", lambda run: getattr(run.settings, name))
