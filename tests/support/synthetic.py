"""Small passes of known content, flights of them in this process, and a minimal reading of the downlink."""

import json
import sys
from pathlib import Path

import numpy as np

from flightsw.bands import Band
from flightsw.bundle import Bundle
from flightsw.config.options import RunOptions
from flightsw.costs import STAGE_UNITS
from flightsw.executive.startup import run_file
from flightsw.geolocation import TiePoints
from flightsw.passfile import PassHeader, PassWriter
from flightsw.protocol import ccsds, packets
from flightsw.protocol.upgrade import upgrade_version_1

PROFILE = Path(__file__).with_name("tiny-profile.yaml")
GRASS = {"blue": 0.08, "green": 0.09, "red": 0.07, "nir": 0.3, "swir1": 0.18, "swir2": 0.09}
BANDS = tuple(Band(role, 1e-4) for role in GRASS)
BLUE, GREEN, RED, NIR, SWIR1, SWIR2 = range(6)
START_S = 1_600_000_000
NOT_RECEIVED = 255


def landscape(lines, width, seed=0, fires=0, scars=0):
    """Counts shaped (bands, lines, width): noisy grass with rectangles of scar and fire."""
    rng = np.random.default_rng(seed)
    counts = (np.array([*GRASS.values()])[:, None, None] * 1e4 + rng.integers(-200, 200, (6, lines, width))).astype(
        "u2"
    )
    for count, size, band, low, high in ((scars, 30, NIR, 600, 1900), (fires, 6, SWIR2, 3100, 12000)):
        for _ in range(count):
            top, left = rng.integers(lines), rng.integers(width)
            patch = counts[band, top : top + rng.integers(1, size), left : left + rng.integers(1, size)]
            patch[:] = rng.integers(low, high, patch.shape)
    return counts


def write_pass(path, counts, bands=BANDS, ties=None, repeat=1, **fields):
    """Pixels are 0.001 degrees apart from 10 N, 20 E, and lines 10 ms apart."""
    _, lines, width = counts.shape
    fields = {"name": "synthetic", "start_time_s": START_S, "line_period_s": 0.01, "pixel_size_m": 30.0, **fields}
    ties = ties or TiePoints.from_degrees(100, 100, latitude=[[10, 10], [9.9, 9.9]], longitude=[[20, 20.1], [20, 20.1]])
    with path.open("wb") as file:
        writer = PassWriter(file, PassHeader(width=width, lines=lines * repeat, bands=bands, **fields), ties)
        for _ in range(repeat):
            writer.write(counts.transpose(1, 0, 2))
        writer.finish()
    return path


def write_costs(path, bundle, call_us, pixel_ns=100.0):
    """A cost table for the Pi, and the setting that selects it."""
    bundle = Bundle.load(bundle)
    entry = {
        "model_sha256": bundle.digest,
        "backend": "tflite",
        "board": "pi3",
        "source": "estimated",
        "method": "chosen for a test",
        "stage_ns": {**dict.fromkeys(STAGE_UNITS, 0), "acquisition": pixel_ns / 10, "gate": pixel_ns},
        "call_us": {head.name: call_us for head in bundle.heads},
    }
    path.write_text(json.dumps({"format_version": 1, "entries": [entry]}))
    return f"costs={path}"


def options(bundle, *sets, **more):
    return RunOptions(**{"profile": PROFILE, "sets": (f"model={bundle}", *sets), **more})


def fly(pass_path, out, bundle, *sets, **more):
    return Flown(out, run_file(pass_path, out, options(bundle, *sets, **more)))


class Flown:
    def __init__(self, out, summary=None, downlink="downlink.bin"):
        self.summary = summary or json.loads((out / "summary.json").read_text())
        self.bytes = (out / downlink).read_bytes()
        kinds = {(kind.service, kind.subtype): kind for kind in packets.KINDS}
        self.packets, offset = [], 0
        while offset < len(self.bytes):
            packet = ccsds.decode(self.bytes, offset)
            kind = kinds[packet.service, packet.subtype]
            body = packet.body
            if body[kind.dtype.fields["format_version"][1]] == 1:
                body = upgrade_version_1(kind, body)
            items = np.frombuffer(body[kind.dtype.itemsize :], kind.item_dtype) if kind.items else None
            self.packets.append((kind, np.frombuffer(body, kind.dtype, 1)[0], items, packet))
            offset += ccsds.OVERHEAD_BYTES + len(packet.body)
        totals = self.summary["packets"]
        assert totals["produced"] == totals["sent"] + totals["queued"] + totals["dropped"]

    def of(self, *kinds):
        return [fields for kind, fields, _, _ in self.packets if kind in kinds]

    def events(self, event):
        return [fields for fields in self.of(packets.EVENT, packets.ANOMALY) if fields["event"] == event]

    @property
    def ground(self):
        lines, width = self.summary["pass"]["lines"], self.summary["pass"]["width"]
        ground = np.full(lines * width, NOT_RECEIVED, np.uint8)
        for kind, fields, items, _ in self.packets:
            if kind is packets.MAP:
                pixels = np.repeat(items["run"] >> 12, (items["run"] & 0xFFF) + 1)
                start = int(fields["line"]) * width + int(fields["column"])
                ground[start : start + len(pixels)] = pixels
        return ground.reshape(lines, width)

    @property
    def alerted(self):
        """The pixels that fire alerts carry."""
        mask = np.zeros((self.summary["pass"]["lines"], self.summary["pass"]["width"]), bool)
        for kind, fields, items, _ in self.packets:
            for line, column, length in items.tolist() if kind in packets.FIRES else ():
                mask[fields["top"] + line, column : column + length] = True
        return mask


def command(pass_path, out, bundle, *sets, **more):
    """The same flight as a command line."""
    return [
        sys.executable,
        "-m",
        "flightsw",
        "run",
        str(pass_path),
        f"--out={out}",
        *options(bundle, *sets, **more).arguments(),
    ]
