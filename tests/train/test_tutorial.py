import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import rasterio

TUTORIAL = Path(__file__).parents[2] / "docs" / "tutorial.md"


def follow(heading, folder):
    """Runs the commands of one part of the tutorial."""
    part = TUTORIAL.read_text().split(f"\n## {heading}")[1].split("\n## ")[0]
    script = "".join(re.findall(r"^```sh\n(.*?)^```$", part, re.MULTILINE | re.DOTALL))
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = {**os.environ, "PATH": path, "FLIGHTSW_MODELS": str(folder / "unit"), "OMP_NUM_THREADS": "1"}
    return subprocess.run(["bash", "-euc", script], cwd=folder, env=environment, check=True, stderr=subprocess.PIPE)


@pytest.mark.slow
def test_fine_tuning_as_written_removes_the_false_alerts_and_keeps_the_fire(tmp_path):
    done = follow("Fine-tune", tmp_path)

    before, after = (json.loads((tmp_path / name / "scores.json").read_text()) for name in ("before", "after"))
    (fire_before, scar_before), (fire_after, scar_after) = (
        [table["rows"][0] for table in scores["tables"][:2]] for scores in (before, after)
    )
    assert fire_before["false events"] >= 10 and fire_after["false events"] <= fire_before["false events"] / 5
    assert fire_after["recall"] >= fire_before["recall"] - 0.03
    assert scar_after["recall"] > 0.9 * scar_before["recall"] > 0
    assert after["warnings"] == [] and b"torch" not in done.stderr and b"absl" not in done.stderr


@pytest.mark.slow
def test_importing_a_network_as_written_finds_the_fire(tmp_path):
    follow("Fly your own network", tmp_path)

    assert json.loads((tmp_path / "run/summary.json").read_text())["status"] == "nominal"
    with rasterio.open(tmp_path / "run/detections.tif") as found, rasterio.open(tmp_path / "trial-truth.tif") as truth:
        detected, burning = found.read(1) == 1, truth.read(1) == 1
    assert 2 * (detected & burning).sum() / (detected.sum() + burning.sum()) > 0.5
