"""Packets leave by priority, in contacts, and wait in the spool meanwhile."""

import numpy as np

from flightsw.protocol import packets
from tests.support.synthetic import START_S, fly, landscape, write_pass


def test_packets_leave_by_priority_in_contacts_at_the_links_rate(tmp_path, burning, bundle, nominal):
    link = "link.rate_bps=9600", "link.nominal_contacts={first_s: 100, duration_s: 10, period_s: 1000}"
    flown = fly(burning, tmp_path, bundle, *link)
    assert flown.summary["exit_status"] == 0 and np.array_equal(flown.ground, nominal.ground)
    priorities = [kind.priority for kind, *_ in flown.packets if kind is not packets.BURST]
    assert priorities == sorted(priorities)
    sent = {}
    for kind, _, _, packet in flown.packets:
        contact_s = packet.time_us / 1e6 - START_S if kind is packets.BURST else max(sent)
        sent[contact_s] = sent.get(contact_s, 0) + len(packet.body) + 22
    assert list(sent) == [100 + 1000 * n for n in range(len(sent))] and len(sent) > 3
    assert all(12_000 - 340 < size <= 12_000 for size in list(sent.values())[:-1])


def test_in_contact_no_packet_leaves_before_it_was_made(tmp_path, burning, bundle):
    flown = fly(burning, tmp_path, bundle, "link.nominal_contacts={first_s: 0, duration_s: 1, period_s: 1}")
    clock_us = 0
    for kind, _, _, packet in flown.packets:
        clock_us = packet.time_us if kind is packets.BURST else clock_us
        assert packet.time_us <= clock_us + 16
        clock_us += (len(packet.body) + 22) * 8
    assert len(flown.of(packets.BURST)) > 10


def test_a_shared_spool_keeps_what_waits_for_the_next_run(tmp_path, burning, bundle, nominal):
    first = fly(burning, tmp_path / "a", bundle, spool=tmp_path / "spool", until_s=2850.1)
    assert (
        first.summary["exit_status"] == 0 and first.summary["packets"]["queued"] > 0 < first.summary["packets"]["sent"]
    )
    second = fly(write_pass(tmp_path / "p", landscape(16, 16)), tmp_path / "b", bundle, spool=tmp_path / "spool")
    number = first.summary["pass"]["number"]
    products = [f["product_number"] for _, f, _, _ in first.packets + second.packets if f["pass_number"] == number]
    assert sorted(products) == list(range(first.summary["packets"]["produced"]))
    assert not any(path.stat().st_size for path in (tmp_path / "spool").glob("*.queue"))


def test_a_contact_table_places_the_downlink(tmp_path, burning, bundle):
    (tmp_path / "c.csv").write_text(
        "station,start,end\nA,2020-09-13T12:00:00Z,2020-09-13T12:10:00Z\nB,2020-09-13T12:30:00Z,2020-09-13T12:40:00Z\n"
    )
    flown = fly(burning, tmp_path / "out", bundle, contacts=tmp_path / "c.csv")
    assert flown.packets[0][3].time_us == (START_S + 200) * 10**6 and flown.summary["packets"]["queued"] == 0
