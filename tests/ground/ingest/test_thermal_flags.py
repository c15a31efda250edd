"""What thermal products say about their own readings: flags, folds, gains, orphans and footprints."""

import numpy as np
import pyproj
import pytest

from ground_tools.ingest import IngestOptions, load_scene
from ground_tools.ingest.angles import geostationary_view_deg
from ground_tools.ingest.folds import unfold
from tests.support.input_files import read
from tests.support.master_files import SWIR, T4, scanned_position, write_master_line
from tests.support.thermal_files import GOES_HEIGHT_M, GOES_STEP, ground_k, write_goes, write_slstr, write_viirs


@pytest.mark.parametrize("band", [7, 14])
def test_goes_readings_from_a_warm_focal_plane_are_fill_in_that_band(tmp_path, band):
    flags = 4 * (np.indices((96, 96))[0] >= 48)
    values = load_scene(write_goes(tmp_path, *ground_k(), {band: flags})).values
    for role, its_band in (("mwir", 7), ("t4", 7), ("t11", 14)):
        assert np.array_equal(np.isnan(values[role]), (flags > 0) & (band == its_band))


@pytest.mark.parametrize("roles", [(("mwir",), ("t11",)), (("t4", "t11"), ("swir",)), ((), ())])
def test_every_profile_gets_the_11_um_band(tmp_path, roles):
    t4, t11 = ground_k()
    nowhere = np.zeros((96, 1), int)
    products = (
        write_goes(tmp_path / "goes", t4, t11),
        write_viirs(tmp_path / "viirs", t4, t11),
        write_slstr(tmp_path / "slstr", t4, t11, t4[:, :1], nowhere, None),
    )
    for path, instrument in zip(products, ("ABI", "VIIRS", "SLSTR"), strict=True):
        scene = load_scene(path, IngestOptions(roles=roles[0], optional_roles=roles[1]))
        assert np.allclose(scene.values["t11"], t11, atol=0.04) and scene.header["labels"]["instrument"] == instrument


@pytest.mark.parametrize("side", [1, 3, 8, 40])
@pytest.mark.parametrize(
    ("core_k", "i5_k"), [(208, None), (250, None), (280, None), (208, 345), (280, 340), (335, 340)]
)
def test_a_folded_core_of_any_size_is_saturated(side, core_k, i5_k):
    i4, i5 = ground_k()
    fire, core = np.s_[20 : 22 + side, 30 : 32 + side], np.s_[21 : 21 + side, 31 : 31 + side]
    i4[fire] = 367
    expected = i4.copy()
    i4[core], i5[core] = core_k, i5_k or 0
    assert np.array_equal(unfold(i4, i5 if i5_k else None), expected)


def test_a_fold_is_mended_across_blocks_and_at_the_edge(tmp_path):
    i4 = ground_k((600, 40))[0]
    i4[505:520, 10:25] = i4[:4, 10:15] = 367
    expected = i4 == 367
    i4[506:519, 11:24], i4[:3, 11:14] = 260, 208
    product, counts = read(write_viirs(tmp_path, i4))
    for band, plane in zip(product.header.bands, counts, strict=True):
        assert np.array_equal(plane >= band.saturation, expected)


@pytest.mark.parametrize("with_i5", [False, True])
def test_cold_cloud_and_the_ground_inside_a_ring_of_fire_are_no_folds(with_i5):
    i4, i5 = ground_k()
    ring = np.zeros(i4.shape, bool)
    ring[10:30, 10:30], ring[11:29, 11:29] = True, False
    i4[ring] = 367
    i4[50:90, 50:90] = i5[50:90, 50:90] = 208
    assert np.array_equal(unfold(i4, i5 if with_i5 else None), i4)


def test_a_lone_reading_at_the_floor_is_not_examined():
    i4 = ground_k()[0]
    i4[9, 9] = 208
    assert np.argwhere(np.isnan(unfold(i4, None))).tolist() == [[9, 9]]


@pytest.mark.parametrize("scales", [{T4: 0.084, 31: 0.003}, {T4: 0.002, 31: 0.1, 25: 0.3}, {T4: 0.2, 25: 0.003}])
def test_master_takes_the_finest_channel_that_is_not_saturated(tmp_path, scales):
    t4, t11 = ground_k(level_k=272)
    t4[5, 5:9] = 400, 600, 800, 900
    error = np.abs(load_scene(write_master_line(tmp_path, t4, t11, 0 * t4, scales=scales)).values["t4"] - t4)
    assert error.max() < 0.5


def test_master_finds_ceilings_below_the_top_of_the_type(tmp_path):
    t4, t11 = ground_k()
    swir = np.zeros(t4.shape)
    t4[5, 5:9], swir[5, 5:9] = (420, 420, 560, 800), (6, 6, 150, 900)
    product, counts = read(write_master_line(tmp_path, t4, t11, swir, scales={25: 0.1}, tops={T4: 60, SWIR: 90}))
    hot, _, reflective = product.header.bands
    assert np.allclose(hot.values(counts[0]), t4, atol=0.5)
    assert np.argwhere(counts[2] >= reflective.saturation).tolist() == [[5, 7], [5, 8]]


@pytest.mark.parametrize(("peaks", "saturated"), [((6, 6), 0), ((30, 142), 1), ((30, 250), 0)])
def test_master_swir_is_saturated_only_on_evidence(tmp_path, peaks, saturated):
    t4, t11 = ground_k()
    swir = np.zeros(t4.shape)
    t4[5, 5:7], swir[5, 5:7] = 450, peaks
    product, counts = read(write_master_line(tmp_path, t4, t11, swir))
    assert np.count_nonzero(counts[2] >= product.header.bands[2].saturation) == saturated


@pytest.mark.parametrize("placed_by", ["cartesian", "flags", None])
def test_slstr_hot_orphans_take_their_cells(tmp_path, placed_by):
    rng = np.random.default_rng(0)
    f1, s8 = ground_k()
    columns = np.stack([np.roll(np.sort(rng.choice(96, 20, replace=False)), rng.integers(20)) for _ in f1])
    orphans = np.take_along_axis(f1, columns, 1) + rng.normal(0, 0.2, columns.shape)
    orphans[30, 7] = 355
    product, counts = read(write_slstr(tmp_path / "a.SEN3", f1, s8, orphans, columns, placed_by), roles=("t4",))
    if placed_by:
        f1[30, columns[30, 7]] = 355
    assert np.allclose(product.header.bands[0].values(counts[0]), f1, atol=0.011)
    assert any("1 hot orphan" in note for note in product.notes) == (not placed_by)


def test_real_slstr_orphans_are_merged(data):
    t4 = load_scene(data / "mwir/slstr-africa", IngestOptions(roles=("t4",))).values["t4"]
    assert t4[[46, 1043, 1060], [1130, 680, 648]] == pytest.approx([349, 361, 373], abs=0.6)


def test_goes_footprints_hold_towards_the_limb(tmp_path):
    shape, corner = (200, 200), (0.096, 0.112)
    ties = read(write_goes(tmp_path, *ground_k(shape), corner=corner))[0].ties
    projection = pyproj.Proj(proj="geos", h=GOES_HEIGHT_M, lon_0=-137, sweep="x", ellps="GRS80")
    checked = []
    for line, column in np.random.default_rng(0).integers(0, 200, (150, 2)):
        x = corner[0] + GOES_STEP * (column + np.array([-0.5, 0.5, 0.5, -0.5]))
        y = corner[1] - GOES_STEP * (line + np.array([-0.5, -0.5, 0.5, 0.5]))
        longitude, latitude = projection(GOES_HEIGHT_M * x, GOES_HEIGHT_M * y, inverse=True)
        if np.isfinite(latitude).all():
            zenith = geostationary_view_deg(-137, GOES_HEIGHT_M, latitude.mean(), longitude.mean())[0]
            true_m2 = abs(pyproj.Geod(ellps="WGS84").polygon_area_perimeter(longitude, latitude)[0])
            checked += [(zenith, ties.footprint_m2(line, column) / true_m2)] * int(zenith < 80)
    zeniths, ratios = np.array(checked).T
    assert zeniths.max() > 78 and np.abs(ratios - 1).max() < 0.05


@pytest.mark.parametrize("height_m", [3000, 6000, 20_000])
def test_master_footprints_follow_the_scan(tmp_path, height_m):
    t4, t11 = ground_k((64, 716))
    position, width_m = scanned_position(t4.shape, height_m)
    ties = read(write_master_line(tmp_path, t4, t11, 0 * t4, position=position))[0].ties
    assert np.abs(ties.footprint_m2(*np.indices(t4.shape)) / (12 * width_m) - 1).max() < 0.05
