"""The packet table. The encoder, the decoder, the XTCE and docs/packets.md all come from it."""

from __future__ import annotations

import enum
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from flightsw.protocol.ccsds import OVERHEAD_BYTES

FORMAT_VERSION = 2
MIN_PACKET_BYTES = 200
UNKNOWN_TIME = np.iinfo(np.int64).min
RUN_LENGTH_BITS = 12
NO_SCORE = 255


class Priority(enum.IntEnum):
    """Each has an APID and a queue; the lowest number leaves first. LINK packets are made as the radio sends."""

    FIRE = 0  # likely fires
    POSSIBLE = 1
    STATUS = 2
    MARKED = 3
    SCAR = 4
    CHIP = 5  # of likely fires
    POSSIBLE_CHIP = 6
    MAP = 7
    LINK = 8


class Ground(enum.IntEnum):
    """What the map says of a pixel. The ground keeps 8 and 11 for what no map packet told it."""

    CLEAR = 0
    FIRE = 1
    SCAR = 2
    CLOUD = 3
    FILL = 4  # a required band has no reading
    LOST = 5  # the line was corrupt, never came, or overran the input buffer
    SHED = 6  # the work was dropped to hold a budget
    FAILED = 7  # the network gave no verdict
    NO_FIRE_SEEN = 9  # examined for fire, but no band could tell whether cloud hid the ground
    NO_CONTEXT = 10  # a test that it needed lacked a neighbour or a band


#: The rest of the map was not examined.
EXAMINED = (Ground.CLEAR, Ground.FIRE, Ground.SCAR, Ground.NO_FIRE_SEEN)


class Basis(enum.IntEnum):
    """What a fire alert rests on."""

    UNKNOWN = 0
    NETWORK = 1  # the network confirmed a pixel of it
    CERTAIN = 2  # the network did not, but it passed the `certain` gate
    GATE = 3  # the network gave no verdict, so it is unconfirmed


class Tier(enum.IntEnum):
    UNKNOWN = 0
    LIKELY = 1
    POSSIBLE = 2


class Level(enum.IntEnum):
    """The degradation ladder. Each level includes those before it."""

    NOMINAL = 0
    NO_SCARS = 1
    THIN_WINDOWS = 2
    GATE_ONLY = 3
    SKIP = 4


class Status(enum.IntEnum):
    NOMINAL = 0
    DEGRADED = 1
    STOPPED = 2
    NOT_ASSESSED = 3  # nothing broke, but a budget that binds could not be judged


class Cause(enum.IntEnum):
    """The budget or source behind an event."""

    NONE = 0
    MEMORY = 1
    INFERENCE_LATENCY = 2
    LINE_RATE = 3
    ALERT_LATENCY = 4
    PROCESSING_WINDOW = 5
    WATCHDOG = 6
    SPOOL = 7
    BACKEND = 8
    SENSOR = 9
    OPERATOR = 10
    ENERGY = 11


class Event(enum.IntEnum):
    BUDGET_BROKEN = 1
    DEGRADED = 2
    RECOVERED = 3
    STOPPED = 4
    MEMORY_LOW = 5
    WORKER_ABANDONED = 6
    LINES_LOST = 7
    DEAD_BAND = 8
    STUCK_DETECTOR = 9
    COMMAND_APPLIED = 10
    FAULTY_ELEMENT = 11  # any fault of an element other than standing still
    FAULTY_BAND = 12  # any fault of a whole band other than having no readings


class Fault(enum.IntEnum):
    """What is wrong with an element of the sensor, or with a whole band."""

    STUCK = 1  # it holds one count
    DEAD = 2  # it gives no reading
    WARM = 3  # it reads high on every line
    COLD = 4
    NOISY = 5  # it reads now high and now low
    FLICKERING = 6  # it jumps one way on some lines
    CONSTANT = 7  # a band holds one count
    REPEATED = 8  # a band gives lines that it has given before
    BLANK = 9  # no band has a reading
    OUT_OF_REGISTER = 10


class Subject(enum.IntEnum):
    NAME = 1
    CRS = 2
    PROFILE = 3
    LABELS = 4
    NOTES = 5
    SETTINGS = 6


class AlertFlag(enum.IntFlag):
    UNCONFIRMED = 1  # from the gate alone
    SATURATED = 2  # so the peaks and the power are lower bounds
    FOLDED = 4
    GLINT = 8
    STANDING_SOURCE = 16
    SIMULATED = 32  # so that it is never taken for a real fire, even if its pass's description is lost
    MAY_BE_FAULT = 64  # it cannot be told from a fault of the sensor


class PassFlag(enum.IntFlag):
    SIMULATED = 1
    NIGHT = 2
    PACED = 4
    REAL_CLOCK = 8
    TIMED = 16  # the clock was real or had a cost table
    NO_SCARS = 32  # scars were not looked for
    NO_GLINT = 64  # the pass has no sun and view angles, so glint was not assessed
    OPEN_ENDED = 128  # `lines` is only as many as had been read


class Field(NamedTuple):
    name: str
    type: str  # a NumPy type code; on the wire it is big-endian
    unit: str = ""
    about: str = ""
    names: enum.EnumMeta | None = None
    since: int = 1  # the format version that added it


def wire_dtype(fields: tuple[Field, ...]) -> np.dtype:
    return np.dtype([(field.name, ">" + field.type) for field in fields])


@dataclass(frozen=True)
class Kind:
    """A packet's body is its fields, then `count` items."""

    name: str
    service: int
    subtype: int
    priority: Priority
    about: str
    fields: tuple[Field, ...]
    items: tuple[Field, ...] = ()

    @cached_property
    def dtype(self) -> np.dtype:
        return wire_dtype(self.fields)

    @cached_property
    def item_dtype(self) -> np.dtype:
        return wire_dtype(self.items)

    def capacity(self, max_packet_bytes: int) -> int:
        return (max_packet_bytes - OVERHEAD_BYTES - self.dtype.itemsize) // self.item_dtype.itemsize


IDENTITY = (
    Field("format_version", "u1"),
    Field("spacecraft_id", "u2"),
    Field("pass_number", "u4", about="tells each flight from every other; 0 belongs to no pass"),
    Field("product_number", "u4", about="counts this pass's packets, and never wraps"),
)
COUNT = Field("count", "u2", about="the items that follow")
_POSITION = (
    Field("line", "u4"),
    Field("column", "u2"),
    Field("latitude", "i4", "microdegree", "of that pixel's centre; -2147483648 if unknown"),
    Field("longitude", "i4", "microdegree"),
)
_PIECE = (
    *_POSITION,
    Field("acquired_us", "i8", "us", "POSIX time of that pixel; the least 64-bit integer if unknown"),
    Field("pixels", "u4"),
    Field("top", "u4", about="first line"),
    Field("left", "u2", about="first column"),
    Field("height", "u2"),
    Field("width", "u2"),
    Field("confidence", "u1", "%", "the network's highest score; 255 if it gave none"),
    Field("footprint_m2", "f4", "m2", "the sum of its pixels' own areas on the ground; NaN if unknown", since=2),
    Field("uncertainty_m", "f4", "m", "one standard deviation of its position; NaN if unknown", since=2),
)
_FIRE = (
    *IDENTITY,
    *_PIECE,
    Field("flags", "u1", names=AlertFlag),
    Field("basis", "u1", names=Basis, since=2),
    Field("tier", "u1", names=Tier, since=2),
    Field("unit_delay_ms", "u4", "ms", "from acquisition to this packet's generation"),
    Field("peak_swir", "f4", about="of swir2 (reflectance) or swir (W/m2/sr/um); NaN if absent, as are those below"),
    Field("peak_mwir", "f4", about="of t4 (K) or mwir (its own unit)"),
    Field("peak_thermal_k", "f4", "K", "of tir or t11"),
    Field("power_mw", "f4", "MW", "fire radiative power"),
    COUNT,
)
_FIRE_RUNS = (Field("run_line", "u2", about="after top"), Field("run_column", "u2"), Field("run_length", "u2"))
_EVENT = (
    Field("event", "u2", names=Event),
    *IDENTITY,
    Field("cause", "u1", names=Cause),
    Field("level", "u1", about="in force after the event", names=Level),
    Field("line", "u4"),
    Field("measured", "f4", about="in the unit of the budget"),
    Field("allowed", "f4"),
    Field("occurrences", "u4", about="so far; a repeated anomaly is sent the 1st, 2nd, 4th, 8th... time"),
    Field("parameter_id", "u4", about="of the threshold that a command set: the CRC-32 of its name; else 0", since=2),
)
_QUEUES = tuple(Field(f"packets_{name}", "u4") for name in ("produced", "sent", "queued", "dropped"))

FIRE = Kind("fire", 128, 1, Priority.FIRE, "A piece of a likely fire, placed on its hottest run.", _FIRE, _FIRE_RUNS)
POSSIBLE_FIRE = Kind("possible_fire", 128, 4, Priority.POSSIBLE, "A piece of a possible fire.", _FIRE, _FIRE_RUNS)
MARKED_FIRE = Kind(
    "marked_fire",
    128,
    2,
    Priority.MARKED,
    "A piece of a fire that may be glint or a standing source.",
    _FIRE,
    _FIRE_RUNS,
)
SCARS = Kind(
    "scars", 128, 3, Priority.SCAR, "Pieces of burn scars, each placed on its longest run.", (*IDENTITY, COUNT), _PIECE
)
_CHIP = (
    *IDENTITY,
    Field("line", "u4", about="of the fire pixel that it was cut round"),
    Field("column", "u2"),
    Field("top", "i4", about="its first line, which may lie outside the pass"),
    Field("left", "i4", about="its first column"),
    Field("offset", "u2"),
    Field("total", "u2", "byte"),
    COUNT,
)
_BYTES = (Field("byte", "u1"),)
CHIP = Kind("chip", 128, 5, Priority.CHIP, "A part of a PNG picture of a likely fire.", _CHIP, _BYTES)
POSSIBLE_CHIP = Kind(
    "possible_chip", 128, 6, Priority.POSSIBLE_CHIP, "A part of a PNG picture of any other fire.", _CHIP, _BYTES
)
MAP = Kind(
    "map",
    129,
    1,
    Priority.MAP,
    "Runs of the map, in raster order from a first pixel. No run crosses the end of a line.",
    (*IDENTITY, Field("line", "u4"), Field("column", "u2"), COUNT),
    (Field("run", "u2", about="a Ground value in the top 4 bits, then the length less one"),),
)
DESCRIPTION = Kind(
    "description",
    130,
    1,
    Priority.STATUS,
    "The pass's size, grid and budgets. It is repeated, with its text and ties.",
    (
        *IDENTITY,
        Field("width", "u2"),
        Field("lines", "u4"),
        Field("flags", "u1", names=PassFlag),
        Field("epoch_posix_s", "i8", "s", "of the time code"),
        Field("start_us", "i8", "us", "POSIX time of line 0; if unknown, the time code counts from line 0"),
        Field("line_period_s", "f8", "s", "NaN if unknown, as are the floats below"),
        Field("pixel_size_m", "f4", "m"),
        Field("sun_elevation_deg", "f4", "degree"),
        *(Field(f"transform_{name}", "f8", about="x = a col + b row + c, y = d col + e row + f") for name in "abcdef"),
        Field("memory_budget_mib", "f4", "MiB"),
        Field("inference_budget_ms", "f4", "ms"),
        Field("alert_budget_s", "f4", "s"),
        Field("window_s", "f4", "s"),
        Field("buffer_lines", "u4"),
        Field("watchdog_ms", "f4", "ms", since=2),
        Field("spool_budget_mib", "f4", "MiB", since=2),
        Field("energy_budget_wh", "f4", "Wh", since=2),
    ),
)
TEXT = Kind(
    "text",
    130,
    2,
    Priority.STATUS,
    "A part of a UTF-8 text. Names, the projection and notes are text; labels and settings are JSON objects.",
    (
        *IDENTITY,
        Field("subject", "u1", names=Subject),
        Field("offset", "u2"),
        Field("total", "u2", "byte"),
        COUNT,
    ),
    _BYTES,
)
TIES = Kind("ties", 130, 3, Priority.STATUS, "Control points of a swath.", (*IDENTITY, COUNT), _POSITION)
SUMMARY = Kind(
    "summary",
    130,
    4,
    Priority.STATUS,
    "How the pass ended.",
    (
        *IDENTITY,
        Field("status", "u1", names=Status),
        Field("budgets_broken", "u2", about="bit n is set for Cause n"),
        Field("lines_mapped", "u4"),
        *(Field(f"{ground.name.lower()}_pixels", "u8", since=1 if ground <= Ground.FAILED else 2) for ground in Ground),
        Field("fire_pieces", "u4"),
        Field("scar_pieces", "u4"),
        Field("processing_s", "f4", "s", "NaN if it was not timed"),
        Field("energy_wh", "f4", "Wh", "NaN if it was not assessed", since=2),
        *_QUEUES,
    ),
)
BURST = Kind(
    "burst",
    131,
    1,
    Priority.LINK,
    "Opens each unbroken transmission. Its time code is the moment of its first bit, which dates what follows.",
    (*IDENTITY, Field("rate_bps", "u4", "bit/s"), Field("contact_open_s", "f8", "s", "for how long, at that moment")),
)
HOUSEKEEPING = Kind(
    "housekeeping",
    3,
    25,
    Priority.STATUS,
    "The unit's state. Readings that the board does not give are NaN.",
    (
        Field("structure_id", "u2"),
        *IDENTITY,
        Field("line", "u4"),
        Field("elapsed_s", "f4", "s"),
        Field("level", "u1", names=Level),
        Field("memory_mib", "f4", "MiB", "planned under the simulated clock"),
        Field("peak_memory_mib", "f4", "MiB"),
        Field("backlog_lines", "u4"),
        Field("peak_backlog_lines", "u4"),
        Field("peak_inference_ms", "f4", "ms"),
        Field("peak_alert_latency_s", "f4", "s"),
        Field("inference_overruns", "u4"),
        Field("lines_lost", "u4"),
        *_QUEUES,
        Field("spool_bytes", "u8", "byte"),
        Field("temperature_c", "f4", "degC"),
        Field("power_w", "f4", "W"),
        Field("cpu_mhz", "f4", "MHz"),
        Field("throttled", "i1", about="-1 if unknown"),
        Field("profile_hash", "u8", about="the first 8 bytes of its SHA-256"),
        Field("model_hash", "u8"),
    ),
)
EVENT = Kind("event", 5, 1, Priority.STATUS, "A recovery or a command.", _EVENT)
ANOMALY = Kind("anomaly", 5, 3, Priority.STATUS, "A broken budget, a step up the ladder or a fault.", _EVENT)

FIRES, CHIPS = (FIRE, POSSIBLE_FIRE, MARKED_FIRE), (CHIP, POSSIBLE_CHIP)
KINDS = (*FIRES, SCARS, *CHIPS, MAP, DESCRIPTION, TEXT, TIES, SUMMARY, BURST, HOUSEKEEPING, EVENT, ANOMALY)
