"""Changes that last for the length of a trace: to Paddle's classes and modules, and to the garbage collector."""

import gc
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

Patch = tuple[object, str, object]  # a class or a module, a name in it, and what takes that name


@contextmanager
def patched(patches: Iterable[Patch]) -> Iterator[None]:
    """All threads see a replacement, so it must act as the original does in those that are not tracing."""
    done, originals = [], []  # not pairs: thousands of new tuples would set off the garbage collector
    try:
        for patch in patches:
            original = vars(patch[0]).get(patch[1])
            setattr(*patch)
            done.append(patch)
            originals.append(original)
        yield
    finally:
        for (owner, name, _), original in zip(reversed(done), reversed(originals), strict=True):
            if original is None:
                delattr(owner, name)
            else:
                setattr(owner, name, original)


@contextmanager
def without_collection() -> Iterator[None]:
    collecting = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if collecting:
            gc.enable()
