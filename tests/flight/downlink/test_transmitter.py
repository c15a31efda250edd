"""The real radio, over a pseudo-terminal."""

import os
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import kiss as outside
import pytest
from hypothesis import given
from hypothesis import strategies as st

from flightsw.base.errors import InputError
from flightsw.bench.radio_run import run_with_radio
from flightsw.config.loading import load_profile
from flightsw.downlink.port import SerialPort
from flightsw.downlink.transmitter import Transmitter
from flightsw.protocol import ccsds, kiss, packets
from flightsw.protocol.packets import Priority
from tests.support.bench_rig import PATIENT, until
from tests.support.synthetic import PROFILE, landscape, options, write_pass
from tests.support.wire import Socket

LINK = load_profile(PROFILE).link
AWKWARD = st.lists(st.sampled_from([0, 0xC0, 0xDB, 0xDC, 0xDD, 7]), min_size=1).map(bytes)


@given(st.lists(AWKWARD), st.binary(), st.integers(1, 9))
def test_frames_survive_noise_and_any_division_of_the_stream(contents, noise, size):
    stream, frames = (
        b"".join(b"\1" + noise.replace(b"\xc0", b"") + kiss.frame(each) for each in contents),
        kiss.Deframer(),
    )
    assert [frame for at in range(0, len(stream), size) for frame in frames.take(stream[at : at + size])] == contents


def made(priority, count):
    return [ccsds.encode(priority, n, 200, priority, 0, bytes([0xC0, 0xDB]) * 140) for n in range(count)]


class Rig:
    def __init__(self, folder):
        self.socket, self.link, self.table = Socket(folder / "port"), replace(LINK, rate_bps=10**8), None
        self.port = SerialPort(self.socket.radio, exclusive=True).open()
        self.transmitter = Transmitter(self.port, folder / "spool", lambda: self.link, lambda: self.table)
        self.spool, self.frames, self.heard = self.transmitter.spool, kiss.Deframer(), []

    def listen(self, timeout_s=0.05):
        frames = self.frames.take(self.socket.read(timeout_s))
        self.heard += [frame for frame in frames if frame[7] != packets.BURST.service]
        return self.heard


@pytest.fixture
def rig(tmp_path):
    rig = Rig(tmp_path)
    with rig.socket, rig.transmitter:
        yield rig
    rig.port.close()


def test_packets_wait_for_a_contact_and_then_leave_by_priority_no_faster_than_its_rate(rig):
    rig.table = [(1.0, 2.0)]
    for priority in (Priority.MAP, Priority.FIRE, Priority.STATUS):
        rig.spool.offer(priority, made(priority, 10))
    assert not rig.listen(0.2)
    began_s, rig.table = time.monotonic(), [(time.time(), time.time() + 600, 200_000)]
    until(lambda: len(rig.listen()) == 30)
    assert rig.heard == [each for priority in (0, 2, 7) for each in made(priority, 10)]
    assert time.monotonic() - began_s > 8 * len(b"".join(rig.heard[2:])) / 200_000


def test_a_port_that_blocks_and_then_vanishes_loses_nothing(rig):
    alerts = made(Priority.FIRE, 400)
    rig.spool.offer(Priority.FIRE, alerts)
    until(lambda: rig.spool.packets < 380)
    rig.socket.unplug()
    until(lambda: rig.spool.packets == 400)
    rig.socket.plug()
    until(lambda: set(rig.listen()) == set(alerts) and not rig.spool.packets)


def test_what_a_blocked_port_holds_is_kept_for_the_next_run(rig):
    rig.spool.offer(Priority.MAP, made(Priority.MAP, 400))
    rig.transmitter.wait_until_sent(bool, patience_s=0.4, for_contacts=True)
    rig.transmitter.close()
    assert rig.spool.packets == 400 and not any(queue.packets_in_memory for queue in rig.spool.queues)


@pytest.mark.parametrize(
    "radio, cause", [("/dev/x", "not kiss:"), ("kiss:{}/x", "no serial port"), ("kiss:{}", "not a serial")]
)
def test_a_wrong_port_is_refused_before_anything_is_written(tmp_path, burning, bundle, radio, cause):
    with pytest.raises(InputError, match=cause):
        run_with_radio(burning, tmp_path / "out", options(bundle), radio.format(tmp_path), None, 10)
    assert not (tmp_path / "out").exists()


def test_an_outside_kiss_client_reads_a_run_and_has_its_unsigned_command_refused(tmp_path, bundle):
    scene, heard = write_pass(tmp_path / "a.pass", landscape(200, 64, fires=60, scars=9)), []
    ping = bytes.fromhex("1869c0db00062911010000")
    with Socket(tmp_path / "port") as port, socket.create_server(
        ("127.0.0.1", 0)
    ) as server, ThreadPoolExecutor() as pool:
        client = outside.Connection(lambda _, data: heard.append(bytes(data)))
        client.connect_to_server(*server.getsockname())
        with server.accept()[0] as tcp:
            client.send_data(ping + ccsds.crc16(ping).to_bytes(2, "big"))
            os.write(port.master, b"\0noise\xc0\0more" + tcp.recv(99))
            run = pool.submit(run_with_radio, scene, tmp_path / "out", options(bundle, *PATIENT), port.radio, None, 10)
            while (data := port.read()) or not run.done():
                tcp.sendall(data)
            sent = (tmp_path / "out/downlink.bin").read_bytes()
            until(lambda: b"".join(each for each in heard if each[7] not in (1, 132)) == sent)
            threading.Thread(target=client.disconnect_from_server).start()
    totals = run.result()["packets"]
    assert totals["produced"] == totals["sent"] > 30 and run.result()["status"] == "nominal"
    assert [tuple(each[7:9]) for each in heard if each[7] in (1, 132)] == [(1, 2), (132, 130)]
