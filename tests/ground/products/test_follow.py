import queue
import socket
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from flightsw.base.errors import InputError
from ground_tools.cli.main import main
from ground_tools.decode import read_downlink
from ground_tools.mission_control.udp import resolve
from ground_tools.products.follow import follow_file, follow_udp
from tests.support.flown import burning_run, detections, features, free_port, split

pytestmark = pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")


@pytest.fixture
def downlink(tmp_path_factory):
    return burning_run(tmp_path_factory) / "downlink.bin"


def test_send_puts_one_packet_in_each_datagram(downlink, tmp_path):
    first = [packet for _, packet in split(downlink.read_bytes())[:30]]
    (tmp_path / "damaged.bin").write_bytes(b"noise".join(first))
    with socket.socket(type=socket.SOCK_DGRAM) as link:
        link.bind(("127.0.0.1", 0))
        link.settimeout(20)
        assert main(["send", str(tmp_path / "damaged.bin"), "--udp", str(link.getsockname()[1])]) == 0
        assert [link.recv(65535) for _ in first] == first


def test_following_udp_keeps_the_stream_and_its_products(downlink, tmp_path):
    said, port = queue.Queue(), str(free_port(socket.SOCK_DGRAM))
    with ThreadPoolExecutor(1) as pool:
        following = pool.submit(follow_udp, port, tmp_path, said.put, 2)
        assert said.get(timeout=20) == f"Listening on 127.0.0.1:{port}"
        assert main(["send", str(downlink), "--udp", port]) == 0
        (live,) = following.result()
    assert (tmp_path / "downlink.bin").read_bytes() == downlink.read_bytes()
    assert len(features(tmp_path)) == len(live.alerts)
    with pytest.raises(InputError, match="exists"):
        follow_udp(port, tmp_path, print)


def test_following_a_file_tells_of_fires_before_the_map_comes(downlink, tmp_path):
    data, growing, said, steps = downlink.read_bytes(), tmp_path / "growing.bin", [], []
    growing.write_bytes(data[:1000])

    def ended():
        if said:
            steps.append((len(said), (detections(tmp_path / "out") == 0).any()))
            growing.write_bytes(data)
        return len(steps) == 2

    follow_file(growing, tmp_path / "out", said.append, ended=ended)
    (whole,) = read_downlink(downlink)
    assert [clear for _, clear in steps] == [False, True]
    assert said.pop() == f"The whole of {whole.name} has come down."
    assert 0 < steps[0][0] < len(said) == sum(alert.label == "fire" for alert in whole.alerts)
    assert np.array_equal(detections(tmp_path / "out"), whole.detections)


@pytest.mark.parametrize("address", ["", "127.0.0.1", "127.0.0.1:0", "127.0.0.1:70000"])
def test_an_address_needs_a_port(address):
    with pytest.raises(InputError, match="HOST:PORT"):
        resolve(address)
