"""Each built-in profile's downlink for a small pass, byte for byte. Only `pytest --update-references` changes them.

The passes came from `flightsw-ground simulate --width 32`, and are stored so that the simulator is free to change:

    landsat-scar    --profile pi3-landsat --lines 224 --seed 1
    landsat-cloud   --profile pi3-landsat --lines 224 --seed 3
    master          --profile pi3-master --lines 448 --seed 4
    mwir            --profile xavier-mwir --lines 1344 --seed 1

Float results can differ between CPUs. The MWIR pass was chosen so that its downlinks stay the same when every output
of the network moves by 0.001 either way.
"""

import importlib.util
import lzma
import platform
from pathlib import Path

import pytest

from flightsw.api import RunOptions, run
from flightsw.config.loading import built_in_profiles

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
}


def skip_on_another_runtime(package):
    if platform.machine() != "x86_64":
        pytest.skip("the references were made on x86-64, and a runtime's kernels round differently elsewhere")
    if not importlib.util.find_spec(package):
        pytest.skip(f"the reference was made with {package}, which is not installed")
    if package == "onnxruntime" and importlib.util.find_spec("tensorrt"):
        pytest.skip("the reference was made with the stand-in for TensorRT, and this host has TensorRT")


def test_every_built_in_profile_has_references():
    assert sorted(FLIGHTS) == sorted(built_in_profiles())


@pytest.mark.parametrize("condition", CONDITIONS)
@pytest.mark.parametrize("profile", FLIGHTS)
def test_the_downlink_is_the_reference(tmp_path, pytestconfig, profile, condition):
    """The flight has a process of its own, because the memory budget would count the memory of this one."""
    scene, package = FLIGHTS[profile]
    skip_on_another_runtime(package)
    (tmp_path / "scene.pass").write_bytes(lzma.decompress((HERE / f"{scene}.pass.xz").read_bytes()))
    summary = run(tmp_path / "scene.pass", tmp_path / "out", RunOptions(profile, **CONDITIONS[condition]))
    assert summary["status"] == condition and summary["pixels"]["fire"] > 0
    assert (summary["highest_level"] == "nominal") == (condition == "nominal")

    downlink, reference = (tmp_path / "out/downlink.bin").read_bytes(), HERE / f"{profile}.{condition}.bin"
    if pytestconfig.getoption("--update-references"):
        reference.write_bytes(downlink)
    assert downlink == reference.read_bytes(), "if the change is meant, run this test with --update-references"
