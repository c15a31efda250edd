"""Random sequences of passes, repeats, kills, full disks, small spools and contacts, all over one spool.

Every fire alert that was made reaches the ground once, or is counted as dropped while nothing lower was kept.
"""

import collections
import errno
import itertools
import json
import os
import random
from pathlib import Path

import numpy as np
import pytest

from flightsw.downlink import spool as spool_module
from flightsw.downlink.spool import ALERTS, Spool
from flightsw.executive.loop import Executive
from flightsw.executive.startup import run_file
from flightsw.protocol import ccsds, packets
from tests.support.small_disk import needs_root, small_disk
from tests.support.synthetic import landscape, options, write_pass

SEEDS = int(os.environ.get("FLIGHTSW_SPOOL_SEEDS", "10"))
_FIRES = {(kind.service, kind.subtype) for kind in packets.FIRES}
_IDENTITY = packets.wire_dtype(packets.IDENTITY)


class Killed(BaseException):
    pass


class QuotaDisk:
    """Stands for a small disk, at the system call: the queues' files together cannot pass a size."""

    def __init__(self, path, monkeypatch):
        self.path, self._quota, real = path, None, os.pwrite

        def pwrite(file, data, offset):
            files = {queue.stat().st_ino for queue in path.glob("spool/*.queue")}
            if self._quota is not None and os.fstat(file).st_ino in files:
                data = data[: max(self._quota - self._used(), 0) + os.fstat(file).st_size - offset]
                if not data:
                    raise OSError(errno.ENOSPC, "No space left on device")
            return real(file, data, offset)

        monkeypatch.setattr(os, "pwrite", pwrite)

    def leave_free(self, free_bytes):
        self._quota = None if free_bytes is None else self._used() + free_bytes

    def _used(self):
        return sum(queue.stat().st_size for queue in self.path.glob("spool/*.queue"))


def identity(packet):
    return np.frombuffer(packet.body, _IDENTITY, 1).item()[2:]


def alerts_in(downlink):
    data, offset, found = downlink.read_bytes() if downlink.exists() else b"", 0, []
    while packet := ccsds.decode(data, offset):
        offset += ccsds.OVERHEAD_BYTES + len(packet.body)
        found += [(identity(packet), packet.body)] * ((packet.service, packet.subtype) in _FIRES)
    assert offset == len(data)
    return found


class Spacecraft:
    def __init__(self, folder, disk, bundle, monkeypatch):
        self.folder, self.disk, self.bundle = folder, disk, bundle
        self.made, self.received, self.counted = set(), {}, 0
        self.fuses, self.torn = {}, False  # calls left before a kill; whether one has struck between two writes
        self._outs = itertools.count()
        offer, drop = Spool.offer, Spool._drop

        def watched_offer(spool, priority, batch):
            number, product = identity(ccsds.decode(batch[0]))
            self.made -= {made for made in self.made if made[0] == number and made[1] >= product}  # a resume's redo
            offer(spool, priority, batch)
            self.made |= {identity(ccsds.decode(packet)) for packet in batch if priority in ALERTS}

        def watched_drop(spool, priority, count):
            assert not (count and priority in ALERTS and any(queue.packets for queue in spool.queues[priority + 1 :]))
            drop(spool, priority, count)

        monkeypatch.setattr(Spool, "offer", watched_offer)
        monkeypatch.setattr(Spool, "_drop", watched_drop)
        monkeypatch.setattr(Executive, "_step", self._fused("step", Executive._step))
        for owner, name in ((os, "pwrite"), (os, "ftruncate"), (spool_module, "write_state")):
            monkeypatch.setattr(owner, name, self._fused("write", getattr(owner, name)))

    def _fused(self, point, function):
        def fused(*arguments):
            self.fuses[point] = self.fuses.get(point, -1) - 1
            if self.fuses[point] == 0:
                self.torn |= point == "write"
                raise Killed
            return function(*arguments)

        return fused

    def fly(self, scene, sets, more, kill=None, out=None):
        """Returns the folder if the run was killed. Flying into it again resumes the run, if that can be done."""
        out, self.fuses = out or self.folder / f"run-{next(self._outs)}", dict([kill] if kill else [])
        try:
            summary = run_file(scene, out, options(self.bundle, *sets, spool=self.disk.path / "spool", **more))
        except Killed:
            self.received[out] = alerts_in(out / "downlink.bin")
            if (out / "summary.json").exists():
                self.counted += json.loads((out / "summary.json").read_text())["alerts"]["dropped"]
            return out
        finally:
            self.fuses = {}
        self.received[out] = alerts_in(out / "downlink.bin")
        self.counted += summary["alerts"]["dropped"]
        totals = summary["packets"]
        assert totals["produced"] == totals["sent"] + totals["queued"] + totals["dropped"]
        assert ("spool" in summary["budgets_broken"]) == bool(totals["dropped"])
        return None

    def check(self):
        arrivals = [alert for alerts in self.received.values() for alert in alerts]
        times = collections.Counter(name for name, _ in arrivals)
        assert len(set(arrivals)) == len(times), "two different alerts had one number"
        lost = len(self.made - set(times))
        if self.torn:  # a packet may come twice, which the ground sees by its number, or be both counted and sent
            assert lost <= self.counted
        else:
            assert lost == self.counted and set(times) <= self.made and set(times.values()) <= {1}


@pytest.fixture(scope="module")
def scenes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scenes")
    return [write_pass(folder / str(n), landscape(192, 48, n, fires, 12)) for n, fires in enumerate((0, 25, 110))]


def fly_at_random(craft, scenes, seed):
    rng = random.Random(seed)
    craft.fly(scenes[0], [], {})  # a run refuses a spool that has never had room for its state
    for _ in range(8):
        craft.disk.leave_free(rng.choice([None, None, 0, 4096, 12_288, 30_000]))
        sets = ["journal_lines=64", "alerts.event_lines=16", f"budgets.spool_mib={rng.choice([9, 9, 0.02, 0.003])}"]
        sets += rng.choice(
            [[], ["link.rate_bps=30000", "link.nominal_contacts={first_s: 0, duration_s: 1, period_s: 2}"]]
        )
        faults = rng.choice([[], [], ["disk-full:line=64"], ["memory-leak:line=90,kib=1e9"]])
        more = {"until_s": rng.choice([0, 0, 1.5, 2850.03, None]), "faults": faults}
        kills = [None, None, ("step", rng.randrange(1, 16)), ("write", rng.randrange(1, 90)) if seed % 2 else None]
        flight = rng.choice(scenes), sets, more
        killed = craft.fly(*flight, kill=rng.choice(kills))
        if killed and not (killed / "summary.json").exists() and rng.random() < 0.6:
            craft.fly(*rng.choice([flight, flight, (scenes[1], [], {})]), out=killed)
    craft.disk.leave_free(None)
    craft.fly(scenes[0], [], {})
    craft.check()
    assert not any(path.stat().st_size for path in Path(craft.disk.path).glob("spool/*.queue"))


@pytest.mark.parametrize("seed", [pytest.param(n, marks=[pytest.mark.slow] * (n >= 3)) for n in range(SEEDS)])
def test_every_alert_arrives_once_or_is_counted(tmp_path, monkeypatch, bundles, scenes, seed):
    fly_at_random(Spacecraft(tmp_path, QuotaDisk(tmp_path, monkeypatch), bundles["pixel"], monkeypatch), scenes, seed)


@pytest.mark.slow
@needs_root
@pytest.mark.parametrize("seed", range(SEEDS, 2 * SEEDS))
def test_the_same_holds_on_a_real_small_disk(tmp_path, monkeypatch, bundles, scenes, seed):
    with small_disk(tmp_path / "disk") as disk:
        fly_at_random(Spacecraft(tmp_path, disk, bundles["pixel"], monkeypatch), scenes, seed)
