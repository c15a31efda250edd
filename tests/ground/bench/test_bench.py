import contextlib
import json
import os
import random
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import tempfile

import pytest
import rasterio
from spacepackets.ecss import PusTc
from spacepackets.ecss.pus_1_verification import ManagedParamsVerification, Service1Tm
from spacepackets.ecss.tm import ManagedParams

from flightsw import telecommands
from flightsw.base.errors import InputError
from flightsw.bench.link import Frame, parse_address
from flightsw.bench.server import MAX_CONNECTIONS
from flightsw.cli.main import main as flightsw
from flightsw.config.loading import load_profile
from flightsw.config.payload import Payload
from flightsw.protocol import ccsds, packets, reports
from flightsw.protocol.packets import Event
from ground_tools.bench import Client, RemoteUnit, fly_on_unit
from ground_tools.bench.client import read_reports
from ground_tools.bench.session import new_start
from ground_tools.cli.main import main as ground
from ground_tools.decode import read_downlink, read_reception
from ground_tools.qualify import compare
from tests.support import tiny_models
from tests.support.bench_rig import PATIENT, Cable, flags, serving, until
from tests.support.small_disk import needs_root, small_disk
from tests.support.synthetic import PROFILE, START_S, Flown, fly, options


@pytest.fixture(scope="module")
def unit(tmp_path_factory, bundle):
    with serving(tmp_path_factory.mktemp("state"), *flags(bundle), "--timeout-s=120") as unit:
        yield unit.address


def fires(folder):
    path = folder / "downlink.bin"
    return [alert for decoded in (read_downlink(path) if path.exists() else ()) for alert in decoded.alerts]


def start_for(bundle, **fields):
    return new_start(Payload.load(load_profile(PROFILE, (f"model={bundle}", *PATIENT)), simulated=False), **fields)


def test_a_units_alerts_equal_those_of_a_file_replay(tmp_path, unit, bundle, scene):
    for name, where in (("bench", [f"--unit={unit}"]), ("file", [])):
        assert ground(["replay", str(scene), f"--out={tmp_path / name}", "--no-report", *flags(bundle), *where]) == 0
    assert len(fires(tmp_path / "bench")) > 50 and not compare(tmp_path / "bench", tmp_path / "file").differences
    assert (tmp_path / "bench/detections.tif").read_bytes() == (tmp_path / "file/detections.tif").read_bytes()
    flown = Flown(tmp_path / "bench")
    latency = flown.summary["bench"]["pixel_to_packet_s"]
    assert latency["count"] == len(flown.of(packets.FIRE)) and latency["p50"] > 0


def test_telecommands_act_and_replay_exactly(tmp_path, unit, bundle, endless, background):
    (tmp_path / "flares.csv").write_text("latitude,longitude,radius_m\n10,20,100000\n")
    run = options(bundle, *PATIENT, hot_spots=tmp_path / "flares.csv")
    flight = background(fly_on_unit, endless, tmp_path / "bench", run, unit)
    until(lambda: fires(tmp_path / "bench"))
    with Client(unit) as client:
        try:
            assert client.set_threshold("hot", 1.9) == [reports.ACCEPTED, reports.PARAMETERS, reports.COMPLETED]
            client.load_table(telecommands.LOAD_CONTACTS, [(START_S + n, START_S + n + 2) for n in range(3000)])
            with pytest.raises(InputError, match="busy"):
                client.command(telecommands.START, start_for(bundle, held=False))
        finally:
            client.command(telecommands.ABORT)
    settings = flight.result()["bench"]["replay_settings"]
    flown = Flown(tmp_path / "bench")
    assert flown.summary["stopped_by"] == "operator" and len(flown.events(Event.COMMAND_APPLIED)) == 3
    assert flown.of(packets.MARKED_FIRE)
    named = [int(event["parameter_id"]) for event in flown.events(Event.COMMAND_APPLIED)]
    assert sorted(named) == [0, 0, telecommands.parameter_id("hot")]
    again = fly(endless, tmp_path / "again", bundle, *PATIENT, *settings, trace=tmp_path / "bench/trace.jsonl")
    assert again.bytes == flown.bytes


def test_a_threshold_set_between_passes_holds_for_the_next_one_only(tmp_path, unit, bundle, scene):
    assert ground(["command", "set", "hot", "0.9", f"--unit={unit}"]) == 0
    raised, usual = (fly_on_unit(scene, tmp_path / name, options(bundle, *PATIENT), unit) for name in "ab")
    assert raised["pixels"] == fly(scene, tmp_path / "c", bundle, "thresholds.hot=0.9").summary["pixels"]
    assert raised["pixels"]["fire"] < usual["pixels"]["fire"]


@pytest.mark.parametrize(
    "arguments, cause",
    [
        (["set", "hot", "2.5"], "must be 0.0 to 2.0"),
        (["set", "hot", "nan"], "finite number"),
        (["set", "dark", "0.1"], "declares no range"),
        (["set", "hott", "0.1"], "did you mean 'hot'"),
        (["set", "hot"], "THRESHOLD VALUE"),
        (["abort"], "no pass is in flight"),
    ],
)
def test_a_refused_command_names_its_cause(unit, capsys, arguments, cause):
    assert ground(["command", *arguments, f"--unit={unit}"]) == 2
    assert cause in capsys.readouterr().err


def test_against_spacepackets(unit):
    ping = bytes(PusTc(17, 1, apid=105, seq_count=9).pack())
    with Client(unit) as client:
        answers = []
        for packet in (ping, ping[:-1] + bytes([ping[-1] ^ 1])):
            client.channel.send(Frame.TELECOMMAND, packet)
            answers.append(ccsds.decode(client.expect(Frame.REPORTS)[1]))
        assert client.command(telecommands.PING) == [reports.ACCEPTED, reports.ALIVE, reports.COMPLETED]
    assert [(answer.service, answer.subtype, answer.body[:4]) for answer in answers] == [
        (1, subtype, ping[:4]) for subtype in (1, 2)
    ]


def test_spacepackets_reads_the_failure_code(unit):
    with Client(unit) as client:
        client.channel.send(Frame.TELECOMMAND, bytes(PusTc(*telecommands.ABORT, apid=105, seq_count=9).pack()))
        failed = read_reports(client.expect(Frame.REPORTS)[1])[-1].packet
    report = Service1Tm.unpack(failed, ManagedParams(7), ManagedParamsVerification(2, 2))
    assert report.error_code.val == reports.Failure.WRONG_STATE and report.tc_req_id.tc_psc.seq_count == 9


def test_the_line_rate_is_no_part_of_the_profiles_hash(tmp_path, unit, bundle, brief):
    hashes = {fly(brief, tmp_path / "file", bundle, *PATIENT).summary["profile"]["sha256"][:16]}
    for rate_hz in (None, 900):
        summary = fly_on_unit(brief, tmp_path / "bench", options(bundle, *PATIENT), unit, line_rate_hz=rate_hz)
        hashes |= {summary["profile"]["sha256"][:16], RemoteUnit(unit).status()["profile"]["sha256"][:16]}
        hashes |= {f"{fields['profile_hash']:016x}" for fields in Flown(tmp_path / "bench").of(packets.HOUSEKEEPING)}
    assert len(hashes) == 1


def test_another_profile_or_model_is_refused_and_the_earlier_run_kept(tmp_path, unit, bundle, scene):
    other = tiny_models.write_bundle(tmp_path / "other", tiny_models.per_pixel())
    pacing = ("source.paced=true", "source.line_rate_hz=5000", "link.nominal_contacts.first_s=9")
    assert fly_on_unit(scene, tmp_path, options(bundle, *PATIENT, *pacing), unit)["bench"]["line_rate_hz"] == 5000
    before = (tmp_path / "downlink.bin").read_bytes()
    for cause, run, rate_hz in (
        ("model hashes differ", options(other, *PATIENT), None),
        ("profile hashes differ", options(bundle, *PATIENT, "thresholds.hot=0.4"), None),
        ("higher line rate", options(bundle, *PATIENT), 0.01),
    ):
        with pytest.raises(InputError, match=cause):
            fly_on_unit(scene, tmp_path, run, unit, line_rate_hz=rate_hz)
    assert (tmp_path / "downlink.bin").read_bytes() == before


def test_a_dropped_link_loses_no_packet(tmp_path, unit, bundle, endless, background):
    with Cable(unit) as cable:
        flight = background(fly_on_unit, endless, tmp_path, options(bundle, *PATIENT), cable.address)
        seen = len(until(lambda: fires(tmp_path)))
        cable.cut(0)  # the one that fetches
        until(lambda: len(fires(tmp_path)) > seen + 10)
        cable.cut(1)  # the feed
        summary = flight.result()
    flown = Flown(tmp_path)
    assert sorted(int(fields["product_number"]) for _, fields, _, _ in flown.packets) == list(
        range(summary["packets"]["produced"])
    )
    assert (summary["status"], summary["exit_status"]) == ("stopped", 3) and summary["bench"]["feed_failure"]


def test_garbage_and_silent_peers_do_not_lock_the_bench_out(tmp_path, unit, bundle, scene):
    with contextlib.ExitStack() as stack:
        peers = [stack.enter_context(socket.create_connection(parse_address(unit))) for _ in range(MAX_CONNECTIONS + 3)]
        peers[-1].sendall(random.Random(0).randbytes(4096))
        with Client(unit) as client:
            client.channel.send(Frame.REQUEST, b'{"name": "fetch", "run": "..", "file": "downlink.bin"}')
            with pytest.raises(InputError, match="no run"):
                client.expect(Frame.DATA)
            client.channel.connection.sendall(b"\xff" * 64)
        assert fly_on_unit(scene, tmp_path, options(bundle, *PATIENT), unit)["examined_fraction"] == 1


@pytest.mark.slow
def test_a_stalled_feed_ends_its_pass_and_the_alerts_wait(tmp_path, bundle, scene):
    start = start_for(bundle, held=False)
    with serving(tmp_path / "state", *flags(bundle), "--timeout-s=4") as unit, Client(unit.address) as client:
        client.command(telecommands.START, start)
        client.channel.send(Frame.DATA, scene.read_bytes()[:120_000])
        with Client(unit.address) as other:
            assert "stalled" in other.collect(start.run, tmp_path)["feed_failure"]
    flown = Flown(tmp_path)
    assert flown.alerted[:96].any() and (flown.ground[104:] >= packets.Ground.CLOUD).all()


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_spooled_alerts_outlast_the_unit(tmp_path, bundle, scene, number):
    state, arguments = tmp_path / "state", flags(bundle, "journal_lines=64")
    with tempfile.TemporaryDirectory() as short, socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(f"{short}/notify")
        systemd.settimeout(120)
        with serving(state, *arguments, env={**os.environ, "NOTIFY_SOCKET": f"{short}/notify"}) as unit:
            assert [systemd.recv(64) for _ in range(2)] == [b"READY=1", b"WATCHDOG=1"]
            with Client(unit.address) as client:
                client.load_table(telecommands.LOAD_CONTACTS, [])  # so that all stays in the spool
            assert (
                ground(["command", "start", str(scene), "--lines=1000000", f"--unit={unit.address}", *arguments]) == 0
            )
            until(lambda: any(path.stat().st_size for path in state.glob("*/spool/fire.queue")))
            unit.send_signal(number)
            assert unit.wait(120) == (0 if number == signal.SIGTERM else -number)
    with serving(state, *arguments) as unit:
        assert ground(["command", "fetch", f"--out={tmp_path / 'runs'}", f"--unit={unit.address}"]) == 0
    (run,) = (tmp_path / "runs").iterdir()
    assert read_downlink(run / "spool/unsent.bin")[0].alerts and not any(state.iterdir())
    assert (run / "summary.json").exists() == (number == signal.SIGTERM)


def test_a_pass_that_the_unit_dies_in_still_gives_its_alerts_and_map(tmp_path, bundle, endless, background, capsys):
    state, out, arguments = tmp_path / "state", tmp_path / "run", flags(bundle)
    with serving(state, *arguments) as unit:
        replay = background(ground, ["replay", str(endless), f"--out={out}", f"--unit={unit.address}", *arguments])
        seen = until(lambda: len(fires(out)) > 20 and len(fires(out)))
    with serving(state, *arguments, f"--listen={unit.address}"):
        assert replay.result() == 3 and "died" in capsys.readouterr().err
    with rasterio.open(out / "detections.tif") as image:
        detections = image.read(1)
    assert (detections[:32] == 1).any() and (detections[-1] == 255).all() and (out / "report.html").exists()
    assert len((out / "alerts.csv").read_text().splitlines()) > seen and not any(state.iterdir())
    assert json.loads((out / "summary.json").read_text())["status"] == "stopped"
    assert not read_reception(out / "downlink.bin").repeated_packets


@pytest.mark.slow
@needs_root
def test_a_unit_whose_disk_fills_hands_over_its_alerts_and_flies_on(tmp_path, bundle, scene):
    run, expected = options(bundle, *PATIENT), fly(scene, tmp_path / "file", bundle).alerted
    with small_disk(tmp_path / "disk") as disk:
        with serving(disk.path, *flags(bundle)) as unit:
            disk.leave_free(60_000)
            assert fly_on_unit(scene, tmp_path / "tight", run, unit.address)["exit_status"] == 3
            assert (Flown(tmp_path / "tight").alerted == expected).all()
            disk.leave_free(0)
            with pytest.raises(InputError, match="is full"):
                fly_on_unit(scene, tmp_path / "full", run, unit.address)
            with pytest.raises(reports.RefusalError, match="disk"):
                RemoteUnit(unit.address).set("hot", 0.5, keep=True)
            assert RemoteUnit(unit.address).get("hot")["hot"].origin == "profile"
            disk.leave_free(None)
            assert (
                ground(["command", "start", str(scene), "--lines=999999", f"--unit={unit.address}", *flags(bundle)])
                == 0
            )
            until(lambda: any(path.stat().st_size for path in disk.path.glob("*/spool/fire.queue")))
        for reserve in disk.path.glob("*/.reserve"):
            reserve.unlink()
        disk.leave_free(0)
        with serving(disk.path, *flags(bundle)) as unit:
            assert ground(["command", "fetch", f"--out={tmp_path / 'runs'}", f"--unit={unit.address}"]) == 0
    assert read_downlink(next(tmp_path.glob("runs/*/spool/unsent.bin")))[0].alerts


def test_by_default_only_the_same_user_can_command_a_unit(tmp_path, bundle, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "mine"))
    with serving(tmp_path / "state", *flags(bundle)) as unit:
        assert (tmp_path / "mine/flightsw/key").stat().st_mode & 0o777 == 0o600
        assert ground(["command", "ping", f"--unit={unit.address}"]) == 0
        (tmp_path / "mine/flightsw/key").chmod(0o644)
        with pytest.raises(InputError, match="other users can open"):
            Client(unit.address)
        monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "anothers"))
        with pytest.raises(InputError, match="same key"):
            Client(unit.address)


def test_only_loopback_goes_without_a_key_file(tmp_path, bundle, capsys):
    assert flightsw(["serve", *flags(bundle), "--listen=0.0.0.0:0", f"--state-dir={tmp_path}"]) == 2
    assert "needs --key-file" in capsys.readouterr().err


def test_the_key_is_needed_and_never_sent(tmp_path, bundle):
    key = secrets.token_bytes(32)
    (tmp_path / "key").write_text(key.hex())
    with serving(tmp_path / "state", *flags(bundle), f"--key-file={tmp_path / 'key'}") as unit:
        for wrong in (b"", key[::-1]):
            with pytest.raises(InputError, match="same key"):
                Client(unit.address, wrong)
        with Cable(unit.address) as cable, Client(cable.address, key) as client:
            assert reports.ALIVE in client.command(telecommands.PING)
    assert cable.carried and key not in cable.carried and key.hex().encode() not in cable.carried


@pytest.mark.slow
@pytest.mark.skipif(os.geteuid() or not shutil.which("ip"), reason="needs root and iproute2")
def test_across_two_network_namespaces(tmp_path, bundle, scene):
    bench, board = (f"fsw{os.getpid()}{end}" for end in "ab")
    (tmp_path / "key").write_text(secrets.token_hex(32))
    arguments = [*flags(bundle), f"--key-file={tmp_path / 'key'}"]
    with contextlib.ExitStack() as stack:
        for name in (bench, board):
            subprocess.run(["ip", "netns", "add", name], check=True)
            stack.callback(subprocess.run, ["ip", "netns", "delete", name], check=True)
        for command in (
            f"-n {bench} link add wire type veth peer name wire netns {board}",
            f"-n {bench} address add 192.0.2.1/30 dev wire",
            f"-n {board} address add 192.0.2.2/30 dev wire",
            *(f"-n {name} link set wire up" for name in (bench, board)),
        ):
            subprocess.run(["ip", *command.split()], check=True)
        inside = ["ip", "netns", "exec"]
        with serving(tmp_path / "state", *arguments, "--listen=192.0.2.2:0", prefix=[*inside, board]) as unit:
            replay = ["replay", scene, f"--out={tmp_path / 'bench'}", f"--unit={unit.address}", "--no-report"]
            subprocess.run([*inside, bench, sys.executable, "-m", "ground_tools", *replay, *arguments], check=True)
    fly(scene, tmp_path / "file", bundle)
    assert len(fires(tmp_path / "bench")) > 50 and not compare(tmp_path / "bench", tmp_path / "file").differences
