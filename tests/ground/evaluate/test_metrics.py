import json
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from flightsw.base.errors import InputError
from ground_tools.evaluate import metrics
from ground_tools.evaluate.metrics import Counts
from ground_tools.evaluate.results import Plot, Results, Table
from ground_tools.science import optical_rules


def picture(*rows):
    return np.array([[cell == "#" for cell in row] for row in rows])


def grass(lines=80, width=80, seed=0):
    rng = np.random.default_rng(seed)
    spectrum = {"blue": 0.08, "green": 0.09, "red": 0.1, "nir": 0.25, "swir1": 0.2, "swir2": 0.12}
    return {role: rng.normal(level, 0.004, (lines, width)).astype(np.float32) for role, level in spectrum.items()}


def test_pixel_scores_of_a_worked_example():
    counts = metrics.pixel_counts(picture("###..#"), picture(".####."), ignore=picture(".....#"))
    assert counts.scores() == pytest.approx({"precision": 2 / 3, "recall": 1 / 2, "F1": 4 / 7, "IoU": 2 / 5})


def test_no_detections_score_zero_and_nothing_to_find_scores_nan():
    assert Counts(true=3).f1 == 0
    assert math.isnan(Counts().f1)


def test_events_match_within_a_pixel_and_unknown_ground_is_not_counted():
    found, truth, unknown = picture("###...#....#.."), picture("#..#.....#...."), picture("...........#..")
    assert metrics.event_counts(found, truth, unknown) == Counts(reported=2, correct=1, true=3, found=2)


def test_average_precision_groups_ties_and_never_finds_what_was_not_sent():
    scores, truth = np.array([9, 5, 5, np.nan]), np.array([True, True, False, True])
    assert metrics.average_precision(scores, truth) == pytest.approx(1 / 3 + 2 / 3 / 3)


def test_confusion_keeps_not_examined_apart_and_drops_unknown_truth():
    matrix = metrics.confusion(np.array([0, 255, 2, 1, 1]), np.array([0, 1, 2, 2, 255]))
    assert matrix.tolist() == [[1, 0, 0, 0], [0, 0, 0, 1], [0, 1, 1, 0]]


def test_half_detection_area_interpolates_in_log_area_and_never_extrapolates():
    assert metrics.half_detection_area([1, 4, 16], [0, 0.25, 0.75]) == pytest.approx(8)
    assert math.isnan(metrics.half_detection_area([1, 4], [0.6, 1]))
    assert math.isnan(metrics.half_detection_area([1, 4], [0, 0.4]))


@pytest.mark.parametrize("rule", optical_rules.FIRE_RULES.values())
def test_each_rule_finds_a_flame_and_passes_over_a_white_roof(rule):
    values = grass()
    values["swir1"][20, 20], values["swir2"][20, 20] = 0.28, 0.48
    for plane in values.values():
        plane[60, 60] = 0.7
    assert np.argwhere(rule(values)).tolist() == [[20, 20]]


def test_a_candidate_that_looks_like_its_surroundings_fails_the_context_test():
    values = grass()
    values["swir2"] += 0.36
    values["swir1"] += 0.08
    values["red"] += 0.05
    assert optical_rules.murphy(values).any()
    assert not optical_rules.vote(values).any()


@given(st.integers(0, 999), st.integers(7, 60))
def test_strips_give_the_result_of_the_whole_scene(seed, strip_lines):
    values = grass(120, 20, seed)
    values["swir2"] += np.random.default_rng(seed).exponential(0.08, (120, 20)).astype(np.float32)
    in_strips = optical_rules.by_strips(
        optical_rules.agreement, lambda at: {k: v[at] for k, v in values.items()}, 120, strip_lines
    )
    assert in_strips.any()
    assert np.array_equal(in_strips, optical_rules.agreement(values))


def test_results_replace_an_earlier_evaluation_and_nothing_else(tmp_path):
    table = Table("Fire", "Real.", [{"detector": "a|<b>", "F1": math.nan}])
    Results([table], [Plot("curve", "Curve", "x", "y", {"a": (np.arange(2), np.ones(2))})]).write(tmp_path)
    assert (tmp_path / "curve.png").read_bytes().startswith(b"\x89PNG")
    Results([table]).write(tmp_path)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["scores.json", "scores.md"]
    assert json.loads((tmp_path / "scores.json").read_text())["tables"][0]["rows"][0]["F1"] is None
    assert r"| a\|\<b> | - |" in (tmp_path / "scores.md").read_text()
    (tmp_path / "mine.png").write_text("mine")
    with pytest.raises(InputError, match="not from an evaluation"):
        Results([table]).write(tmp_path)
    assert (tmp_path / "mine.png").read_text() == "mine"
