"""Our packets, read by two outside libraries."""

import io
from pathlib import Path

import numpy as np
import pytest
import space_packet_parser
from spacepackets.ccsds.spacepacket import PacketType, SequenceFlags
from spacepackets.ecss.tm import InvalidTmCrc16Error, PusTm

from flightsw.protocol import ccsds, packets
from ground_tools.cli.main import main
from ground_tools.decode import receive
from ground_tools.decode.records import members
from ground_tools.mission_control.xtce import EVERY_KIND
from ground_tools.packet_reference import with_reference
from tests.support.flown import burning_run, split

TIME_BYTES = 7


@pytest.fixture(scope="module")
def downlink(tmp_path_factory):
    return (burning_run(tmp_path_factory) / "downlink.bin").read_bytes()


def test_spacepackets_accepts_every_packet(downlink):
    for kind, packet in split(downlink):
        theirs, ours = PusTm.unpack(packet, TIME_BYTES), ccsds.decode(packet)
        header = theirs.space_packet_header
        assert (header.packet_type, header.seq_flags) == (PacketType.TM, SequenceFlags.UNSEGMENTED)
        assert (theirs.apid, theirs.seq_count, theirs.tm_data) == (ours.apid, ours.sequence, ours.body)
        assert (theirs.service, theirs.message_subtype) == (kind.service, kind.subtype)
        assert theirs.pack() == packet
        assert len(packet) <= 340


def test_both_reject_any_flipped_bit(downlink):
    packet = next(packet for kind, packet in split(downlink) if kind is packets.FIRE)
    for bit in range(8 * len(packet)):
        flipped = (int.from_bytes(packet) ^ 1 << bit).to_bytes(len(packet))
        with pytest.raises((InvalidTmCrc16Error, ValueError)):
            PusTm.unpack(flipped, TIME_BYTES)
        assert receive(flipped, "test").intact_packets == 0


def _random_packet(kind, rng):
    record = np.frombuffer(bytearray(rng.bytes(kind.dtype.itemsize)), kind.dtype)
    for field in kind.fields:
        if members(field):
            record[field.name] = rng.choice(list(members(field).values()))
    if kind.items:
        record["count"] = 3
    items = rng.bytes(3 * kind.item_dtype.itemsize) if kind.items else b""
    return kind, ccsds.encode(7, 9, kind.service, kind.subtype, 12_500_000, record.tobytes() + items)


def test_space_packet_parser_reads_every_kind_through_our_xtce(downlink, tmp_path):
    assert main(["xtce", "--out", str(tmp_path / "flightsw.xml")]) == 0
    definition, rng = space_packet_parser.load_xtce(tmp_path / "flightsw.xml"), np.random.default_rng(0)
    samples = split(downlink) + [_random_packet(kind, rng) for kind in EVERY_KIND]
    framed = space_packet_parser.ccsds_generator(io.BytesIO(b"".join(packet for _, packet in samples)))
    for (kind, packet), data in zip(samples, framed, strict=True):
        theirs, ours = definition.parse_bytes(data), ccsds.decode(packet)
        assert theirs["time_seconds"] + theirs["time_fraction"] / 65536 == pytest.approx(ours.time_us / 1e6, abs=1e-5)
        assert theirs[f"{kind.name}_crc"] == int.from_bytes(packet[-2:])
        for field, value in zip(kind.fields, np.frombuffer(ours.body, kind.dtype, 1).item(), strict=True):
            parsed = theirs[f"{kind.name}_{field.name}"]
            np.testing.assert_equal(members(field)[parsed] if isinstance(parsed, str) else parsed + 0, value)
        if kind.items:
            assert theirs[f"{kind.name}_items"] == ours.body[kind.dtype.itemsize :]


def test_xtce_never_replaces_another_file(tmp_path):
    (tmp_path / "mine.xml").write_text("<mine/>")
    assert main(["xtce", "--out", str(tmp_path / "mine.xml")]) == 2
    assert (tmp_path / "mine.xml").read_text() == "<mine/>"


def test_the_packet_reference_is_current():
    page = Path(__file__).parents[3] / "docs" / "packets.md"
    text = page.read_text()
    assert text == with_reference(text), "run: python -m ground_tools.packet_reference docs/packets.md"
