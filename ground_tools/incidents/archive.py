"""A folder of incidents that grows: it keeps a copy of every downlink, and works the incidents out from them all."""

from __future__ import annotations

import dataclasses
import functools
import hashlib
import math
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from flightsw.base.errors import require
from flightsw.base.files import locked_folder, replacing
from flightsw.executive.run_folder import DOWNLINK
from flightsw.executive.run_folder import MARKER as RUN_MARKER
from ground_tools.decode import downlink_of, read_bytes, read_reception
from ground_tools.decode.framing import find_packets
from ground_tools.decode.passes import acquisition_time_s, decode_pass
from ground_tools.incidents import outbox
from ground_tools.incidents.files import GEOJSON, KML, check_hot_spots, publish, write_hot_spots
from ground_tools.incidents.incident import Incident
from ground_tools.incidents.issued import Entry, Issued
from ground_tools.incidents.naming import named
from ground_tools.incidents.sightings import Anchor
from ground_tools.incidents.tracker import Tracker
from ground_tools.progress import track

DOWNLINKS = "downlinks"
MARKER = ".flightsw-incidents"
_DOWNLINKS_HELD = 8


def incidents(
    sources: Iterable[Path | str] | Path | str,
    out: Path | str,
    *,
    sender: str | None = None,
    scope: str | None = None,
    restriction: str | None = None,
    addresses: str | None = None,
    expires_hours: float | None = None,
) -> list[Incident]:
    """Adds runs or downlinks to the folder `out`, and writes the incidents of all that it has been given.

    A source may also be an earlier call's `out`, and any other folder is searched for runs. The incidents depend only
    on the set of passes, but an id or a message that the folder has given out never changes. The keywords set those
    parts of new CAP messages, and the folder remembers them.
    """
    out = Path(out)
    paths = _find_downlinks([sources] if isinstance(sources, Path | str) else sources)
    _check_folder(out)
    given = {_copy_name(path): path for path in paths}
    stated = {"sender": sender, "scope": scope, "restriction": restriction, "addresses": addresses}
    changes: dict[str, Any] = {**stated, "expires_hours": expires_hours}
    changes = {key: value for key, value in changes.items() if value is not None}
    (out / DOWNLINKS).mkdir(parents=True, exist_ok=True)
    (out / MARKER).touch()
    with locked_folder(out, f"{out} is in use by another run"):
        kept = {path.name: path for path in sorted((out / DOWNLINKS).glob("*.bin"))}
        issued = Issued.read(out)
        outbox.recover(out, issued)
        if issued is None:
            issued = _record_of_earlier_release(out, list(kept.values()))
            issued.write(out)  # before the downlinks that it was worked out from can change
        issued.settings = dataclasses.replace(issued.settings, **changes)
        found = named(track_downlinks([path for _, path in sorted((kept | given).items())]), issued.entries)
        for name in given.keys() - kept.keys():  # only now, so that a downlink that is refused is not kept
            with replacing(out / DOWNLINKS / name) as partial:
                partial.write_bytes(read_bytes(given[name]))
        publish(out, found, issued)
        write_hot_spots(out, found)
    return found


def _record_of_earlier_release(out: Path, kept: Sequence[Path]) -> Issued:
    """Returns the record of a folder that has none. Release 0.2.0 named each incident by its first sighting."""
    issued = Issued()
    if kept:
        # An id made of a pass and a pixel is of an alert that had no position then, and may have one now.
        layer = (out / GEOJSON).read_text("utf-8", "replace") if (out / GEOJSON).exists() else ""
        for name, label, *numbers in re.findall(r'"id": "((?:test-)?(fire|scar)-(\d+)-(\d+)-(\d+)-(\d+))"', layer):
            issued.entries[name] = Entry(Anchor(label, *map(int, numbers)))
        outbox.adopt(out, named(track_downlinks(kept), issued.entries), issued)
    return issued


def track_downlinks(paths: Sequence[Path]) -> list[Incident]:
    """Returns the incidents of some downlinks. A pass may span several, and few are in memory at once."""
    read, tracker = functools.lru_cache(maxsize=_DOWNLINKS_HELD)(read_reception), Tracker()
    holders: dict[tuple[int, int], list[Path]] = {}
    times_s: dict[tuple[int, int], float] = {}
    for path in track(paths, "Reading", len(paths)):
        for key, products in read(path).passes.items():
            holders.setdefault(key, []).append(path)
            times_s[key] = min(times_s.get(key, math.inf), acquisition_time_s(products) or math.inf)
    for key in track(sorted(holders, key=lambda key: (times_s[key], key)), "Tracking", len(holders)):
        products = {number: packet for path in holders[key] for number, packet in read(path).passes[key].items()}
        tracker.add(decode_pass(key, products, str(holders[key][0])))
    return tracker.incidents()


def _find_downlinks(sources: Iterable[Path | str]) -> list[Path]:
    paths = []
    for source in map(Path, sources):
        require(source.exists(), f"{source} does not exist")
        if not source.is_dir() or (source / DOWNLINK).exists():
            found = [downlink_of(source)]
        elif (source / MARKER).exists():
            found = sorted(source.glob(f"{DOWNLINKS}/*.bin"))
        else:
            found = sorted(source.rglob(DOWNLINK))
        require(found, f"{source} holds no {DOWNLINK}; give a run's folder or a downlink")
        paths += found
    require(paths, "give at least one run or downlink")
    return paths


def _check_folder(out: Path) -> None:
    require(not out.is_file(), f"{out} is a file; --out needs a folder")
    require(not (out / RUN_MARKER).exists(), f"{out} holds a run, which has its own incidents; choose another --out")
    for name in () if (out / MARKER).exists() else (GEOJSON, KML, DOWNLINKS):
        require(not (out / name).exists(), f"{out / name} is not from this command; move it or choose another --out")
    check_hot_spots(out)


def _copy_name(path: Path) -> str:
    data = read_bytes(path)
    sound = not data or next(find_packets(data), None)  # a run that had no contact leaves an empty downlink
    require(sound, f"{path} holds no intact packet; is it a {DOWNLINK}?")
    return f"{hashlib.sha256(data).hexdigest()[:24]}.bin"
