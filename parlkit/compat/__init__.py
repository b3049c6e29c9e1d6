"""Runs programs that were written for PARL 2 and the old gym, as they are.

    python -m parlkit.compat train.py ARGS

In a notebook, call `parlkit.compat.install()` before importing either.
"""

__all__ = ["install"]

GYM_VERSIONS = ("0.21", "0.26")


def install(gym: str = "0.21") -> None:
    """Make `import parl` and `import gym` give parlkit's stand-ins, in this process.

    `gym` is the version that the program expects. In 0.21 `reset` gives an observation and `step` four values,
    and in 0.26 they are as in Gymnasium. A program that uses PARL's `CompatWrapper` runs with either.
    """
    from parlkit.compat import modules

    modules.install(gym)
