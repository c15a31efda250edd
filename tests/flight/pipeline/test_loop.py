import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from flightsw.base.errors import InputError
from flightsw.bundle import Bundle
from flightsw.geolocation import TiePoints
from flightsw.inference.model import HeadModel, percent
from flightsw.pipeline.tiles.lattice import hann_weights
from flightsw.protocol import packets
from flightsw.protocol.packets import AlertFlag, Event, Ground
from tests.support.synthetic import BANDS, BLUE, NIR, RED, START_S, SWIR1, SWIR2, fly, landscape, write_pass

sizes = st.tuples(st.integers(1, 110), st.integers(1, 70), st.integers(0, 999))


def dense_scores(bundle, head, counts):
    """Every tile of the lattice, one at a time, from float inputs, with no ring and no skipping."""
    network, pad, (lines, width) = HeadModel(bundle, head, "tflite", 1), 2 * head.span, counts.shape[1:]
    image = head.normalise({band.role: band.values(np.pad(plane, pad)) for band, plane in zip(BANDS, counts)})
    total, weight = np.zeros((2, len(head.targets), *image.shape[:2]), int)
    side = head.span if head.combiner == "window" else head.stride
    weights = np.outer(*[hann_weights(side)] * 2) if head.combiner == "window" else 1
    for top in range(pad + head.stride - side, pad + lines, head.stride):
        for left in range(pad + head.stride - side, pad + width, head.stride):
            tile = image[top - head.halo :, left - head.halo :][: head.span : head.scale, : head.span : head.scale]
            backend = network.backend
            outputs = backend.output.dequantise(
                backend.run(backend.input.quantise(tile.reshape(1, *head.input_shape)))
            )[0]
            for index, target in enumerate(head.targets):
                score = np.kron(percent(head, target, outputs), np.ones((head.scale, head.scale), int))
                total[index, top : top + side, left : left + side] += score * weights
                weight[index, top : top + side, left : left + side] += weights
    scores = (total // np.maximum(weight, 1))[:, pad:-pad, pad:-pad]
    return {target.label: score for target, score in zip(head.targets, scores)}


@pytest.mark.parametrize("name", ["segment", "odd", "pixel", "window"])
@given(size=sizes, block_lines=st.integers(4, 40))
def test_skipping_equals_the_dense_result(tmp_path_factory, bundles, name, size, block_lines):
    folder, bundle = tmp_path_factory.mktemp("dense"), Bundle.load(bundles[name])
    counts = landscape(*size, fires=12, scars=3)[:, : 40 if name == "pixel" else None]
    scores = {label: score for head in bundle.heads for label, score in dense_scores(bundle, head, counts).items()}
    expected = np.where((counts[NIR] < 2000) & (scores.get("scar", 0) >= 50), Ground.SCAR, Ground.CLEAR)
    expected[(counts[SWIR2] > 3000) & (scores["fire"] >= 50)] = Ground.FIRE
    flown = fly(write_pass(folder / "p", counts), folder / "out", bundles[name], f"sensor.block_lines={block_lines}")
    assert np.array_equal(flown.ground, expected)
    assert np.array_equal(flown.alerted, expected == Ground.FIRE)
    scar_pixels = sum(items["pixels"].sum() for kind, _, items, _ in flown.packets if kind is packets.SCARS)
    assert scar_pixels == (expected == Ground.SCAR).sum()


@given(
    size=sizes, strip_lines=st.integers(1, 130), threads=st.integers(1, 4), name=st.sampled_from(["segment", "window"])
)
def test_strip_height_and_threads_change_nothing(tmp_path_factory, bundles, size, strip_lines, threads, name):
    folder, counts = tmp_path_factory.mktemp("strips"), landscape(*size, fires=20, scars=4)
    usual = fly(write_pass(folder / "a", counts), folder / "usual", bundles[name], threads=1)
    assert fly(folder / "a", folder / "threads", bundles[name], threads=threads).bytes == usual.bytes
    other = fly(write_pass(folder / "b", counts, strip_lines=strip_lines), folder / "other", bundles[name])
    assert np.array_equal(other.ground, usual.ground)
    fields = [[fire.tolist()[4:] for fire in flown.of(packets.FIRE)] for flown in (usual, other)]
    assert repr(fields[0]) == repr(fields[1])


def test_an_alert_joins_strips_and_says_where_when_and_how_hot(tmp_path, bundle):
    counts = landscape(64, 50)
    counts[SWIR2, 13:19, 30:33] = np.arange(8000, 8018).reshape(6, 3)
    counts[SWIR2, 15, 31] = 60000
    (fire,) = fly(write_pass(tmp_path / "p", counts), tmp_path / "out", bundle).of(packets.FIRE)
    assert [fire[name] for name in ("line", "column", "pixels", "top", "left", "height", "width")] == [
        15,
        31,
        18,
        13,
        30,
        6,
        3,
    ]
    assert (fire["latitude"], fire["longitude"]) == pytest.approx((9_985_000, 20_031_000), abs=20)
    assert fire["acquired_us"] == START_S * 10**6 + 150_000
    assert fire["peak_swir"] == pytest.approx(6.0) and np.isnan(fire["peak_thermal_k"]) and fire["confidence"] == 99


def test_a_long_front_goes_in_pieces_that_fit_the_packet_size(tmp_path, bundle):
    counts = landscape(200, 220)
    counts[SWIR2, np.arange(200), np.arange(200)] = 9000
    flown = fly(write_pass(tmp_path / "p", counts), tmp_path / "out", bundle)
    assert np.array_equal(flown.alerted, counts[SWIR2] == 9000)
    assert all(fire["top"] // 64 == (fire["top"] + fire["height"] - 1) // 64 for fire in flown.of(packets.FIRE))
    assert max(len(packet.body) for *_, packet in flown.packets) + 22 <= 340


def test_folds_are_fire_but_a_ragged_edge_is_fill(tmp_path, bundle):
    counts = landscape(48, 60)
    counts[SWIR2, 14:19, 30:35] = 9000
    counts[[SWIR1, SWIR2], 15:18, 31:34] = 0
    counts[SWIR2, :, :3] = counts[:, :, 0] = 0
    flown = fly(write_pass(tmp_path / "p", counts), tmp_path / "out", bundle)
    assert flown.alerted[14:19, 30:35].all() and flown.alerted.sum() == 25
    assert flown.of(packets.FIRE)[0]["flags"] == AlertFlag.FOLDED | AlertFlag.SATURATED
    assert (flown.ground[:, :3] == Ground.FILL).all()


def test_cloud_is_not_examined_and_never_vetoes_fire(tmp_path, bundles):
    counts = landscape(32, 40)
    counts[BLUE : NIR + 1, :, :20] += 5000
    counts[SWIR2, :, :20] += 1500
    counts[SWIR2, 5, 5] = 12000
    flown = fly(write_pass(tmp_path / "p", counts), tmp_path / "out", bundles["pixel"])
    assert flown.ground[5, 5] == Ground.FIRE and (flown.ground == Ground.CLOUD).sum() == 32 * 20 - 1
    assert flown.summary["cloud_fraction"] == pytest.approx(0.5, abs=0.001) and flown.summary["examined_fraction"] == 1


def test_a_missing_optional_band_is_stated_and_a_required_one_refused(tmp_path, bundle):
    counts = landscape(32, 40, fires=5)
    flown = fly(
        write_pass(tmp_path / "a", np.delete(counts, SWIR1, 0), BANDS[:4] + BANDS[5:]), tmp_path / "out", bundle
    )
    assert flown.alerted.any() and any("no swir1 band" in note for note in flown.summary["notes"])
    with pytest.raises(InputError, match="needs the band swir2"):
        fly(write_pass(tmp_path / "b", counts[:5], BANDS[:5]), tmp_path / "out", bundle)
    assert (tmp_path / "out/downlink.bin").read_bytes() == flown.bytes


def test_night_has_fires_and_no_scars(tmp_path, bundle):
    flown = fly(
        write_pass(tmp_path / "p", landscape(64, 64, fires=9, scars=9), sun_elevation_deg=-20), tmp_path / "out", bundle
    )
    assert set(np.unique(flown.ground)) == {Ground.NO_FIRE_SEEN, Ground.FIRE}


def test_scars_under_the_minimum_mapping_unit_are_dropped(tmp_path, bundle):
    counts = landscape(64, 64)
    counts[NIR, 10:12, 10:12] //= 4
    counts[NIR, 30:40, 30:40] //= 4
    flown = fly(write_pass(tmp_path / "p", counts), tmp_path / "out", bundle, "alerts.scar_min_pixels=9")
    assert (flown.ground == Ground.SCAR).sum() == flown.summary["pixels"]["scar"] == 100


def test_a_faint_scar_is_kept_only_where_it_joins_a_sure_one(tmp_path, bundle):
    counts = landscape(200, 64)
    counts[NIR, 40:190, 4:14] = counts[NIR, 40:190, 40:50] = 1300 + counts[RED, 40:190, :10] % 4
    counts[NIR, 44:54, 4:14] -= 1000
    path = write_pass(tmp_path / "p", counts)
    every = fly(path, tmp_path / "every", bundle)
    peak = max(items["confidence"].max() for kind, _, items, _ in every.packets if kind is packets.SCARS)
    sure = fly(path, tmp_path / "sure", bundle, f"alerts.scar_peak_percent={peak}").ground == Ground.SCAR
    assert (every.ground[40:190, 40:50] == Ground.SCAR).all()
    assert sure[40:190, 4:14].all() and not sure[:, 30:].any()


def test_glint_and_standing_sources_are_marked_and_sent_later(tmp_path, bundle):
    counts = landscape(100, 100)
    counts[SWIR2, [5, 50, 90], [5, 50, 90]] = 9000
    flat = np.ones((2, 2))
    angles = {
        "sun_zenith": 40 * flat,
        "sun_azimuth": 90 * flat,
        "view_zenith": [[40, 40], [0, 0]],
        "view_azimuth": 270 * flat,
    }
    ties = TiePoints.from_degrees(
        100, 100, latitude=[[10, 10], [9.9, 9.9]], longitude=[[20, 20.1], [20, 20.1]], **angles
    )
    (tmp_path / "spots.csv").write_text("name,lat,lon\nflare,9.951,20.05\n")
    flown = fly(
        write_pass(tmp_path / "p", counts, ties=ties), tmp_path / "out", bundle, hot_spots=tmp_path / "spots.csv"
    )
    fires = [(fire["line"], fire["flags"]) for fire in flown.of(*packets.FIRES)]
    assert fires == [(90, 0), (5, AlertFlag.GLINT), (50, AlertFlag.STANDING_SOURCE)]


@pytest.mark.parametrize("count", [65535, 900])
def test_a_stuck_detector_is_neither_fire_nor_clear(tmp_path, bundle, count):
    flown = fly(
        write_pass(tmp_path / "p", landscape(64, 40)),
        tmp_path / "out",
        bundle,
        faults=[f"stuck-pixel:column=7,count={count}"],
    )
    assert (flown.ground[:, 7] == Ground.NO_CONTEXT).all() and not np.delete(flown.ground, range(4, 11), 1).any()
    assert flown.events(Event.STUCK_DETECTOR) and not flown.alerted.any()


@pytest.mark.parametrize("shape", [(1, 1), (1, 4), (2, 2), (3, 3)])
@pytest.mark.parametrize(("swir1", "swir2"), [(3000, 6000), (5000, 8000), (6000, 11000), (9000, 15000)])
def test_the_default_profile_finds_a_hot_fire_however_sharp_its_edges(tmp_path, shape, swir1, swir2):
    counts, fire = landscape(32, 32), np.zeros((32, 32), bool)
    fire[13 : 13 + shape[0], 9 : 9 + shape[1]] = True
    counts[SWIR1][fire], counts[SWIR2][fire] = swir1, swir2
    flown = fly(
        write_pass(tmp_path / "p", counts), tmp_path / "out", "embernet", "budgets.memory_mib=1e5", profile=None
    )
    assert np.array_equal(flown.alerted, fire)


def test_a_threshold_that_all_but_cancels_a_band_acts_as_zero(tmp_path, bundle):
    path = write_pass(tmp_path / "p", landscape(40, 40, fires=9))
    gate = "gates.fire={steps: [{name: hot, action: require, any: [[swir2 - hot * swir1 > 0.3]]}]}"
    zero, tiny = (fly(path, tmp_path / value, bundle, gate, f"hot={value}") for value in ("0.0", "1.0e-12"))
    assert zero.alerted.any() and (zero.ground == tiny.ground).all()
