"""A sensor's tables: each element's gain and dark level, and the bad elements. docs/own-sensor.md has the format."""

from __future__ import annotations

import io
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, Mapping

import numpy as np

from flightsw.bands import MAX_COUNT, UNITS, Band
from flightsw.base.errors import InputError, WrongTablesError, require, unknown
from flightsw.base.hashing import sha256
from flightsw.base.schema import check_version
from flightsw.flat_zip import read_directory, read_member
from flightsw.passfile import PassHeader

FORMAT_VERSION = 1
KINDS = ("gain", "dark", "bad")
#: Gains are held as whole multiples of 1 / UNIT_GAIN.
UNIT_GAIN = 1 << 14
LEAST_GAIN, MOST_GAIN = 0.25, 4.0
MAX_ELEMENTS = 4096 * 4096
_HASHED_BYTES = 64 << 10


@dataclass(frozen=True, eq=False)
class Table:
    """One band's tables in 16 bits, shaped (rows, width). A corrected count is (raw + lift - dark) x gain."""

    gain: np.ndarray  # 0 at a bad element
    dark: np.ndarray
    lift: int  # which lets a dark level be negative

    @classmethod
    def of(cls, role: str, gain: np.ndarray, dark: np.ndarray, bad: np.ndarray) -> Table:
        """A bad element's gain and dark level may be anything."""
        gain, dark = (np.where(bad, usual, part).astype(float, copy=False) for usual, part in ((1, gain), (0, dark)))
        _require_within(f"{role}.gain", gain, LEAST_GAIN, MOST_GAIN)
        lowest = max(float(np.min(np.nan_to_num(dark), initial=0)), -(MAX_COUNT // 2))
        _require_within(f"{role}.dark", dark, lowest, MAX_COUNT + lowest)
        dark = np.floor(dark + 0.25)  # a little low, since the product is rounded down
        lift = -int(dark.min(initial=0))
        steps = np.where(bad, 0, np.minimum(np.rint(gain * UNIT_GAIN), MAX_COUNT))
        gain, dark = (np.atleast_2d(part).astype(np.uint16, order="C") for part in (steps, dark + lift))
        return cls(gain, dark, lift)

    @classmethod
    def flawless(cls, width: int) -> Table:
        return cls(np.full((1, width), UNIT_GAIN, np.uint16), np.zeros((1, width), np.uint16), 0)

    def corrected_saturation(self, band: Band) -> int:
        """The count at which corrected readings clip. It rises above the raw one only if the gains widen the range."""
        good = self.gain > 0
        gain, dark = (int(part.sum(dtype=np.int64, where=good)) / max(good.sum(), 1) for part in (self.gain, self.dark))
        typical = min(int((band.saturation + self.lift - dark) * gain / UNIT_GAIN), MAX_COUNT)
        return typical if typical > 1.1 * band.saturation else band.saturation

    def safe_count(self, saturation: int, ceiling: int) -> int:
        """The highest raw count that no element saturates at, or corrects to the `ceiling`."""
        good = self.gain > 0
        tops = (ceiling * UNIT_GAIN - 1) // self.gain[good].astype(np.int64) + self.dark[good]
        return max(min(int(tops.min(initial=MAX_COUNT)) - self.lift, saturation - 1), 0)


@dataclass(frozen=True, eq=False)
class Calibration:
    name: str
    sha256: str  # of the file
    shape: tuple[int, ...]  # (width,), or (lines, width) for frames
    tables: Mapping[str, Table]

    @classmethod
    def read(cls, path: Path) -> Calibration:
        require(path.is_file(), f"there is no calibration file {path}")
        digest = sha256()
        with path.open("rb") as file:
            try:
                shape, tables = _tables(_Archive(file))
            except InputError as error:
                raise InputError(f"calibration file {path}: {error}") from None
            file.seek(0)
            while part := file.read(_HASHED_BYTES):
                digest.update(part)
        return cls(path.name, digest.hexdigest(), shape, tables)

    @property
    def nbytes(self) -> int:
        return sum(table.gain.nbytes + table.dark.nbytes for table in self.tables.values())

    def check(self, header: PassHeader) -> None:
        """Refuses a pass from another sensor."""
        array = (header.frames.lines, header.width) if header.frames else (header.width,)
        if self.shape not in (array, array[-1:]):
            raise WrongTablesError(f"{self.name} is for {_described(self.shape)}, but the pass has {_described(array)}")
        if self.tables.keys().isdisjoint(header.roles):
            roles = ", ".join(header.roles)
            raise WrongTablesError(f"{self.name} is for {', '.join(self.tables)}, but the profile reads {roles}")


def _described(shape: tuple[int, ...]) -> str:
    return f"lines of {shape[0]:,} pixels" if len(shape) == 1 else f"frames {shape[1]:,} wide and {shape[0]:,} high"


class _Archive:
    """An NPZ file, read an array at a time. `numpy.load` would import `zipfile`, and trust each stated size."""

    def __init__(self, file: BinaryIO) -> None:
        require(file.read(2) == b"PK", "it is not an NPZ file, such as numpy.savez writes")
        self._file = file
        self.members = {name.rpartition(".")[0]: member for name, member in read_directory(file).items()}

    def array(self, name: str) -> np.ndarray:
        data = b"".join(read_member(self._file, self.members[name]))
        stream, npy = io.BytesIO(data), np.lib.format
        try:
            read_header = npy.read_array_header_1_0 if npy.read_magic(stream) == (1, 0) else npy.read_array_header_2_0
            shape, by_column, dtype = read_header(stream)
            require(dtype.kind in "buif", f"{name} does not hold real numbers")
            return np.frombuffer(data, dtype, offset=stream.tell()).reshape(shape, order="F" if by_column else "C")
        except InputError:
            raise
        except Exception:  # NumPy's parser raises many kinds
            raise InputError(f"{name} is damaged, or is not an NPY array") from None


def _tables(archive: _Archive) -> tuple[tuple[int, ...], dict[str, Table]]:
    if "format_version" in archive.members:
        version = archive.array("format_version")
        check_version(version.item() if version.size == 1 else None, FORMAT_VERSION, "it")
    names = [name for name in archive.members if name != "format_version"]
    known = [f"{role}.{kind}" for role in UNITS for kind in KINDS]
    require(names, "it holds no array, such as swir2.gain")
    if strangers := [name for name in names if name not in known]:
        raise unknown("array", strangers[0], known)
    shape, tables = archive.array(names[0]).shape, {}
    require(len(shape) in (1, 2) and all(shape), f"{names[0]} must be shaped (width,) or (lines, width)")
    require(np.prod(shape) <= MAX_ELEMENTS, f"{names[0]} is over the limit of {MAX_ELEMENTS:,} elements")
    for role in (role for role in UNITS if any(f"{role}.{kind}" in names for kind in KINDS)):
        arrays = {kind: archive.array(f"{role}.{kind}") for kind in KINDS if f"{role}.{kind}" in names}
        for kind, array in arrays.items():
            sizes = f"{role}.{kind} is shaped {array.shape} and {names[0]} {shape}"
            require(array.shape == shape, f"{sizes}; each needs every element")
        gain, dark, bad = (arrays.get(kind, np.broadcast_to(kind == "gain", shape)) for kind in KINDS)
        require(not bad.all(), f"{role}.bad marks every element; it must be 0 at the good ones")
        with np.errstate(invalid="ignore"):  # a signalling NaN is refused like any other
            tables[role] = Table.of(role, gain, dark, bad != 0)
    return shape, tables


def _require_within(name: str, values: np.ndarray, low: float, high: float) -> None:
    outside = ~((values >= low) & (values <= high))
    if outside.any():
        element = ", ".join(map(str, np.unravel_index(outside.argmax(), values.shape)))
        found = f"{name}[{element}] is {values[outside][0]:g}"
        raise InputError(f"{found}, but must be {low:g} to {high:g} unless the element is marked bad")
