"""An invented sun-synchronous orbit, in each of the forms that users are given one."""

import json

from sgp4.io import fix_checksum

LINES = [
    fix_checksum("1 A0123U 20001A   20257.50000000  .00000050  00000-0  20000-4 0  999"),
    fix_checksum("2 A0123  98.2000 326.0000 0001200  90.0000 270.0000 14.57100000 1000"),
]
TLE = "\n".join(["EMBER 1", *LINES, ""])
EPOCH = "2020-09-13T12:00:00"
OMM = {
    "OBJECT_NAME": "EMBER 1",
    "EPOCH": f"{EPOCH}.000000",
    "MEAN_MOTION": 14.571,
    "ECCENTRICITY": 0.00012,
    "INCLINATION": 98.2,
    "RA_OF_ASC_NODE": 326,
    "ARG_OF_PERICENTER": 90,
    "MEAN_ANOMALY": 270,
    "NORAD_CAT_ID": 100123,
    "BSTAR": 2e-5,
}


def omm_csv(*sets, delimiter=","):
    return "".join(delimiter.join(map(str, row)) + "\r\n" for row in (sets[0], *(one.values() for one in sets)))


def omm_json(*sets):
    return json.dumps(sets)


def omm_xml(*sets, namespace=""):
    def segment(fields):
        name, *rest = (f"<{key}>{value}</{key}>" for key, value in fields.items())
        data = f"<meanElements>{''.join(rest[:7])}</meanElements><tleParameters>{''.join(rest[7:])}</tleParameters>"
        return f"<omm><body><segment><metadata>{name}</metadata><data>{data}</data></segment></body></omm>"

    return f'<?xml version="1.0" encoding="UTF-8"?>\n<ndm xmlns="{namespace}">{"".join(map(segment, sets))}</ndm>'
