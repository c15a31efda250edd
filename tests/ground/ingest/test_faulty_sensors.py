"""The checks of units leave a sensor's faults to the flight loop, but catch a wrong scale or a band given twice."""

import itertools

import numpy as np
import pytest
import yaml
from scipy import ndimage

from flightsw.base.errors import InputError
from tests.support.input_files import NAME, OPTICAL, PLACE, landsat_counts, read, write_landsat, write_tiff
from tests.support.sentinel2_files import STEM, write_safe

SHAPE = (128, 96)
ROLES = {"optical": OPTICAL, "thermal": ("t4", "t11")}
SCALES = {"optical": 1e-4, "thermal": 0.01}
#: Forest, fields, a lake and cloud.
COVERS = {
    "optical": [
        (0.03, 0.05, 0.03, 0.32, 0.14, 0.06),
        (0.09, 0.12, 0.16, 0.27, 0.34, 0.25),
        (0.04, 0.03, 0.02, 0.01, 0.005, 0.004),
        (0.7, 0.7, 0.7, 0.75, 0.3, 0.36),
    ],
    "thermal": [(301, 293), (316, 303), (290, 288), (285, 240)],
}


def counts_of(kind, seed=0):
    rng = np.random.default_rng(seed)
    patches, relief = (ndimage.gaussian_filter(rng.normal(size=SHAPE), sigma) for sigma in (8, 2))
    cover = np.searchsorted(np.percentile(patches, (45, 75, 85)), patches)
    values = np.moveaxis(np.array(COVERS[kind])[cover], -1, 0)
    variation = 0.06 if kind == "optical" else 0.003
    return values * (1 + variation * (relief / relief.std() + rng.normal(0, 0.1, values.shape))) / SCALES[kind]


def ingest(folder, kind, counts, scales=None):
    np.save(folder / "a.npy", np.clip(np.rint(counts), 0, 65535).astype(np.uint16))
    bands = [{"role": role, "scale": SCALES[kind] * (scales or {}).get(role, 1)} for role in ROLES[kind]]
    (folder / "a.yaml").write_text(yaml.dump({"file": "a.npy", "layout": {"interleave": "band"}, "bands": bands}))
    return read(folder / "a.yaml")


def faults(band, rng):
    """Each is where it lies, and what the band reads there."""
    some, level = rng.random(SHAPE[1]) < 0.1, np.median(band)
    yield from ((where, count) for where in (np.s_[:], np.s_[9:], np.s_[:, :80]) for count in (0, 40, level, 60_000))
    yield np.s_[:], rng.normal(200, 5, SHAPE) + rng.normal(0, 30, SHAPE[1])  # only dark current
    yield np.s_[1:], band[0]
    yield np.s_[:], np.roll(band, 40, 0)
    yield np.s_[:], band * rng.normal(1, 0.15, SHAPE[1]) + rng.uniform(0, 500, SHAPE[1])
    yield np.s_[:, some], band[:, some] + 6000
    yield np.s_[:, some], band[:, some] + 8000 * (rng.random((SHAPE[0], some.sum())) < 0.1)


@pytest.mark.parametrize("kind", ROLES)
def test_a_faulty_band_or_two_reaches_the_loop(tmp_path, kind):
    counts, rng = counts_of(kind), np.random.default_rng(1)
    for bands in [[index] for index in range(len(counts))][-4:] + [[3, 4], [4, 5]] * (kind == "optical"):
        for where, value in faults(counts[bands[0]], rng):
            faulty = counts.copy()
            for band in bands if np.ndim(value) < 2 else bands[:1]:
                faulty[band][where] = value
            if np.ndim(value) == 1 and len(bands) > 1:  # each is frozen at its own line
                faulty[bands[1], 1:] = counts[bands[1], 0]
            assert ingest(tmp_path, kind, faulty)[1].any()


@pytest.mark.parametrize("kind", ROLES)
@pytest.mark.parametrize("raw", [False, True])
@pytest.mark.parametrize("times", [0.1, 10])
def test_a_scale_ten_times_off_is_refused_even_in_raw_counts(tmp_path, kind, raw, times):
    counts, rng = counts_of(kind), np.random.default_rng(1)
    if raw:
        counts *= rng.normal(1, 0.05, (len(counts), 1, SHAPE[1]))
        counts[-1] = np.roll(counts[-1], 2, 0)
    assert ingest(tmp_path, kind, counts)[1].all()
    for roles in (ROLES[kind], ROLES[kind][-1:]):
        with pytest.raises(InputError, match="scale"):
            ingest(tmp_path, kind, counts, dict.fromkeys(roles, times))


def test_any_band_given_twice_is_refused_by_name(tmp_path):
    for kind, roles in ROLES.items():
        for one, other in itertools.pairwise(range(len(roles))):
            counts = counts_of(kind)
            counts[other] = counts[one]
            with pytest.raises(InputError, match=f"same numbers in {roles[one]} and {roles[other]}"):
                ingest(tmp_path, kind, counts)


def test_a_copied_file_is_refused_even_beside_metadata(tmp_path):
    write_tiff(write_landsat(tmp_path / "landsat") / f"{NAME}_B7.TIF", landsat_counts()[4], **PLACE)
    with pytest.raises(InputError, match=r"B6.TIF \(swir1\) and .*B7.TIF \(swir2\)"):
        read(tmp_path / "landsat")
    b11 = next(write_safe(tmp_path).rglob("*B11.jp2"))
    b11.with_name(f"{STEM}_B12.jp2").write_bytes(b11.read_bytes())
    with pytest.raises(InputError, match=r"B11.jp2 \(swir1\) and .*B12.jp2 \(swir2\)"):
        read(b11)
    assert read(b11, unchecked=True)[1].all()


def test_a_few_warm_pixels_at_11_um_are_no_swap(tmp_path):
    counts = counts_of("thermal")
    counts[0] = counts[1] + 100
    counts[1, 40:42, 40:42] = counts[1, 90, 20] = 34_000
    assert ingest(tmp_path, "thermal", counts)[1].all()
