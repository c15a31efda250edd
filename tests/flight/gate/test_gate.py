import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from flightsw.bands import Band
from flightsw.base.errors import InputError
from flightsw.base.runs import Runs
from flightsw.config.loading import load_profile
from flightsw.gate.engine import Gate, gate_image
from flightsw.gate.language import GateSpec, Step, parse_test
from flightsw.gate.planes import image_planes

BANDS = {
    "nir": Band("nir", 2e-5, -0.1),
    "swir2": Band("swir2", 2.75e-5, -0.2),
    "tir": Band("tir", 3.342e-4, 0.1, k1=774.8853, k2=1321.0789),
}


def pairs(x):
    x = np.pad(x, 2, constant_values=np.nan)
    return (x[2:-2, :-4] + x[2:-2, 4:]) / 2, (x[:-4, 2:-2] + x[4:, 2:-2]) / 2


MARGINS = {
    "swir2 > 0.4": lambda nir, swir2, tir: swir2 - 0.4,
    "0.3 > nir": lambda nir, swir2, tir: 0.3 - nir,
    "tir < 300": lambda nir, swir2, tir: 300 - tir,
    "swir2 > k * nir + 0.1": lambda nir, swir2, tir: swir2 - 1.15 * nir - 0.1,
    "tir - 100 * nir > 260": lambda nir, swir2, tir: tir - 100 * nir - 260,
    "index(nir, swir2) < -0.1": lambda nir, swir2, tir: -0.1 * (nir + swir2) - (nir - swir2),
    "contrast(swir2 - k * nir) > 0.05": lambda nir, swir2, tir: (x := swir2 - 1.15 * nir) - np.fmin(*pairs(x)) - 0.05,
    "peak(-nir) > 0.05": lambda nir, swir2, tir: -nir - np.fmax(*pairs(-nir)) - 0.05,
}


def gate(*steps, **more):
    return Gate(GateSpec(tuple(Step(action, action, clauses) for action, clauses in steps), **more), {"k": 1.15})


@pytest.mark.parametrize("text", MARGINS)
@given(seed=st.integers(0, 9999))
def test_comparing_in_counts_equals_comparing_values(text, seed):
    rng = np.random.default_rng(seed)
    counts = {role: (rng.integers(1, 50000, (9, 11)) * (rng.random((9, 11)) > 0.1)).astype("u2") for role in BANDS}
    margin = MARGINS[text](*(band.values(counts[role]) for role, band in BANDS.items()))
    usable, sure = np.ones((9, 11), bool), ~(np.abs(margin) < 1e-3)
    leading, waived = gate(("require", ((text,),))), gate(("require", (("swir2 > -9", text),)))
    assert np.array_equal(gate_image(leading, BANDS, counts, usable)[sure], (margin > 0)[sure])
    assert np.array_equal(
        gate_image(waived, BANDS, counts, usable)[sure], (~(margin <= 0) & (counts["swir2"] > 0))[sure]
    )
    assert np.array_equal(gate_image(gate(("veto", ((text,),))), BANDS, counts, usable)[sure], ~(margin > 0)[sure])
    (finding,) = leading.explain(image_planes(BANDS, counts, leading.margin), 4, 5)
    assert finding.margin == pytest.approx(margin[4, 5], abs=1e-3, nan_ok=True)


def test_steps_are_tallied_and_evidence_overrides_a_veto():
    counts = {
        "nir": BANDS["nir"].counts(np.array([[0.1, 0.1, 0.5, 0.5]])),
        "swir2": BANDS["swir2"].counts(np.array([[0.9, 0.3, 0.3, 0.1]])),
    }
    steps = gate(("require", (("swir2 > 0.2",),)), ("veto", (("nir < 0.2",),)), ("admit", (("swir2 > 0.8",),)))
    passed, tally, _ = steps.screen(image_planes(BANDS, counts, 0), Runs.box(0, 1, 0, 4))
    assert passed.mask(1, 4).tolist() == [[True, False, True, False]]
    assert tally == {"require": -1, "veto": -2, "admit": 1}


def test_a_cell_passes_whole_or_not_at_all():
    nir = np.full((16, 20), 30000, "u2")
    nir[:4, :4] = nir[8:10, 16:18] = 6000
    passed = gate_image(
        gate(("require", (("nir < 0.2",),)), cell=8, sample=2, min_pixels=16), BANDS, {"nir": nir}, nir > 0
    )
    assert passed[:8, :8].all() and passed.sum() == 64


@pytest.mark.parametrize(
    ("profile", "expected"), [("pi3-tinyfirenet", [True, False]), ("pi3-tinyfirenet-published", [False, True])]
)
def test_the_corrected_gate_keeps_flames_and_drops_hot_steppe(profile, expected):
    values = {
        "green": [0.08, 0.15],
        "nir": [0.18, 0.33],
        "swir1": [0.45, 0.35],
        "swir2": [0.8, 0.28],
        "tir": [307, 315],
    }
    bands = {role: Band(role, 0.01 if role == "tir" else 1e-4) for role in values}
    counts = {role: bands[role].counts(np.array([pixels], float)) for role, pixels in values.items()}
    assert gate_image(load_profile(profile).compile_gates()["fire"], bands, counts, np.ones((1, 2), bool)).tolist() == [
        expected
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("nri > 1", "did you mean 'nir'"),
        ("nir * red > 1", "only be added"),
        ("print(nir)", "needs one >"),
        ("nir >", "not a comparison"),
    ],
)
def test_a_bad_test_is_refused_with_its_cause(text, message):
    with pytest.raises(InputError, match=message):
        parse_test(text, {})


def test_a_fire_is_certain_without_swir1_but_a_red_bright_roof_is_not():
    values = {"red": [[0.1, 0.32]], "nir": [[0.33, 0.33]], "swir2": [[0.63, 0.63]]}
    bands = {role: Band(role, 1e-4) for role in values}
    counts = {role: bands[role].counts(np.array(plane)) for role, plane in values.items()}
    gate = load_profile("pi3-landsat").compile_gates()["certain"]
    assert gate_image(gate, bands, counts, np.ones((1, 2), bool)).tolist() == [[True, False]]
