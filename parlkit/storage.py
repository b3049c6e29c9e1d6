"""Saves nested state to one safetensors file: atomic, versioned, checksummed, and with no pickle.

docs/formats.md describes the layout.
"""

import json
import math
import os
import zlib
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

from parlkit.data import State
from parlkit.errors import DamagedFileError, RunError, UsageError
from parlkit.settings import migrations
from parlkit.settings.migrations import VERSION, check_version

_ARRAY = "$array"
_MAPPED = 20_000_000  # elements: a larger array is not copied on loading, so that resuming needs no RAM twice


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a temporary path that takes the place of `path` once it is whole and on the disk."""
    partial = path.with_name(f".{path.name}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        partial.touch()
        mode = partial.stat().st_mode  # by the user's umask; safetensors would leave a file for its owner alone
        yield partial
        with suppress(PermissionError):  # some mounted disks have no modes
            partial.chmod(mode)
        with partial.open("rb+") as file:
            os.fsync(file.fileno())
        partial.replace(path)
    except (OSError, SafetensorError) as error:
        raise RunError(
            f"Could not write {path}: {error}. Earlier files are untouched; check the disk's space and rights."
        ) from error
    finally:
        if partial.exists():
            partial.unlink()


def write_json(path: Path, content: object) -> None:
    with replacing(path) as partial:
        partial.write_text(json.dumps(content, indent=2) + "\n", encoding="utf-8")


def read_json(path: Path) -> dict[str, Any]:
    """Read a JSON object that carries a format version, in the present format."""
    try:
        content = json.loads(path.read_bytes())
        version = int(content["version"])
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        raise _damaged(path, f"it is not JSON with a version ({error})") from error
    check_version(path, version)
    return migrations.record(content)


def save(path: Path, state: State) -> None:
    arrays: dict[str, np.ndarray] = {}

    def describe(value: Any, name: str) -> Any:
        if isinstance(value, np.ndarray):
            arrays[name] = array = np.asarray(value, order="C")
            return {_ARRAY: name, "crc32": _checksum(array)}
        if isinstance(value, dict):
            return {key: describe(item, f"{name}/{key}".lstrip("/")) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [describe(item, f"{name}/{index}") for index, item in enumerate(value)]
        return value.item() if isinstance(value, np.generic) else value

    tree = json.dumps(describe(state, ""))
    header = {"parlkit_version": str(VERSION), "tree": tree, "crc32": str(zlib.crc32(tree.encode()))}
    with replacing(path) as partial:
        save_file(arrays, partial, header)


def load(path: Path, keys: Collection[str] | None = None) -> State:
    """Read what `save` wrote, or only the given top-level `keys` of it, in the present format."""
    if not path.is_file():
        raise UsageError(f"There is no file {path}. Check the path.")

    def rebuild(value: Any) -> Any:
        if isinstance(value, list):
            return [rebuild(item) for item in value]
        if not isinstance(value, dict):
            return value
        if _ARRAY not in value:
            return {key: rebuild(item) for key, item in value.items()}
        name = value[_ARRAY]
        large = math.prod(file.get_slice(name).get_shape()) >= _MAPPED
        array = _mapped(path, name, file.get_slice(name)[:1].dtype) if large else file.get_tensor(name)
        if _checksum(array) != value["crc32"]:
            raise _damaged(path, f"{name} does not match its checksum")
        return array

    try:
        with safe_open(path, "numpy") as file:
            header = file.metadata() or {}
            check_version(path, version := int(header["parlkit_version"]))
            if str(zlib.crc32(header["tree"].encode())) != header["crc32"]:
                raise _damaged(path, "its header does not match its checksum")
            tree = json.loads(header["tree"])
            saved = {key: rebuild(item) for key, item in tree.items() if keys is None or key in keys}
            return migrations.state(saved, version)
    except DamagedFileError:
        raise
    except (SafetensorError, KeyError, ValueError, TypeError, AttributeError, RecursionError) as error:
        raise _damaged(path, f"it is cut off, altered or not a parlkit file ({error})") from error


def _mapped(path: Path, name: str, dtype: np.dtype) -> np.ndarray:
    """A view of the file, which safetensors has found well formed. Writing to it doesn't change the file."""
    with path.open("rb") as file:
        length = int.from_bytes(file.read(8), "little")
        entry = json.loads(file.read(length))[name]
    return np.asarray(np.memmap(path, dtype, "c", 8 + length + entry["data_offsets"][0], tuple(entry["shape"])))


def _checksum(array: np.ndarray) -> int:
    return zlib.crc32(array.reshape(-1).view(np.uint8).data, zlib.crc32(f"{array.dtype}{array.shape}".encode()))


def _damaged(path: Path, reason: str) -> DamagedFileError:
    return DamagedFileError(f"{path} is damaged: {reason}.")
