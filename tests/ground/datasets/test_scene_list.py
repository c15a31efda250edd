"""Users' own scenes, listed in a CSV, as `train` and `evaluate` read them."""

import json
import shutil

import numpy as np
import pytest
import rasterio
from rasterio.transform import Affine

from flightsw.bands import OPTICAL_ROLES
from flightsw.base.errors import InputError
from flightsw.bundle import Bundle
from flightsw.config.loading import load_profile
from ground_tools.cli.main import main
from ground_tools.datasets import scene_list
from ground_tools.datasets.scene_list import SceneList
from ground_tools.evaluate.api import evaluate
from ground_tools.simulate.optical.landscape import Window, landscape

SIDE = 64


def write_raster(path, layers, names=()):
    grid = {"crs": "EPSG:32611", "transform": Affine(30, 0, 4e5, 0, -30, 42e5)}
    with rasterio.open(path, "w", "GTiff", SIDE, SIDE, len(layers), dtype=layers.dtype, **grid) as file:
        file.write(layers)
        if names:
            file.descriptions = names


def write_scene(folder, name, seed, fires=(), marked=None, roles=OPTICAL_ROLES, named=True):
    """Writes NAME.tif with fire at those pixels, and NAME-mask.tif, which marks `marked`."""
    values, mask = landscape(Window(seed, SIDE, SIDE)), np.zeros((1, SIDE, SIDE), np.uint8)
    for place in fires:
        values["swir1"][place], values["swir2"][place] = 0.4, 1.2
    for place in fires if marked is None else marked:
        mask[0][place] = 1
    write_raster(folder / f"{name}.tif", np.stack([values[role] for role in roles]).astype("f4"), roles * named)
    write_raster(folder / f"{name}-mask.tif", mask)


def listed(folder, text):
    (folder / "list.csv").write_text(text, "utf-8")
    return folder / "list.csv"


def test_scores_are_pooled_over_the_test_split_and_a_scene_with_no_mask_is_clear(tmp_path):
    write_scene(tmp_path, "a", 1, [(20, 20), (40, 40)], [(20, 20), (40, 40), (10, 50)])
    write_scene(tmp_path, "b", 2, [(30, 30)])
    write_scene(tmp_path, "c", 3, [(30, 30)])
    write_scene(tmp_path, "d", 4, [(30, 30)])
    path = listed(tmp_path, "input,mask,split\na.tif,a-mask.tif,test\nb.tif,b-mask.tif,val\nc.tif,,test\nd.tif,,train")
    tables = {table.title: table.rows for table in evaluate(scenes=path).tables}
    ours = tables["Fire"][0]
    assert (ours["scenes"], ours["true pixels"], ours["recall"], ours["false events"]) == (3, 4, 0.75, 1)
    assert ours["per million pixels"] == pytest.approx(1e6 / 3 / SIDE**2)
    assert [row["false fire"] for row in tables["By scene"]] == [0, 0, 1]


def test_a_list_saved_by_a_spreadsheet_reads_like_a_clean_one(tmp_path):
    write_scene(tmp_path, "á b", 1)
    clean = SceneList(listed(tmp_path, "input,mask,split,scale\ná b.tif,á b-mask.tif,test,0.5")).rows
    saved = '\ufeffMy scenes\r\nSplit;Notes;Input;Mask;Scale\r\n TEST ;dry;"á b.tif";á b-mask.tif;0,5\r\n;;;;\r\n'
    assert SceneList(listed(tmp_path, saved)).rows == clean


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("mask\na-mask.tif", "header row with the columns input"),
        ("input", "lists no scene"),
        ("input\nabsent.tif", "line 2: there is no input"),
        ("input,mask\na.tif,absent.tif", "line 2: there is no mask"),
        ("input,mask\n,a-mask.tif", "line 2 names no input"),
        ("input,split\na.tif,tset", "split must be train or test"),
        ("input,split\na.tif,train\n./a.tif,test", "line 3: ./a.tif is listed twice"),
        ("input,split\na.tif,test", "nothing to train on"),
        ("input,bands\na.tif,blue rde", "line 2: unknown band role"),
    ],
)
def test_a_bad_list_is_refused_with_its_cause(tmp_path, text, cause):
    write_scene(tmp_path, "a", 1)
    with pytest.raises(InputError, match=cause):
        SceneList(listed(tmp_path, text)).training_samples(OPTICAL_ROLES)


def test_training_reads_only_its_split_and_refuses_too_many_pixels(tmp_path, monkeypatch):
    for seed, name in enumerate("abc"):
        write_scene(tmp_path, name, seed, [(9, 9)])
    scenes = SceneList(listed(tmp_path, "input,mask,split,ones\na.tif,a-mask.tif\nb.tif,b-mask.tif,,scar\nc.tif,,test"))
    samples = scenes.training_samples(("nir", "swir2"))
    assert [(s.kind, s.fire.sum(), s.scar.sum()) for s in samples] == [("fire", 1, 0), ("scar", 0, 1)]
    monkeypatch.setattr(scene_list, "MAX_TRAINING_PIXELS", SIDE**2)
    with pytest.raises(InputError, match="over the limit"):
        scenes.training_samples(("nir", "swir2"))


def test_scoring_a_scene_that_the_bundle_learnt_from_gives_a_warning(tmp_path):
    write_scene(tmp_path, "a", 1)
    path = listed(tmp_path, "input\na.tif")
    (sample,) = SceneList(path).training_samples(OPTICAL_ROLES)
    bundle = shutil.copytree(load_profile("pi3-landsat").bundle_folder(), tmp_path / "mine")
    record = {"held_out_folds": {}, "own_scenes": {"fire": [sample.fingerprint]}, "format_version": 1}
    (bundle / "provenance.json").write_text(json.dumps(record))
    assert "was trained on a.tif" in evaluate(scenes=path, sets=[f"model={bundle}"]).warnings[0]


@pytest.mark.slow
def test_both_heads_fine_tune_for_a_camera_with_no_blue_from_backgrounds_alone(tmp_path, monkeypatch):
    pytest.importorskip("torch")
    monkeypatch.chdir(tmp_path)
    roles = OPTICAL_ROLES[1:]
    write_scene(tmp_path, "a", 1, roles=roles, named=False)
    write_scene(tmp_path, "b", 2, [(30, 30)], roles=roles, named=False)
    listed(tmp_path, "input,mask,split\na.tif,,train\nb.tif,b-mask.tif,test")
    common = ["--scenes", "list.csv", "--bands", ",".join(roles)]
    for head, steps in (("fire", "200"), ("scar", "30")):
        assert main(["train", f"ember-{head}", *common, "--from", "embernet", "--steps", steps, "--out", head]) == 0
    assert main(["export", "fire", "scar", "--out", "mine"]) == 0
    assert not any(channel.band == "blue" for head in Bundle.load(tmp_path / "mine").heads for channel in head.channels)
    camera = ["--profile=pi3-landsat", "--set=model=mine", "--set=sensor.required_bands=[green, red, nir, swir2]"]
    assert main(["evaluate", *common, *camera, "--out", "scores"]) == 0
    assert json.loads((tmp_path / "scores/scores.json").read_text())["tables"][0]["rows"][0]["F1"] == 1
