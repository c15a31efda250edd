import math

import numpy as np
import pytest

from flightsw.base.errors import InputError
from flightsw.geolocation import TiePoints
from flightsw.passfile import PassHeader
from ground_tools.cli.main import main
from ground_tools.decode import read_downlink
from ground_tools.replay.explain import explain, find_pixel
from tests.support import tiny_models
from tests.support.flown import tiny_bundle
from tests.support.synthetic import BANDS, RED, SWIR2, fly, landscape, options, write_pass


@pytest.fixture(scope="module")
def scene(tmp_path_factory):
    counts = landscape(700, 64)
    counts[SWIR2, 600:603, 30:33], counts[SWIR2, 601, 40], counts[RED, 5, 5] = 9000, 2900, 0
    return write_pass(tmp_path_factory.mktemp("explain") / "scene.pass", counts)


@pytest.fixture
def tiny(tmp_path_factory):
    return options(tiny_bundle(tmp_path_factory))


def test_a_miss_names_the_step_and_its_margin(scene, tiny):
    found = explain(scene, position=(9.399, 20.04), options=tiny)
    assert (found.line, found.column, found.ground, found.distance_pixels) == (601, 40, "clear", 8)
    assert found.readings[SWIR2].value == pytest.approx(0.29)
    assert [(f.holds, f.margin) for f in found.gates["fire"]] == [(False, pytest.approx(-0.01, abs=1e-6))]
    assert "the fire gate removed it, by its step 'hot'" in found.reason
    assert found.judgements["fire"].score_percent is not None


@pytest.mark.parametrize("model", [tiny_models.segmenter, tiny_models.classifier, tiny_models.per_pixel])
def test_the_score_is_the_one_that_flew(model, tmp_path):
    counts, bundle = landscape(700, 64), tiny_models.write_bundle(tmp_path / "bundle", model())
    counts[SWIR2, 607, 31] = 7000
    path, lenient = (
        write_pass(tmp_path / "one.pass", counts),
        "thresholds.fire_confidence_percent={value: 1, source: assumed}",
    )
    fly(path, tmp_path / "run", bundle, lenient)
    (alert,) = read_downlink(tmp_path / "run/downlink.bin")[0].alerts
    found = explain(path, pixel=(607, 31), options=options(bundle, lenient))
    assert (found.ground, found.judgements["fire"].score_percent) == ("fire", alert.confidence)


def test_the_command_tells_unexamined_ground_from_clear(scene, tiny, capsys):
    assert main(["explain", str(scene), "--pixel", "5,5", *tiny.arguments()]) == 0
    assert "not examined: a required band has no reading (missing: red)" in capsys.readouterr().out
    assert main(["explain", str(scene), "--pixel", "700,5", *tiny.arguments()]) == 2
    assert "lines 0 to 699" in capsys.readouterr().err


def test_a_position_finds_its_pixel_in_a_long_pass_across_the_antimeridian():
    header = PassHeader("long", 7000, 60_000, BANDS, pixel_size_m=30.0)
    ties = TiePoints.from_degrees(60_000, 7000, latitude=[[70, 70.3], [54, 54.3]], longitude=[[178, -177], [176, 179]])
    for pixel in ((0, 0), (59_999, 6999), (31_234, 4321), (17, 6990)):
        assert find_pixel(header, ties, *map(float, ties.locate(*map(np.array, pixel)))) == pixel
    for position in ((0, 0), (71, 179), (math.nan, 0)):
        with pytest.raises(InputError, match="latitude"):
            find_pixel(header, ties, *position)


def test_a_certain_fire_keeps_the_score_that_the_network_gave(tmp_path, tmp_path_factory):
    counts, bundle = landscape(48, 40), tiny_bundle(tmp_path_factory)
    counts[SWIR2, 20, 20] = 3200
    path = write_pass(tmp_path / "one.pass", counts)
    certain = "gates.certain={steps: [{name: hot, action: require, any: [[swir2 > hot]]}]}"
    fly(path, tmp_path / "run", bundle, certain)
    (alert,) = read_downlink(tmp_path / "run/downlink.bin")[0].alerts
    found = explain(path, pixel=(20, 20), options=options(bundle, certain))
    assert found.judgements["fire"].score_percent == alert.confidence < 50 and alert.basis == "certain"
    assert found.ground == "fire" and "`certain` gate" in found.reason and "agreed" not in found.reason
