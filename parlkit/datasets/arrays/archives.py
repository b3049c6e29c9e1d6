"""Opens HDF5 and .npz files as named arrays. Those too large for RAM stay on the disk."""

import math
import re
import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from parlkit import ram
from parlkit.datasets import lazy
from parlkit.datasets.arrays import layouts, native
from parlkit.datasets.log import Log
from parlkit.datasets.reading import Reading
from parlkit.errors import DamagedFileError, UsageError, require

_MAX_DEPTH = 16


def read_hdf5(path: Path, reading: Reading) -> Log:
    file = h5py.File(path, "r")  # lazy arrays keep it open
    # A file with an array for each episode may be large although each of them is small.
    arrays = _Group(path, file, room=lazy.fits(path.stat().st_size) or "num_episodes" not in file)
    if native.MARK in file.attrs:
        return native.read(path, arrays, dict(file.attrs), reading.extras)
    return layouts.read(path, arrays, reading)


def read_npz(path: Path, reading: Reading, pickle_complaint: str) -> Log:
    with npz_arrays(path) as arrays:
        names = arrays.files
        require(not any(name.endswith(".pkl") for name in names), f"{path} {pickle_complaint}")
        require(not {"xl/workbook.xml", "content.xml"} & {*names}, f"{path} is a spreadsheet. Save it as CSV.")
        require(any(name.endswith(".npy") for name in names), f"{path} is compressed. Unpack it first.")
        return layouts.read(path, arrays, reading)


@contextmanager
def npz_arrays(path: Path) -> Iterator["_Npz"]:
    try:
        with zipfile.ZipFile(path) as archive:
            yield _Npz(path, archive)
    except (zipfile.BadZipFile, zlib.error, EOFError) as error:
        raise DamagedFileError(f"{path} is damaged: {error}.") from error


class _Group(Mapping[str, Any]):
    def __init__(self, path: Path, group: h5py.Group, room: bool) -> None:
        self._path, self._group, self._room = path, group, room

    def __iter__(self) -> Iterator[str]:
        return iter(self._group)

    def __len__(self) -> int:
        return len(self._group)

    def __contains__(self, name: object) -> bool:
        group, slash, _ = str(name).rpartition("/")
        linked = slash and not isinstance(self._group.get(group, getlink=True), h5py.HardLink)
        return not linked and name in self._group

    def __getitem__(self, name: str) -> Any:
        linked = not isinstance(self._group.get(name, getlink=True), h5py.HardLink | None)
        item: Any = None if linked else self._group[name]
        require(
            not linked and not (isinstance(item, h5py.Dataset) and (item.external or item.is_virtual)),
            f"In {self._path}, {name} is a link to data kept elsewhere, and links are not followed. Copy the data in.",
        )
        if isinstance(item, h5py.Group):
            require(
                item.name.count("/") < _MAX_DEPTH, f"{self._path} nests groups over {_MAX_DEPTH} deep. Flatten them."
            )
            return dict(_Group(self._path, item, self._room))
        _check_numbers(self._path, name, item.dtype)
        if lazy.fits(lazy.nbytes(item)) and (self._room or item.ndim < 3):
            return np.asarray(item[()])

        def read(rows: np.ndarray) -> np.ndarray:
            first, last = int(rows.min()), int(rows.max())
            if last - first < 2 * len(rows):
                return item[first : last + 1][rows - first]
            return np.stack([item[row] for row in rows.tolist()])

        return lazy.Lazy(item.shape, item.dtype, read)


class _Npz(Mapping[str, Any]):
    def __init__(self, path: Path, archive: zipfile.ZipFile) -> None:
        self._path, self._archive, self.files = path, archive, archive.namelist()
        self._members = {re.sub(r"\.npy$", "", member.filename): member for member in archive.infolist()}

    def __iter__(self) -> Iterator[str]:
        return iter(self._members)

    def __len__(self) -> int:
        return len(self._members)

    def __contains__(self, name: object) -> bool:
        return name in self._members

    def __getitem__(self, name: str) -> Any:
        member, npy = self._members[name], np.lib.format
        with self._archive.open(member) as file:
            try:
                read_header = npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
                shape, fortran, dtype = read_header(file)
            except ValueError as error:
                raise DamagedFileError(f"{self._path} is damaged: {name} is not an array ({error}).") from error
            _check_numbers(self._path, name, dtype)
            size, order = math.prod(shape) * dtype.itemsize, "F" if fortran else "C"
            if size != member.file_size - file.tell():
                raise DamagedFileError(f"{self._path} is damaged: {name} doesn't have the size that it declares.")
            if lazy.fits(size):
                file.seek(0)
                return npy.read_array(file, allow_pickle=False)
            mapped = self._mapped(member, file, size).view(dtype).reshape(shape, order=order)  # type: ignore[call-overload]
        return lazy.Lazy(shape, dtype, lambda rows: np.asarray(mapped[rows]))

    def _mapped(self, member: zipfile.ZipInfo, file: Any, size: int) -> np.ndarray:
        """The rest of the open member's bytes. If they are compressed, they are unpacked to a temporary file."""
        if member.compress_type == zipfile.ZIP_STORED:
            name, extra = np.fromfile(self._path, "<u2", 2, offset=member.header_offset + 26).tolist()  # their lengths
            return np.memmap(self._path, np.uint8, "r", member.header_offset + 30 + name + extra + file.tell(), size)
        require(
            size < shutil.disk_usage(tempfile.gettempdir()).free // 2,
            f"{self._path} unpacks to {ram.gigabytes(size)} or more, over half of the room in the temporary folder. "
            "Set TMPDIR to a larger disk, or save it uncompressed.",
        )
        with tempfile.TemporaryFile() as unpacked:
            shutil.copyfileobj(file, unpacked)
            unpacked.flush()
            return np.memmap(unpacked, np.uint8, "r", 0, size)


def _check_numbers(path: Path, name: str, dtype: np.dtype) -> None:
    if dtype.kind not in "biuf":
        raise UsageError(f"In {path}, {name} holds text or Python objects, which are never opened. Save it as numbers.")
