"""What the unit's CFDP receiver refuses. tests/ground/bench/test_against_cfdp_py.py has the transfers that succeed."""

import contextlib
import io
import json
import os
import random
import subprocess
import sys
import zipfile

import pytest

from flightsw import flat_zip
from flightsw.base.errors import InputError
from flightsw.protocol import cfdp
from flightsw.protocol.cfdp import Condition
from flightsw.protocol.reports import Failure, RefusalError
from flightsw.uplink import receiver, staging
from flightsw.uplink.receiver import Receiver
from flightsw.uplink.staging import Staging
from tests.flight.uplink import fuzzing
from tests.flight.uplink.fuzzing import TABLE, pdu, transfer


@pytest.fixture
def unit(tmp_path):
    return Receiver(Staging(tmp_path / "state/staging"))


def verdict(unit, pdus):
    """The condition of the first Finished PDU, and the failure code that goes with it."""
    for each in pdus:
        answer = unit.receive(each, 300)
        for finished in (reply for reply in answer.pdus if reply[7] == 5):
            return Condition(finished[8] >> 4), answer.refusal and answer.refusal.code
    return None


def files(folder):
    return sorted(path.name for path in folder.rglob("*") if path.is_file())


def zipped(bundle, **changes):
    members = {**{path.name: path.read_bytes() for path in bundle.iterdir()}, **changes}
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            if content is not None:
                archive.writestr(name, content)
    return data.getvalue()


@pytest.mark.parametrize("header", [{}, {"crc": True}, {"large": True}])
def test_a_whole_file_is_staged(tmp_path, unit, header):
    assert verdict(unit, transfer("flares.csv", TABLE, **header)) == (Condition.NO_ERROR, None)
    assert files(tmp_path) == ["flares.csv"] and (tmp_path / "state/staging/flares.csv").read_bytes() == TABLE


@pytest.mark.parametrize(
    "name",
    [
        "../a.csv",
        "partial/a.csv",
        "..",
        ".csv",
        ".a.csv",
        "a\0.csv",
        "a.csv\n",
        "a\\b.csv",
        "a.py",
        "",
        "x" * 65 + ".csv",
    ],
)
def test_a_wrong_name_is_refused(tmp_path, unit, name):
    assert verdict(unit, transfer(name, TABLE)) == (Condition.FILESTORE_REJECTION, Failure.BAD_FILE_NAME)
    assert verdict(unit, transfer(str(tmp_path / "a.csv"), TABLE))[1] == Failure.BAD_FILE_NAME and not files(tmp_path)


def test_a_corrupt_or_oversized_transfer_is_refused(tmp_path, unit, monkeypatch):
    start, *data, end = transfer("a.csv", TABLE)
    assert verdict(unit, transfer("a.csv", TABLE, checksum=1)) == (Condition.FILE_CHECKSUM_FAILURE, Failure.CORRUPT)
    assert verdict(unit, [start, pdu(b"\0\0\1\0x", file_data=True)]) == (Condition.FILE_SIZE_ERROR, Failure.CORRUPT)
    assert verdict(unit, [start, *data, end[:-1] + b"\1"]) == (Condition.FILE_SIZE_ERROR, Failure.CORRUPT)
    assert verdict(unit, [pdu(b"\7\3\x02\0\0\1\1s\5a.zip")]) == (Condition.FILESTORE_REJECTION, Failure.TOO_LARGE)
    assert verdict(unit, [start[:8] + b"\x0f" + start[9:]])[0] == Condition.UNSUPPORTED_CHECKSUM_TYPE
    assert verdict(unit, [bytes([start[0] | 4]) + start[1:]])[0] == Condition.INVALID_TRANSMISSION_MODE
    monkeypatch.setattr(staging, "DISK_RESERVE_BYTES", 1 << 60)
    assert verdict(unit, [start]) == (Condition.FILESTORE_REJECTION, Failure.DISK)
    assert not files(tmp_path)


def test_what_is_not_a_sound_bundle_profile_or_table_is_refused(tmp_path, unit, bundle):
    manifest = json.loads((bundle / "bundle.json").read_text())
    cases = [
        ("a.zip", zipped(bundle, **{"fire.tflite": b"other"}), Failure.CORRUPT),
        ("a.zip", zipped(bundle, **{"fire.tflite": None}), Failure.CORRUPT),
        ("a.zip", zipped(bundle)[:-30], Failure.CORRUPT),
        ("a.zip", zipped(bundle, **{"../fire.tflite": b"x"}), Failure.BAD_FILE_NAME),
        ("a.zip", zipped(bundle, **{"bundle.json": json.dumps({**manifest, "name": "../x"})}), Failure.BAD_FILE_NAME),
        ("a.zip", zipped(bundle, padding=bytes(65 << 20)), Failure.TOO_LARGE),
        ("a.zip", zipped(bundle, **{str(n): b"" for n in range(3000)}), Failure.TOO_LARGE),
        ("a.yaml", b"extends: ../kept.json\n", Failure.BAD_FILE_NAME),
        ("a.yaml", b"extends: pi3-landsat\nmodel: ../elsewhere\n", Failure.BAD_FILE_NAME),
        ("a.yaml", b"extends: pi3-landsat\nper_backend: {tflite: {costs: x.json}}\n", Failure.BAD_FILE_NAME),
        ("a.yaml", b"extends: pi3-landsat\nbudgets: {memory_mib: -1}\n", Failure.CORRUPT),
        ("a.csv", b"latitude,longitude\n95,0\n", Failure.CORRUPT),
        ("a.csv", b"", Failure.CORRUPT),
    ]
    found = [verdict(unit, transfer(name, content, step=60_000)) for name, content, _ in cases]
    assert found == [(Condition.FILESTORE_REJECTION, code) for *_, code in cases] and not files(tmp_path)
    assert verdict(unit, transfer("a.zip", zipped(bundle), step=60_000)) == (Condition.NO_ERROR, None)


@pytest.mark.parametrize("method", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
def test_the_units_reader_agrees_with_zipfile(method):
    rng, data = random.Random(0), io.BytesIO()
    noise = bytes(rng.getrandbits(8) for _ in range(150_000))
    contents = {"empty": b"", "noise": noise, "zeros": bytes(1 << 20), "both é": noise + bytes(65_536 * 3)}
    with zipfile.ZipFile(data, "w", method) as archive:
        for name, content in contents.items():
            archive.writestr(name, content)
    members = flat_zip.read_directory(data)
    assert {name: b"".join(flat_zip.read_member(data, member)) for name, member in members.items()} == contents
    with pytest.raises(InputError, match="not a whole"):
        next(flat_zip.read_member(data, members["zeros"]._replace(size_bytes=9)))


def test_a_unit_loads_no_library_that_its_memory_cannot_spare():
    loaded = "import sys, {}; print(*sys.modules)"
    flight, unit = (
        set(subprocess.check_output([sys.executable, "-c", loaded.format(module)], text=True).split())
        for module in ("flightsw.executive.startup", "flightsw.bench.server")
    )
    assert not (unit - flight) & {"_hashlib", "_ssl", "shutil", "zipfile", "tempfile"}


def test_the_staging_folder_stays_within_its_limits(tmp_path, unit, monkeypatch):
    monkeypatch.setattr(staging, "MAX_STAGED_FILES", 3)
    for number in range(6):
        assert verdict(unit, transfer(f"{number}.csv", TABLE, number=number))[1] is None
        os.utime(tmp_path / f"state/staging/{number}.csv", (number, number))
        verdict(unit, transfer("left.csv", TABLE, number=100 + number)[:2])
    assert len(unit.progress()) == receiver.MAX_TRANSFERS
    assert len(files(tmp_path)) == 3 + 2 * receiver.MAX_TRANSFERS and files(tmp_path)[-3:] == [
        "3.csv",
        "4.csv",
        "5.csv",
    ]


def test_an_uploaded_profile_can_name_no_tables_outside_the_staging_folder(tmp_path):
    for name in ("/etc/t.npz", "../t.npz", "~/t.npz", "t.yaml"):
        (tmp_path / "p.yaml").write_text(f"extends: pi3-landsat\nsensor: {{calibration: {name}}}")
        with pytest.raises(RefusalError, match="must be the name of an uploaded"):
            staging.read_profile(tmp_path / "p.yaml")


def test_mutated_uploads_are_refused_cleanly():
    rng, seeds = random.Random(0), fuzzing.seeds()
    for seed in seeds:
        fuzzing.feed(seed)
    for _ in range(int(os.environ.get("FLIGHTSW_UPLINK_MUTATIONS", "150"))):
        data = bytearray(rng.choice(seeds))
        for _ in range(rng.choice([1, 1, 2, 6])):
            data[rng.randrange(1, len(data))] = rng.choice([0, 255, rng.randrange(256)])
        with contextlib.suppress(InputError):
            fuzzing.feed(bytes(data))


def test_timers_repeat_on_their_own_route_until_their_limit_and_the_transfer_then_waits(tmp_path, unit):
    start, *data, end = transfer("a.csv", TABLE)
    for each in (start, end):
        asked = unit.receive(each, 300, "radio").pdus[1:]
    assert not unit.due(300, 3600, "radio") and not unit.due(300, 0, "bench")
    assert [unit.due(300, 0, "radio") for _ in range(40)] == [asked] * 30 + [[]] * 10
    assert verdict(unit, data) == (Condition.NO_ERROR, None) and unit.due(300, 0)[0][7] == 5


def test_a_transfer_that_an_earlier_release_began_goes_on(tmp_path):
    (partial := tmp_path / "staging/partial").mkdir(parents=True)
    start, *_, end = transfer("a.csv", TABLE)
    name = cfdp.parse_pdu(start)[0].transaction
    record = {"name": "a.csv", "size_bytes": len(TABLE), "checksum_type": 3, "checksum": None, "edges": [0, len(TABLE)]}
    (partial / f"{name}.json").write_text(json.dumps({**record, "format_version": 1}))
    (partial / f"{name}.part").write_bytes(TABLE)
    assert verdict(Receiver(Staging(tmp_path / "staging")), [end]) == (Condition.NO_ERROR, None)
