"""The installed product, away from the checkout. Its dependencies come from the environment that runs the tests."""

import json
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).parents[2]


@pytest.mark.slow  # each compiles the kernels
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_replay_works_once_installed(tmp_path, source):
    def call(*arguments):
        return subprocess.run(arguments, cwd=tmp_path, check=True, stdout=subprocess.PIPE, text=True).stdout

    requirement = f"git+{CHECKOUT.as_uri()}#egg=flightsw[ground]"
    if source == "wheel":
        call("git", "clone", "--quiet", CHECKOUT, "clone")
        call(sys.executable, "-m", "build", "--outdir", "dist", "clone")
        requirement = f"{next(tmp_path.glob('dist/*.whl'))}[ground]"
    call(sys.executable, "-m", "venv", "venv")
    call("venv/bin/pip", "install", "--quiet", "--no-deps", requirement)
    (next(tmp_path.glob("venv/lib/*/site-packages")) / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    assert str(tmp_path) in call("venv/bin/python", "-c", "import payload_profiles as p; print(p.__file__)")
    call("venv/bin/flightsw-ground", "replay", "--out", "run")
    features = json.loads((tmp_path / "run/alerts.geojson").read_text())["features"]
    assert "fire" in {feature["properties"]["class"] for feature in features}
    assert "SIMULATED" in (tmp_path / "run/report.html").read_text().upper()
