"""Ground tools for flightsw.

flightsw-ground replay --out run                  fly a simulated pass and open run/report.html
flightsw-ground replay LC08_scene.tar --out run   the same on a Landsat product
"""

from __future__ import annotations

from collections.abc import Sequence

from flightsw.cli.dispatch import dispatch

COMMANDS = {
    "replay": "ingest, fly, decode and report",
    "ingest": "turn a product or a recording into a pass",
    "calibrate": "make a sensor's tables and band offsets from its raw passes",
    "decode": "turn a downlink into alerts, a map and a report",
    "explain": "show why a pixel was or was not detected",
    "incidents": "join the alerts of many passes into incidents",
    "simulate": "write a simulated pass, flawless or raw, with its truth",
    "qualify": "qualify a unit's latency and memory",
    "compare": "compare two qualifications, or two runs alert by alert",
    "command": "send a telecommand to a bench unit",
    "contacts": "make a contact table from an orbit and stations",
    "size": "say how small a fire a sensor finds, and whether each board keeps up",
    "mission": "time fires from ignition to alert for a constellation, and compare designs",
    "campaign": "replay many passes against many profiles",
    "evaluate": "score the flight loop beside its peers",
    "train": "train a detector",
    "export": "turn a trained detector into a checked bundle",
    "import-model": "turn your own ONNX or TFLite file into a checked bundle",
    "send": "send a stored downlink over UDP",
    "bridge": "serve UDP packets over loopback TCP, for Yamcs",
    "xtce": "write the XTCE description of the packets",
}


def main(argv: Sequence[str] | None = None) -> int:
    return dispatch("flightsw-ground", __doc__, "ground_tools.cli", COMMANDS, argv)
