"""Full-size passes for the benchmarks, tiled from the real scenes in FLIGHTSW_DATA.

python benchmarks/scenes.py DIR [--lines 7801]

mosaic  every Landsat scene in turn: fire, scar, cloud, snow, water and towns
quiet   the Landsat scenes with no hot spot of any kind
burnt   the Corumba and Kakadu fires and their scars, over and over

Each has seven bands and slanted wedges of fill. A scene with no thermal band has fill there.
"""

from __future__ import annotations

import argparse
import itertools
from pathlib import Path

import numpy as np
from raw_sensor import drawn_sensor

from flightsw.bands import OPTICAL_ROLES
from flightsw.base.files import replacing
from flightsw.geolocation import TiePoints
from flightsw.passfile import PassHeader, PassReader, PassWriter
from ground_tools.datasets import optical
from ground_tools.science.scene import STANDARD_BANDS
from ground_tools.science.tables import write_tables
from ground_tools.simulate.passes import write_strips

WIDTH, LINES = 7601, 7801
BANDS = tuple(STANDARD_BANDS[role] for role in (*OPTICAL_ROLES, "tir"))
_WEDGE_PIXELS = 400
_STEPPE = [f"pereira-p00{number}" for number in (312, 570, 794, 345, 444, 571, 767, 910)]
_QUIET = ["montana", "alabama", "mendoza", "liverpool", "elkton"]
SCENES = {
    "mosaic": ["corumba", "kakadu", "corumba-before", "momotombo-L1", "momotombo-L2", *_STEPPE, *_QUIET],
    "quiet": _QUIET,
    "burnt": ["corumba", "kakadu"],
}


def counts_of(name: str) -> np.ndarray:
    """Shaped (lines, bands, width)."""
    scene = optical.load(name).scene
    return np.stack([band.counts(scene.values.get(band.role, np.full(scene.shape, np.nan))) for band in BANDS], 1)


def write_scene(kind: str, path: Path, lines: int = LINES) -> Path:
    """Scenes stack in columns as wide as they are, so each keeps its natural share of the area."""
    canvas = np.zeros((lines, len(BANDS), WIDTH), np.uint16)
    filled = np.zeros(WIDTH, int)
    for tile in itertools.cycle([counts_of(name) for name in SCENES[kind]]):
        left = int(filled.argmin())
        top = int(filled[left])
        if top >= lines:
            break
        level = np.append(filled[left : left + tile.shape[2]], -1) == top
        part = tile[: lines - top, :, : level.argmin()]
        canvas[top : top + len(part), :, left : left + part.shape[2]] = part
        filled[left : left + part.shape[2]] += len(part)
    for line in range(lines):
        edge = line * _WEDGE_PIXELS // lines
        canvas[line, :, : _WEDGE_PIXELS - edge] = canvas[line, :, WIDTH - edge :] = 0
    header = PassHeader(
        f"benchmark {kind}",
        WIDTH,
        lines,
        BANDS,
        start_time_s=1.6e9,
        line_period_s=0.00424,
        pixel_size_m=30.0,
        crs="EPSG:4326",
        transform=(0.00027, 0, -0.000135, 0, -0.00027, 0.000135),
        simulated=True,
    )
    rows, columns = np.mgrid[: lines + 256 : 256, : WIDTH + 256 : 256] * 0.00027
    with replacing(path) as partial, partial.open("wb") as file:
        writer = PassWriter(file, header, TiePoints.from_degrees(256, 256, latitude=-rows, longitude=columns))
        writer.write(canvas)
        writer.finish()
    return path


def scene_path(kind: str, folder: Path, lines: int = LINES) -> Path:
    """Written on first use."""
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f"{kind}-{lines}.pass"
    return path if path.exists() else write_scene(kind, path, lines)


def raw_scene(scene: Path, whole_offsets: bool) -> tuple[Path, Path]:
    """Returns a scene as the sensor of raw_sensor.py records it, and a profile with that sensor's tables."""
    path = scene.with_name(f"raw-{'whole' if whole_offsets else 'fractions'}-{scene.name}")
    profile = path.with_suffix(".yaml")
    if not profile.exists():
        with PassReader.open(scene) as reader:
            header, ground = reader.header, (strip.counts.copy() for strip in reader.strips())
            sensor = drawn_sensor(header, 0, whole_offsets)
            write_strips(path, header, reader.ties, sensor.strips(header, ground, [0.0] * len(BANDS), 0))
        write_tables(profile, path.with_suffix(".npz"), "pi3-landsat", (), sensor.elements, sensor.offsets)
    return path, profile


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--lines", type=int, default=LINES)
    arguments = parser.parse_args()
    for scene_kind in SCENES:
        print(scene_path(scene_kind, arguments.folder, arguments.lines))
