"""The settings of Atari games."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from parlkit import user_code
from parlkit.recipes.groups.base import Group
from parlkit.training.fields import Needs, setting

if TYPE_CHECKING:
    from parlkit.envs import EnvSource, Spaces

_ATARI = Needs("on an env that is not an Atari game", lambda run: run.source.is_atari)


@dataclass(frozen=True, kw_only=True)
class Atari(Group):
    """Atari preprocessing."""

    frame_size: int = setting(
        84, "Atari frames are resized to this side, in grey", ge=8, le=210, fixed=True, needs=_ATARI
    )
    frame_stack: int = setting(4, "Atari frames stacked in an observation", ge=1, le=32, fixed=True, needs=_ATARI)
    life_loss: bool = setting(True, "in Atari training, a lost life counts as terminal", needs=_ATARI)
    clip_rewards: bool = setting(True, "in Atari training, rewards are clipped to [-1, 1]", needs=_ATARI)

    def make_source(self, spaces: Spaces | None = None) -> EnvSource:
        """The envs, with these options for an Atari game.

        Args:
            spaces: unused, because the settings decide the size of the frames.
        """
        from parlkit.envs import AtariOptions, EnvSource

        atari = AtariOptions(self.frame_size, self.frame_stack, self.life_loss, self.clip_rewards)
        return EnvSource(user_code.value_of(self.env), self.env_kwargs, atari)
