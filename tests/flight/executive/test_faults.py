import numpy as np
import pytest

from flightsw.base.errors import InputError
from flightsw.protocol import packets
from flightsw.protocol.packets import Event, Ground
from tests.support.synthetic import fly, landscape, write_pass


@pytest.fixture
def scene(tmp_path):
    return write_pass(tmp_path / "p", landscape(96, 40, fires=20))


@pytest.mark.parametrize("fault", ["corrupt-strip", "lost-strip"])
def test_a_missing_strip_is_not_examined(tmp_path, scene, bundle, fault):
    flown = fly(scene, tmp_path / "out", bundle, faults=[f"{fault}:line=42"])
    assert np.flatnonzero((flown.ground == Ground.LOST).all(1)).tolist() == list(range(40, 48))
    assert flown.summary["status"] == "degraded" and 0.8 < flown.summary["examined_fraction"] <= 88 / 96
    assert flown.events(Event.LINES_LOST)[0]["measured"] == 8


@pytest.mark.parametrize("offset", [6, 500])
def test_damage_in_a_pass_file_costs_one_strip(tmp_path, scene, bundle, offset):
    data = bytearray(scene.read_bytes())
    data[data.find(b"\x1a\xcf\xfc\x1d\x28\0\0\0") + offset] ^= 4
    scene.write_bytes(data)
    assert np.flatnonzero((fly(scene, tmp_path / "out", bundle).ground == Ground.LOST).any(1)).tolist() == list(
        range(40, 48)
    )


def test_a_dead_required_band_blinds_and_an_optional_one_only_weakens(tmp_path, scene, bundle):
    blind = fly(scene, tmp_path / "a", bundle, faults=["dead-band:band=swir2,line=48"])
    assert (blind.ground[48:] == Ground.NO_CONTEXT).all() and blind.summary["status"] == "degraded"
    assert 0.4 < blind.summary["examined_fraction"] <= 0.5
    weak = fly(scene, tmp_path / "b", bundle, faults=["dead-band:band=swir1"])
    assert np.array_equal(weak.ground, fly(scene, tmp_path / "c", bundle).ground)
    assert weak.events(Event.DEAD_BAND) and "The swir1 band was dead on 96 lines." in weak.summary["notes"]


def test_a_flipped_model_bit_stops_the_run_before_its_first_line(tmp_path, scene, bundle):
    with pytest.raises(InputError, match="SHA-256"):
        fly(scene, tmp_path / "out", bundle, faults=["model-bit"])
    assert not (tmp_path / "out").exists()


def test_link_faults_lose_repeat_and_reorder(tmp_path, scene, bundle):
    def products(*faults):
        return [
            int(f["product_number"]) for f in fly(scene, tmp_path / "out", bundle, faults=faults).of(*packets.KINDS)
        ][:7]

    a, b, c, d, e, f, g = products()
    assert products("packet-loss:every=3")[:5] == [a, b, d, e, g]
    assert products("packet-repeat:every=3") == [a, b, c, c, d, e, f]
    assert products("packet-reorder:every=3") == [a, b, d, c, e, g, f]


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("backend-hung", "did you mean 'backend-hang'"),
        ("dead-band:band=tir", "unknown band"),
        ("backend-slow:ms=x", "ms must be"),
    ],
)
def test_a_misspelt_fault_is_named(tmp_path, scene, bundle, fault, message):
    with pytest.raises(InputError, match=message):
        fly(scene, tmp_path / "out", bundle, faults=[fault])
