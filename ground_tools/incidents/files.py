"""Writes the files of a set of incidents."""

from __future__ import annotations

import math
from collections.abc import Sequence
from pathlib import Path

from flightsw.base.errors import require
from flightsw.config.hot_spots import DEFAULT_RADIUS_M
from ground_tools.file_sets import replace_files
from ground_tools.incidents import outbox
from ground_tools.incidents.cap import PREFIX
from ground_tools.incidents.incident import Incident
from ground_tools.incidents.issued import RECORD, Issued
from ground_tools.incidents.layers import write_layers
from ground_tools.incidents.naming import find_holders, named
from ground_tools.incidents.outbox import CAP

GEOJSON, KML, HOT_SPOTS = "incidents.geojson", "incidents.kml", "hot-spots.csv"
_HOT_SPOTS_HEADING = "latitude,longitude,radius_m,incident\n"


def write_incidents(out: Path, incidents: Sequence[Incident]) -> list[Incident]:
    """Writes the GeoJSON, the KML and the CAP messages of a run, and returns the incidents under their ids there."""
    issued, incidents = carry_on(out, incidents)
    publish(out, incidents, issued)
    return incidents


def carry_on(out: Path, incidents: Sequence[Incident]) -> tuple[Issued, list[Incident]]:
    """Returns the record of a run's folder, and the incidents under its ids.

    If the run's downlink has only grown, its ids and messages stand. Those of another run are removed.
    """
    files, issued = outbox.message_files(out / CAP), Issued.read(out) if (out / GEOJSON).exists() else None
    outbox.recover(out, issued)
    if issued and len(find_holders(incidents, issued.entries)) == len(issued.entries):
        return issued, named(incidents, issued.entries)
    if issued or not files.keys() <= {incident.id for incident in incidents}:
        remove_messages(out)
    issued = Issued()
    incidents = named(incidents, issued.entries)
    outbox.adopt(out, incidents, issued)
    return issued, incidents


def remove_messages(out: Path) -> None:
    (out / RECORD).unlink(missing_ok=True)
    replace_files(out / CAP, f"{PREFIX}-*.xml", [])


def publish(out: Path, incidents: Sequence[Incident], issued: Issued) -> None:
    """Writes incidents that `named` has entered in the record. The record goes first, so it lists every id."""
    outbox.post(out, incidents, issued)
    write_layers(out / GEOJSON, out / KML, incidents)


def check_hot_spots(out: Path) -> None:
    """Refuses a folder where the table of standing sources would replace a user's own."""
    path = out / HOT_SPOTS
    ours = not path.exists() or path.read_bytes().startswith(_HOT_SPOTS_HEADING.encode())
    require(ours, f"{path} is not from an earlier run; move it or choose another --out")


def write_hot_spots(out: Path, incidents: Sequence[Incident]) -> None:
    """Writes the standing sources as a table that `--hot-spots` and `command hot-spots` take."""
    rows = [_HOT_SPOTS_HEADING]
    for incident in incidents:
        if incident.standing and (spot := incident.track.spot):
            longitude, radius_m = (spot.longitude + 180) % 360 - 180, max(DEFAULT_RADIUS_M, spot.radius_m)
            rows.append(f"{spot.latitude:.6f},{longitude:.6f},{math.ceil(radius_m)},{incident.track.id}\n")
    replace_files(out, HOT_SPOTS, [(HOT_SPOTS, "".join(rows).encode())])
