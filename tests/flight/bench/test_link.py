"""The link's parsers, and a unit driven with nothing but the flight side's own modules."""

import io
import json
import socket
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from flightsw import telecommands
from flightsw.base.errors import InputError
from flightsw.bench import link
from flightsw.bench.link import Channel, Frame, LinkError
from flightsw.bench.sources import LoopedPass
from flightsw.protocol import ccsds
from flightsw.telecommands import SetParameter, Start, TablePart, Telecommand, encode_telecommand, parse_telecommand
from tests.support.synthetic import PROFILE, landscape, write_pass

KEY = bytes(range(32))


@given(st.sampled_from(Frame), st.binary(max_size=200), st.integers(0, 1 << 40), st.data())
def test_a_frame_passes_only_unchanged_in_its_turn_and_under_its_key(kind, payload, number, data):
    frame = link.encode_frame(kind, payload, KEY, number)
    assert link.parse_frame(frame, KEY, number) == (kind, payload)
    damaged = bytearray(frame)
    damaged[data.draw(st.integers(0, len(frame) - 1))] ^= 1 << data.draw(st.integers(0, 7))
    for wrong in (
        (damaged, KEY, number),
        (frame, KEY[::-1], number),
        (frame, KEY, number + 1),
        (frame[:-1], KEY, number),
    ):
        with pytest.raises(LinkError):
            link.parse_frame(*wrong)


def test_an_oversized_frame_is_refused_from_its_first_five_bytes():
    with pytest.raises(LinkError):
        link.frame_bytes(b"\5" + (link.MAX_PAYLOAD_BYTES + 1).to_bytes(4, "big"))


@pytest.mark.parametrize(
    "kind, arguments",
    [
        (telecommands.PING, None),
        (telecommands.ABORT, None),
        (telecommands.SET_PARAMETER, SetParameter(7, 0.25)),
        (telecommands.START, Start("0" * 16, "p", "m", True, lines=5, faults=("backend-nan",), checksums=(1, 2))),
        (telecommands.LOAD_CONTACTS, TablePart(1, 2, [(1.0, 2.0)])),
        (telecommands.LOAD_HOT_SPOTS, TablePart(0, 0, [])),
    ],
)
def test_telecommands_survive_the_wire(kind, arguments):
    command = Telecommand(105, kind, arguments)
    packet = encode_telecommand(command, 20_000)
    assert parse_telecommand(packet) == command
    with pytest.raises(InputError, match="CRC"):
        parse_telecommand(packet[:-1] + bytes([packet[-1] ^ 1]))


@given(st.sampled_from([(17, 1), (20, 3), (132, 1), (132, 3), (132, 4), (9, 9)]), st.binary(min_size=1, max_size=3))
def test_an_intact_telecommand_with_malformed_arguments_is_refused(kind, body):
    packet = b"\x18\x69\xc0\0" + (len(body) + 6).to_bytes(2, "big") + bytes([0x29, *kind, 0, 0]) + body
    with pytest.raises(InputError, match=r"malformed|unknown|start"):
        parse_telecommand(packet + ccsds.crc16(packet).to_bytes(2, "big"))


@pytest.mark.parametrize("text", ["7700", "host", "host:", "host:70000", "a b:1", "::1:7700", "http://host:1"])
def test_a_bad_address_is_named(text):
    with pytest.raises(InputError, match="HOST:PORT"):
        link.parse_address(text)


def test_a_key_reads_the_same_as_an_editor_saves_it(tmp_path):
    (tmp_path / "key").write_bytes(b"\xef\xbb\xbf" + KEY.hex().upper().encode() + b"\r\n")
    assert link.read_key(tmp_path / "key") == KEY
    (tmp_path / "key").write_text("secret")
    with pytest.raises(InputError, match="64 hexadecimal"):
        link.read_key(tmp_path / "key")


@pytest.mark.parametrize("asked, flown", [(None, 20), (3, 8), (17, 20), (45, 48), (60, 60)])
def test_a_held_pass_loops_without_a_gap(tmp_path, asked, flown):
    counts = landscape(20, 9)
    looped = LoopedPass(io.BytesIO(write_pass(tmp_path / "p", counts).read_bytes()), asked)
    assert np.array_equal(looped.read_counts(), np.tile(counts, (1, 3, 1))[:, :flown])


def test_a_unit_flies_a_fed_pass(tmp_path, bundle):
    command = [sys.executable, "-m", "flightsw", "serve", f"--profile={PROFILE}", f"--set=model={bundle}"]
    command += ["--listen=127.0.0.1:0", f"--state-dir={tmp_path / 'state'}", "--timeout-s=120"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as unit:
        try:
            with socket.create_connection(link.parse_address(unit.stdout.readline().split()[-1])) as connection:
                channel = Channel(connection, 120)
                channel.greet(link.read_key(None))
                channel.send_json(Frame.REQUEST, {"name": "status"})
                status = json.loads(channel.receive()[1])
                start = Start("a" * 16, status["profile"]["sha256"], status["model"]["sha256"], held=False)
                channel.send(Frame.TELECOMMAND, encode_telecommand(Telecommand(105, telecommands.START, start), 0))
                channel.send(Frame.DATA, write_pass(tmp_path / "p", landscape(48, 64, fires=9)).read_bytes())
                assert [channel.receive()[0] for _ in range(2)] == [Frame.REPORTS, Frame.REPLY]
                with pytest.raises(LinkError, match="closed"):
                    channel.receive()
        finally:
            unit.terminate()
    summary = json.loads((tmp_path / "state" / f"run-{start.run}" / "summary.json").read_text())
    assert (unit.returncode, summary["examined_fraction"]) == (0, 1) and summary["pixels"]["fire"]
