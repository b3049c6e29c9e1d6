"""The `parlkit` command, and the two helpers that give an example script the same flags and errors."""

from parlkit.cli.commands import main
from parlkit.cli.flags import parse_settings
from parlkit.cli.reporting import command

__all__ = ["command", "main", "parse_settings"]
