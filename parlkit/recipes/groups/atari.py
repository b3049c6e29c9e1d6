"""The settings of Atari games."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

from parlkit.recipes.groups.base import OnlineGroup
from parlkit.settings.fields import Needs, setting

if TYPE_CHECKING:
    from parlkit.envs import AtariOptions

_ATARI = Needs("on an env that is not an Atari game", lambda run: run.source.is_atari)


class Atari(OnlineGroup):
    """Atari preprocessing."""

    frame_size: int = setting(
        84, "Atari frames are resized to this side, in grey", ge=8, le=210, fixed=True, needs=_ATARI, rare=True
    )
    life_loss: bool = setting(True, "in Atari training, a lost life counts as terminal", needs=_ATARI, rare=True)

    def _atari_options(self) -> AtariOptions:
        return replace(super()._atari_options(), frame_size=self.frame_size, life_loss=self.life_loss)
