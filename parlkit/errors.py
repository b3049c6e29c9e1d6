"""The errors that parlkit raises on purpose. Each message names a cause and a remedy."""

import importlib
from types import ModuleType


class UsageError(ValueError):
    """A mistake that the user can fix. The command line prints it and exits with status 2."""


class MismatchError(UsageError, AssertionError):
    """Weights that don't fit a model, or another mistake for which PARL raises an `AssertionError`: it is one too."""


class DamagedFileError(UsageError):
    """A saved file that is cut off, altered, or in a newer format than this release reads."""

    def __init__(self, cause: str, remedy: str = "Use another copy of it.") -> None:
        super().__init__(f"{cause} {remedy}")
        self.cause = cause


class RunError(RuntimeError):
    """A run that can't go on: an env failed, the loss diverged, or the disk is full."""


class EnvFailure(RunError):
    """The env's own code raised, or its process died."""


class Interrupted(KeyboardInterrupt):
    """A signal ended the run. The message says what was saved."""

    def __init__(self, message: str, signal_number: int) -> None:
        super().__init__(message)
        self.signal_number = signal_number


def require(condition: object, message: str, kind: type[UsageError] = UsageError) -> None:
    """Raise a `UsageError` unless `condition` holds."""
    if not condition:
        raise kind(message)


def missing_extra(extra: str, purpose: str) -> UsageError:
    return UsageError(f'{purpose} needs the {extra} extra. In parlkit\'s folder, run: pip install ".[{extra}]"')


def import_extra(module: str, extra: str, purpose: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise missing_extra(extra, purpose) from error
