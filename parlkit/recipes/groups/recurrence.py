"""The settings of recurrent networks."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal

from parlkit import replay
from parlkit.errors import require
from parlkit.recipes.groups.base import Group, with_flag
from parlkit.recipes.groups.memory import Hindsight
from parlkit.recipes.groups.network import TAKEN
from parlkit.settings.base import Preset
from parlkit.settings.fields import setting
from parlkit.settings.resolution import Draft, named_preset

if TYPE_CHECKING:
    from parlkit.envs import EnvSource

_RECURRENT = with_flag("recurrent")


def _recurrent_preset(draft: Draft) -> Preset:
    """With `--recurrent`, the recipe's preset `recurrent` fills in what the chosen one leaves open."""
    asked = draft.given.get("recurrent", draft.preset.get("recurrent"))
    if not asked or "recurrent" not in draft.recipe.presets:
        return {}
    return {"frame_stack": 1} | named_preset(draft.recipe, "recurrent") | draft.preset


class Recurrence(Group):
    """Recurrent networks, for envs that don't show their whole state."""

    _rules = [_recurrent_preset]

    recurrent: Literal["gru", "lstm", "own"] | None = setting(
        None, "the cell with which the networks remember their episode; own is for a recurrent --model", fixed=True
    )
    recurrent_size: int = setting(
        64, "the width of that cell", ge=1, le=4_096, fixed=True, needs=(_RECURRENT, TAKEN), rare=True
    )
    last_action: bool = setting(
        False, "feed the cell the previous action too", fixed=True, needs=(_RECURRENT, TAKEN), rare=True
    )
    sequence_length: int = setting(
        16,
        "steps in a sequence, which is as far as gradients go back in time",
        ge=1,
        le=256,
        needs=_RECURRENT,
        rare=True,
    )


class SequenceReplay(Recurrence, Hindsight):
    """Replay of sequences, for recurrent networks."""

    burn_in: int = setting(
        4,
        "steps before each sequence that only bring its stored state up to date",
        ge=0,
        le=256,
        needs=_RECURRENT,
        rare=True,
    )

    def _check(self) -> None:
        super()._check()
        require(
            not self.recurrent or self.batch_size >= self.sequence_length,
            f"A batch of {self.batch_size} steps can't hold a sequence of {self.sequence_length}. Raise --batch_size.",
        )

    def make_memory(self, source: EnvSource) -> replay.ReplayMemory:
        """A `SequenceMemory` with `--recurrent`, and else a memory of single transitions."""
        if not self.recurrent:
            return super().make_memory(source)
        require(
            not self.uses_hindsight(source.spaces),
            "Hindsight replay would change the goals from which the stored recurrent states came. Add --her off, or "
            "use --frame_stack in place of --recurrent.",
        )
        lengths = {"sequence_length": self.sequence_length, "burn_in": self.burn_in}
        return replay.SequenceMemory(self.mem_size, self.n_step, self.make_priorities(), **lengths)
