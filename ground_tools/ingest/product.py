"""What every reader returns, and the options that a user may give it."""

from __future__ import annotations

import contextlib
import enum
import functools
import math
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

import numpy as np

from flightsw.bands import FILL, OPTICAL_ROLES, UNITS, Band
from flightsw.base.errors import InputError, require, unknown
from flightsw.config.profile import Profile
from flightsw.geolocation import Geolocation
from flightsw.passfile import NIGHT_SUN_ELEVATION_DEG, PassHeader

SKIP = "-"
BLOCK_LINES = 512  # a whole number of any usual GeoTIFF tile or NetCDF chunk
BLOCK_BYTES = 64 << 20
REQUIRED_OPTICAL_ROLES = ("blue", "green", "red", "nir", "swir2")
#: The names of each role, best first: STAC's common names, and its own.
_STAC_NAMES = {"nir": ("nir08",), "swir1": ("swir16",), "swir2": ("swir22",), "tir": ("lwir11", "lwir")}
BAND_NAMES = {role: (*_STAC_NAMES.get(role, ()), role) for role in UNITS}
_RAGGED_PIXELS = 6  # one of Sentinel-2's coarsest, in its finest


def as_roles(names: Sequence[str]) -> tuple[str, ...]:
    """Returns band names with STAC's turned into roles. Of two names for one role, the worse is skipped."""
    roles: dict[str, str] = {}
    for role, known in BAND_NAMES.items():
        present = [name for name in known if name in names]
        roles |= dict.fromkeys(present, SKIP) | dict.fromkeys(present[:1], role)
    return tuple(roles.get(name, name) for name in names)


@dataclass(frozen=True)
class IngestOptions:
    """What a product does not say for itself."""

    bands: tuple[str, ...] = ()  # the role of each band of a GeoTIFF; "-" skips one
    sun_elevation_deg: float | None = None  # for Landsat counts with no MTL
    scale: float | None = None  # reflectance = scale * stored + offset, for a GeoTIFF with no such tags
    offset: float | None = None  # None asks for it where the numbers may hold one
    roles: tuple[str, ...] = ()  # those that the chosen profile needs; they decide what a product gives
    optional_roles: tuple[str, ...] = ()
    reader: str | None = None  # the name of a satpy reader, for files that are not recognised
    unchecked: bool = False  # take a scene even though its scale or order of bands looks wrong
    profile: Profile | None = field(default=None, compare=False, repr=False)  # that will fly it, if that is known

    def __post_init__(self) -> None:
        object.__setattr__(self, "bands", as_roles(self.bands))
        named = [role for role in self.bands if role != SKIP]
        for role in (*named, *self.wanted):
            if role not in UNITS:
                raise unknown("band role", role, UNITS)
        require(len(set(named)) == len(named), "--bands names a role twice")
        require(named or not self.bands, "--bands skips every band")
        require(abs(self.sun_elevation_deg or 0) <= 90, "--sun-elevation must be within 90 degrees of zero")
        require(self.scale is None or 0 < self.scale < math.inf, "--scale must be a positive number")
        require(math.isfinite(self.offset or 0), "--offset must be a number")

    @property
    def night(self) -> bool:
        return self.sun_elevation_deg is not None and self.sun_elevation_deg < NIGHT_SUN_ELEVATION_DEG

    @property
    def wanted(self) -> tuple[str, ...]:
        return self.roles + self.optional_roles

    def for_profile(self, profile: Profile) -> IngestOptions:
        sensor = profile.sensor
        return replace(self, roles=sensor.required_bands, optional_roles=sensor.optional_bands, profile=profile)


class Layer(NamedTuple):
    """One band of a product. `counts` reads a range of lines as uint16."""

    band: Band
    counts: Callable[[slice], np.ndarray]


class Block(NamedTuple):
    first_line: int
    counts: np.ndarray  # uint16 (lines, bands, width), valid until the next block is read
    times_s: np.ndarray | None = None  # of each line, after the pass's start


@dataclass(frozen=True, eq=False)
class Product:
    """An open input. Close it, or use it in a `with` statement."""

    header: PassHeader
    ties: Geolocation | None
    blocks: Callable[[], Iterator[Block]]
    notes: tuple[str, ...] = ()  # what the user should know about how it was read
    sources: Mapping[str, str] = field(default_factory=dict)  # by role, the name of a band's own file
    resources: contextlib.ExitStack = field(default_factory=contextlib.ExitStack)

    def read_counts(self) -> np.ndarray:
        """Returns the whole product as (bands, lines, width). It does not stream."""
        counts = np.zeros((len(self.header.bands), self.header.lines, self.header.width), np.uint16)
        for first_line, block, _ in self.blocks():
            counts[:, first_line : first_line + len(block)] = block.transpose(1, 0, 2)
        return counts

    def close(self) -> None:
        self.resources.close()

    def __enter__(self) -> Product:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class Rank(enum.IntEnum):
    """Of the things found in a folder, those of the lowest rank are its products. The rest are probably by-products."""

    PRODUCT = 0  # recognised by its own layout
    SINGLE_FILE = 1  # a GeoTIFF, an archive or a pass
    INCOMPLETE = 2  # metadata with no images


class Found(NamedTuple):
    """A product that has been recognised, but not yet opened."""

    files: tuple[Path, ...]  # the first names this product and no other
    open: Callable[[IngestOptions, contextlib.ExitStack], Product]
    rank: Rank = Rank.PRODUCT
    companions: tuple[Path, ...] = ()  # files that belong to the product but are not read, such as quality bands


def single_file(path: Path, open_file: Callable[[Path, IngestOptions, contextlib.ExitStack], Product]) -> Found:
    """Returns one file as a product that `open_file` reads."""
    return Found((path,), functools.partial(open_file, path), Rank.SINGLE_FILE)


def block_lines(line_bytes: int) -> int:
    lines = BLOCK_LINES
    while lines > 8 and lines * line_bytes > BLOCK_BYTES:
        lines //= 2
    return lines


def line_ranges(lines: int, step: int = BLOCK_LINES) -> Iterator[slice]:
    return (slice(start, min(start + step, lines)) for start in range(0, lines, step))


def layered_product(
    name: str,
    shape: Sequence[int],
    layers: Sequence[Layer],
    ties: Geolocation | None,
    *,
    times_s: np.ndarray | None = None,
    notes: Sequence[str] = (),
    sources: Mapping[str, str] | None = None,
    ragged: bool = False,
    **facts: object,
) -> Product:
    """Interleaves `layers`, in the usual order of roles. `facts` are further fields of the header.

    The bands of a `ragged` product were cropped from different grids, so they need not end at the same pixel.
    """
    layers = sorted(layers, key=lambda layer: list(UNITS).index(layer.band.role))
    lines, width = map(int, shape)
    header = PassHeader(name, width, lines, tuple(layer.band for layer in layers), **facts)  # type: ignore[arg-type]

    def blocks() -> Iterator[Block]:
        height = max(block_lines(header.line_bytes) // header.strip_lines, 1) * header.strip_lines
        buffer = np.empty((min(height, lines), len(layers), width), np.uint16)
        for rows in line_ranges(lines, len(buffer)):
            block = buffer[: rows.stop - rows.start]
            for index, layer in enumerate(layers):
                block[:, index] = layer.counts(rows)
            if ragged:
                _trim_edges(block, rows.start, lines)
            yield Block(rows.start, block, None if times_s is None else times_s[rows])

    return Product(header, ties, blocks, tuple(notes), sources or {})


def _trim_edges(block: np.ndarray, first_line: int, lines: int) -> None:
    """Makes a pixel at the image's edge fill in every band if it is in one, so that it is not taken for a fault."""
    last_lines = slice(max(lines - _RAGGED_PIXELS - first_line, 0), None)
    first_lines = slice(max(_RAGGED_PIXELS - first_line, 0))
    for edge in (block[first_lines], block[last_lines], block[..., :_RAGGED_PIXELS], block[..., -_RAGGED_PIXELS:]):
        edge *= (edge != FILL).all(1, keepdims=True)


def posix_time_s(text: str, what: str) -> float:
    """Returns the POSIX time of an ISO 8601 text, which is UTC unless it names a zone."""
    try:
        time = datetime.fromisoformat(text.strip())
    except ValueError:
        raise InputError(f"{what} must be ISO 8601, like 2019-08-25T13:53:10Z, not {text[:60]!r}") from None
    return time.replace(tzinfo=time.tzinfo or UTC).timestamp()


def missing_roles(found: Collection[str], options: IngestOptions) -> list[str]:
    """Returns the roles without which the chosen profile, or else every built-in one, cannot fly."""
    if options.roles:
        needed = list(options.roles)
    elif "mwir" in found:
        needed = []
    elif any(role in found for role in (*OPTICAL_ROLES, "tir")) and "t4" not in found:
        needed = list(REQUIRED_OPTICAL_ROLES)
    else:
        needed = ["t4", "t11"]
    return [role for role in needed if role not in found]
