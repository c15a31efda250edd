"""The paths that the full scenes miss: each one's cost on this host, and its dearest stage.

python benchmarks/paths.py DIR [NAME ...]

DIR keeps the passes (0.5 GB). Times are the least core-seconds of three flights, less those of a pass of one block.
"""

from __future__ import annotations

import argparse
import json
import resource
from collections.abc import Callable
from pathlib import Path

import numpy as np
from scenes import BANDS, WIDTH, counts_of
from speed import timed

from flightsw.config.options import RunOptions
from flightsw.geolocation import TiePoints
from flightsw.passfile import PassHeader, PassReader, PassWriter
from ground_tools.bench.local import local_unit
from ground_tools.bench.session import fly_on_unit
from ground_tools.simulate import simulate

LINES = 768
HOT_SPOTS = 20_000
_DEGREES_A_PIXEL = 0.00027
_BAND = {band.role: (index, band) for index, band in enumerate(BANDS)}


def ground(lines: int = LINES, width: int = WIDTH, scene: str = "elkton") -> np.ndarray:
    """Returns a real scene's middle, repeated to that size, shaped (lines, bands, width)."""
    counts = counts_of(scene)
    counts = counts[len(counts) // 4 : -len(counts) // 4, :, counts.shape[2] // 4 : -counts.shape[2] // 4]
    return counts[np.arange(lines) % len(counts)][:, :, np.arange(width) % counts.shape[2]]


def painted(counts: np.ndarray, where: object = np.s_[:, :], **values: float) -> np.ndarray:
    """Returns the counts with those values, and a little noise, at some pixels."""
    random = np.random.default_rng(0)
    for role, value in values.items():
        index, band = _BAND[role]
        plane = counts[:, index]
        plane[where] = band.counts(np.array(value)) + random.integers(0, 40, plane[where].shape, np.uint16)
    return counts


def point_fires(lines: int) -> np.ndarray:
    places = tuple(np.random.default_rng(1).integers(0, (lines, WIDTH), (HOT_SPOTS * lines // LINES, 2)).T)
    return painted(ground(lines), places, swir1=0.5, swir2=0.9)


def speckled_fire(lines: int) -> np.ndarray:
    burning = np.random.default_rng(1).random((lines, WIDTH)) < 0.4
    return painted(ground(lines), burning, nir=0.1, swir1=0.3, swir2=0.45)


def stuck_columns(lines: int, bands: slice, count: int) -> np.ndarray:
    """One column in a hundred reads that count."""
    counts = ground(lines)
    counts[:, bands, np.random.default_rng(3).choice(WIDTH, WIDTH // 100, replace=False)] = count
    return counts


def write(path: Path, counts: np.ndarray, sun_elevation_deg: float = 50) -> None:
    lines, _, width = counts.shape
    timing = {"start_time_s": 1.6e9, "line_period_s": 0.00424, "sun_elevation_deg": sun_elevation_deg}
    header = PassHeader(path.stem, width, lines, BANDS, pixel_size_m=30.0, simulated=True, **timing)
    rows, columns = np.mgrid[: lines + 256 : 256, : width + 256 : 256] * _DEGREES_A_PIXEL
    with path.open("wb") as file:
        writer = PassWriter(file, header, TiePoints.from_degrees(256, 256, latitude=-rows, longitude=columns))
        writer.write(counts)
        writer.finish()


_DARK = dict.fromkeys(("blue", "green", "red", "nir", "swir1", "swir2"), 0.0)
_CLOUD = {"blue": 0.7, "nir": 0.7, "swir1": 0.5, "swir2": 0.3, "tir": 250}
#: Each takes a path, and the lines of a pass of the usual length. The dearest are shorter.
PASSES: dict[str, Callable[[Path, int], object]] = {
    "one-block": lambda path, lines: write(path, ground(16, 64)),
    "plain": lambda path, lines: write(path, ground(lines)),
    "narrow": lambda path, lines: write(path, ground(20 * lines, 64)),
    "night": lambda path, lines: write(path, painted(ground(lines), tir=285, **_DARK), sun_elevation_deg=-30),
    "all-cloud": lambda path, lines: write(path, painted(ground(lines), **_CLOUD)),
    "all-candidates": lambda path, lines: write(path, painted(ground(64), nir=0.1, swir1=0.2, swir2=0.25)),
    "speckled-fire": lambda path, lines: write(path, speckled_fire(64)),
    "point-fires": lambda path, lines: write(path, point_fires(lines)),
    "dead-columns": lambda path, lines: write(path, stuck_columns(lines, np.s_[:], 0)),
    "hot-columns": lambda path, lines: write(path, stuck_columns(lines, np.s_[5:6], 60_000)),
    "master-line": lambda path, lines: simulate(path, "pi3-master", 0, 2736, 716),
}


def pass_path(name: str, folder: Path, lines: int = LINES) -> Path:
    """Written on first use."""
    path = folder / f"{name}-{lines}.pass"
    if not path.exists():
        PASSES[name](path, lines)
    return path


def fly(path: Path, *options: str) -> tuple[float, str]:
    """Returns a flight's core-seconds, and a description of its dearest stage and its peak of memory."""
    out = path.with_name("run")
    command = ["-m", "flightsw", "run", str(path), "--out", str(out), "--clock", "real", "--threads", "1", *options]
    cpu_s = timed(command, repeats=3).cpu_s
    summary = json.loads((out / "summary.json").read_text())
    parts = {**summary["timing"]["stages"], **{f"{name} network": v for name, v in summary["timing"]["calls"].items()}}
    dearest = max(parts, key=lambda name: parts[name]["total_us"])
    share = parts[dearest]["total_us"] / sum(part["total_us"] for part in parts.values())
    return cpu_s, f"{dearest} {share:.0%}; {summary['peak_memory_mib']} MiB; {summary['status']}"


def with_standing_sources(folder: Path) -> tuple[float, str]:
    places = np.random.default_rng(2).random((HOT_SPOTS, 2)) * (-LINES, WIDTH) * _DEGREES_A_PIXEL
    np.savetxt(folder / "spots.csv", places, "%.5f", ",", header="latitude,longitude", comments="")
    return fly(pass_path("point-fires", folder), "--hot-spots", str(folder / "spots.csv"))


def on_a_bench(folder: Path) -> tuple[float, str]:
    """The core-seconds are the unit's."""
    path, before = pass_path("plain", folder), resource.getrusage(resource.RUSAGE_CHILDREN)
    with local_unit(RunOptions()) as unit:
        summary = fly_on_unit(path, folder / "bench", RunOptions(), unit)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    cpu_s = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    return cpu_s, f"{summary['peak_memory_mib']} MiB; {summary['status']}"


#: The paths that are not plain flights, each with the pass that it flies.
OTHERS = {"standing-sources": (with_standing_sources, "point-fires"), "bench-feed": (on_a_bench, "plain")}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", default=[*list(PASSES)[1:], *OTHERS])
    args = parser.parse_args()
    args.folder.mkdir(parents=True, exist_ok=True)
    start_up_s = fly(pass_path("one-block", args.folder))[0]
    print(f"start-up: {start_up_s:.2f} core-s")
    for name in args.names:
        job, scene = OTHERS.get(name, (None, name))
        path = pass_path(scene, args.folder)
        cpu_s, about = job(args.folder) if job else fly(path)
        with PassReader.open(path) as reader:
            lines, width = reader.header.lines, reader.header.width
        cpu_s -= start_up_s
        rates = f"{cpu_s / lines / width * 1e9:.0f} ns a pixel, {lines / cpu_s:,.0f} lines a second"
        print(f"{name}, {width:,} x {lines:,}: {cpu_s:.2f} core-s, {rates}; {about}", flush=True)


if __name__ == "__main__":
    main()
