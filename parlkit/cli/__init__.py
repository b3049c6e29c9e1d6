"""The `parlkit` command, and the two helpers that give an example script the same flags and errors."""

from parlkit.cli.commands import main
from parlkit.cli.exit_status import command
from parlkit.cli.flags import parse_settings

__all__ = ["command", "main", "parse_settings"]
