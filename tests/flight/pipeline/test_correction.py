import dataclasses
import io
import subprocess
import zipfile

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from flightsw import suspects
from flightsw.bands import Band
from flightsw.base import kernels
from flightsw.base.errors import BudgetError, InputError
from flightsw.config.calibration import Calibration, Table
from flightsw.config.loading import load_profile
from flightsw.config.payload import Payload
from flightsw.executive.memory_plan import plan_design_load
from flightsw.passfile import PassHeader, PassReader, PassWriter
from flightsw.pipeline.acquisition import correction_kernel, registration
from flightsw.pipeline.acquisition.ground_lines import ground_lines
from flightsw.protocol.packets import Fault, Ground
from tests.support.synthetic import GRASS, SWIR2, command, fly, landscape, write_pass

ROLES = ("nir", "swir2", "tir")
PROFILE = load_profile("pi3-landsat")


def profile_with(**sensor):
    bands = {"required_bands": ROLES[:2], "optional_bands": ROLES[2:], "fold_bands": ()}
    return dataclasses.replace(PROFILE, gates={}, sensor=dataclasses.replace(PROFILE.sensor, **bands, **sensor))


def reader_of(raw, saturation, strip_lines, lost=()):
    header = PassHeader(
        "raw", raw.shape[2], len(raw), tuple(Band(r, saturation=saturation) for r in ROLES), strip_lines
    )
    writer = PassWriter(stream := io.BytesIO(), header)
    for number, top in enumerate(range(0, len(raw), strip_lines)):
        if number not in lost:
            writer.write(raw[top : top + strip_lines], top)
    writer.finish()
    return PassReader(io.BytesIO(stream.getvalue()))


def interpolated(plane, offset, top):
    """Along the first axis. NaN is outside the pass."""
    padded = np.pad(plane, [(64, 64), (0, 0)], constant_values=np.nan)
    first, share = 64 + int(offset // 1), offset % 1
    one, other = padded[first:][: len(plane)], padded[first + (share > 0) :][: len(plane)]
    near, far = (other, one) if share > 0.5 else (one, other)
    mixed = np.where((near == 0) | (near >= top) | (far == 0), near, one + share * (other - one))
    return np.where(np.isnan(far), np.nan, mixed)


def expected(raw, gain, dark, bad, offset, saturation):
    ground = interpolated(raw.astype(float), offset[0], saturation)
    signal = np.clip((ground - dark) * gain, 1, saturation)
    corrected = np.where((ground == 0) | bad, 0 * ground, np.where(ground >= saturation, saturation, signal))
    return interpolated(corrected.T, offset[1], saturation).T


offsets = st.tuples(st.integers(-100, 100), st.integers(-30, 30)).map(lambda pair: (pair[0] / 8, pair[1] / 8))


@pytest.mark.parametrize("kernel", [correction_kernel, kernels.checked(correction_kernel)])
@settings(max_examples=25)
@given(
    seed=st.integers(0, 999),
    width=st.sampled_from([9, 70, 1030]),
    block_lines=st.sampled_from([4, 12, 16]),
    strip_lines=st.sampled_from([1, 4, 5, 8, 40]),
    saturation=st.sampled_from([4095, 65535]),
    shifts=st.tuples(offsets, offsets, offsets),
    from_line=st.sampled_from([0, 0, 48]),
    lost=st.sets(st.integers(0, 12), max_size=2),
)
def test_lines_are_those_of_the_formula_whatever_the_strips_and_none_is_guessed(
    kernel, seed, width, block_lines, strip_lines, saturation, shifts, from_line, lost
):
    rng, lines = np.random.default_rng(seed), 61
    raw = rng.integers(saturation // 8, saturation // 2, (lines, 3, width)).astype(np.uint16)
    odd = rng.random(raw.shape) < 0.004
    raw[odd] = rng.choice([0, saturation], odd.sum())
    raw[20:45, 1, 2:5] = 0
    gain, dark = rng.normal(1, 0.03, (3, width)), rng.integers(-90, 300, (3, width))
    bad = rng.random((3, width)) < 0.02
    tables = {role: Table.of(role, gain[i], dark[i], bad[i]) for i, role in enumerate(ROLES)}
    profile = profile_with(block_lines=block_lines, band_offsets=dict(zip(ROLES, shifts)))
    reader = ground_lines(
        reader_of(raw, saturation, strip_lines, lost), profile, Calibration("t", "", (width,), tables)
    )

    found, listed = np.full(raw.shape, -1), {}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(registration, "DelayLine", kernel.DelayLine)
        for strip in reader.strips(from_line):
            found[strip.first_line :][: len(strip.counts)], listed = strip.counts, strip.listed

    right = np.stack([expected(raw[:, i], gain[i], dark[i], bad[i], shifts[i], saturation) for i in range(3)], 1)
    is_lost = np.isin(np.arange(lines) // strip_lines, list(lost))
    touched = [
        np.rint(rounded(np.arange(lines) + down)).astype(int) for down, _ in shifts for rounded in (np.floor, np.ceil)
    ]
    gaps = np.any([(line >= 0) & (line < lines) & is_lost[line % lines] for line in touched], 0)
    assert ((found[:, 0, 0] < 0) == (gaps | (np.arange(lines) < from_line))).all()
    found, right = found[found >= 0], np.where(np.isnan(right).any(1, keepdims=True), 0, right)[found >= 0]
    assert np.abs(found - right).max(initial=0) <= 3 + saturation / 1500
    assert ((found == 0) == (right == 0)).all() and ((found == saturation) == (right == saturation)).all()
    for index, role in enumerate(ROLES):
        columns = np.flatnonzero(listed[role].mask(1, width)) if role in listed else []
        assert all(bad[index, int(np.ceil(column + shifts[index][1] - 0.5))] for column in columns)


def test_an_open_ended_pass_ends_where_its_first_band_does():
    header = PassHeader("live", 20, 1, tuple(map(Band, ROLES)), open_ended=True)
    writer = PassWriter(stream := io.BytesIO(), header)
    writer.write(np.full((100, 3, 20), 500, np.uint16))
    writer.finish()
    reader = ground_lines(PassReader(io.BytesIO(stream.getvalue())), profile_with(band_offsets={"tir": (9.5, 0)}))
    lines = np.concatenate([strip.counts.copy() for strip in reader.strips()])
    assert len(lines) == reader.end_line == 90 and (lines == 500).all()


def test_every_count_is_corrected_to_within_two_whatever_its_neighbours_hold():
    raw = np.tile(np.arange(65536, dtype=np.uint16)[:, None, None], (1, 3, 4))
    gain, dark = np.array([0.25, 0.97, 1.4, 1.0]), np.array([-2000, 0, 700, 9000])
    tables = {"swir2": Table.of("swir2", gain, dark, np.zeros(4, bool))}
    found = ground_lines(reader_of(raw, 60000, 8), profile_with(), Calibration("t", "", (4,), tables)).read_counts()
    assert np.abs(found[1] - expected(raw[:, 1], gain, dark, False, (0, 0), 60000)).max() < 3
    assert (found[0] == np.minimum(raw[:, 0], 60000)).all()


@pytest.fixture(scope="module")
def raw_sensor(tmp_path_factory):
    """A scene's counts, its pass through an uneven sensor with bands up to 30 lines apart, and the settings."""
    folder, rng = tmp_path_factory.mktemp("raw"), np.random.default_rng(1)
    counts, arrays, sets = landscape(400, 120, fires=60, scars=10), {}, []
    raw = np.empty_like(counts)
    for index, role in enumerate(GRASS):
        gain, dark, bad = rng.normal(1, 0.03, 120), rng.integers(0, 300, 120), np.arange(120) == 15 * index + 5
        raw[index] = np.where(bad, 30000, np.roll(counts[index], (6 * index, -index), (0, 1)) / gain + dark + 0.5)
        arrays.update({f"{role}.gain": gain, f"{role}.dark": dark, f"{role}.bad": bad})
        sets.append(f"sensor.band_offsets.{role}=[{6 * index}, {-index}]")
    np.savez(folder / "tables.npz", **arrays)
    return counts, write_pass(folder / "raw.pass", raw), (*sets, f"sensor.calibration={folder / 'tables.npz'}")


def test_a_raw_sensor_with_its_tables_finds_the_flawless_fires_and_is_nominal(tmp_path, bundle, raw_sensor):
    counts, path, sets = raw_sensor
    flown = fly(path, tmp_path / "raw", bundle, *sets)
    flawless = fly(write_pass(tmp_path / "clean.pass", counts), tmp_path / "clean", bundle).ground == Ground.FIRE
    seen = ~np.isin(flown.ground, (Ground.FILL, Ground.NO_CONTEXT))
    assert flown.summary["status"] == "nominal" and not flown.summary["suspect_elements"]
    assert ((flown.ground == Ground.FIRE) == flawless)[seen].all() and flawless[seen].sum() > 0.85 * flawless.sum()
    assert (flown.ground[370:] == Ground.FILL).all() and (flown.ground[:370, 80 + SWIR2] == Ground.NO_CONTEXT).all()
    assert flown.summary["settings"]["calibration"]["sha256"].encode()[:8] in flown.bytes
    assert flown.summary["memory"]["plan_mib"]["tables, delay lines and frames"] > 0


def test_a_corrupt_strip_costs_only_the_ground_that_needed_it(tmp_path, bundle, raw_sensor):
    _, path, sets = raw_sensor
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    (tmp_path / "hit.pass").write_bytes(data)
    flown, whole = (fly(each, tmp_path / each.stem, bundle, *sets) for each in (tmp_path / "hit.pass", path))
    lost = np.flatnonzero((flown.ground == Ground.LOST).all(1))
    assert len(lost) == 38 and flown.summary["status"] == "degraded"
    assert (flown.ground[lost[-1] + 80 :] == whole.ground[lost[-1] + 80 :]).all()


def test_a_profile_with_no_tables_imports_nothing_for_them(tmp_path, bundle, burning):
    python, *arguments = command(burning, tmp_path, bundle)
    imports = subprocess.run([python, "-X", "importtime", *arguments], capture_output=True, text=True).stderr
    assert "ground_lines" in imports and "config.calibration" not in imports and "correction_kernel" not in imports


def test_a_full_swath_fits_the_pi_with_bands_30_lines_apart_and_is_refused_with_185(tmp_path):
    roles = PROFILE.sensor.roles
    np.savez(tmp_path / "t.npz", **{f"{role}.gain": np.ones(7601) for role in roles})

    def plan(most):
        sets = [f"sensor.band_offsets.{role}=[{most * index / 6}, 0.5]" for index, role in enumerate(roles)]
        profile = load_profile("pi3-landsat", [*sets, f"sensor.calibration={tmp_path / 't.npz'}"])
        return plan_design_load(Payload.load(profile, simulated=True), 1)[0]

    assert plan(30).total_mib < 63.5
    with pytest.raises(BudgetError, match=r"Correction takes 1\d\.\d, which grows with sensor\.band_offsets"):
        plan(185)


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"swir2.gain": np.ones(99)}, "is for lines of 99 pixels, but the pass has lines of 100"),
        ({"swir2.gain": np.ones((8, 100))}, "is for frames 100 wide and 8 high, but the pass has lines of 100"),
        ({"t4.gain": np.ones(100)}, "is for t4, but the profile reads blue"),
        ({"swir2_gain": np.ones(100)}, "swir2.gain"),
        ({"swir2.gain": np.r_[np.ones(99), np.nan]}, r"swir2.gain\[99\] is nan"),
        ({"swir2.gain": np.full(100, 100)}, r"swir2.gain\[0\] is 100, but must be 0.25 to 4"),
        ({"swir2.dark": np.full(100, np.inf)}, r"swir2.dark\[0\] is inf"),
        ({"swir2.gain": np.ones(100), "swir2.bad": [3, 17]}, "each needs every element"),
        ({"swir2.bad": np.ones(100)}, "marks every element"),
        ({"swir2.bad": np.array([None] * 100)}, "does not hold real numbers"),
        ({"swir2.gain": np.ones(100), "format_version": 2}, "format version 2"),
        ({}, "holds no array"),
    ],
)
def test_wrong_tables_are_refused_by_name(tmp_path, bundle, burning, arrays, message):
    np.savez_compressed(tmp_path / "t.npz", **arrays)
    with pytest.raises(InputError, match=message):
        fly(burning, tmp_path / "run", bundle, f"sensor.calibration={tmp_path / 't.npz'}")
    assert not (tmp_path / "run").exists()


def test_a_damaged_array_is_refused(tmp_path):
    np.save(stream := io.BytesIO(), np.ones(100))
    with zipfile.ZipFile(tmp_path / "t.npz", "w") as archive:
        archive.writestr("swir2.gain.npy", stream.getvalue()[:-8])
    with pytest.raises(InputError, match=r"swir2\.gain is damaged"):
        Calibration.read(tmp_path / "t.npz")


@pytest.mark.parametrize("across", [3, -2, 1.25, -1.25, 0.5])
def test_a_suspect_is_the_sensors_own_element_and_a_listed_one_is_no_fault(tmp_path, bundle, across):
    counts = landscape(96, 80)
    counts[SWIR2, :, 40] = 0
    sets, path = [f"sensor.band_offsets.swir2=[2, {across}]"], write_pass(tmp_path / "p", counts)
    assert fly(path, tmp_path / "run", bundle, *sets).summary["suspect_elements"] == [
        {"band": "swir2", "column": 40, "kind": "dead"}
    ]
    np.savez(tmp_path / "t.npz", **{"swir2.bad": np.arange(80) == 40})
    summary = fly(path, tmp_path / "run", bundle, *sets, f"sensor.calibration={tmp_path / 't.npz'}").summary
    assert (summary["status"], summary["suspect_elements"]) == ("nominal", [])

    for kind in (Fault.DEAD, Fault.WARM):
        offsets = {"swir2": (2, across)}
        on_ground = suspects.Remembered(80, "swir2", 40, 2, kind).on_ground(offsets)
        assert on_ground.columns == 2 + (kind == Fault.WARM and across % 1 > 0)
        assert [row["column"] for row in suspects.listed([on_ground], offsets)] == [40, 41]
