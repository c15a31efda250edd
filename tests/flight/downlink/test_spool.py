"""No alert is lost between the detector and the ground."""

import numpy as np
import pytest

from flightsw.base.errors import InputError
from flightsw.config.link import NominalContacts
from flightsw.config.loading import load_profile
from flightsw.config.payload import Payload
from flightsw.downlink.between_passes import send_spool
from flightsw.downlink.schedule import Contact, Schedule
from flightsw.executive.headline import describe
from flightsw.protocol import packets
from tests.support.small_disk import needs_root, small_disk
from tests.support.synthetic import PROFILE, START_S, fly, landscape, write_pass

STOPS = ["memory-leak:line=100,kib=1e9"]


@pytest.fixture(scope="module")
def scene(tmp_path_factory):
    return write_pass(tmp_path_factory.mktemp("pass") / "a.pass", landscape(256, 64, fires=60, scars=20))


@pytest.fixture(scope="module")
def empty(tmp_path_factory):
    return write_pass(tmp_path_factory.mktemp("pass") / "empty.pass", landscape(16, 16))


@pytest.fixture(scope="module")
def whole(tmp_path_factory, scene, bundle):
    return fly(scene, tmp_path_factory.mktemp("whole"), bundle)


def alerts(flown):
    return len(flown.of(*packets.FIRES))


def test_each_flight_has_its_own_number_and_a_repeat_the_same_bytes(tmp_path, scene, bundle):
    def sequence(folder):
        faults = (STOPS, [], [])
        return [fly(scene, folder / str(n), bundle, spool=folder / "spool", faults=faults[n]) for n in range(3)]

    flights, again = sequence(tmp_path / "a"), sequence(tmp_path / "b")
    assert flights[0].summary["status"] == "stopped" and len({each.summary["pass"]["number"] for each in flights}) == 3
    assert [each.bytes for each in flights] == [each.bytes for each in again]


def test_flights_with_no_spool_in_common_differ_if_their_packets_can(tmp_path, scene, bundle, whole):
    kinds = ({"faults": STOPS}, {"clock": "real"}, {"clock": "real"})
    numbers = [fly(scene, tmp_path, bundle, **kind).summary["pass"]["number"] for kind in kinds]
    assert len({whole.summary["pass"]["number"], *numbers}) == 4


@pytest.mark.parametrize("share", [0.5, 1.15, 2])
def test_a_higher_priority_evicts_a_lower_one(tmp_path, scene, bundle, whole, share):
    fire_bytes = sum(len(packet.body) + 22 for kind, _, _, packet in whole.packets if kind in packets.FIRES)
    flown = fly(scene, tmp_path, bundle, f"budgets.spool_mib={share * fire_bytes / 2**20}")
    assert flown.summary["exit_status"] == 3 and flown.summary["packets"]["spool_peak_bytes"] <= share * fire_bytes
    assert flown.summary["alerts"]["dropped"] == alerts(whole) - alerts(flown)
    if share < 1:
        assert {kind for kind, *_ in flown.packets} <= {*packets.FIRES, packets.BURST}
        assert "dropped" in describe(flown.summary).splitlines()[0]
    else:
        assert np.array_equal(flown.alerted, whole.alerted) and flown.of(packets.SUMMARY)


def test_a_spool_that_never_drains_does_not_grow_on_disk(tmp_path, scene, bundle):
    for _ in range(8):
        fly(scene, tmp_path / "out", bundle, "budgets.spool_mib=0.06", spool=tmp_path / "spool", until_s=2850.08)
        assert sum(path.stat().st_size for path in tmp_path.glob("spool/*.queue")) <= 2 * 0.06 * 2**20


def test_a_table_that_ends_before_the_pass_is_refused_unless_the_packets_can_wait(tmp_path, scene, bundle, whole):
    table = tmp_path / "contacts.csv"
    table.write_text("start,end\n2020-09-12T12:00Z,2020-09-12T12:10Z\n")
    with pytest.raises(InputError, match="ends before the pass"):
        fly(scene, tmp_path / "out", bundle, contacts=table)
    assert not (tmp_path / "out").exists()
    for waits in ({"spool": tmp_path / "spool"}, {"until_s": 9}):
        summary = fly(scene, tmp_path / "out", bundle, contacts=table, **waits).summary
        assert f"{alerts(whole)} fire alerts unsent" in describe(summary).splitlines()[0]


def test_another_runs_unsent_packets_are_moved_aside_and_can_still_be_sent(tmp_path, scene, empty, bundle, whole):
    for _ in range(2):
        fly(scene, tmp_path / "out", bundle, until_s=1)
    assert not list(tmp_path.glob("out/spool/earlier-*")), "the same run makes the same packets again"
    other = fly(empty, tmp_path / "out", bundle)
    (aside,) = tmp_path.glob("out/spool/earlier-*")
    assert not alerts(other) and str(aside) in other.summary["notes"][-1]
    assert alerts(fly(empty, tmp_path / "later", bundle, spool=aside)) == alerts(whole)


def test_a_packet_too_long_for_any_contact_waits(tmp_path, scene, empty, bundle):
    fly(scene, tmp_path / "a", bundle, "link.max_packet_bytes=9000", spool=tmp_path / "spool", until_s=0)
    brief = "link.nominal_contacts={first_s: 0, duration_s: 0.006, period_s: 9}"
    assert fly(empty, tmp_path / "b", bundle, brief, spool=tmp_path / "spool").summary["packets"]["queued"]


def test_the_fastest_station_in_view_sets_the_rate():
    schedule = Schedule(NominalContacts(0, 1, 2), [(0, 10), (4, 6, 900), (5, 12, 50), (20, 21, 7)], 0)
    expected = [(0, 4, 100, 0), (4, 6, 900, 0), (6, 10, 100, 0), (10, 12, 50, 0), (20, 21, 7, 20)]
    assert list(schedule.contacts_after(0, 100)) == [
        Contact(a * 10**6, b * 10**6, r, o * 10**6) for a, b, r, o in expected
    ]
    assert list(schedule.ending_after(11 * 10**6)) == [(0, 12 * 10**6), (20 * 10**6, 21 * 10**6)]


def test_the_radio_sends_between_passes_at_each_contacts_rate(tmp_path, scene, bundle):
    waiting = fly(scene, tmp_path / "out", bundle, spool=tmp_path / "spool", until_s=0).summary["packets"]
    (tmp_path / "c.csv").write_text(
        "start,end,rate_bps\n2020-09-13T13:00:00Z,2020-09-13T13:00:10Z,4000\n2020-09-13T15:00Z,2020-09-13T15:10Z,\n"
    )
    payload = Payload.load(load_profile(PROFILE, [f"model={bundle}", f"link.contacts={tmp_path / 'c.csv'}"]), True)
    first = send_spool(payload, tmp_path / "spool", tmp_path / "down", START_S, START_S + 3600)
    assert 5000 - 340 < (tmp_path / "down").stat().st_size <= 5000
    second = send_spool(payload, tmp_path / "spool", tmp_path / "down", START_S + 3600, START_S + 86400)
    assert not second["queued"] and first["sent"] + second["sent"] == waiting["queued"] + 2


@pytest.mark.slow
@needs_root
@pytest.mark.parametrize("free_bytes", [0, 8192, 60_000])
def test_a_spool_on_a_full_disk_still_sends_every_alert_once(tmp_path, burning, empty, bundle, nominal, free_bytes):
    with small_disk(tmp_path / "disk") as disk:
        fly(empty, tmp_path / "b", bundle, spool=disk.path / "spool")  # a new spool needs room for its state
        disk.leave_free(free_bytes)
        first = fly(burning, tmp_path / "a", bundle, spool=disk.path / "spool")
        second = fly(empty, tmp_path / "b", bundle, spool=disk.path / "spool")
    assert np.array_equal(first.alerted, nominal.alerted) and not second.summary["packets"]["inherited"]


@pytest.mark.slow
@needs_root
@pytest.mark.parametrize("clock", ["simulated", "real"])
def test_a_run_folder_on_a_full_disk_gets_its_alerts_and_its_summary(tmp_path, burning, bundle, nominal, clock):
    with small_disk(tmp_path / "disk") as disk:
        disk.leave_free(140_000)
        for _ in range(2):
            flown = fly(burning, disk.path / "out", bundle, clock=clock, spool=disk.path / "spool")
            assert np.array_equal(flown.alerted, nominal.alerted) and flown.summary["exit_status"] == 3
        disk.leave_free(0)
        with pytest.raises(InputError, match="is full"):
            fly(burning, disk.path / "another", bundle)


def test_a_run_does_not_start_on_a_spool_that_cannot_record_its_losses(tmp_path, monkeypatch, burning, bundle):
    earlier = fly(burning, tmp_path / "out", bundle).bytes
    monkeypatch.setattr("flightsw.downlink.spool.write_state", lambda *_: False)
    with pytest.raises(InputError, match="could not record its losses"):
        fly(burning, tmp_path / "out", bundle, spool=tmp_path / "spool")
    assert (tmp_path / "out/downlink.bin").read_bytes() == earlier
