"""What each built-in profile finds in a small pass, as text. Only `pytest --update-references` changes it.

The text holds the decoded alerts and the map, and nothing of memory or timing. The passes came from
`flightsw-ground simulate --width 32`, and are stored so that the simulator is free to change:

    landsat-scar    --profile pi3-landsat --lines 224 --seed 1
    landsat-cloud   --profile pi3-landsat --lines 224 --seed 3
    master          --profile pi3-master --lines 448 --seed 4
    mwir            --profile xavier-mwir --lines 1344 --seed 1

Float results can differ between processors, so scores are left out of the text for float runtimes.
"""

import importlib.util
import itertools
import lzma
import platform
from pathlib import Path

import numpy as np
import pytest

from flightsw.api import RunOptions, run
from flightsw.config.loading import built_in_profiles
from flightsw.passfile import PassReader
from flightsw.protocol import packets
from flightsw.protocol.packets import AlertFlag, Basis, Ground, Tier
from tests.support.synthetic import Flown, write_pass

HERE = Path(__file__).parent
#: Each profile's pass, and the runtime package that made its references.
FLIGHTS = {
    "pi3-landsat": ("landsat-scar", "ai_edge_litert"),
    "pi3-tinyfirenet": ("landsat-cloud", "ai_edge_litert"),
    "pi3-tinyfirenet-published": ("landsat-cloud", "ai_edge_litert"),
    "pi3-master": ("master", "ai_edge_litert"),
    "pi3-thermal": ("master", "ai_edge_litert"),
    "xavier-thermal": ("master", "onnxruntime"),
    "xavier-mwir": ("mwir", "onnxruntime"),
    "xavier-densemae": ("mwir", "onnxruntime"),
}
CONDITIONS = {
    "nominal": {},
    "degraded": {
        "sets": ["responses.inference_latency.persistence=1"],  # so that a short pass has time to shed work
        "faults": ["backend-slow:ms=200", "lost-strip:line=40", "packet-reorder:every=7"],
    },
    "wide": {},
}
CASES = [
    *itertools.product(FLIGHTS, ("nominal", "degraded")),
    *itertools.product(("pi3-landsat", "pi3-thermal", "xavier-mwir"), ("wide",)),
]
#: A wide pass has the stored one at these columns, across the seams of a gate's chunks and at the last column.
WIDE_COLUMNS = (241, 2035, 4171)


def skip_on_another_runtime(package):
    if platform.machine() != "x86_64":
        pytest.skip("the references were made on x86-64, and a runtime's kernels round differently elsewhere")
    if not importlib.util.find_spec(package):
        pytest.skip(f"the reference was made with {package}, which is not installed")
    if package == "onnxruntime" and importlib.util.find_spec("tensorrt"):
        pytest.skip("the reference was made with the stand-in for TensorRT, and this host has TensorRT")


def widen(path):
    """Sets copies of a pass among noisy ground of its own median colour."""
    with PassReader.open(path) as reader:
        header, counts = reader.header, reader.read_counts()
    shape = len(counts), header.lines, WIDE_COLUMNS[-1] + header.width
    wide = np.median(counts, (1, 2), keepdims=True).astype(int) + np.random.RandomState(0).randint(-30, 30, shape)
    for column in WIDE_COLUMNS:
        wide[:, :, column : column + header.width] = counts
    fields = {"pixel_size_m": header.pixel_size_m, "sun_elevation_deg": header.sun_elevation_deg}
    write_pass(path, wide.clip(0, 65535).astype(np.uint16), header.bands, **fields)


def piece_text(piece, scored):
    box = f"{piece['height']}x{piece['width']} from {piece['top']},{piece['left']}"
    place = f"{piece['latitude'] / 1e6:.4f} {piece['longitude'] / 1e6:.4f}"
    score = f" score {piece['confidence']}" * scored
    return f"at {piece['line']},{piece['column']} ({place}) pixels {piece['pixels']} box {box}{score}"


def alert_lines(flown, scored):
    for fire in sorted(flown.of(*packets.FIRES), key=lambda fire: (fire["line"], fire["column"])):
        flags = [flag.name for flag in AlertFlag if fire["flags"] & flag]
        words = " ".join([Tier(fire["tier"]).name, Basis(fire["basis"]).name, *flags]).lower()
        peaks = " ".join(f"{fire[name]:.4g}" for name in ("peak_swir", "peak_mwir", "peak_thermal_k"))
        yield f"fire {piece_text(fire, scored)} {words} peaks {peaks} power {fire['power_mw']:.3g}"
    scars = [scar for kind, _, items, _ in flown.packets if kind is packets.SCARS for scar in items]
    for scar in sorted(scars, key=lambda scar: (scar["line"], scar["column"])):
        yield f"scar {piece_text(scar, scored)}"


def map_lines(ground):
    """Each line of the map as its runs, each with its first column. A line like the one above it is left out."""
    for number, line in enumerate(ground):
        if not number or (line != ground[number - 1]).any():
            starts = np.flatnonzero(np.diff(line.astype(int), prepend=-1))
            yield f"line {number}: " + " ".join(f"{start} {Ground(line[start]).name.lower()}" for start in starts)


def test_every_built_in_profile_has_references():
    """`xavier-frames` has the detector of `xavier-mwir`."""
    assert sorted([*FLIGHTS, "xavier-frames"]) == sorted(built_in_profiles())


@pytest.mark.parametrize(("profile", "condition"), CASES)
def test_the_findings_are_the_reference(tmp_path, pytestconfig, profile, condition):
    """The flight has a process of its own, because the memory budget would count the memory of this one."""
    scene, package = FLIGHTS[profile]
    skip_on_another_runtime(package)
    (tmp_path / "scene.pass").write_bytes(lzma.decompress((HERE / f"{scene}.pass.xz").read_bytes()))
    if condition == "wide":
        widen(tmp_path / "scene.pass")
    summary = run(tmp_path / "scene.pass", tmp_path / "out", RunOptions(profile, **CONDITIONS[condition]))
    assert summary["pixels"]["fire"] > 0
    assert (summary["highest_level"] == "nominal") == (condition != "degraded")

    flown, reference = Flown(tmp_path / "out", summary), HERE / f"{profile}.{condition}.txt"
    lines = [summary["status"], *alert_lines(flown, scored=package != "onnxruntime"), *map_lines(flown.ground)]
    if pytestconfig.getoption("--update-references"):
        reference.write_text("\n".join(lines) + "\n")
    assert lines == reference.read_text().splitlines(), "if the change is meant, run this with --update-references"
