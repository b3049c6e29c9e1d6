"""Runs programs that were written for PARL 2 and the old gym, as they are.

    python -m parlkit.compat train.py ARGS

In a notebook, call `parlkit.compat.install()` before importing either.
"""

__all__ = ["install"]

GYM_VERSIONS = ("0.21", "0.26")


def install(gym: str = "0.21") -> None:
    """Make `import parl` and `import gym` give parlkit's stand-ins, in this process.

    Args:
        gym: The version of gym that the program expects. In "0.21", `reset` returns an observation and `step` four
            values. In "0.26" they are as in Gymnasium. A program that uses PARL's `CompatWrapper` runs with either.
    """
    from parlkit.compat import modules

    modules.install(gym)
