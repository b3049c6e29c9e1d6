"""The base of a group, which may use the settings that every recipe has without inheriting those fields."""

from typing import TYPE_CHECKING

from parlkit.settings.base import Settings
from parlkit.settings.fields import Needs

if TYPE_CHECKING:
    from parlkit.recipes.base.offline import OfflineRecipe as OfflineGroup
    from parlkit.recipes.base.online import OnlineRecipe as OnlineGroup
    from parlkit.recipes.base.recipe import Recipe as Group
else:
    Group = OfflineGroup = OnlineGroup = Settings

__all__ = ["Group", "OfflineGroup", "OnlineGroup", "with_flag"]


def with_flag(name: str) -> Needs:
    return Needs(f"without --{name}", lambda run: getattr(run.settings, name))
