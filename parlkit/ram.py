"""Refuses what could never fit in RAM, before the run has cost anything."""

from pathlib import Path

import psutil

from parlkit.errors import require

_CONTAINER_LIMITS = (Path("/sys/fs/cgroup/memory.max"), Path("/sys/fs/cgroup/memory/memory.limit_in_bytes"))
_USABLE_FRACTION = 0.9


def memory_limit() -> int:
    """Bytes of RAM in this machine, or in this container if that has less."""
    texts = [path.read_text().strip() for path in _CONTAINER_LIMITS if path.is_file()]
    return min([psutil.virtual_memory().total, *(int(text) for text in texts if text.isdigit())])


def check_fits(capacity: int, needed: int, what: str = "replay memory", flag: str = "--mem_size") -> None:
    room = max(0, int(_USABLE_FRACTION * memory_limit()) - psutil.Process().memory_info().rss)
    fits = int(0.95 * capacity * room / needed)
    fits -= fits % 10 ** max(0, len(str(fits)) - 2)
    require(
        needed <= room,
        f"A {what} of {capacity:,} transitions takes {gigabytes(needed)}, and there is room for "
        f"{gigabytes(room)}. Use {flag} {fits} or less.",
    )


def gigabytes(count: int) -> str:
    return f"{count / 1e9:,.2f} GB"
