"""The parsers behind a payload's own camera, sensor and radio, and a mission's regions.

A pass is fuzzed as a JSON script of its header and records, so that each reaches the reader with good checksums.
"""

import dataclasses
import io
import json
import struct
import zipfile
import zlib

import numpy as np

from flightsw import passfile, telecommands
from flightsw.base.errors import InputError, require
from flightsw.bench.outbox import Outbox
from flightsw.bench.station import Uplink
from flightsw.bench.unit import Unit
from flightsw.config.calibration import Calibration
from flightsw.executive.piped import run_pipe
from flightsw.executive.startup import run_file
from flightsw.passfile import Frames, PassHeader
from flightsw.protocol import ccsds, kiss, reports, signing
from ground_tools.bench.commander import read_reports
from ground_tools.mission.regions import outline, points_within, read_outlines
from ground_tools.mission.scenario import Region
from tests.flight.test_navigation import eastward
from tests.flight.uplink import fuzzing
from tests.support.synthetic import BANDS, fly, landscape, options

#: A longer pass is not flown, since its time is the job's own.
MOST_LINES = 3000
_GROUND = landscape(64, 12, fires=9, scars=2).transpose(1, 0, 2).ravel()
_SYNCS = {"strip": b"\x1d", "states": b"\x1e", "attitudes": b"\x1f"}
_KEY = bytes(32)


class LiveTargets:
    NAMES = ("kiss", "open_ended", "frames", "calibration", "regions")

    def kiss_seeds(self):
        self.unit = Unit(self.payload.profile, 1, Outbox(self.folder / "unit"))
        commands = [
            (telecommands.KEEP_PARAMETER, telecommands.SetParameter(telecommands.parameter_id("hot"), 0.5)),
            (telecommands.KEEP_HOT_SPOTS, telecommands.TablePart(0, 1, [(1.0, 2.0, 3.0)])),
            (telecommands.LOAD_CONTACTS, telecommands.TablePart(0, 1, [(1.0, 2.0)])),
            *((telecommands.CFDP, pdu) for pdu in fuzzing.transfer("a.csv", fuzzing.TABLE)),
            (telecommands.ACTIVATE, "a.csv"),
            (telecommands.GET, "hot"),
            (telecommands.RESET, ""),
        ]
        apid = self.payload.profile.link.apids["link"]
        packets = (telecommands.encode_telecommand(telecommands.Telecommand(apid, *each), 0) for each in commands)
        return [b"".join(kiss.frame(packet[:-2]) for packet in packets)]

    def kiss(self, data):
        """Each frame is heard as it is, and then mended and signed. The unit answers a refusal, so that is raised."""
        frames, in_pieces, answers = kiss.Deframer().take(data), kiss.Deframer(), []
        assert frames == [frame for at in range(0, len(data), 7) for frame in in_pieces.take(data[at : at + 7])]
        assert kiss.Deframer().take(kiss.frame(data)) == [data]
        uplink = Uplink(self.unit, answers.append, lambda: 0, _KEY)
        for counter, frame in enumerate(frames, 1):
            uplink.hear(kiss.frame(frame))
            packet = frame[:4] + max(len(frame) - 5, 0).to_bytes(2, "big") + frame[6:]
            packet += ccsds.crc16(packet).to_bytes(2, "big")
            uplink.hear(kiss.frame(signing.sign(packet, _KEY, uplink.verifier._nonce, counter)))
        kinds = [report.kind for answer in answers for report in read_reports(answer)]
        assert len(kinds) == len(answers)
        require(reports.REJECTED not in kinds and reports.FAILED not in kinds, "a telecommand was refused")

    def open_ended_seeds(self):
        return [_script(PassHeader("live", 12, 0, BANDS, **_TIMES, open_ended=True), 5, sampled) for sampled in (1, 0)]

    def open_ended(self, data):
        """It is flown as it comes, and then as a recording."""
        path, run = self.folder / "scripted.pass", options(self.model, threads=1)
        path.write_bytes(_pass_of(data))
        run_pipe(path, self.out, run, 60)
        run_file(path, self.out, run)

    def frames_seeds(self):
        steady = PassHeader("frames", 12, 48, BANDS, **_TIMES, frames=Frames(8, 2.5, 0.25))
        navigated = dataclasses.replace(steady, frames=Frames(8))
        return [
            _script(steady, 6, 0),
            _script(navigated, 6, 1),
            _script(dataclasses.replace(steady, open_ended=True), 6, 1),
        ]

    def frames(self, data):
        path = self.folder / "scripted.pass"
        path.write_bytes(_pass_of(data))
        if b'"open_ended": true' in data:
            self.open_ended(data)
        else:
            run_file(path, self.out, options(self.model, threads=1))

    def calibration_seeds(self):
        """Either an archive, or the arrays of one with their names, each after a line of its own."""
        tables = {
            "swir2.gain": np.linspace(0.9, 1.1, 12, dtype="f4"),
            "swir2.dark": np.arange(12),
            "nir.bad": np.eye(12)[3] > 0,
        }
        np.savez_compressed(archive := io.BytesIO(), format_version=1, **tables)
        with zipfile.ZipFile(archive) as members:
            unpacked = b"".join(b"\n--%s\n%s" % (name.encode(), members.read(name)) for name in members.namelist())
        return [unpacked, unpacked, archive.getvalue()]

    def calibration(self, data):
        path = self.folder / "tables.npz"
        path.write_bytes(data)
        if not data.startswith(b"PK"):
            with zipfile.ZipFile(path, "w") as archive:
                for name, content in dict(part.partition(b"\n")[::2] for part in data.split(b"\n--")[1:]).items():
                    archive.writestr(zipfile.ZipInfo(name.decode("latin-1")), content)
        Calibration.read(path)
        fly(self.scene, self.out, self.model, f"sensor.calibration={path}", threads=1)

    def regions_seeds(self):
        ring, hole = [[170, -20], [190.5, -20], [185, 5], [170, -20]], [[180, -15], [182, -15], [182, -10], [180, -15]]
        shapes = [
            {"type": "Polygon", "coordinates": [ring, hole]},
            {"type": "MultiPolygon", "coordinates": [[ring], [hole]]},
        ]
        shapes.append({"type": "GeometryCollection", "geometries": shapes[:]})
        features = [{"type": "Feature", "id": 1, "properties": {"name": "a"}, "geometry": shape} for shape in shapes]
        return [
            json.dumps(each).encode() for each in ({"type": "FeatureCollection", "features": features[:2]}, *shapes)
        ]

    def regions(self, data):
        (self.folder / "regions.geojson").write_bytes(data)
        for name, shape in read_outlines(self.folder / "regions.geojson").items():
            points = points_within(outline(Region(wkt=shape.wkt), name), np.linspace(0, 0.999, 9).reshape(3, 3))
            assert np.isfinite(points).all()


_TIMES = {"start_time_s": 1.6e9, "line_period_s": 0.01}


def _script(header, strips, sampled):
    track, document = eastward((-1, 0, 1), width=header.width), json.loads(passfile.encode_header(header)[22:])
    records = [["strip", 8 * n, 8, 80_000 * n] for n in range(strips)] + [["strip", 8 * strips, 0, 0]]
    if sampled:
        layout = {**_TIMES, "rows": [0, 0, header.width, 0], "ground_height_m": 0, "errors": {}, "streamed": True}
        document["navigation"] = layout
        for n, (state, attitude) in enumerate(zip(track.states.round(3), track.attitudes.round(6), strict=True)):
            records[3 * n : 3 * n] = [["states", *state], ["attitudes", *attitude]]
    return json.dumps(
        {"document": document, "sight": track.sight.round(6).tolist() * sampled, "records": records}
    ).encode()


def _pass_of(script):
    try:
        script = json.loads(script)
        header, text = script["document"]["header"], json.dumps(script["document"]).encode()
        sight = np.array(script["sight"], "<f8").tobytes()
        parts = [passfile.MAGIC, struct.pack("<HIII", 3, len(text), len(sight), zlib.crc32(text + sight)), text, sight]
        step = (header.get("frames") or {}).get("step_lines") or 1
        for kind, *values in script["records"]:
            if kind == "strip":
                first_line, count, time_us = values
                data = np.resize(np.roll(_GROUND, first_line), min(count * 6 * header["width"], 1 << 20)).tobytes()
            else:
                (first_line, count, time_us), data = (0, 1, 0), np.array(values, "<f8").tobytes()
            longest = max(
                first_line * (first_line <= passfile.MAX_LINES), header["lines"] * (not header.get("open_ended"))
            )
            require(longest * max(step / 8, 1) <= MOST_LINES, "the pass is too long to fly here")
            sync = b"\x1a\xcf\xfc" + _SYNCS[kind]
            parts += [passfile._encode_record(first_line, count, time_us, zlib.crc32(data), sync), data]
        return b"".join(parts)
    except (ValueError, TypeError, LookupError, AttributeError, ArithmeticError, RecursionError, struct.error):
        raise InputError("it is not a script") from None
