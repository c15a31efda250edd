"""The shipped optical bundles, flown through the real loop."""

import dataclasses

import numpy as np
import pytest

from flightsw.api import RunOptions
from flightsw.config.profile import BUILT_IN
from ground_tools.datasets.optical import load
from ground_tools.evaluate.flown_scene import fly
from ground_tools.science.optical_rules import agreement, grow
from ground_tools.simulate import demo_scene
from ground_tools.simulate.optical import physics
from ground_tools.simulate.optical.landscape import Window, landscape


def detections(scene, profile="pi3-landsat"):
    return fly(scene, RunOptions(profile=profile, threads=1)).detections


@pytest.mark.parametrize(("without", "night"), [((), False), (("tir",), False), (("swir1", "tir"), False), ((), True)])
def test_embernet_finds_the_demos_fires_and_little_else(without, night):
    scene, truth = demo_scene(0, 256, 256, night)
    strong = (truth == 1) & ~(scene.values["swir2"] < 0.5)
    values = {role: plane for role, plane in scene.values.items() if role not in without}
    fire = detections(dataclasses.replace(scene, values=values)) == 1
    assert strong.sum() > 20 and fire[strong].mean() > 0.97
    assert (fire & ~grow(truth == 1)).sum() <= 0.02 * fire.sum()


def test_embernet_finds_fires_too_small_for_every_rule():
    scene, _ = demo_scene(0, 200, 200)
    canvas = physics.Canvas.over(landscape(Window(5, 200, 200)))
    lines, columns = 20 * np.array(np.nonzero(canvas.values["nir"][10::20, 10::20] > 0.15)) + 10
    count = len(lines)
    physics.add_fire(canvas, physics.Flames(lines, columns, np.full(count, 4.0), np.full(count, 800.0)))
    assert (agreement(canvas.values)[lines, columns] > 0).mean() < 0.1
    assert (detections(dataclasses.replace(scene, values=canvas.values))[lines, columns] == 1).mean() > 0.5


@pytest.mark.parametrize("profile", ["pi3-landsat", "pi3-tinyfirenet"])
def test_real_fire_is_found_and_hot_steppe_is_not(data, profile):
    fire, steppe = load("kakadu"), load("pereira-p00570")
    assert (detections(fire.scene, profile)[fire.fire] == 1).mean() >= 0.97
    assert (detections(steppe.scene, profile) == 1).sum() <= 10


@pytest.mark.parametrize(("bundle", "limit"), [("embernet", 100_000), ("tinyfirenet", 500_000)])
def test_the_int8_files_fit_their_budgets(bundle, limit):
    assert 0 < sum(path.stat().st_size for path in (BUILT_IN / "models" / bundle).glob("*.tflite")) < limit
