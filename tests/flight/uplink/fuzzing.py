"""Seeds and a target for fuzzing what a unit takes from its uplink. The first byte of an input chooses the parser."""

import struct
import tempfile
import zlib
from pathlib import Path

from flightsw.base.errors import InputError
from flightsw.base.packed_table import PackedTable, json_pieces
from flightsw.bundle import Bundle
from flightsw.protocol import ccsds
from flightsw.uplink import archive
from flightsw.uplink.receiver import Receiver
from flightsw.uplink.staging import Staging, check_content
from flightsw.uplink.store import FILE, Kept, Selection, Store
from tests.support import tiny_models

TABLE = b"latitude,longitude\n10,20\n11,21\n"


def pdu(body, number=7, file_data=False, crc=False, large=False):
    flags = 0x20 | 0x10 * file_data | 2 * crc | large
    data = struct.pack(">BHBBBB", flags, len(body) + 2 * crc, 0, 1, number, 2) + body
    return data + ccsds.crc16(data).to_bytes(2, "big") * crc


def transfer(name, content, step=16, checksum=None, **header):
    """The metadata, the data and the EOF of one file."""
    size, name = (">Q" if header.get("large") else ">I"), name.encode()
    checksum = zlib.crc32(content) if checksum is None else checksum
    return [
        pdu(b"\7\3" + struct.pack(size, len(content)) + b"\1s" + bytes([len(name)]) + name, **header),
        *(
            pdu(struct.pack(size, at) + content[at : at + step], file_data=True, **header)
            for at in range(0, len(content), step)
        ),
        pdu(b"\4\0" + struct.pack(">I", checksum) + struct.pack(size, len(content)), **header),
    ]


def seeds():
    with tempfile.TemporaryDirectory() as scratch:
        bundle = Bundle.load(tiny_models.write_bundle(Path(scratch, "tiny"), tiny_models.per_pixel()))
        archive.pack(bundle, Path(scratch, "tiny.zip"))
        packed = Path(scratch, "tiny.zip").read_bytes()
    conversations = [
        [*transfer("a.csv", TABLE), pdu(b"\6\x51\0")],
        [*transfer("a.csv", TABLE)[::2], pdu(b"\x09\0"), pdu(b"\x09\x80"), *transfer("a.csv", TABLE)[::-1]],
        transfer("a.yaml", b"extends: pi3-landsat\n", crc=True, large=True),
    ]
    kept = Kept(
        {"hot": 0.5},
        ((1.0, 2.0),),
        PackedTable.of([(1.0, 2.0, 3.0)]),
        history=(Selection(), Selection("", "v/1", "activated")),
    )
    return [
        *(b"\0" + b"".join(bytes([len(each)]) + each for each in pdus) for pdus in conversations),
        b"\1" + packed,
        b"\2" + b"".join(json_pieces(kept)),
    ]


def feed(data):
    """It may raise InputError, and nothing else."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        if data[:1] == b"\1":
            (folder / "upload").write_bytes(data[1:])
            check_content(folder / "upload", "a.zip")
        elif data[:1] == b"\2":
            (folder / FILE).write_bytes(data[1:])
            Store(folder)
        else:
            _converse(folder / "state/staging", data[1:])
            outside = [path for path in folder.rglob("*") if path.is_file() and "staging" not in path.parts]
            assert not outside and all(path.stat().st_size <= 32 << 20 for path in folder.rglob("*"))


def _converse(folder, data):
    """Each PDU follows its length. The unit restarts after any that it refuses."""
    receiver = Receiver(Staging(folder))
    while data:
        one, data = data[1 : 1 + data[0]], data[1 + data[0] :]
        try:
            assert all(len(answer) <= 160 for answer in receiver.receive(one, 160).pdus)
        except InputError:
            receiver = Receiver(Staging(folder))
