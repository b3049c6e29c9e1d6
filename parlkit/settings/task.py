"""The facts about an env or a data set from which settings are chosen."""

from collections.abc import Iterable


class Task:
    """What a preset may depend on. This one knows no env or data; a subclass finds each fact when it is asked for.

    Attributes:
        inherited: the settings of the run that `--init_from` names, which come before the preset's.
        automatic: the values of the settings that are left at None.
    """

    def __init__(self, inherited: dict[str, object] | None = None, automatic: dict[str, object] | None = None) -> None:
        self.inherited, self.automatic = inherited or {}, automatic or {}

    def presets(self) -> Iterable[str]:
        """The names of the presets that would suit it, best first."""
        return ()

    def time_limit(self) -> int | None:
        return None

    def act_dim(self) -> int | None:
        return None
