"""Saves what came down of a pass that the unit could not finish."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

from flightsw import __version__
from flightsw.base.errors import EXIT_BUDGET
from flightsw.base.files import write_durably
from flightsw.executive.run_folder import DOWNLINK, SUMMARY, UNSENT, CutShortError
from flightsw.executive.summary import FORMAT_VERSION
from flightsw.passfile import PassHeader
from ground_tools.decode import read_bytes, receive
from ground_tools.decode.framing import find_packets


def cut_short(out: Path, reason: str, header: PassHeader, status: dict[str, Any]) -> CutShortError:
    """Adds what the unit's spool held to the downlink, and writes a summary with only what the ground knows."""
    data = read_bytes(out / DOWNLINK) if (out / DOWNLINK).exists() else b""
    if (out / UNSENT).exists():
        came, spooled = {data[span] for span, _ in find_packets(data)}, read_bytes(out / UNSENT)
        data += b"".join(spooled[span] for span, _ in find_packets(spooled) if spooled[span] not in came)
    write_durably(out / DOWNLINK, data)
    (out / UNSENT).unlink(missing_ok=True)
    _, number = next(iter(receive(data, str(out / DOWNLINK)).passes), (0, 0))
    summary = {
        "format_version": FORMAT_VERSION,
        "flightsw_version": __version__,
        "status": "stopped",
        "exit_status": EXIT_BUDGET,
        "stopped_by": "unit",
        **dict.fromkeys(("examined_fraction", "cloud_fraction", "peak_memory_mib", "budgets_broken", "pixels")),
        "notes": [f"The pass was cut short: {reason}. The unit left no summary, and the rest was not examined."],
        "pass": {"name": header.name, "number": number, "width": header.width, "lines": header.lines},
        "profile": status["profile"],
        "model": status["model"],
    }
    write_durably(out / SUMMARY, json.dumps(summary, indent=2).encode() + b"\n")
    return CutShortError(f"{reason}; what came down is in {out}", summary)
