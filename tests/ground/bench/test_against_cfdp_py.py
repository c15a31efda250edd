"""cfdp-py sends, and the unit's own receiver takes the file, over a link that misbehaves."""

import contextlib
import random
from pathlib import Path

import pytest
from cfdppy import CfdpState
from cfdppy.exceptions import PduIgnoredForSource
from cfdppy.filestore import NativeFilestore
from spacepackets.cfdp import ChecksumType
from spacepackets.cfdp.pdu import AckPdu, EofPdu, KeepAlivePdu, PduFactory
from spacepackets.cfdp.pdu.prompt import ResponseRequired

from flightsw.base.errors import InputError
from flightsw.uplink.receiver import Receiver
from flightsw.uplink.staging import Staging
from ground_tools.bench.cfdp_sender import _Transaction, send_file

PDU_BYTES = 160


class ContactEnded(Exception):
    pass


class Link:
    """Loses, repeats and delays PDUs each way. The unit may restart between any two."""

    def __init__(self, folder, seed, trouble, restarts=0.0):
        self.folder, self.rng, self.trouble, self.restarts = folder, random.Random(seed), trouble, restarts
        self.receiver, self.late = Receiver(Staging(folder)), {"up": [], "down": []}
        self.carried_bytes, self.ends_at = 0, None

    def __call__(self, pdus):
        answers = []
        for pdu in self._spoil(pdus, "up"):
            self.carried_bytes += len(pdu)
            if self.ends_at and self.carried_bytes > self.ends_at:
                self.ends_at = None
                raise ContactEnded
            if self.rng.random() < self.restarts:
                self.receiver = Receiver(Staging(self.folder))
            answers += self.receiver.receive(pdu, PDU_BYTES).pdus
        assert all(len(pdu) <= PDU_BYTES and PduFactory.from_raw(pdu).pack() == pdu for pdu in answers)
        return self._spoil(answers, "down")

    def _spoil(self, pdus, way):
        passed, self.late[way] = self.late[way], []
        for pdu in pdus:
            if self.rng.random() >= self.trouble:
                passed.append(pdu)
            if self.rng.random() < self.trouble / 2:
                self.late[way].append(pdu)
        if self.trouble:
            self.rng.shuffle(passed)
        return passed


def table(path, rows):
    path.write_text("latitude,longitude\n" + "".join(f"{n / 1000},{n / 999}\n" for n in range(rows)))
    return path


@pytest.mark.parametrize("seed", range(12))
def test_a_file_survives_loss_repeats_reordering_and_restarts(tmp_path, seed):
    path, shown = table(tmp_path / "t.csv", [0, 5, 700][seed % 3]), []
    link = Link(tmp_path / "staging", seed, trouble=[0.2, 0.5][seed % 2], restarts=0.01 * (seed >= 6))
    send_file(path, "flares.csv", link, PDU_BYTES, lambda done, total: shown.append(done / total))
    assert (tmp_path / "staging/flares.csv").read_bytes() == path.read_bytes() and shown[-1] == 1


def test_a_transfer_goes_on_after_both_ends_have_restarted(tmp_path):
    path, link = table(tmp_path / "t.csv", 9000), Link(tmp_path / "staging", 0, trouble=0)
    size, shown = path.stat().st_size, []
    link.ends_at = 0.9 * size
    with pytest.raises(ContactEnded):
        send_file(path, "flares.csv", link, PDU_BYTES, lambda *_: None)
    link.receiver, link.carried_bytes = Receiver(Staging(tmp_path / "staging")), 0
    send_file(path, "flares.csv", link, PDU_BYTES, lambda done, _: shown.append(done))
    assert (tmp_path / "staging/flares.csv").read_bytes() == path.read_bytes()
    assert link.carried_bytes < 0.5 * size < shown[0] and shown == sorted(shown)


def test_the_library_hears_a_refusal(tmp_path):
    with pytest.raises(InputError, match="filestore_rejection"):
        send_file(table(tmp_path / "t.csv", 5), "run.py", Link(tmp_path / "staging", 0, 0), PDU_BYTES, lambda *_: None)


@pytest.mark.parametrize("checksum", [ChecksumType.MODULAR, ChecksumType.CRC_32])
def test_the_librarys_sender_needs_no_prompt_and_may_use_its_own_checksums(tmp_path, monkeypatch, checksum):
    monkeypatch.chdir(tmp_path)
    path, receiver = table(Path("upload"), 99), Receiver(Staging(tmp_path / "staging"))
    sender = _Transaction(path, "flares.csv", 5, PDU_BYTES, None)._sender
    sender.user.vfs, remote = (
        NativeFilestore(),
        sender.remote_cfg_table.get_cfg(sender.get_put_request().destination_id),
    )
    remote.crc_type, remote.crc_on_transmission = checksum, True
    answers, count = [], 0
    while sender.state != CfdpState.IDLE:
        sender.state_machine(answers.pop(0) if answers else None)
        for holder in iter(sender.get_next_packet, None):
            count += 1
            if count == 3:
                prompt = sender.create_prompt_pdu(ResponseRequired.KEEP_ALIVE)
                (alive,) = receiver.receive(bytes(prompt.pack()), PDU_BYTES).pdus
                assert 0 < KeepAlivePdu.unpack(alive).progress < PDU_BYTES
            elif count != 6:
                answers += map(PduFactory.from_raw, receiver.receive(bytes(holder.pdu.pack()), PDU_BYTES).pdus)
    assert (tmp_path / "staging/flares.csv").read_bytes() == path.read_bytes()


@pytest.mark.parametrize("seed", range(8))
def test_the_librarys_sender_alone_gets_through_loss_by_the_receivers_timers(tmp_path, seed):
    """It never prompts, and once its EOF is acknowledged it only listens. The first NAK and Finished are lost."""
    path, rng, folder = table(tmp_path / "t.csv", 300), random.Random(seed), tmp_path / "staging"
    sender, receiver, lost = (
        _Transaction(path, "flares.csv", 5, PDU_BYTES, None)._sender,
        Receiver(Staging(folder)),
        set(),
    )
    answers, sent = [], 0
    for _ in range(2000):
        with contextlib.suppress(PduIgnoredForSource):
            sender.state_machine(answers.pop(0) if answers else None)
        heard, pdus = [], [holder.pdu for holder in iter(sender.get_next_packet, None)]
        for pdu in pdus:
            sent += 1
            if isinstance(pdu, EofPdu) or not (rng.random() < 0.2 or (seed % 2 and sent == 1)):
                heard += receiver.receive(bytes(pdu.pack()), PDU_BYTES).pdus
        if not (pdus or answers):
            if seed == 2 and not (folder / "flares.csv").exists():
                receiver = Receiver(Staging(folder))
            heard += receiver.due(PDU_BYTES, timer_s=0)
        for answer in map(PduFactory.from_raw, heard):
            if isinstance(answer, AckPdu) or (type(answer) in lost and rng.random() >= 0.2):
                answers.append(answer)
            lost.add(type(answer))
        if sender.state == CfdpState.IDLE:
            break
    assert sender.state == CfdpState.IDLE and (folder / "flares.csv").read_bytes() == path.read_bytes()
