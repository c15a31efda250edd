"""Writes incidents for GIS tools and virtual globes: GeoJSON and KML."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from flightsw.base.files import replacing
from ground_tools.incidents.incident import Incident
from ground_tools.incidents.shapes import for_export
from ground_tools.text import iso_time, rounded, xml_text

FORMAT_VERSION = 1
#: Each style's colour, as KML writes it: blue, green, red.
_COLOURS = {"fire": "1e2dff", "quiet": "a0a0a0", "standing": "28beff", "scar": "ff78be"}
_STYLE = (
    '<Style id="{name}"><IconStyle><color>ff{colour}</color></IconStyle><LabelStyle><scale>0</scale></LabelStyle>'
    "<LineStyle><color>ff{colour}</color><width>2</width></LineStyle><PolyStyle><color>30{colour}</color></PolyStyle>"
    "<BalloonStyle><text>$[name]: $[description]</text></BalloonStyle></Style>\n"
)
_COORDINATES = re.compile(r"\[\[[^\[].*?\]\]")


def write_layers(geojson: Path, kml: Path, incidents: Sequence[Incident]) -> None:
    shapes = shapely.to_geojson(for_export(np.array([incident.perimeter for incident in incidents], object)))
    with (
        replacing(geojson) as partial_geojson,
        replacing(kml) as partial_kml,
        partial_geojson.open("w", encoding="utf-8") as features,
        partial_kml.open("w", encoding="utf-8") as placemarks,
    ):
        features.write(f'{{"type": "FeatureCollection", "format_version": {FORMAT_VERSION}, "features": [')
        placemarks.write('<?xml version="1.0" encoding="UTF-8"?>\n<kml xmlns="http://www.opengis.net/kml/2.2">\n')
        placemarks.write("<Document><name>incidents</name>\n")
        placemarks.writelines(_STYLE.format(name=name, colour=colour) for name, colour in _COLOURS.items())
        for number, (incident, shape) in enumerate(zip(incidents, shapes, strict=True)):
            values = properties(incident)
            features.write(f'{"," if number else ""}\n{{"type": "Feature", "id": "{incident.id}", ')
            features.write(f'"properties": {json.dumps(values)}, "geometry": {shape or "null"}}}')
            placemarks.write(_placemark(incident, values, shape))
        features.write("\n]}\n")
        placemarks.write("</Document>\n</kml>\n")


def properties(incident: Incident) -> dict[str, Any]:
    return {
        "id": incident.id,
        "class": incident.label,
        "state": incident.state,
        "state_at": iso_time(incident.state_s),
        "first_seen": iso_time(incident.first_seen_s),
        "last_seen": iso_time(incident.last_seen_s),
        "ended": iso_time(incident.ended_s),
        "passes": incident.passes,
        "alerts": incident.alerts,
        "standing": incident.standing,
        "tier": incident.tier,
        "confirmed": incident.confirmed,
        "glint": incident.glint,
        "latitude": incident.latitude,
        "longitude": incident.longitude,
        "area_ha": rounded(incident.area_ha, 2),
        "growth_ha": rounded(incident.growth_ha, 2),
        "footprint_ha": rounded(incident.footprint_ha, 4),
        "frp_mw": rounded(incident.power_mw, 4),
        "peak_frp_mw": rounded(incident.peak_power_mw, 4),
        "merged_into": incident.merged_into,
        "merged_from": incident.merged_from,
        "simulated": incident.simulated,
        "last_pass": incident.last_pass,
    }


def _placemark(incident: Incident, values: dict[str, Any], shape: str | None) -> str:
    """Returns a placemark. A globe shows its description as HTML, so users' text is kept to its data."""
    quiet = incident.ended_s is not None or incident.merged_into
    style = "quiet" if quiet else "standing" if incident.standing else incident.label
    texts = values | {"merged_from": " ".join(incident.merged_from) or None, "last_pass": xml_text(incident.last_pass)}
    data = "".join(
        f'<Data name="{name}"><value>{str(value).lower() if type(value) is bool else value}</value></Data>'
        for name, value in texts.items()
        if value is not None
    )
    facts = (
        " ".join(filter(None, [incident.tier, "standing source" if incident.standing else incident.label])),
        f"merged into {incident.merged_into}" if incident.merged_into else incident.state,
        "may be glint" if incident.glint else None,
        values["last_seen"] and f"last seen {values['last_seen']}",
        f"{incident.area_ha:,.1f} ha" if incident.area_ha else None,
        f"{incident.power_mw:,.1f} MW" if incident.power_mw else None,
    )
    end = f"<end>{values['ended']}</end>" if values["ended"] else ""
    span = f"<TimeSpan><begin>{values['first_seen']}</begin>{end}</TimeSpan>" if values["first_seen"] else ""
    return (
        f"<Placemark><name>{incident.id}</name><description>{', '.join(filter(None, facts))}</description>{span}"
        f"<styleUrl>#{style}</styleUrl><ExtendedData>{data}</ExtendedData>{_geometry(shape) if shape else ''}"
        "</Placemark>\n"
    )


def _geometry(geojson: str) -> str:
    """Returns polygons in KML. It reuses their GeoJSON, since formatting the numbers is most of the work."""
    polygons = []
    for polygon in geojson.split("]]],"):
        rings = [ring[2:-2].replace("],[", " ") for ring in _COORDINATES.findall(polygon + "]]")]
        sides = ["outerBoundaryIs", *["innerBoundaryIs"] * (len(rings) - 1)]
        boundaries = (
            f"<{side}><LinearRing><coordinates>{ring}</coordinates></LinearRing></{side}>"
            for side, ring in zip(sides, rings, strict=False)
        )
        polygons.append(f"<Polygon>{''.join(boundaries)}</Polygon>")
    return polygons[0] if len(polygons) == 1 else f"<MultiGeometry>{''.join(polygons)}</MultiGeometry>"
