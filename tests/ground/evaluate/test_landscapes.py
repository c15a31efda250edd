import json
import shutil

import numpy as np

from flightsw.config.loading import load_profile
from ground_tools.datasets import optical
from ground_tools.datasets.landscapes import LANDSCAPES, RAYLEIGH_PATH, haze_of, landscape_of, surface_reflectance
from ground_tools.datasets.provenance import PROVENANCE
from ground_tools.evaluate import Request, run_suite
from ground_tools.evaluate.suites.landscapes import moved_scar


def test_every_scene_has_a_landscape_and_every_landscape_has_scenes_on_both_sides_of_the_split():
    for tested in (False, True):
        names = [name for name, source in optical.SOURCES.items() if (source.fold == optical.TEST_FOLD) == tested]
        assert set(map(landscape_of, names)) == set(LANDSCAPES)


def test_the_haze_of_level_1_is_removed(data):
    top, surface = (optical.load(f"momotombo-{level}").scene.values for level in ("L1", "L2"))
    assert haze_of(surface) < 0.01 < 0.06 < haze_of(top)
    assert abs(np.nanmedian(surface_reflectance(top)[..., 0]) - np.nanmedian(surface["blue"])) < 0.01


def test_a_moved_scar_keeps_its_colour_and_takes_its_hosts_haze(data):
    donor, host = optical.load("calfire-AMORUSO_20240625"), optical.load("pereira-p00444")
    scene, where = moved_scar(donor, host, np.random.default_rng(0))
    assert where.sum() > 0.95 * donor.scar.sum() and "swir1" not in scene.values
    for role, path in (("blue", RAYLEIGH_PATH[0]), ("swir2", 0)):
        rise = np.median(scene.values[role][where]) - np.median(donor.scene.values[role][donor.scar])
        assert abs(rise - path * haze_of(host.scene.values)) < 0.01


def test_a_landscapes_training_scenes_are_scored_only_by_a_bundle_that_left_it_out(data, tmp_path):
    folder = shutil.copytree(load_profile().bundle_folder(), tmp_path / "embernet-without-town")
    record = {"format_version": 1, "held_out_folds": {"scar": 1}, "left_out_landscapes": {"scar": "town"}}
    (folder / PROVENANCE).write_text(json.dumps(record))
    scenes = ("calfire-CLEAR*", "elkton", "hls-104-1", "mendoza")
    results = run_suite("landscapes", Request(scenes=scenes, folds=tmp_path))
    rows = {row["landscape"]: row for row in results.tables[0].rows}
    assert (rows["town"]["in training"], rows["town"]["unburnt pixels"]) == ("left out", 169 * 186)
    assert (rows["farmland"]["in training"], rows["farmland"]["unburnt pixels"]) == ("other scenes", 224 * 224)
    assert rows["worst"]["perimeters found, %"] >= 85 and not results.warnings
