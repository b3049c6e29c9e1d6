"""Turns a file's bytes into text."""

from collections.abc import Sequence
from pathlib import Path


def decoded(path: Path, encoding: str | None = None, among: Sequence[str] = ()) -> tuple[str, str]:
    """The text, with plain newlines and no byte order marks, and its encoding. Without one given, it is detected.

    It raises a `ValueError` if the bytes are not text in that encoding, or in any of those `among` which it looks.
    """
    import charset_normalizer

    raw = path.read_bytes()
    if encoding is None:
        match = charset_normalizer.from_bytes(raw, cp_isolation=list(among)).best()
        if match is None:
            raise ValueError("its encoding can't be told")
        encoding = match.encoding
    return raw.decode(encoding).replace("\ufeff", "").replace("\r\n", "\n").replace("\r", "\n"), encoding
