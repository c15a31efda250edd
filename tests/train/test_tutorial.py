import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import rasterio

TUTORIAL = Path(__file__).parents[2] / "docs" / "tutorial.md"


@pytest.mark.slow
def test_the_tutorial_runs_as_written_and_finds_the_fire(tmp_path):
    script = "".join(re.findall(r"^```sh\n(.*?)^```$", TUTORIAL.read_text(), re.MULTILINE | re.DOTALL))
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = {**os.environ, "PATH": path, "FLIGHTSW_MODELS": str(tmp_path / "unit"), "OMP_NUM_THREADS": "1"}
    subprocess.run(["bash", "-euc", script], cwd=tmp_path, env=environment, check=True)

    assert json.loads((tmp_path / "run/summary.json").read_text())["status"] == "nominal"
    with rasterio.open(tmp_path / "run/detections.tif") as found, rasterio.open(tmp_path / "trial-truth.tif") as truth:
        detected, burning = found.read(1) == 1, truth.read(1) == 1
    assert 2 * (detected & burning).sum() / (detected.sum() + burning.sum()) > 0.5
