"""Compares a mission's overpasses, revisit and contacts with TAT-C's: python benchmarks/against_tatc.py GROUND

Run it with the Python of an environment that has `tatc`. GROUND is the path of the flightsw-ground program.
"""

from __future__ import annotations

import json
import subprocess
import sys
import tempfile
from collections.abc import Callable
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
from tatc.analysis import collect_downlinks, collect_multi_observations
from tatc.schemas import GroundStation, Instrument, Point, TwoLineElements, WalkerConstellation
from tatc.utils import swath_width_to_field_of_regard

TLE = (
    "1 90123U 20001A   20257.50000000  .00000050  00000-0  20000-4 0  9990",
    "2 90123  98.2000 326.0000 0001200  90.0000 270.0000 14.57100000 10007",
)
PLACES = {"Yukon": (62.5, -136), "Greece": (39.5, 21.8), "Sumatra": (-2.5, 103.5), "Biobio": (-37.5, -72)}
STATIONS = {"Svalbard": (78.23, 15.41), "Singapore": (1.35, 103.8)}
HOURS, SWATH_KM, ROLL_DEG, MASK_DEG, ALTITUDE_M = 168, 400, 30, 5, 709e3


def fly(program: str, imaging: dict) -> dict:
    scenario = {
        "profile": "xavier-mwir",
        "settings": {"sensor.pixel_size_m": 2000, "sensor.swath_km": SWATH_KM},
        "hours": HOURS,
        "orbit": {"file": "orbit.tle"},
        "constellation": {"satellites": 8, "planes": 4, "phasing": 1},
        "stations": {name: {"latitude": y, "longitude": x} for name, (y, x) in STATIONS.items()},
        "imaging": {"pass_s": 10, "max_off_nadir_deg": ROLL_DEG, **imaging},
    }
    with tempfile.TemporaryDirectory() as name:
        Path(name, "orbit.tle").write_text("\n".join(TLE))
        Path(name, "scenario.yaml").write_text(json.dumps(scenario))
        subprocess.run([program, "mission", "scenario.yaml", "--out=out"], cwd=name, check=True, capture_output=True)
        return json.loads(Path(name, "out", "mission.json").read_text())


def accesses(result: dict, collect: Callable, place: Point, regard_deg: float = 180) -> np.ndarray:
    """Returns TAT-C's rows of start and end, in seconds after the mission's start."""
    start, instruments = datetime.fromisoformat(result["start"]), [Instrument(name="a", field_of_regard=regard_deg)]
    walker = {"number_satellites": 8, "number_planes": 4, "relative_spacing": 1}
    fleet = WalkerConstellation(name="a", orbit=TwoLineElements(tle=TLE), instruments=instruments, **walker)
    found = collect(place, fleet.generate_members(), start, start + timedelta(hours=HOURS))
    return np.column_stack([(found[edge] - start).dt.total_seconds() for edge in ("start", "end")])


def main(program: str) -> None:
    view_deg = swath_width_to_field_of_regard(ALTITUDE_M, 1000 * SWATH_KM)
    targets = {name: {"latitude": y, "longitude": x} for name, (y, x) in PLACES.items()}
    regions = {name: [x - 0.001, y - 0.001, x + 0.001, y + 0.001] for name, (y, x) in PLACES.items()}
    for kind, places, regard_deg in (("targets", targets, view_deg + 2 * ROLL_DEG), ("regions", regions, view_deg)):
        result = fly(program, {kind: places})
        for name, (y, x) in PLACES.items():
            theirs = accesses(result, collect_multi_observations, Point(id=0, latitude=y, longitude=x), regard_deg)
            times_s, ours = np.sort(theirs.mean(1)), result["places"][name]["revisit_s"]
            looks = f"{3600 * HOURS / ours['mean']:.0f} looks against {len(times_s)}"
            mean = f"mean revisit {ours['mean']:.0f} s against {np.diff(times_s).mean():.0f}"
            print(f"{kind}, {name}: {looks}; {mean}; longest {ours['max']:.0f} s against {np.diff(times_s).max():.0f}")
    for name, (y, x) in STATIONS.items():
        rows = [row for row in result["timeline"]["contacts"] if row["station"] == name]
        ours = np.array([(row["start_s"], row["end_s"]) for row in rows if row["end_s"] < 3600 * HOURS])
        station = GroundStation(name=name, latitude=y, longitude=x, min_elevation_angle=MASK_DEG)
        theirs = accesses(result, collect_downlinks, station)
        theirs = theirs[theirs[:, 1] < 3600 * HOURS - 1]
        errors_s = np.abs(ours[:, None] - theirs).max(2).min(1)
        differences = f"at most {errors_s.max():.1f} s"
        seconds = f"{np.diff(ours).sum():.0f} s in all against {np.diff(theirs).sum():.0f}"
        print(f"{name}: {len(ours)} contacts against {len(theirs)}; {seconds}; their ends differ by {differences}")


if __name__ == "__main__":
    main(str(Path(sys.argv[1]).absolute()))
