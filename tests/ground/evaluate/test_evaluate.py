import json
import shutil

import numpy as np
import pytest
import rasterio

from flightsw.config.loading import load_profile
from ground_tools.cli.main import main
from ground_tools.datasets import optical
from ground_tools.datasets.provenance import PROVENANCE
from ground_tools.evaluate import Request, detectors, run_suite

GRID = rasterio.Affine(30, 0, 500000, 0, -30, 4000000)
GRASS = {"blue": 0.08, "green": 0.09, "red": 0.1, "nir": 0.25, "swir1": 0.2, "swir2": 0.12}


def write(path, planes, transform=GRID, names=None):
    count, height, width = planes.shape
    with rasterio.open(path, "w", "GTiff", width, height, count, "EPSG:32611", transform, planes.dtype) as file:
        file.write(planes)
        file.descriptions = names or [None] * count
    return str(path)


@pytest.fixture
def scene(tmp_path):
    planes = np.ones((6, 64, 64), np.float32) * np.float32(list(GRASS.values()))[:, None, None]
    planes[4:, 20, 30] = 0.45, 1.1
    return write(tmp_path / "scene.tif", planes, names=list(GRASS))


def row(results, title, detector):
    (table,) = (table for table in results.tables if table.title == title)
    return next(row for row in table.rows if row["detector"] == detector)


def test_an_input_is_scored_against_a_truth_raster_placed_by_its_position(tmp_path, scene, capsys):
    truth = np.zeros((1, 40, 40), np.uint8)
    truth[0, 10, 20] = truth[0, 30, 5] = 1
    labels = write(tmp_path / "truth.tif", truth, rasterio.Affine(30, 0, 500300, 0, -30, 3999700))
    assert main(["evaluate", scene, "--truth", labels, "--out", str(tmp_path / "out")]) == 0
    tables = {
        table["title"]: table["rows"] for table in json.loads((tmp_path / "out/scores.json").read_text())["tables"]
    }
    assert [row["detector"] for row in tables["Fire"]] == ["pi3-landsat", "Murphy", "Schroeder", "Kumar-Roy"]
    assert {(row["recall"], row["false events"]) for row in tables["Fire"]} == {(0.5, 0)}
    assert sum(sum(list(row.values())[1:]) for row in tables["Confusion matrix: pi3-landsat"]) == 40 * 40
    assert "| Murphy | 2 | 1.000 | 0.500 |" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("truth", "transform", "cause"),
    [
        (np.full((1, 64, 64), 7, np.uint8), GRID, "holds 7"),
        (np.zeros((3, 64, 64), np.uint8), GRID, "has 3 bands"),
        (np.zeros((1, 64, 64), np.uint8), rasterio.Affine(30, 0, 530000, 0, -30, 4000000), "labels no pixel"),
    ],
)
def test_a_bad_truth_raster_is_refused(tmp_path, scene, capsys, truth, transform, cause):
    assert main(["evaluate", scene, "--truth", write(tmp_path / "truth.tif", truth, transform)]) == 2
    assert cause in capsys.readouterr().err


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--truth", "labels.tif"], "need an INPUT"),
        (["scene.tif"], "give --truth"),
        (["--suite", "optcal"], "did you mean 'optical'"),
        (["--scenes", "atlantis"], "no scene"),
        ([], "set FLIGHTSW_DATA"),
    ],
)
def test_bad_usage_names_its_cause(monkeypatch, capsys, arguments, cause):
    monkeypatch.delenv("FLIGHTSW_DATA", raising=False)
    optical.load.cache_clear()
    assert main(["evaluate", *arguments]) == 2
    assert cause in capsys.readouterr().err


def test_a_place_lies_in_one_split():
    sources = optical.SOURCES.values()
    assert len({(source.group, source.fold) for source in sources}) == len({source.group for source in sources})


def test_a_split_is_flown_only_by_a_bundle_whose_every_head_never_saw_it(tmp_path):
    for fold, held_out in enumerate([{"fire": 0, "scar": 0}, {"fire": 1}, {"fire": 0, "scar": 0}]):
        folder = shutil.copytree(load_profile().bundle_folder(), tmp_path / f"embernet-fold{fold}")
        (folder / PROVENANCE).write_text(json.dumps({"format_version": 1, "held_out_folds": held_out}))
    detector = detectors.flown("pi3-landsat", Request(folds=tmp_path))
    assert detector.folds == (0, 1)  # the shipped bundle flies the test set
    assert detectors.flown("pi3-landsat", Request(folds=tmp_path, fold=2)).standing == detectors.SEEN
    half_blind = Request(sets=(f"model={tmp_path / 'embernet-fold1'}",), fold=1)
    assert detectors.flown("pi3-landsat", half_blind).standing == detectors.SEEN


def test_scoring_only_training_scenes_gives_a_warning():
    detector = detectors.flown("pi3-landsat", Request(scenes=("corumba",)))
    assert "trained on these scenes" in detectors.seen_warnings([detector])[0]


@pytest.mark.parametrize(("name", "pixels"), [("corumba", 690), ("kakadu", 402)])
def test_the_vote_agrees_with_two_other_implementations(data, name, pixels):
    assert optical.load(name).fire.sum() == pytest.approx(pixels, rel=0.02)


def test_the_shipped_embernet_has_not_regressed_on_the_test_set(data):
    scenes = ("kakadu", "pereira-p00570", "alabama", "texas", "red-clover-2020*", "calfire-*")
    results = run_suite("optical", Request(("pi3-landsat",), scenes=scenes))
    fire, false, scars = (row(results, title, "pi3-landsat") for title in ("Fire", "False fire", "Burn scars"))
    assert (fire["scenes"], results.warnings) == ("held out, fold 1", [])
    assert row(results, "Tiers", "pi3-landsat")["in likely alerts, %"] >= 95
    assert fire["recall"] >= 0.97
    assert false["countryside: events"] + false["towns and industry: events"] <= 2
    assert scars["IoU"] >= 0.75
    assert scars["false scar, %"] <= 0.05


def test_the_shipped_tinyfirenet_finds_fire_on_its_held_out_split_and_no_other_is_scored(data):
    results = run_suite("optical", Request(("pi3-tinyfirenet",), scenes=("kakadu", "corumba", "pereira-p00570")))
    fire = row(results, "Fire", "pi3-tinyfirenet")
    assert (fire["scenes"], fire["vote pixels"], results.warnings) == ("held out, fold 1", 400, [])
    assert fire["recall"] >= 0.9
    assert row(results, "False fire", "pi3-tinyfirenet")["countryside: pixels"] <= 10


def test_embernet_finds_smaller_injected_fires_than_the_rules(data):
    results = run_suite("injected", Request(scenes=("alabama",)))
    ours, _, *peers = results.tables[0].rows
    assert "SIMULATED" in results.tables[0].note
    assert ours["800 K, m2"] < 0.6 * np.nanmin([peer["800 K, m2"] for peer in peers])


def test_the_ablation_adds_the_published_steps_in_order(data):
    rows = run_suite("ablation", Request(scenes=("kakadu",))).tables[0].rows
    steps = ["no gate", "+ water", "+ built-up", "+ cold", "+ fire"]
    assert [row["detector"].split(", ")[1] for row in rows] == steps
    assert rows[0]["recall"] > 0.9 > 0.2 > rows[-1]["recall"]
