"""Once written, a message and an id never change, in whatever order passes and their parts arrive."""

import json
import os
import shutil
from datetime import datetime
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from flightsw.protocol.packets import Ground
from ground_tools.cli.main import main
from ground_tools.incidents import incidents
from ground_tools.products.folder import decode
from tests.support.flown import features, split
from tests.support.made_passes import MadePass, write_downlinks

STORED = Path(__file__).with_name("stored-0.2.0")


def messages(out):
    return {path.name: path.read_bytes() for path in sorted(out.glob("cap/*"))}


def fields(text):
    elements = list(ElementTree.fromstring(text).iter())
    parameters = {each[0].text: each[1].text for each in elements if each.tag.endswith("}parameter")}
    return {each.tag.partition("}")[2]: each.text for each in elements} | parameters


def told(out):
    return [fields(text) for text in messages(out).values()]


def add(out, *passes, **options):
    return incidents(write_downlinks(out.with_name("in"), passes), out, **options)


def halves(made, first):
    packets = [packet for _, packet in split(bytes(made))]
    return b"".join(packets[:first]), b"".join(packets[first:])


def without_ids(out):
    """The incidents that were not merged into another."""
    found = json.loads((out / "incidents.geojson").read_text())["features"]
    kept = (each for each in found if not each["properties"]["merged_into"])
    return [(each["properties"] | {"id": None, "merged_from": None}, each["geometry"]) for each in kept]


def parts_of_random_passes(rng):
    parts, day = [], 0
    for _ in range(rng.integers(2, 6)):
        made = MadePass(day := day + rng.choice([0.1, 1, 4, 7]), (40, 40))
        made.covered(Ground.CLOUD, np.s_[: rng.choice([0, 0, 20])])
        for line in rng.permutation(np.arange(0, 36, 6))[: rng.integers(5)]:
            (made.fire if rng.random() < 0.8 else made.scar)(line, rng.choice([0, 6, 30]), 2, rng.choice([1, 9]))
        packets = [packet for _, packet in split(bytes(made))]
        contact = rng.integers(rng.integers(1, 4), size=len(packets))
        parts += [b"".join(packets[at] for at in np.flatnonzero(contact == number)) for number in set(contact)]
    return parts


@settings(max_examples=15)
@given(seed=st.integers(0, 2**32))
def test_any_order_changes_no_message_and_no_id_and_ends_in_the_same_incidents(tmp_path_factory, seed):
    folder, rng = tmp_path_factory.mktemp("order"), np.random.default_rng(seed)
    paths, out = write_downlinks(folder, parts_of_random_passes(rng)), folder / "out"
    written, ids = {}, set()
    for number in rng.permutation(len(paths)):
        found = incidents(paths[number], out)
        assert written.items() <= (written := messages(out)).items()
        assert ids <= (ids := {each.id for each in found}) and len(ids) == len(found)
    incidents(paths, folder / "at once")
    assert without_ids(out) == without_ids(folder / "at once")
    incidents(paths, out)
    assert messages(out) == written

    for incident in (each for each in found if each.label == "fire"):
        own = [message for message in told(out) if message["identifier"][:-5] == f"flightsw-{incident.id}"]
        assert float(own[-1]["footprint_ha"]) == pytest.approx(incident.footprint_ha, abs=1e-3)
        over = incident.merged_into or (incident.ended_s and incident.state == "not seen")
        assert own[-1]["urgency"] == ("Past" if over else "Unknown" if incident.standing else "Immediate")
        for number, message in enumerate(own):
            assert message["msgType"] == ("Update" if number else "Alert") and message["sent"] < message["expires"]
            for earlier in own[:number]:
                referred = f"flightsw,{earlier['identifier']},{earlier['sent']}" in message["references"].split()
                assert earlier["sent"] < message["sent"] and (referred or earlier["expires"] < message["sent"])


@pytest.mark.parametrize("command", ["incidents", "decode"])
def test_the_rest_of_a_pass_is_a_new_message(tmp_path, command):
    out, made = tmp_path / "out", MadePass().fire(50, 50).fire(44, 50, 5, 5)
    for data in (halves(made, 5)[0], bytes(made)):
        add(out, data) if command == "incidents" else decode(*write_downlinks(tmp_path, [data]), out, report=False)
    assert [(each["msgType"], each["footprint_ha"]) for each in told(out)] == [
        ("Alert", "1.2321"),
        ("Update", "32.0346"),
    ]
    if command == "decode":
        assert {each["properties"]["incident"] for each in features(out)} == {told(out)[0]["incidents"]}
        decode(*write_downlinks(tmp_path, [MadePass(3).fire(5, 5)]), out, report=False)
        assert [each["msgType"] for each in told(out)] == ["Alert"], "another run takes the folder over"


def test_a_late_pass_keeps_the_id_even_if_it_shows_that_the_fire_began_elsewhere(tmp_path):
    out = tmp_path / "out"
    (first,) = add(out, MadePass(1).fire(50, 60), MadePass(2).fire(50, 22, width=40))
    older, younger = add(out, MadePass(0).fire(50, 20))
    assert (older.id, older.passes, younger.merged_into) == (first.id, 3, first.id)
    latest = fields(messages(out)[f"flightsw-{first.id}-0003.xml"])
    assert (latest["urgency"], latest["first_seen"][:10], latest["last_seen"][:10]) == (
        "Immediate",
        "2020-09-13",
        "2020-09-15",
    )


def test_two_ids_of_one_fire_both_stay_and_a_dropped_pass_is_cancelled(tmp_path):
    out, (ends, middle) = tmp_path / "out", halves(MadePass().fire(50, 20).fire(50, 60).fire(50, 22, width=36), 6)
    ids = [each.id for each in add(out, ends)]
    assert [(each.id, each.merged_into) for each in add(out, middle)] == [(ids[0], None), (ids[1], ids[0])]
    shutil.rmtree(out / "downlinks")
    assert add(out, MadePass(1)) == []
    assert [each["msgType"] for each in told(out)] == ["Alert", "Update", "Cancel"] * 2


def test_a_message_that_was_moved_away_is_not_written_again_and_a_crash_loses_none(tmp_path, monkeypatch):
    out = tmp_path / "out"
    add(out, MadePass(0).fire(50, 50))
    shutil.rmtree(out / "cap")
    replace = os.replace
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(os, "replace", lambda old, new: 1 / 0 if str(new).endswith(".xml") else replace(old, new))
        add(out, MadePass(1).fire(50, 50))
    add(out, MadePass(2).fire(50, 50))
    assert [name[-8:] for name in messages(out)] == ["0002.xml", "0003.xml"]


def test_the_user_sets_the_sender_the_scope_and_the_expiry_once(tmp_path, capsys):
    first, second = write_downlinks(tmp_path, [MadePass(day).fire(5, 5) for day in (0, 1)])
    out = ["--out", str(tmp_path / "out")]
    for wrong in (["--sender", "a b"], ["--scope", "private"], ["--scope", "all"], ["--expires", "nan"]):
        assert main(["incidents", str(first), *out, *wrong]) == 2 and wrong[0][2:] in capsys.readouterr().err
    options = ["--sender", "fires@example.org", "--scope", "restricted", "--restriction", "<crews>", "--expires", "6"]
    assert main(["incidents", str(first), *out, *options]) == main(["incidents", str(second), *out]) == 0
    for text in messages(tmp_path / "out").values():
        message = fields(text)
        assert (message["sender"], message["scope"], message["restriction"]) == (options[1], "Restricted", "<crews>")
        assert (datetime.fromisoformat(message["expires"]) - datetime.fromisoformat(message["sent"])).seconds == 21_600
        assert pytest.importorskip("capvalidator").check_schema(text).passed


def test_a_folder_from_0_2_0_carries_on(tmp_path):
    """It holds a fire that was seen on days 1 and 2."""
    out, stored = shutil.copytree(STORED, tmp_path / "out"), messages(STORED)
    (incident,) = incidents(STORED, out)
    assert messages(out) == stored and len(stored) == 2
    shutil.rmtree(out)
    (late,) = add(shutil.copytree(STORED, out), MadePass(0).fire(50, 48), sender="new")
    assert (late.id, late.passes) == (incident.id, 3) and stored.items() < messages(out).items()
    *earlier, latest = told(out)
    assert latest["references"].split() == [f"flightsw,{each['identifier']},{each['sent']}" for each in earlier]
