import dataclasses
import json
import os
import signal
import subprocess
import sys
import time

import numpy as np
import pytest
import rasterio
from pyproj import Transformer

from flightsw import api
from flightsw.base.errors import InputError
from flightsw.executive.run_folder import GROUND_PRODUCTS
from flightsw.executive.startup import run_file
from ground_tools.bench import local_unit
from ground_tools.cli.main import main
from ground_tools.decode import read_downlink
from ground_tools.ingest import IngestOptions, find_products, load_scene
from ground_tools.replay import replay, single
from ground_tools.science.scene import Scene
from tests.support.flown import burning_run, detections, features, tiny_bundle
from tests.support.synthetic import GRASS, landscape, options, write_pass

FILES = {"downlink.bin", "summary.json", "incidents.geojson", "incidents.kml", *GROUND_PRODUCTS}
PATCH = IngestOptions(("-", "blue", "green", "red", "nir", "swir1", "swir2", "-", "tir", "-"), 54)
pytestmark = pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")


@pytest.fixture
def tiny(tmp_path_factory):
    return options(tiny_bundle(tmp_path_factory))


@pytest.fixture
def scene(tmp_path_factory):
    return burning_run(tmp_path_factory) / "scene.pass"


def visible(folder):
    return {path.name for path in folder.iterdir() if path.is_file() and path.name != ".flightsw-run"}


def test_the_demo_is_labelled_simulated_and_decodes_to_the_same_products(tmp_path, capsys):
    assert main(["replay", "--out", str(tmp_path / "run")]) == 0
    printed = capsys.readouterr().out
    assert "SIMULATED" in printed and "Profile: pi3-landsat" in printed
    assert visible(tmp_path / "run") == FILES
    assert "simulated pass" in (tmp_path / "run" / "report.html").read_text()
    assert {feature["properties"]["simulated"] for feature in features(tmp_path / "run")} == {True}
    assert main(["decode", str(tmp_path / "run" / "downlink.bin"), "--out", str(tmp_path / "decoded")]) == 0
    for name in ("alerts.geojson", "alerts.csv", "detections.tif"):
        assert (tmp_path / "run" / name).read_bytes() == (tmp_path / "decoded" / name).read_bytes()


def test_a_broken_budget_still_gives_every_product(scene, tiny, tmp_path):
    assert main(["replay", str(scene), "--out", str(tmp_path), *tiny.arguments(), "--fault=backend-hang:line=200"]) == 3
    assert visible(tmp_path) == FILES
    assert (detections(tmp_path)[:100] != 255).all() and (detections(tmp_path)[300:] == 255).any()
    assert {feature["properties"]["confirmed"] for feature in features(tmp_path)} == {True, False}


def test_with_no_contact_nothing_is_examined_and_a_later_pass_brings_it_down(scene, tiny, tmp_path):
    common = ["--out", str(tmp_path / "run"), *tiny.arguments(), f"--spool={tmp_path / 'spool'}"]
    assert main(["replay", str(scene), *common, "--until=60"]) == 0
    assert features(tmp_path / "run") == []
    assert np.array_equal(detections(tmp_path / "run"), np.full((400, 150), 255))
    assert main(["replay", str(write_pass(tmp_path / "next.pass", landscape(40, 50))), *common]) == 0
    (earlier,) = (tmp_path / "run" / "passes").iterdir()
    assert detections(tmp_path / "run").shape == (40, 50)
    assert np.array_equal(detections(earlier), read_downlink(scene.with_name("downlink.bin"))[0].detections)
    assert len(features(tmp_path / "run")) == len(features(earlier)) > 0


def test_a_new_run_replaces_ours_and_keeps_the_users(scene, tiny, tmp_path):
    replay(scene, tmp_path, tiny)
    (tmp_path / "notes.txt").write_text("mine")
    before = (tmp_path / "alerts.csv").read_bytes()
    assert main(["replay", str(tmp_path / "notes.txt"), "--out", str(tmp_path)]) == 2
    assert (tmp_path / "alerts.csv").read_bytes() == before
    values = {role: np.full((40, 40), value, np.float32) for role, value in GRASS.items()}
    values["swir2"][9, 9] = 0.9
    replay(Scene("nowhere", values).write_pass(tmp_path / "own.pass"), tmp_path, tiny, report=False)
    assert visible(tmp_path) == FILES - {"report.html"} | {"notes.txt", "own.pass"}
    (feature,) = features(tmp_path)
    assert feature["geometry"] is None and feature["properties"]["acquired"] is None


@pytest.mark.slow
def test_a_bench_unit_gives_the_same_map(scene, tiny, tmp_path):
    patient = dataclasses.replace(
        tiny, sets=(*tiny.sets, "budgets.inference_latency_ms=60000", "budgets.watchdog_ms=90000")
    )
    with local_unit(patient) as unit:
        assert main(["replay", str(scene), "--out", str(tmp_path), "--unit", unit, *patient.arguments()]) == 0
    assert visible(tmp_path) >= FILES
    assert np.array_equal(detections(tmp_path), read_downlink(scene.with_name("downlink.bin"))[0].detections)


@pytest.mark.slow
def test_the_same_command_resumes_after_a_kill(tiny, tmp_path):
    path = write_pass(tmp_path / "long.pass", landscape(400, 150, fires=30, scars=10), repeat=30)
    command = [sys.executable, "-m", "ground_tools", "replay", str(path), *tiny.arguments(), "--no-report", "--out"]
    subprocess.run([*command, tmp_path / "whole"], check=True)
    process, journal = (
        subprocess.Popen([*command, tmp_path / "run"], start_new_session=True),
        tmp_path / "run/journal.log",
    )
    while process.poll() is None and not (journal.exists() and journal.read_bytes().count(b"\n") > 2):
        time.sleep(0.005)
    os.killpg(process.pid, signal.SIGKILL)
    process.wait()
    subprocess.run([*command, tmp_path / "run"], check=True)
    assert json.loads((tmp_path / "run/summary.json").read_text())["resumed_at_line"] > 0
    for name in ("downlink.bin", "alerts.geojson", "detections.tif"):
        assert (tmp_path / "run" / name).read_bytes() == (tmp_path / "whole" / name).read_bytes()


def test_corumba_gives_its_fronts_at_the_right_coordinates(data, tmp_path):
    (product,) = data.glob("landsat/corumba/*20190825*.tar.gz")
    summary = replay(product, tmp_path)
    assert {head["delegate"] for head in summary["backend"]["heads"].values()} == {"XNNPACK"}
    values, found = load_scene(product).values, detections(tmp_path)
    folded = np.isnan(values["swir2"]) & ~np.isnan(values["nir"])
    blazing = (values["swir2"] > 0.5) & (values["swir2"] > 2.5 * values["nir"])
    assert folded.sum() > 20 and (found[folded] == 1).mean() > 0.95
    assert blazing.sum() > 100 and (found[blazing] == 1).mean() > 0.95
    fires = [feature for feature in features(tmp_path) if feature["properties"]["class"] == "fire"]
    longitude, latitude = np.transpose([feature["geometry"]["coordinates"] for feature in fires])
    assert np.hypot(latitude + 20.01, longitude + 57.5).min() < 0.01  # the southern front
    with rasterio.open(tmp_path / "detections.tif") as file:
        points = zip(*Transformer.from_crs(4326, file.crs).transform(latitude, longitude), strict=True)
        assert {int(value[0]) for value in file.sample(points)} == {1}


def test_the_edge_of_a_swath_gives_no_fire(data, tmp_path):
    (patch,) = data.glob("landsat/pereira/image_patches/*p00910.tif")
    replay(patch, tmp_path, ingest_options=PATCH, report=False)
    assert (detections(tmp_path) == 255).any()
    assert [feature for feature in features(tmp_path) if feature["properties"]["class"] == "fire"] == []


@pytest.mark.slow
def test_every_landsat_product_replays(data, tmp_path):
    bare = {"mtl", "mask_patches"}  # metadata with no imagery, and labels
    products = [path for path in find_products(data / "landsat") if path.parent.name not in bare]
    assert len(products) >= 25
    for path in products:
        given = {"image_patches": PATCH, "elkton": IngestOptions(sun_elevation_deg=60)}.get(path.parent.name)
        summary = replay(path, tmp_path, ingest_options=given)
        assert (summary["exit_status"], visible(tmp_path)) == (0, FILES), path
        assert (detections(tmp_path) == 1).sum() == summary["pixels"]["fire"], path
        assert summary["examined_fraction"] == 1, path


def test_no_run_is_let_into_a_folder_while_replay_decodes_there(tmp_path, tmp_path_factory, monkeypatch):
    scene, run = write_pass(tmp_path / "p.pass", landscape(48, 32, fires=5)), options(tiny_bundle(tmp_path_factory))
    write_folder, tried = single.write_folder, []

    def interrupted(out, *arguments):
        for other in (api.run, run_file):
            with pytest.raises(InputError, match="in use by another run"):
                tried.append(other)
                other(scene, out, run)
        write_folder(out, *arguments)

    monkeypatch.setattr(single, "write_folder", interrupted)
    replay(scene, tmp_path / "out", run, report=False)
    assert len(tried) == 2 and (tmp_path / "out/alerts.csv").exists()
