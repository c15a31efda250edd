"""On-board wildfire detection.

flightsw run scene.pass --out run      fly a recorded pass
flightsw check --profile pi3-landsat   preflight on this unit
"""

from __future__ import annotations

from typing import Sequence

from flightsw.cli.dispatch import dispatch

COMMANDS = {
    "run": "fly a recorded or live pass and write its downlink",
    "serve": "be a unit: passes and commands in, packets out",
    "check": "preflight: runtime, hashes, known answers, board state",
    "install": "install a model bundle on this unit",
    "profiles": "list the built-in profiles",
}


def main(argv: Sequence[str] | None = None) -> int:
    return dispatch("flightsw", __doc__, "flightsw.cli", COMMANDS, argv)
