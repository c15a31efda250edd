"""Small flights with the tiny models, and ways to take their downlinks apart."""

import json
import socket

import numpy as np
import rasterio

from flightsw.protocol import ccsds, packets
from ground_tools.decode import decode_passes, receive
from tests.support import synthetic, tiny_models


def _once(make):
    """Like a session's fixture, for the test files that import it."""
    made = []

    def get(tmp_path_factory):
        if not made:
            made.append(make(tmp_path_factory))
        return made[0]

    return get


@_once
def tiny_bundle(tmp_path_factory):
    heads = tiny_models.segmenter(), tiny_models.segmenter("scar", stride=32, halo=6, scale=2)
    return tiny_models.write_bundle(tmp_path_factory.mktemp("bundle") / "tiny", *heads)


def fly(tmp_path_factory, counts, *sets, header=None, **options):
    """The run's folder, which also holds scene.pass."""
    folder = tmp_path_factory.mktemp("flown")
    path = synthetic.write_pass(folder / "scene.pass", counts, **(header or {}))
    synthetic.fly(path, folder, tiny_bundle(tmp_path_factory), *sets, **options)
    return folder


@_once
def burning_run(tmp_path_factory):
    return fly(tmp_path_factory, synthetic.landscape(400, 150, fires=150, scars=40))


def split(data):
    """An undamaged downlink as (kind, bytes) for each packet."""
    kinds, found, offset = {(kind.service, kind.subtype): kind for kind in packets.KINDS}, [], 0
    while offset < len(data):
        size = ccsds.packet_bytes(data[offset : offset + 6])
        found.append((kinds[data[offset + 7], data[offset + 8]], data[offset : offset + size]))
        offset += size
    return found


def without(data, *kinds):
    return b"".join(packet for kind, packet in split(data) if kind not in kinds)


def decoded(data):
    (only,) = decode_passes(receive(data, "test"), "test")
    return only


def make_packet(kind, items=(), sequence=0, **values):
    record = np.zeros(1, kind.dtype)
    for name, value in {
        "format_version": packets.FORMAT_VERSION,
        **({"count": len(items)} if kind.items else {}),
        **values,
    }.items():
        record[name] = value
    tail = np.array(list(items), kind.item_dtype).tobytes() if kind.items else b""
    return ccsds.encode(100, sequence, kind.service, kind.subtype, 0, record.tobytes() + tail)


def features(folder):
    return json.loads((folder / "alerts.geojson").read_text())["features"]


def detections(folder):
    with rasterio.open(folder / "detections.tif") as file:
        return file.read(1)


def free_port(kind=socket.SOCK_STREAM):
    with socket.socket(type=kind) as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]
