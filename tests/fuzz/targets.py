"""Each of our parsers as a function of bytes, with seeds. Only the errors that give a user one line may come out.

Checksums are mended after mutation, so that the fuzzer reaches the code behind them.
"""

import contextlib
import io
import json
import re
import shutil
import struct
import zlib

from backends import BackendError
from flightsw import telecommands
from flightsw.base.errors import BudgetError, InputError, require
from flightsw.base.packed_table import PackedTable
from flightsw.bench import link, session
from flightsw.config.loading import load_profile
from flightsw.config.payload import Payload
from flightsw.config.profile import BUILT_IN
from flightsw.cost_model import UnknownGraph, onnx_graph, tflite_graph
from flightsw.executive import run_folder
from flightsw.executive.startup import run_pass
from flightsw.passfile import MAGIC, PassReader
from flightsw.pipeline.packetiser.chip_picture import picture_of
from flightsw.protocol import ccsds, packets
from flightsw.uplink import store
from flightsw.uplink.receiver import Receiver
from flightsw.uplink.staging import Staging
from ground_tools.datasets.scene_list import SceneList
from ground_tools.decode import decode_passes
from ground_tools.decode.chips import join_chips
from ground_tools.decode.records import receive, table
from ground_tools.ingest.readers.landsat.mtl import Mtl
from ground_tools.mission import loading
from ground_tools.orbits.elements import read_satellite
from ground_tools.products.chart import alert_properties
from tests.flight.test_navigation import eastward
from tests.flight.uplink import fuzzing
from tests.fuzz.live_targets import LiveTargets
from tests.support import orbits, tiny_models
from tests.support.flown import make_packet
from tests.support.synthetic import BANDS, PROFILE, fly, landscape, options, write_pass

REFUSALS = (InputError, BudgetError, BackendError, OSError)
#: Flights are fuzzed up to this size; the time of a larger one is the job's own.
MAX_FLOWN_PIXELS = 50_000
MTL = {
    "PROCESSING_LEVEL": "L1TP",
    "DATE_ACQUIRED": "2020-02-29",
    "SCENE_CENTER_TIME": "10:20:30.5Z",
    "MAP_PROJECTION": "UTM",
    "UTM_ZONE": "33",
    "TRUE_SCALE_LAT": "-71",
    "VERTICAL_LON_FROM_POLE": "0",
    "FALSE_EASTING": "0",
    "FALSE_NORTHING": "0",
    "GRID_CELL_SIZE_REFLECTIVE": "30",
    **{f"CORNER_{corner}_PROJECTION_{axis}_PRODUCT": "300" for corner in ("UL", "LR") for axis in "XY"},
}


class Targets(LiveTargets):
    NAMES = (
        "pass_file", "packets", "chip", "telecommand", "bench_link", "cfdp", "archive", "kept_settings", "mtl",
        "profile", "bundle", "graph", "journal", "trace", "orbit", "scenario", "scene_list", *LiveTargets.NAMES,
    )  # fmt: skip

    def __init__(self, folder):
        self.folder, self.out = folder, folder / "out"
        self.model = tiny_models.write_bundle(folder / "model", tiny_models.segmenter(), tiny_models.segmenter("scar"))
        self.scene = write_pass(folder / "scene.pass", landscape(40, 12, fires=4, scars=2), strip_lines=16)
        self.payload = Payload.load(load_profile(PROFILE, [f"model={self.model}"]), simulated=True)
        self.sets = ("alerts.event_lines=16", "journal_lines=16")

    def run(self, name, data):
        with contextlib.suppress(*REFUSALS):
            getattr(self, name)(data)

    def seeds(self, name):
        return getattr(self, f"{name}_seeds")()

    def pass_file_seeds(self):
        navigated = write_pass(self.folder / "navigated.pass", landscape(20, 21, fires=4), ties=eastward())
        return [self.scene.read_bytes(), navigated.read_bytes()]

    def pass_file(self, data):
        with contextlib.suppress(ValueError, RecursionError, struct.error):  # mends the lead, where there is one
            version, _, tie_bytes = struct.unpack_from("<HII", data, len(MAGIC))
            body = data[22:]
            text_bytes = json.JSONDecoder().raw_decode(body.decode("latin-1"))[1]
            checksum = zlib.crc32(body[: text_bytes + tie_bytes])
            data = MAGIC + struct.pack("<HIII", version, text_bytes, tie_bytes, checksum) + body
        reader = PassReader(io.BufferedReader(io.BytesIO(data)))
        if max(reader.header.width, 64) * max(reader.header.lines, 16) <= MAX_FLOWN_PIXELS:
            run_pass(reader, self.payload, self.out, options(self.model, threads=1))

    def chip_seeds(self):
        return [picture_of(landscape(8, 8, fires=2)[:3], BANDS[:3])]

    def chip(self, data):
        """The decoder passes over a picture that it cannot read, so that is raised here."""
        data, offset = bytearray(data[:1024]), 8
        while (
            offset + 12 <= len(data)
            and (end := offset + 8 + int.from_bytes(data[offset : offset + 4])) <= len(data) - 4
        ):
            data[end : end + 4], offset = zlib.crc32(data[offset + 4 : end]).to_bytes(4), end + 4
        packet = make_packet(packets.CHIP, [(byte,) for byte in data], total=len(data))
        parts = table(
            [part for parts in receive(packet, "fuzz").passes.values() for part in parts.values()], packets.CHIP
        )
        require(join_chips(parts, 1, 1), "the picture was refused")

    def cfdp_seeds(self):
        return _uplink_seeds(b"\0")

    def cfdp(self, data):
        """The receiver answers a bad conversation with a failure code, so here only a bad first PDU is raised."""
        fuzzing.feed(b"\0" + data)
        Receiver(Staging(self.folder / "staging")).receive(data[1 : 1 + data[0]] if data else b"", 160)

    def archive_seeds(self):
        return _uplink_seeds(b"\1")

    def archive(self, data):
        fuzzing.feed(b"\1" + data)

    def kept_settings_seeds(self):
        return _uplink_seeds(b"\2")

    def kept_settings(self, data):
        """The unit sets a damaged file aside and goes on, so that is raised here."""
        (self.folder / store.FILE).write_bytes(data)
        require(store.Store(self.folder).kept.thresholds, "the file was set aside")

    def scenario_seeds(self):
        whole = loading.EXAMPLES[loading.DEFAULT_EXAMPLE].read_bytes()
        return [re.sub(rb"(?m)^    [B-Z].*\n", b"", whole)]  # with few targets, so that the other keys are struck

    def scenario(self, data):
        (self.folder / "scenario.yaml").write_bytes(data)
        loading.scenario_profile(loading.load_scenario(self.folder / "scenario.yaml"))

    def orbit_seeds(self):
        forms = (orbits.omm_csv, orbits.omm_json, orbits.omm_xml)
        return [text.encode() for text in (orbits.TLE, *(form(orbits.OMM) for form in forms))]

    def orbit(self, data):
        (self.folder / "orbit").write_bytes(data)
        read_satellite(self.folder / "orbit")

    def scene_list_seeds(self):
        return [b"input,mask,split\nscene.pass,,train\n", b'Input;Split\r\n"scene.pass";test\r\n']

    def scene_list(self, data):
        (self.folder / "scenes.csv").write_bytes(data)
        return SceneList(self.folder / "scenes.csv").rows

    def packets_seeds(self):
        return [fly(self.scene, self.out, self.model).bytes]

    def packets(self, data):
        """The decoder refuses a bad packet by counting it and going on, so those counts are raised here."""
        data = bytearray(data)
        for match in list(re.finditer(rb"\x08.[\xc0-\xff]", data, re.DOTALL)):
            end = match.start() + ccsds.packet_bytes(data[match.start() : match.start() + 6])
            if end <= len(data):
                data[end - 2 : end] = ccsds.crc16(data[match.start() : end - 2]).to_bytes(2, "big")
        reception = receive(bytes(data), "fuzz")
        for decoded in decode_passes(reception, "fuzz"):
            json.dumps(alert_properties(decoded), allow_nan=False)
        require(not (reception.damaged_bytes or reception.unknown_packets), "a packet was refused")

    def telecommand_seeds(self):
        commands = {
            telecommands.START: telecommands.Start("0" * 16, "a", "b", True, 9, 2.5, 1, ("disk-full",), (1, 2)),
            telecommands.PING: None,
            telecommands.SET_PARAMETER: telecommands.SetParameter(7, 0.5),
            telecommands.LOAD_CONTACTS: telecommands.TablePart(0, 1, [(1.0, 2.0)]),
            telecommands.LOAD_HOT_SPOTS: telecommands.TablePart(0, 1, [(1.0, 2.0, 3.0)]),
        }
        return [
            telecommands.encode_telecommand(telecommands.Telecommand(1, *item), 0)[:-2] for item in commands.items()
        ]

    def telecommand(self, data):
        data = data[:4] + max(len(data) - 5, 0).to_bytes(2, "big") + data[6:]
        command = telecommands.parse_telecommand(data + ccsds.crc16(data).to_bytes(2, "big"))
        if command.kind in telecommands.TABLES:
            key = telecommands.TABLES[command.kind][0]
            telecommands.read_command({"name": f"load_{key}", key: command.arguments.rows}, "fuzz")

    def bench_link_seeds(self):
        request = json.dumps({"name": "fetch", "run": "0" * 16, "file": "downlink.bin", "offset": 3}).encode()
        return [request, link.encode_frame(link.Frame.REQUEST, request, b"key", 0), link.MAGIC + b"\0\1" + bytes(17)]

    def bench_link(self, data):
        for parse in (link.parse_greeting, lambda data: link.parse_frame(data, b"key", 0)):
            with contextlib.suppress(InputError):
                parse(data)
        session.parse_request(link.parse_frame(link.encode_frame(link.Frame.REQUEST, data, b"key", 0), b"key", 0)[1])

    def mtl_seeds(self):
        odl = "GROUP = L\n" + "".join(f'  {key} = "{value}"\n' for key, value in MTL.items()) + "END_GROUP = L\nEND\n"
        xml = "<L><G>" + "".join(f"<{key}>{value}</{key}>" for key, value in MTL.items()) + "</G></L>"
        return [text.encode() for text in (odl, odl.replace('"UTM"', '"PS"'), xml, json.dumps({"L": {"G": MTL}}))]

    def mtl(self, data):
        path = self.folder / {b"<": "MTL.xml", b"{": "MTL.json"}.get(data[:1], "MTL.txt")
        path.write_bytes(data)
        mtl = Mtl.read(path)
        return mtl.centre_time_s, mtl.crs, mtl.transform((1, 1))

    def profile_seeds(self):
        parts = [path.read_bytes() for path in sorted(BUILT_IN.glob("[bg]*/*.yaml"))]
        whole = [b"extends: pi3-landsat\n" + re.sub(rb"extends.*\n", b"", part) for part in parts]
        return [*whole, *(path.read_bytes() for path in sorted(BUILT_IN.glob("*.yaml")))]

    def profile(self, data):
        (self.folder / "profile.yaml").write_bytes(data)
        sets = "budgets.memory_mib=4000", "backend=tflite", "link.contacts=null", "alerts.hot_spots=null", "costs=null"
        fly(self.scene, self.out, self.model, *sets, profile=self.folder / "profile.yaml", threads=1)

    def bundle_seeds(self):
        shutil.copytree(self.model, self.folder / "bundle", dirs_exist_ok=True)
        return [(self.model / "bundle.json").read_bytes()]

    def bundle(self, data):
        (self.folder / "bundle/bundle.json").write_bytes(data)
        fly(self.scene, self.out, self.folder / "bundle", threads=1)

    def graph_seeds(self):
        return [path.read_bytes() for path in sorted(BUILT_IN.glob("models/master-mlp/fire.*"))]

    def graph(self, data):
        try:
            (tflite_graph if data[4:8] == b"TFL3" else onnx_graph).read_layers(data, (8, 4))
        except UnknownGraph as error:
            raise InputError(error) from None

    def journal_seeds(self):
        """A run that was cut off just before its summary."""
        finish, run_folder.RunFolder.finish = run_folder.RunFolder.finish, lambda *_: None
        longer = write_pass(self.folder / "longer.pass", landscape(120, 12, fires=9, scars=2))
        run_pass(PassReader.open(longer), self._journalled(), self.folder / "cut", options(self.model))
        run_folder.RunFolder.finish = finish
        return [line[9:] for line in (self.folder / "cut/journal.log").read_bytes().split(b"\n") if line][:3]

    def journal(self, data):
        shutil.copytree(self.folder / "cut", self.out, dirs_exist_ok=True)
        (self.out / "journal.log").write_bytes(b"%08x %s\n" % (zlib.crc32(data), data))
        with PassReader.open(self.folder / "longer.pass") as reader:
            run_pass(reader, self.journalled, self.out, options(self.model, threads=1))

    def _journalled(self):
        self.journalled = Payload.load(load_profile(PROFILE, [f"model={self.model}", *self.sets]), simulated=True)
        return self.journalled

    def trace_seeds(self):
        commands = iter(
            [
                [telecommands.SetThreshold("hot", 0.4)],
                [telecommands.LoadContacts(((1.6e9, 1.7e9),))],
                [telecommands.LoadHotSpots(PackedTable.of([(10.0, 20.0, 500.0)]))],
            ]
        )
        with PassReader.open(self.scene) as reader:
            run_pass(reader, self.payload, self.out, options(self.model, clock="real"), lambda: next(commands, []))
        return [(self.out / "trace.jsonl").read_bytes()]

    def trace(self, data):
        (self.folder / "trace").write_bytes(data)
        with PassReader.open(self.scene) as reader:
            run_pass(reader, self.payload, self.out, options(self.model, threads=1, trace=self.folder / "trace"))


def _uplink_seeds(parser):
    return [seed[1:] for seed in fuzzing.seeds() if seed.startswith(parser)]


_SCALAR = rb'"[^"\n]*":?|-?\d[\d.e+-]*|null|true|false'
_ODD_VALUES = (
    b"0",
    b"-1",
    b"1e308",
    b"1e-308",
    b"4294967296",
    b"9" * 30,
    b"null",
    b'""',
    b"[]",
    b"{}",
    b"true",
    b"NaN",
)


def mutate(data, rng):
    """One value takes an awkward value, or one byte changes."""
    pattern = rng.choice((_SCALAR, _SCALAR, rb"\[[^][{}]*\]|\{[^{}]*\}"))
    values = [match for match in re.finditer(pattern, data) if not match[0].endswith(b":")]
    if values and rng.random() < 0.7:
        match = rng.choice(values)
        return data[: match.start()] + rng.choice(_ODD_VALUES) + data[match.end() :]
    at = rng.randrange(len(data) + 1)
    return data[:at] + bytes([rng.choice((0, 127, 128, 255, rng.randrange(256)))]) + data[at + 1 :]
