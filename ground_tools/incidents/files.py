"""Writes the files of a set of incidents."""

from __future__ import annotations

import math
from collections.abc import Sequence
from pathlib import Path

from flightsw.base.errors import require
from flightsw.config.hot_spots import DEFAULT_RADIUS_M
from ground_tools.file_sets import replace_files
from ground_tools.incidents.cap import SENDER, cap_messages
from ground_tools.incidents.incident import Incident
from ground_tools.incidents.layers import write_layers

GEOJSON, KML, CAP, HOT_SPOTS = "incidents.geojson", "incidents.kml", "cap", "hot-spots.csv"
_HOT_SPOTS_HEADING = "latitude,longitude,radius_m,incident\n"


def write_incidents(out: Path, incidents: Sequence[Incident]) -> None:
    """Writes the GeoJSON, the KML and the CAP messages, in place of any earlier ones."""
    write_layers(out / GEOJSON, out / KML, incidents)
    messages = ((f"{identifier}.xml", text.encode()) for identifier, text in cap_messages(incidents))
    replace_files(out / CAP, f"{SENDER}-*.xml", messages)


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
            rows.append(f"{spot.latitude:.6f},{longitude:.6f},{math.ceil(radius_m)},{incident.id}\n")
    replace_files(out, HOT_SPOTS, [(HOT_SPOTS, "".join(rows).encode())])
