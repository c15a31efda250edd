"""Puts real scenes through a raw sensor, and compares each flight with that of a flawless sensor.

python -m benchmarks.raw_sensor [--split test | tuning] [--trial NAME]... [--each]

The sensor has a gain spread of 3%, dark levels of up to 0.01 in reflectance or 1 K, 0.3% of bad elements, and bands up
to 30 lines and 2 columns apart. It needs FLIGHTSW_DATA. Correction and `calibrate` were developed on the tuning scenes.

found        of the flawless sensor's fire pixels, those that are fire again; "near" allows one pixel
reported     all fire pixels, over the flawless sensor's
cleared      the flawless sensor's fire or scar that is now called clear
added        alerts with no true fire within two pixels
over three   bad columns on which more than three were added, which means something only with no table
too little   the scenes on which `calibrate` said that the data is too little
"""

from __future__ import annotations

import argparse
import itertools
import tempfile
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from flightsw.bands import KELVIN, Band
from flightsw.config.loading import default_profile
from flightsw.config.options import RunOptions
from flightsw.passfile import Frames, PassHeader, PassReader
from ground_tools.calibrate import calibrate
from ground_tools.datasets import data_folder, mwir, optical
from ground_tools.evaluate.flown_scene import Detections, fly
from ground_tools.science.optical_rules import grow
from ground_tools.science.scene import Scene
from ground_tools.science.tables import Elements, write_tables
from ground_tools.simulate.passes import write_strips
from ground_tools.simulate.raw_sensor import BAD_SHARE, GAIN_SPREAD, MOST_OFFSET, RawSensor

SPLITS = {
    "tuning": ["corumba", "kakadu", "momotombo-L2", "pereira-p00312", "alabama", "montana", "manaus", "liverpool"],
    "test": [
        *("momotombo-L1", "momotombo-november", "amazon-city", "aquileia", "brandenburg", "congo", "ireland"),
        *("pereira-p00570", "pereira-p00794", "red-clover-20200802", "sundarbans", "texas", "thailand", "hls-104-1"),
        *("slstr-day", "viirs-30-august-day", "viirs-30-august-night"),
    ],
}
_FRAME_LINES = 96
_DARK = {KELVIN: 1.0, "reflectance": 0.01}
#: Each share, and what it is of.
_SHARES = {"found": "fire", "found near": "fire", "reported": "fire", "examined": "ground", "scar cleared": "scar"}
_COUNTS = (
    *("fire", "fire cleared", "added", "added likely", "degraded", "too little"),
    *("bad columns", "over three", "with a likely"),
)


@dataclass(frozen=True)
class Ground:
    """A scene, and what a flawless sensor finds in it."""

    header: PassHeader
    counts: np.ndarray  # (lines, bands, width)
    profile: str
    flawless: Detections
    folder: Path
    seed: int

    @classmethod
    def of(cls, scene: Scene, folder: Path, seed: int) -> Ground:
        with PassReader.open(path := scene.write_pass(folder / "flawless.pass")) as reader:
            header, counts = reader.header, reader.read_counts().transpose(1, 0, 2)
        profile = default_profile(header.roles, header.labels)
        return cls(header, counts, profile, fly(path, RunOptions(profile=profile)), folder, seed)

    def sensor(self, whole_offsets: bool = False, frames: Frames | None = None) -> RawSensor:
        return drawn_sensor(self.header, self.seed, whole_offsets, frames)

    def record(self, sensor: RawSensor) -> Path:
        header = sensor.header_for(replace(self.header, crs=None, transform=None))
        strips = sensor.strips(header, [self.counts], [0.0] * len(header.bands), self.seed)
        return write_strips(self.folder / "raw.pass", header, None, strips)

    def tables(self, sensor: RawSensor) -> Path:
        profile = self.folder / "true.yaml"
        write_tables(profile, self.folder / "true.npz", self.profile, (), sensor.elements, sensor.offsets)
        return profile

    def compare(self, raw: Path, profile: Path | str, sensor: RawSensor) -> Counter[str]:
        """Counts over the ground that all the bands saw. An alert is added if no true one lies within two pixels."""
        found = fly(raw, RunOptions(profile=str(profile)))
        lines, width = np.minimum(found.detections.shape, self.flawless.detections.shape)
        reach = np.ceil(np.abs([(0, 0), *sensor.offsets.values()]).max(0)).astype(int)
        seen = np.s_[: lines - reach[0], reach[1] : width - reach[1]]
        true, own = self.flawless.detections[seen], found.detections[seen]
        near = np.zeros(found.detections.shape, bool)
        near[:lines, :width] = grow(self.flawless.detections == 1, 2)[:lines, :width]
        added = [alert for alert in found.alerts if not near[alert.pixels].any()]
        bad = {column for each in sensor.elements.values() if not sensor.frames for column in np.flatnonzero(each.bad)}
        on_bad = [[alert for alert in added if column in alert.pixels[1]] for column in bad]
        tally = {
            "fire": (true == 1).sum(),
            "found": ((true == 1) & (own == 1)).sum(),
            "found near": ((true == 1) & grow(own == 1)).sum(),
            "reported": (own == 1).sum(),
            "ground": (true != 255).sum(),
            "examined": ((true != 255) & (own != 255)).sum(),
            "fire cleared": ((true == 1) & np.isin(own, (0, 3))).sum(),
            "scar": (true == 2).sum(),
            "scar cleared": ((true == 2) & np.isin(own, (0, 3))).sum(),
            "added": len(added),
            "added likely": sum(alert.likely for alert in added),
            "degraded": found.status == "degraded",
            "bad columns": len(bad),
            "over three": sum(len(alerts) > 3 for alerts in on_bad),
            "with a likely": sum(any(alert.likely for alert in alerts) for alerts in on_bad),
        }
        return Counter({key: int(count) for key, count in tally.items()})


def drawn_sensor(header: PassHeader, seed: int, whole_offsets: bool, frames: Frames | None = None) -> RawSensor:
    rng, width = np.random.default_rng(seed), header.width
    shape = (frames.lines, width) if frames else (width,)
    elements = {
        band.role: Elements(
            rng.normal(1, GAIN_SPREAD, shape),
            rng.uniform(0, _most_dark(band), shape),
            rng.random(shape) < BAD_SHARE,
        )
        for band in header.bands
    }
    drawn = rng.uniform((0, -MOST_OFFSET[1]), MOST_OFFSET, (len(elements), 2))
    drawn[0], drawn[-1, 0] = 0, MOST_OFFSET[0] - rng.random()
    offsets = dict(zip(elements, map(tuple, drawn.round(0 if whole_offsets else 3).tolist()), strict=True))
    return RawSensor(width, frames, elements, {} if frames else offsets)


def _most_dark(band: Band) -> float:
    return _DARK.get(band.unit, 0) / band.scale if band.linear else 0.005 * band.saturation


def _even(sensor: RawSensor) -> RawSensor:
    """Returns the sensor with nothing wrong but its bad elements."""
    elements = {role: Elements(1 + 0 * gain, 0 * dark, bad) for role, (gain, dark, bad) in sensor.elements.items()}
    return replace(sensor, elements=elements, offsets={})


def true_tables(ground: Ground, whole_offsets: bool) -> Counter[str]:
    sensor = ground.sensor(whole_offsets)
    return ground.compare(ground.record(sensor), ground.tables(sensor), sensor)


def calibrated(ground: Ground, whole_offsets: bool) -> Counter[str]:
    """The tables come from that one pass, with no dark or flat recording."""
    raw = ground.record(sensor := ground.sensor(whole_offsets))
    result = calibrate(raw, ground.folder / "tables", profile=ground.profile)
    return ground.compare(raw, result["profile"], sensor) + Counter({"too little": int(not result["enough_data"])})


def no_table(ground: Ground, change: Callable[[RawSensor], RawSensor]) -> Counter[str]:
    sensor = change(ground.sensor())
    return ground.compare(ground.record(sensor), ground.profile, sensor)


def warm_elements(ground: Ground) -> Counter[str]:
    """Four elements at a time read high in `swir2`, always or on a tenth of the lines, by three amounts."""
    if "swir2" not in ground.header.roles:
        return Counter()
    index, (lines, _, width) = ground.header.roles.index("swir2"), ground.counts.shape
    band, rng, tally = ground.header.bands[index], np.random.default_rng(ground.seed), Counter[str]()
    for share, rise in itertools.product((1, 0.1), (0.06, 0.12, 0.4)):
        columns, counts = np.arange(4) * width // 4 + rng.integers(10, width // 4 - 10, 4), ground.counts.copy()
        seen, error = counts[:, index, columns], rise / band.scale * (rng.random((lines, 4)) < share)
        counts[:, index, columns] = np.where(seen > 0, np.minimum(seen + error, band.saturation), 0)
        bad = Elements(np.ones(width), np.zeros(width), np.isin(range(width), columns))
        raw = write_strips(ground.folder / "raw.pass", ground.header, None, [counts])
        tally.update(ground.compare(raw, ground.profile, RawSensor(width, None, {"swir2": bad}, {})))
    return tally


def four_looks(ground: Ground, step_lines: float, step_columns: float = 0) -> Counter[str]:
    sensor = _even(ground.sensor(frames=Frames(_FRAME_LINES, step_lines, step_columns)))
    return ground.compare(ground.record(sensor), ground.profile, sensor)


TRIALS: dict[str, Callable[[Ground], Counter[str]]] = {
    "true-whole": lambda ground: true_tables(ground, whole_offsets=True),
    "true-fractions": lambda ground: true_tables(ground, whole_offsets=False),
    "calibrate-whole": lambda ground: calibrated(ground, whole_offsets=True),
    "calibrate-fractions": lambda ground: calibrated(ground, whole_offsets=False),
    "bad-elements": lambda ground: no_table(ground, _even),
    "warm-elements": warm_elements,
    "uneven": lambda ground: no_table(ground, lambda sensor: replace(sensor, offsets={})),
    "no-table": lambda ground: no_table(ground, lambda sensor: sensor),
    "frames-whole": lambda ground: four_looks(ground, 24),
    "frames-fractions": lambda ground: four_looks(ground, 23.6),
}


def scenes(split: str) -> Iterator[Scene]:
    thermal = {source.name: source for source in mwir.SOURCES}
    for name in SPLITS.get(split, [split]):
        scene = mwir.load(data_folder(), thermal[name]) if name in thermal else optical.load(name).scene
        roles = [role for role in scene.values if role != "mwir"]
        yield replace(scene, name=name, values={role: scene.values[role] for role in roles})


def row(name: str, tally: Counter[str]) -> str:
    shares = [f"{tally[part] / tally[whole]:.1%}" if tally[whole] else "-" for part, whole in _SHARES.items()]
    return f"| {' | '.join([name, *shares, *(str(tally[key]) for key in _COUNTS)])} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--split", default="test", help="test, tuning or the name of one scene")
    parser.add_argument("--trial", action="append", choices=TRIALS)
    parser.add_argument("--seed", type=int, default=0, help="of the sensors")
    parser.add_argument("--each", action="store_true", help="also print a row for each scene")
    arguments, totals = parser.parse_args(), defaultdict[str, Counter[str]](Counter)
    columns = ["trial", *_SHARES, *_COUNTS]
    print(f"| {' | '.join(columns)} |\n{'|---' * len(columns)}|")
    for number, scene in enumerate(scenes(arguments.split)):
        with tempfile.TemporaryDirectory(prefix="flightsw-") as scratch:
            ground = Ground.of(scene, Path(scratch), 100 * arguments.seed + number)
            for trial in arguments.trial or TRIALS:
                tally = TRIALS[trial](ground)
                totals[f"{trial}, {'thermal' if 't4' in scene.values else 'optical'}"].update(tally)
                if arguments.each:
                    print(row(f"{trial}, {scene.name}", tally), flush=True)
    print(*(row(name, total) for name, total in totals.items()), sep="\n")


if __name__ == "__main__":
    main()
