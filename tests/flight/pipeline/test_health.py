"""The health monitor names faulty elements and bands, and leaves real things alone."""

import numpy as np
import pytest

from flightsw.protocol import packets
from flightsw.protocol.packets import AlertFlag, Event, Ground, Tier
from tests.support.synthetic import NIR, SWIR1, SWIR2, fly, landscape, write_pass

LINES, WIDTH = 256, 300


def textured(seed=0):
    """Grass with fine detail that every band shares."""
    return landscape(LINES, WIDTH, seed) + np.random.default_rng(seed).integers(0, 600, (LINES, WIDTH), "u2")


@pytest.fixture
def flown(tmp_path, bundle):
    return lambda counts, *faults: fly(write_pass(tmp_path / "p", counts), tmp_path / "out", bundle, faults=faults)


@pytest.mark.parametrize("columns", [1, 3])
@pytest.mark.parametrize("band", ["red", "swir2"])
@pytest.mark.parametrize(
    ("fault", "kind"),
    [
        ("stuck-pixel:count=1200", "stuck"),
        ("stuck-pixel:count=0", "dead"),
        ("warm-pixel:by=6000", "warm"),
        ("warm-pixel:by=-6000", "cold"),
        ("noisy-pixel:by=6000", "noisy"),
        ("flickering-pixel:by=6000,every=8", "flickering"),
    ],
)
def test_a_faulty_element_is_named_and_raises_few_alerts_and_no_likely_one(flown, fault, kind, band, columns):
    counts = textured()
    counts[2] += 6000  # so that red has room to read low
    result = flown(counts, f"{fault},band={band},column=100,columns={columns}")
    named = result.summary["suspect_elements"]
    assert [(each["band"], each["column"]) for each in named] == [(band, 100 + step) for step in range(columns)]
    assert band != "red" or {each["kind"] for each in named} == {kind}  # a low swir2 reading clips, and so sticks
    assert result.summary["status"] == "degraded" and result.summary["examined_fraction"] > 0.97
    assert result.events(Event.STUCK_DETECTOR) or result.events(Event.FAULTY_ELEMENT)
    alerts = result.of(*packets.FIRES)
    assert len(alerts) <= 3 * columns and all(alert["tier"] == Tier.POSSIBLE for alert in alerts)


def test_what_may_be_fire_or_a_fault_is_one_alert_that_says_so(flown):
    result = flown(textured(), "warm-pixel:band=swir2,column=100")
    (alert,) = result.of(*packets.FIRES)
    assert alert["flags"] & AlertFlag.MAY_BE_FAULT and Ground.CLEAR not in result.ground[:, 100]


@pytest.mark.parametrize(("spread", "glow"), [(0.15, 0), (0, 0.1)])
@pytest.mark.parametrize("every", [1, 9])
def test_fire_along_a_column_is_real_if_it_spreads_or_shows_in_a_second_band(flown, spread, glow, every):
    counts, heat = textured(), np.zeros((LINES, WIDTH))
    heat[2:-2:every, 100] = 12_000
    beside = sum(np.roll(heat, step, axis) for step in (-1, 1) for axis in (0, 1))
    counts[SWIR2] += (heat + spread * beside).astype("u2")
    counts[SWIR1] += (glow * heat).astype("u2")
    result = flown(counts)
    assert result.summary["status"] == "nominal" and (result.ground[heat > 0] == Ground.FIRE).all()


def test_a_looped_recording_does_not_make_its_fires_flicker(flown):
    counts = textured()[:, :80]
    counts[SWIR2, 40, 100] = 9000
    result = flown(np.tile(counts, (1, 8, 1)))
    assert result.summary["status"] == "nominal" and result.summary["pixels"]["fire"] == 8


@pytest.mark.parametrize(
    ("fault", "note"),
    [
        ("constant-band:band=swir2,count=900,line=100", "The swir2 band was constant on 156 lines."),
        ("repeated-lines:band=nir,line=100", "The nir band was repeated on 156 lines."),
        ("repeated-lines:band=nir,line=100,every=16", "The nir band was repeated on 156 lines."),
        ("blank-lines:line=100", "The blue, green, red, nir, swir1 and swir2 bands were blank on 156 lines."),
    ],
)
def test_ground_that_a_band_did_not_see_is_not_examined(flown, fault, note):
    result = flown(textured(), fault)
    assert result.summary["status"] == "degraded" and note in result.summary["notes"]
    assert Ground.CLEAR not in result.ground[100:] and (result.ground[:64] == Ground.CLEAR).all()


@pytest.mark.parametrize(("lines", "columns"), [(3, 0), (-20, 0), (0, 3), (7, -4)])
def test_a_band_out_of_register_is_reported(flown, lines, columns):
    counts = textured()
    counts[NIR] = np.roll(counts[NIR], (lines, columns), (0, 1))
    result = flown(counts)
    assert f"The nir band was out of register on {LINES} lines." in result.summary["notes"]
    assert Ground.CLEAR not in result.ground


@pytest.mark.parametrize(
    "change",
    [
        lambda counts: counts >> 8 << 8,
        lambda counts: counts[:, : LINES // 2, : WIDTH // 2].repeat(2, 1).repeat(2, 2),
        lambda counts: counts[:, np.arange(LINES) * 14 // 15][:, :, np.arange(WIDTH) * 14 // 15],
        lambda counts: counts * (np.arange(WIDTH) > np.arange(LINES)[:, None] // 5),
        lambda counts: np.where(np.arange(WIDTH) < 150, counts // 256 + 100, counts),
    ],
    ids=["8 bits", "doubled", "a little enlarged", "ragged fill", "calm water"],
)
def test_a_product_is_not_a_fault(flown, change):
    summary = flown(np.ascontiguousarray(change(textured()), "u2")).summary
    assert (summary["status"], summary["examined_fraction"]) == ("nominal", 1)


@pytest.mark.parametrize("sun_elevation_deg", [50, -30])
@pytest.mark.parametrize("bands", [[0], [0, 1, 2], [0, 1, 2, 3], [4, 5], [0, 1, 2, 3, 4], [0, 1, 2, 3, 4, 5]], ids=str)
def test_ground_under_bands_held_at_saturation_is_never_clear_or_a_likely_fire(tmp_path, bands, sun_elevation_deg):
    counts = textured()[:, :160, :100] // np.uint16(1 if sun_elevation_deg > 0 else 20)
    counts[bands, 48:144] = 65535
    scene = write_pass(tmp_path / "p", counts, sun_elevation_deg=sun_elevation_deg)
    result = fly(scene, tmp_path / "out", "embernet", "budgets.memory_mib=4096", profile="pi3-landsat")
    assert not np.isin(result.ground[48:144], (Ground.CLEAR, Ground.NO_FIRE_SEEN)).any()
    assert result.summary["status"] == "degraded" or (result.ground[48:144] == Ground.CLOUD).all()
    assert not result.of(packets.FIRE)


@pytest.mark.parametrize(("band", "lines", "status"), [(NIR, 2, "nominal"), (0, 3, "degraded"), (SWIR2, 2, "degraded")])
def test_bands_that_do_not_show_fire_may_lie_a_little_further_apart(flown, band, lines, status):
    counts = textured()
    counts[band] = np.roll(counts[band], lines, 0)
    assert flown(counts).summary["status"] == status


@pytest.mark.parametrize("every", [1, 10])
def test_on_rough_ground_the_gate_shows_a_faint_fault(flown, every):
    counts = landscape(LINES, WIDTH, 0) + np.random.default_rng(0).integers(0, 1800, (LINES, WIDTH), "u2")
    result = flown(counts, f"flickering-pixel:band=swir2,column=100,by=2000,every={every}")
    assert [(each["band"], each["column"]) for each in result.summary["suspect_elements"]] == [("swir2", 100)]
    assert flown(counts).summary["status"] == "nominal"


def test_an_estimate_in_one_band_blames_no_element_of_another(flown):
    """Bright specks in both bands rise in the gate only where one band has been filled in."""
    counts = landscape(LINES, WIDTH, 0) + np.random.default_rng(0).integers(0, 1800, (LINES, WIDTH), "u2")
    counts[SWIR2] += 1500
    counts[SWIR1, :, 100] = 0
    assert [each["band"] for each in flown(counts).summary["suspect_elements"]] == ["swir1"]
