import binascii
import random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from flightsw.base.errors import InputError
from flightsw.protocol import ccsds, packets
from flightsw.protocol.packets import Basis, Ground, Tier
from ground_tools.decode import NOT_RECEIVED, decode_passes, framing, read_downlink, receive
from tests.support.flown import burning_run, decoded, fly, make_packet, split, without
from tests.support.made_passes import MadePass
from tests.support.synthetic import START_S, SWIR2, Flown, landscape


@pytest.fixture(scope="module")
def flown(tmp_path_factory):
    return Flown(burning_run(tmp_path_factory))


def test_the_map_is_what_the_unit_sent(flown):
    found = decoded(flown.bytes)
    assert np.array_equal(found.ground, flown.ground)
    assert set(np.unique(found.detections)) == {0, 1, 2}
    assert (found.name, found.summary["status"], found.missing_packets) == ("synthetic", "nominal", 0)
    assert np.array_equal(found.map.detections(slice(130, 131)), found.detections[130:131])


@pytest.mark.parametrize(("label", "value"), [("fire", 1), ("scar", 2)])
def test_alerts_are_the_connected_regions_of_the_map(flown, label, value):
    found = decoded(flown.bytes)
    regions, count = ndimage.label(found.detections == value, np.ones((3, 3)))
    alerts = [alert for alert in found.alerts if alert.label == label]
    assert len(alerts) == count < flown.summary["alerts"][f"{label}_pieces"]
    boxes = ndimage.find_objects(regions)
    for alert in alerts:
        region = regions[alert.line, alert.column]
        assert alert.pixels == (regions == region).sum() == alert.runs[:, 2].sum()
        assert boxes[region - 1] == np.s_[alert.top : alert.top + alert.height, alert.left : alert.left + alert.width]
        assert alert.latitude == pytest.approx(10 - alert.line / 1000, abs=1e-4)
        assert alert.acquired_s == pytest.approx(START_S + alert.line / 100, abs=1e-5)


def test_a_front_split_across_packets_and_boundaries_is_one_fire(tmp_path_factory):
    counts = landscape(200, 220)
    counts[SWIR2, np.arange(200), np.arange(200)] = 9000
    (found,) = read_downlink(fly(tmp_path_factory, counts, "link.max_packet_bytes=200") / "downlink.bin")
    (alert,) = found.alerts
    assert (alert.pixels, alert.height, alert.pieces > 8) == (200, 200, True)


@given(st.randoms(use_true_random=False))
def test_every_intact_packet_survives_damage_and_the_rest_is_not_examined(flown, rng):
    intact, stream = [], []
    for _, packet in split(flown.bytes):
        harm = rng.randrange(12)
        if harm == 0:
            at = rng.randrange(len(packet))
            stream.append(packet[:at] + bytes([packet[at] ^ 1 << rng.randrange(8)]) + packet[at + 1 :])
        elif harm == 1:
            stream.append(packet[: rng.randrange(len(packet) - 2)])
        elif harm != 2:
            intact.append(packet)
            stream += [packet] * (1 + (harm == 3)) + [random.Random(len(stream)).randbytes(37)] * (harm == 4)
    data = b"".join(stream)
    assert list(dict.fromkeys(data[span] for span, _ in framing.find_packets(data))) == intact
    for found in decode_passes(receive(data, "test"), "test"):
        if found.description:
            received = found.ground != NOT_RECEIVED
            assert np.array_equal(found.ground[received], flown.ground[received])
            assert (found.detections[~received] == 255).all()


def test_a_lost_map_packet_costs_exactly_its_own_pixels(flown):
    lost = [packet for kind, packet in split(flown.bytes) if kind is packets.MAP][3]
    fields, items = next((f, i) for kind, f, i, p in flown.packets if kind is packets.MAP and p.body in lost)
    expected = flown.ground.ravel()
    start = int(fields["line"]) * 150 + int(fields["column"])
    gap = expected[start : start + ((items["run"] & 0xFFF) + 1).sum()]
    gap[gap != Ground.FIRE] = NOT_RECEIVED
    found = decoded(flown.bytes.replace(lost, b""))
    assert np.array_equal(found.ground.ravel(), expected)
    assert found.missing_packets == 1


def test_order_and_repeats_change_nothing(flown):
    stream = [packet for _, packet in split(flown.bytes)] * 2
    random.Random(0).shuffle(stream)
    found, whole = decoded(b"".join(stream)), decoded(flown.bytes)
    assert np.array_equal(found.ground, whole.ground)
    assert [alert[:13] for alert in found.alerts] == [alert[:13] for alert in whole.alerts]


def test_packets_with_the_same_sequence_count_are_all_kept():
    count = ccsds.SEQUENCE_MODULUS + 500
    stream = [make_packet(packets.MAP, [(9,)], n, product_number=n + 1, line=n) for n in range(count)]
    stream[ccsds.SEQUENCE_MODULUS] = stream[ccsds.SEQUENCE_MODULUS][:-1]
    found = decoded(make_packet(packets.DESCRIPTION, width=10, lines=count) + b"".join(stream))
    assert np.flatnonzero(found.detections.any(1)).tolist() == [ccsds.SEQUENCE_MODULUS]


def test_packets_are_found_across_the_search_windows(flown, monkeypatch):
    monkeypatch.setattr(framing, "_WINDOW_BYTES", 997)
    assert receive(flown.bytes, "test").intact_packets == len(flown.packets)


def test_false_headers_cost_no_repeated_checksums(flown, monkeypatch):
    false_header = ccsds.encode(1, 0, 129, 1, 0, bytes(60_000))[:14]
    data, read, crc = false_header * 20_000 + flown.bytes, [], binascii.crc_hqx
    monkeypatch.setattr(binascii, "crc_hqx", lambda part, start: read.append(len(part)) or crc(part, start))
    assert decoded(data).packets == len(flown.packets)
    assert sum(read) < 3 * len(data)


def test_alerts_alone_paint_their_fire_and_nothing_is_clear(flown):
    found = decoded(without(flown.bytes, packets.MAP))
    assert np.array_equal(found.detections, np.where(flown.alerted, 1, 255))
    assert sum(alert.label == "scar" for alert in found.alerts) == flown.summary["alerts"]["scar_pieces"]


@pytest.mark.parametrize("lost", [(packets.DESCRIPTION,), (packets.DESCRIPTION, packets.SUMMARY, packets.TEXT)])
def test_the_map_needs_no_description(flown, lost):
    assert np.array_equal(decoded(without(flown.bytes, *lost)).ground, flown.ground)


def test_unconfirmed_fire_is_reported_and_stays_unexamined(tmp_path_factory):
    counts = landscape(64, 64)
    counts[SWIR2, 20:23, 30:32] = 9000
    (found,) = read_downlink(fly(tmp_path_factory, counts, faults=["backend-nan"]) / "downlink.bin")
    assert [(alert.confirmed, alert.pixels) for alert in found.alerts] == [(False, 6)]
    assert (found.detections[20:23, 30:32] == 255).all()


def test_receipt_is_timed_from_the_burst_with_the_wait_apart(tmp_path_factory):
    counts = landscape(64, 64)
    counts[SWIR2, 20, 30] = 9000
    data = (
        fly(tmp_path_factory, counts, "link.rate_bps=800", "link.nominal_contacts.first_s=100") / "downlink.bin"
    ).read_bytes()
    (_, burst), (_, fire) = split(data)[:2]
    (alert,) = decoded(data).alerts
    assert alert.link_s == pytest.approx((len(burst) + len(fire)) / 100, abs=1e-3)
    assert alert.latency_s == pytest.approx(100 - 0.2 + alert.link_s, abs=2e-3)
    assert alert.unit_delay_s < 1 < alert.contact_wait_s
    assert decoded(data[len(burst) :]).alerts[0].latency_s is None


def test_passes_that_share_a_downlink_stay_apart(flown, tmp_path_factory):
    other = Flown(fly(tmp_path_factory, landscape(70, 40, fires=5)))
    first, second = decode_passes(receive(flown.bytes + other.bytes, "test"), "test")
    assert np.array_equal(first.ground, flown.ground)
    assert np.array_equal(second.ground, other.ground)


def test_a_newer_format_is_refused_by_name():
    with pytest.raises(InputError, match="test has format version 3; this release reads up to 2"):
        receive(make_packet(packets.MAP, format_version=3), "test")


@pytest.mark.parametrize(
    "packet",
    [make_packet(packets.DESCRIPTION, width=65535, lines=2**32 - 1), make_packet(packets.FIRE, top=2**32 - 1, width=9)],
    ids=["description", "alert"],
)
def test_an_absurd_size_is_refused(packet):
    with pytest.raises(InputError, match="the limit is"):
        decoded(packet)


def test_a_joined_fire_takes_its_best_piece_and_sums_their_footprints():
    made = MadePass().fire(10, 10, tier=Tier.POSSIBLE, basis=Basis.CERTAIN, confidence=3, footprint_m2=100)
    made.fire(11, 11, confidence=packets.NO_SCORE, footprint_m2=250, uncertainty_m=40, peak_mwir=400)
    made.fire(50, 50, tier=Tier.POSSIBLE, basis=Basis.CERTAIN, confidence=packets.NO_SCORE)
    joined, alone = decoded(bytes(made)).alerts
    assert (joined.tier, joined.basis, joined.confidence) == ("likely", "network", 3)
    assert (joined.footprint_m2, joined.uncertainty_m) == (350, 40)
    assert (alone.tier, alone.basis, alone.confidence, alone.uncertainty_m) == ("possible", "certain", None, None)


def test_each_kind_of_ground_has_its_detection_code():
    made = MadePass(shape=(len(Ground), 4))
    made.ground[:] = np.array(list(Ground))[:, None]
    codes = dict(zip(Ground, decoded(bytes(made)).detections[:, 0].tolist(), strict=True))
    examined = {Ground.CLEAR: 0, Ground.FIRE: 1, Ground.SCAR: 2, Ground.NO_FIRE_SEEN: 3}
    assert codes == dict.fromkeys(Ground, 255) | examined


def test_lines_that_the_unit_never_read_are_no_loss_of_the_downlink():
    made = MadePass(shape=(300, 10)).add(packets.SUMMARY, lines_mapped=200)
    found = decoded(b"".join(packet for _, packet in split(bytes(made))[:-2]))
    counts = {name: count for name, count in found.map.pixel_counts().items() if count}
    assert counts == {"clear": 1000, "not_received": 1000, "unread": 1000}
    assert (found.detections[100:] == 255).all()


def test_a_burst_between_passes_is_no_pass():
    assert len(receive(make_packet(packets.BURST, rate_bps=800) + bytes(MadePass()), "test").passes) == 1


def test_copies_of_a_text_complete_each_other_only_if_they_agree():
    def notes(*parts):
        made = MadePass()
        for offset, text in parts:
            made.add(packets.TEXT, text, subject=packets.Subject.NOTES, offset=offset, total=6).add(packets.EVENT)
        return decoded(bytes(made)).notes

    assert notes((2, b"cd"), (0, b"ab"), (4, b"ef"), (0, b"ab")) == ["abcdef"]
    assert notes((0, b"ab"), (2, b"cd"), (2, b"XX"), (4, b"ef")) == notes((0, b"ab"), (4, b"ef")) == []
