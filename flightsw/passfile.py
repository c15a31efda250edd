"""The pass format: a header, checksummed strips of line-interleaved counts, and an end mark.

The same bytes serve as a file and as a stream. docs/formats.md has the layout.
"""

from __future__ import annotations

import dataclasses
import io
import json
import os
import struct
from dataclasses import dataclass, field
from pathlib import Path
from typing import (
    TYPE_CHECKING,
    BinaryIO,
    Callable,
    Dict,
    Iterator,
    Mapping,
    NamedTuple,
    Optional,
    Sequence,
    Tuple,
    cast,
)

import numpy as np
from zlib_ng.zlib_ng import crc32

from flightsw.bands import Assumed, Band
from flightsw.base.errors import InputError, require
from flightsw.base.runs import Runs
from flightsw.base.schema import MAX_DOCUMENT_BYTES, build, check_version, parse_json
from flightsw.geolocation import Geolocation
from flightsw.geolocation_format import NavigationLayout, TieLayout, decode_geolocation, encode_geolocation
from flightsw.map_grid import MapGrid
from flightsw.navigation import COLUMNS, SAMPLED

if TYPE_CHECKING:
    from flightsw.navigation_stream import StreamedNavigation

MAGIC = b"FSWPASS\n"
#: A pass is written as the earliest version that can hold it.
FORMAT_VERSION = 3
MAX_WIDTH = 65_535
MAX_LINES = 1 << 24
MAX_STRIP_BYTES = 64 << 20
MAX_TIE_BYTES = 64 << 20
MAX_TIME_US = 10**13
MAX_RECORD_SAMPLES = 1024
#: Below this sun elevation there is no usable reflectance; optical bands then hold radiance over that of a white
#: surface under an overhead sun.
NIGHT_SUN_ELEVATION_DEG = 5.0

_LEAD = struct.Struct("<8sHIII")  # magic, version, JSON bytes, tie bytes, CRC-32 of both
_RECORD = struct.Struct("<4sIHqI")  # sync, first line, lines, time in microseconds, CRC-32 of the counts
_RECORD_BYTES = _RECORD.size + 4  # then a CRC-32 of the record itself
_SYNC = b"\x1a\xcf\xfc\x1d"
#: A record that starts with one of these holds samples, and counts them in place of lines.
_SAMPLE_SYNCS = dict(zip(SAMPLED, (b"\x1a\xcf\xfc\x1e", b"\x1a\xcf\xfc\x1f")))
_SAMPLE_TABLES = {sync: table for table, sync in _SAMPLE_SYNCS.items()}


@dataclass(frozen=True)
class Frames:
    """Row R and column C of frame K see ground line K x `step_lines` + R, and column K x `step_columns` + C."""

    lines: int
    step_lines: Optional[float] = None  # without it, the pass's navigation places each frame
    step_columns: float = 0.0

    def __post_init__(self) -> None:
        require(2 <= self.lines <= 4096, "frames.lines must be 2 to 4096")
        require(self.step_lines is None or 1 <= self.step_lines <= 4096, "frames.step_lines must be 1 to 4096")
        require(abs(self.step_columns) <= 4096, "frames.step_columns must be within 4096 of zero")


@dataclass(frozen=True)
class PassHeader:
    """What is known about a pass. Whatever is None is unknown, and reaches the ground as unknown."""

    name: str
    width: int
    lines: int
    bands: Tuple[Band, ...]
    strip_lines: int = 8
    start_time_s: Optional[float] = None  # of line 0, in POSIX seconds
    line_period_s: Optional[float] = None
    pixel_size_m: Optional[float] = None
    sun_elevation_deg: Optional[float] = None
    crs: Optional[str] = None  # "EPSG:n" or a PROJ string; a swath has only tie points
    transform: Optional[Tuple[float, float, float, float, float, float]] = None  # x = a col + b row + c, y = d col...
    simulated: bool = False
    labels: Dict[str, str] = field(default_factory=dict)  # such as satellite, instrument, path and row
    frames: Optional[Frames] = None  # each strip is then one frame, and `lines` and `line_period_s` count their rows
    open_ended: bool = (
        False  # it ends when its writer says; whatever `lines` is given becomes the most that it can hold
    )

    def __post_init__(self) -> None:
        if self.open_ended:
            most = min(MAX_LINES, int(MAX_TIME_US / 1e6 / max(self.line_period_s or 0, 1e-6)) - 1)
            object.__setattr__(self, "lines", most - most % max(self.strip_lines, 1))
        require(1 <= self.width <= MAX_WIDTH, f"the width must be 1 to {MAX_WIDTH:,} pixels, not {self.width:,}")
        require(1 <= self.lines <= MAX_LINES, f"the length must be 1 to {MAX_LINES:,} lines, not {self.lines:,}")
        require(self.bands and len(set(self.roles)) == len(self.bands), "a pass needs bands, each role once")
        require(1 <= self.strip_lines <= 4096, "strip_lines must be 1 to 4096")
        require(self.strip_lines * self.line_bytes <= MAX_STRIP_BYTES, "a strip is over the limit of 64 MiB")
        require(self.start_time_s is None or 0 <= self.start_time_s < 4e9, "the start time must be in 1970-2096")
        require(0 <= (self.line_period_s or 0) * self.lines * 1e6 <= MAX_TIME_US, "line_period_s is out of range")
        require(self.pixel_size_m is None or 0 < self.pixel_size_m < 1e7, "pixel_size_m must be positive")
        require(abs(self.sun_elevation_deg or 0) <= 90, "the sun's elevation must be within 90 degrees of zero")
        require((self.crs is None) == (self.transform is None), "crs and transform go together")
        whole = not self.frames or (self.strip_lines == self.frames.lines and self.lines % self.strip_lines == 0)
        require(whole, "a pass of frames needs a whole number of them, and strip_lines equal to frames.lines")

    @property
    def roles(self) -> tuple[str, ...]:
        return tuple(band.role for band in self.bands)

    @property
    def line_bytes(self) -> int:
        return 2 * self.width * len(self.bands)

    @property
    def night(self) -> bool:
        return self.sun_elevation_deg is not None and self.sun_elevation_deg < NIGHT_SUN_ELEVATION_DEG


@dataclass(frozen=True)
class _Document:
    header: PassHeader
    ties: Optional[TieLayout] = None
    navigation: Optional[NavigationLayout] = None


Landing = Callable[[int, Tuple[int, ...]], Optional[np.ndarray]]


class Strip(NamedTuple):
    first_line: int
    time_us: int  # of its first line, after the pass's start
    counts: np.ndarray  # uint16 (lines, bands, width)
    listed: Mapping[str, Runs] = {}  # by band: readings that correction knows to be bad, in a strip of a whole block


class End(Strip):
    """Follows a live pass's last strip. It has no lines, and lies where the pass ends."""


def encode_header(header: PassHeader, ties: Geolocation | None = None) -> bytes:
    version, layouts, planes = encode_geolocation(ties)
    document = {"header": dataclasses.asdict(header, dict_factory=_stated), **layouts}
    for name in ("frames", "open_ended"):
        if getattr(header, name):
            version = 3
        else:
            del document["header"][name]
    text = json.dumps(document, allow_nan=False, default=np.generic.item).encode()
    _check_sizes(len(text), len(planes), header.name)
    return _LEAD.pack(MAGIC, version, len(text), len(planes), crc32(text + planes)) + text + planes


def _stated(fields: list[tuple[str, object]]) -> dict[str, object]:
    return {name: None if isinstance(value, Assumed) else value for name, value in fields}


def _check_sizes(text_bytes: int, tie_bytes: int, source: str) -> None:
    require(text_bytes <= MAX_DOCUMENT_BYTES, f"{source}: the pass header is over the limit of 1 MiB")
    require(tie_bytes <= MAX_TIE_BYTES, f"{source}: the tie points or navigation samples are over the limit of 64 MiB")


def _encode_record(first_line: int, lines: int, time_us: int, checksum: int, sync: bytes = _SYNC) -> bytes:
    record = _RECORD.pack(sync, first_line, lines, time_us, checksum)
    return record + crc32(record).to_bytes(4, "little")


def _decode_record(data: bytes) -> tuple[int, int, int, int] | None:
    synced = data[:4] == _SYNC or data[:4] in _SAMPLE_TABLES
    if len(data) < _RECORD_BYTES or not synced or crc32(data[:-4]).to_bytes(4, "little") != data[-4:]:
        return None
    return _RECORD.unpack_from(data)[1:]


class PassWriter:
    """Writes a pass to a binary stream. Lines that are never written are lost lines, and are not examined."""

    def __init__(self, stream: BinaryIO, header: PassHeader, ties: Geolocation | None = None) -> None:
        self.header = header
        self.next_line = 0
        self._stream = stream
        self._digest = 0
        stream.write(encode_header(header, ties))

    def write(self, counts: np.ndarray, first_line: int | None = None, times_s: np.ndarray | None = None) -> None:
        """Appends uint16 counts shaped (lines, bands, width). `times_s` is each line's time after the pass's start."""
        header = self.header
        first = self.next_line if first_line is None else first_line
        require(counts.dtype == np.uint16, f"counts must be uint16, not {counts.dtype}")
        shape = (len(header.bands), header.width)
        require(counts.shape[1:] == shape, f"counts must be shaped (lines, {shape[0]}, {shape[1]}), not {counts.shape}")
        require(self.next_line <= first <= header.lines - len(counts), "lines must come in order, within the pass")
        for start in range(0, len(counts), header.strip_lines):
            strip = np.ascontiguousarray(counts[start : start + header.strip_lines], "<u2")
            time_s = (first + start) * (header.line_period_s or 0) if times_s is None else times_s[start]
            require(0 <= time_s * 1e6 <= MAX_TIME_US, f"the time of line {first + start} is out of range")
            record = _encode_record(first + start, len(strip), round(time_s * 1e6), crc32(strip.data))
            self._digest = crc32(record[:-4], self._digest)
            self._stream.write(record)
            self._stream.write(strip.data.cast("B"))
        self.next_line = first + len(counts)

    def write_sample(self, table: str, row: Sequence[float]) -> None:
        """Appends a row of `states` or `attitudes` to a pass whose navigation is streamed."""
        data = struct.pack(f"<{COLUMNS[table]}d", *row)
        record = _encode_record(0, 1, 0, crc32(data), _SAMPLE_SYNCS[table])
        self._digest = crc32(record[:-4], self._digest)
        self._stream.write(record + data)

    def finish(self, lines: int | None = None) -> None:
        """An open-ended pass ends after its last line, or at `lines` if some more were lost."""
        end_line = max(lines or 0, self.next_line) if self.header.open_ended else self.header.lines
        self._stream.write(_encode_record(end_line, 0, 0, self._digest))


class PassReader:
    """Reads a pass from a buffered binary stream: a file, a pipe, or a socket's `makefile("rb")`."""

    def __init__(self, stream: BinaryIO, source: str = "the pass") -> None:
        self._stream = stream
        lead = stream.read(_LEAD.size)
        require(lead[:8] == MAGIC, f"{source} is not a pass; make one with `flightsw-ground ingest`")
        require(len(lead) == _LEAD.size, f"{source} is truncated")
        _, version, text_bytes, tie_bytes, self.header_checksum = _LEAD.unpack(lead)
        check_version(version, FORMAT_VERSION, source)
        _check_sizes(text_bytes, tie_bytes, source)
        text, planes = stream.read(text_bytes), stream.read(tie_bytes)
        intact = crc32(planes, crc32(text)) == self.header_checksum
        require(intact, f"{source} has a truncated or corrupt header")
        document = build(_Document, parse_json(text, source), source)
        self.header = document.header
        stored = decode_geolocation(document.ties, document.navigation, planes, source)
        self.ties: Geolocation | None = stored or MapGrid.of(self.header.crs, self.header.transform)
        self._relabelled = False
        self._samples: StreamedNavigation | None = None  # takes those that come among the strips
        if document.navigation and document.navigation.streamed:
            self._samples = cast("StreamedNavigation", stored)
        self.content_checksum = 0  # known in advance only for a file
        self.next_line = 0  # after the last intact strip that has been read
        self.end_line: int | None = None  # as the end mark states it, once that has been read

    @classmethod
    def open(cls, path: Path | str) -> PassReader:
        """Opens a file, and refuses it if its end mark is missing."""
        file = Path(path).open("rb")  # noqa: SIM115
        try:
            require(file.seekable(), f"{path} is a pipe, which only `flightsw run` takes; save its bytes to a file")
            reader = cls(file, str(path))
            reader._look_ahead(str(path))
            return reader
        except BaseException:
            file.close()
            raise

    def _look_ahead(self, source: str) -> None:
        """Learns what a live pass tells only as it goes, so that a recording of one reads like any other file."""
        file, start = self._stream, self._stream.tell()
        file.seek(-_RECORD_BYTES, os.SEEK_END)
        end = _decode_record(file.read())
        if end is None or end[1]:
            raise InputError(f"{source} is truncated: it has no end mark. `flightsw run - < FILE` flies what there is")
        self.content_checksum = end[3]
        if self.header.open_ended:
            require(end[0], f"{source} holds no lines")
            self.header = dataclasses.replace(self.header, lines=end[0], open_ended=False)
        if self._samples:
            file.seek(start)
            self._samples.keep_all(MAX_TIE_BYTES)
            for first_line, lines, time_us, _ in PassReader._records(self):
                if 0 < lines <= self.header.strip_lines:
                    self._samples.add_strip(first_line, time_us / 1e6)
                    file.seek(lines * self.header.line_bytes, io.SEEK_CUR)
            self.ties, self._samples = self._samples.whole(self.header.lines), None
        file.seek(start)

    @property
    def refused_samples(self) -> int:
        """How many of those among the strips were damaged, impossible or out of order."""
        return self._samples.refused_samples if self._samples else 0

    @property
    def held_bytes(self) -> int:
        """The memory that reading takes, beside that of one strip."""
        return self.ties.nbytes if self.ties else 0

    def relabel(self, header: PassHeader, ties: Geolocation | None) -> None:
        """Reads the same counts as another pass, such as one taken at another time and place.

        Its lines then come evenly, at the new header's period.
        """
        same = all(getattr(header, name) == getattr(self.header, name) for name in ("width", "lines", "strip_lines"))
        require(same and len(header.bands) == len(self.header.bands), "a relabelled pass keeps its size")
        self.header, self.ties, self._relabelled = header, ties, True
        self.header_checksum = _LEAD.unpack_from(encode_header(header, ties))[-1]

    def strips(self, from_line: int = 0, landing: Landing | None = None) -> Iterator[Strip]:
        """The intact strips that reach `from_line`, in order. Each one's counts last until the next is read.

        A corrupt, repeated or misplaced strip is left out, so it shows as a gap in the line numbers.
        `landing` may give a place to read a strip into, from its first line and shape. A corrupt one spoils that place.
        """
        header = self.header
        line_shape, self.next_line = (len(header.bands), header.width), 0
        buffer = np.empty((0, *line_shape), "<u2")  # it grows only if a strip has no place to land
        for first_line, lines, time_us, checksum in self._records():
            if lines == 0:
                self.end_line = min(max(first_line, self.next_line), header.lines)
                return
            if lines > header.strip_lines or first_line + lines > header.lines or not 0 <= time_us <= MAX_TIME_US:
                continue
            if first_line + lines <= from_line and self._stream.seekable():
                self._stream.seek(lines * header.line_bytes, io.SEEK_CUR)
                continue
            place = landing(first_line, (lines, *line_shape)) if landing and first_line >= self.next_line else None
            if place is None and len(buffer) < lines:
                buffer = np.empty((header.strip_lines, *line_shape), "<u2")
            counts = buffer[:lines] if place is None else place
            if self._stream.readinto(counts.data.cast("B")) != counts.nbytes:  # type: ignore[attr-defined]
                return
            if first_line >= self.next_line and crc32(counts.data) == checksum:
                self.next_line = first_line + lines
                if self._samples:
                    self._samples.add_strip(first_line, time_us / 1e6)
                even_us = round(first_line * (header.line_period_s or 0) * 1e6)
                yield Strip(first_line, even_us if self._relabelled else time_us, counts)

    def read_counts(self) -> np.ndarray:
        """The whole pass as (bands, lines, width), with fill on lost lines. For the ground: it does not stream."""
        header = self.header
        counts = np.zeros((len(header.bands), header.lines, header.width), np.uint16)
        for strip in self.strips():
            counts[:, strip.first_line : strip.first_line + len(strip.counts)] = strip.counts.transpose(1, 0, 2)
        return counts

    def _records(self) -> Iterator[tuple[int, int, int, int]]:
        """Yields the records of strips and of the end, and takes in the samples between them."""
        data = b""
        while True:
            data += self._stream.read(_RECORD_BYTES - len(data))
            if len(data) < _RECORD_BYTES:
                return
            record = _decode_record(data)
            if record:
                table, data = _SAMPLE_TABLES.get(data[:4]), b""
                if table:
                    self._read_samples(table, record[1], record[3])
                else:
                    yield record
            else:
                start = data.find(_SYNC[:1], 1)
                data = data[start:] if start > 0 else b""

    def _read_samples(self, table: str, count: int, checksum: int) -> None:
        layout = struct.Struct(f"<{COLUMNS[table]}d")
        data = self._stream.read(layout.size * min(count, MAX_RECORD_SAMPLES))
        if self._samples and len(data) == layout.size * count and crc32(data) == checksum:
            for row in layout.iter_unpack(data):
                self._samples.add(table, row)
        elif self._samples:
            self._samples.refused_samples += count

    def close(self) -> None:
        self._stream.close()

    def __enter__(self) -> PassReader:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
