"""Tells the user each setting that a run chose for them."""

import shlex
from collections.abc import Mapping

from parlkit.engine import has_bfloat16
from parlkit.notices import inform, warn
from parlkit.settings.base import fields_of
from parlkit.settings.fields import as_text, recorded
from parlkit.training.hooks import Hook
from parlkit.training.run import Run
from parlkit.training.saving.config import OFF_ATARI

_WIDTH, _INDENT = 90, "  "


class Choices(Hook):
    """Shows, as flags, whatever is neither a default nor the user's own value. It needs nothing of a recipe."""

    def on_start(self, run: Run) -> None:
        if vars(run.settings).get("precision") == "bfloat16" and not has_bfloat16():
            warn("This run's precision is bfloat16, which this machine lacks. It goes on in float32.")
        if run.resumed:
            return
        settings, values = run.settings, vars(run.settings)
        names = settings._chosen - settings._given - {"preset"}
        names -= {name for name in names & OFF_ATARI.keys() if values[name] == OFF_ATARI[name]}
        preset = settings.presets.get(values["preset"], {})
        listed = {name: values[name] for name in preset if name in names and _same(preset[name], values[name])}
        fitted = {name: values[name] for name in fields_of(type(settings)) if name in names - listed.keys()}
        if not settings.quiet:  # which leaves only what a rule has worked out
            fitted |= {name: value for name, value in settings._settled(run.agent).items() if value != values[name]}
            if listed:
                _show(f"The preset {values['preset']} sets", listed)
        if fitted:
            source = "the data" if settings.unit == "updates" else "the env"
            flags = ", --init_from and your other flags" if values.get("init_from") else " and your flags"
            _show(f"To fit {source}{flags}, this run sets", fitted)


def _same(first: object, second: object) -> bool:
    return recorded(first) == recorded(second)


def _show(lead: str, values: Mapping[str, object]) -> None:
    """A line breaks only between two flags."""
    lines = [lead]
    for name, value in values.items():
        flag = " ".join([f"--{name}", *map(_word, value if isinstance(value, tuple) else [value])])
        if len(lines[-1]) + len(flag) < _WIDTH:
            lines[-1] += f" {flag}"
        else:
            lines.append(_INDENT + flag)
    for line in lines:
        inform(line)


def _word(value: object) -> str:
    return f"{value:g}" if isinstance(value, float) else shlex.quote(as_text(value))
