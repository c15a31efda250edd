"""Random gates on random counts, with and without bounds checks, against a plain reference."""

import numpy as np
import pytest

from flightsw.bands import Band
from flightsw.base.kernels import checked
from flightsw.base.runs import Runs
from flightsw.gate import engine, planes, program
from flightsw.gate.engine import Gate, gate_image
from flightsw.gate.language import GateSpec, Step, parse_test
from flightsw.gate.planes import image_planes, survey_lines

BANDS = {role: Band(role, 2.0**-14) for role in ("red", "nir", "swir2")}  # so that the reference's sums are exact
TESTS = [
    "nir > {level}",
    "nir < {level}",
    "swir2 > 0.5 * nir + {half}",
    "swir2 + 2 * red < 3 * {level}",
    "-swir2 - nir > -2 * {level}",
    "swir2 > nir - 0.25 * red + {rise}",
    "peak(swir2 - 0.5 * nir) > {rise}",
    "peak(-red) > {rise}",
    "contrast(swir2) > {rise}",
    "contrast(swir2 - red + nir) > {rise}",
    "missing(nir)",
    "saturated(swir2)",
    "swir1 > {level}",
    "missing(swir1)",
]


@pytest.fixture(autouse=True, params=[lambda kernel: kernel, checked], ids=["flight", "checked"])
def build(request, monkeypatch):
    for module in (engine, planes, program):
        for name, kernel in vars(module).copy().items():
            if name.endswith("_kernel"):
                monkeypatch.setattr(module, name, request.param(kernel))


def holds(text, waived, values, reach):
    test = parse_test(text, {})
    total = sum(weight * values.get(role, values["nir"] * np.nan) for role, weight in test.weights)
    if test.kind in ("missing", "saturated"):
        return np.isnan(total) if test.kind == "missing" else total >= 65535 / 2**14
    if test.contextual:
        x, far = np.pad(total, reach, constant_values=np.nan), 2 * reach
        pairs = x[reach:-reach, :-far] + x[reach:-reach, far:], x[:-far, reach:-reach] + x[far:, reach:-reach]
        total = total - (np.fmax if test.kind == "peak" else np.fmin)(*pairs) / 2
    return ~(total <= test.limit) if waived else total > test.limit


def reference(spec, counts, usable):
    values = {role: np.where(plane, plane / 2**14, np.nan) for role, plane in counts.items()}
    kept = usable
    for step in spec.steps:
        tests = [[holds(t, n and step.action != "veto", values, spec.reach) for n, t in enumerate(c)] for c in step.any]
        held = usable & np.any([np.all(clause, 0) for clause in tests], 0)
        kept = {"require": kept & held, "veto": kept & ~held, "admit": kept | held}[step.action]
    return kept


def random_counts(random, shape):
    """Calm ground, where the rough look decides, with rare outliers of every size and rare fill."""
    counts = {role: random.integers(16000, 16040, shape).astype("u2") for role in BANDS}
    for plane in counts.values():
        odd = random.random(shape) < random.choice([0.0005, 0.005, 0.3])
        near = 16020 + random.choice([-1, 1], shape) * random.integers(950, 1100, shape)
        plane[odd] = np.choose(random.integers(4, size=shape), [0, 65535, near, random.integers(65536, size=shape)])[
            odd
        ]
    return counts


@pytest.mark.parametrize("seed", range(8))
def test_any_gate_equals_the_reference(seed):
    random = np.random.default_rng(seed)

    def clause():
        level, rise = (16020 + random.choice([-1024, 1024])) / 2**14, random.choice([512, 1024]) / 2**14
        chosen = random.choice(TESTS, random.integers(1, 4))
        return tuple(text.format(level=level, half=level / 2, rise=rise) for text in chosen)

    for _ in range(15):
        actions = ["require", *random.choice(["require", "veto", "admit"], random.integers(3))]
        steps = (
            Step(str(n), action, (clause(), clause())[: random.integers(1, 3)]) for n, action in enumerate(actions)
        )
        spec = GateSpec(tuple(steps), reach=int(random.choice([1, 2, 3, 8])))
        shape = random.choice([1, 4, 15, 16, 17, 35]), random.choice([1, 5, 511, 513, 1100])
        counts, usable = random_counts(random, shape), random.random(shape) < random.choice([0.01, 0.9, 1])
        gate = Gate(spec, {})
        unsurveyed = image_planes(BANDS, counts, gate.margin)
        for read in (unsurveyed, unsurveyed.surveyed()):  # so the first look changes no result
            passed, changes, _ = gate.screen(read, Runs.from_mask(usable))
            assert np.array_equal(passed.mask(*shape), reference(spec, counts, usable)), spec
            assert passed.pixels == usable.sum() + sum(changes.values())


@pytest.mark.parametrize("shape", [(1, 1), (7, 40), (16, 513), (37, 1030)])
@pytest.mark.parametrize("share", [0, 0.002, 0.5, 1])
def test_the_survey_equals_plain_reductions(shape, share):
    random, (lines, width) = np.random.default_rng(shape), shape
    counts = (random.integers(1, 5, (lines + 1, 2, width)) * (random.random((lines + 1, 2, width)) >= share)).astype(
        "u2"
    )
    (survey, still), own = survey_lines(counts[1:], counts[0]), counts[1:]
    for slab, top in enumerate(range(0, lines, 16)):
        part, bits = own[top : top + 16], 1 << np.arange(min(16, lines - top))[:, None, None]
        assert np.array_equal(survey.table[:2, :, slab], [part.min(0), part.max(0)])
        assert np.array_equal(still[:, slab], (bits * (part == counts[top : top + len(part)])).sum(0))
    assert np.array_equal(survey.fill([0], but=[1]).mask(*shape), (own[:, 0] == 0) & (own[:, 1] != 0))
    changed = random.random(shape) < 0.01
    own[:, 1][changed] = 9
    survey.update(own, 1, Runs.from_mask(changed))
    assert np.array_equal(survey.table, survey_lines(own)[0].table)


@pytest.mark.parametrize(("cell", "sample"), [(1, 1), (6, 2), (16, 4), (128, 1)])
def test_cells_equal_the_reference(cell, sample):
    random = np.random.default_rng(cell)
    nir, usable = random.integers(1, 30000, (37, 301)).astype("u2"), random.random((37, 301)) < 0.9
    spec = GateSpec(
        (Step("dark", "require", (("nir < 0.6",),)),), cell=cell, sample=sample, min_pixels=-(-(cell**2) // 4)
    )
    hits, expected = (nir < 0.6 * 2**14) & usable, np.zeros_like(usable)
    for top, left in np.ndindex(-(-37 // cell), -(-301 // cell)):
        square = np.s_[top * cell : (top + 1) * cell, left * cell : (left + 1) * cell]
        expected[square] = usable[square] & (hits[square][::sample, ::sample].sum() * sample**2 >= spec.min_pixels)
    assert np.array_equal(gate_image(Gate(spec, {}), BANDS, {"nir": nir}, usable), expected)


def test_a_mask_that_does_not_fit_the_counts_is_refused():
    gate = Gate(GateSpec((Step("bright", "require", (("nir > 1",),)),)), {})
    with pytest.raises(ValueError, match="do not fit"):
        gate.screen(image_planes(BANDS, {"nir": np.ones((2, 8), "u2")}, 0), Runs.box(0, 2, 0, 9))
