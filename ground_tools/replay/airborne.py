"""Replays the lines of an airborne flight one by one, and joins their products."""

from __future__ import annotations

import json
from collections.abc import Sequence
from pathlib import Path

from flightsw.base.errors import require
from flightsw.base.files import write_durably
from flightsw.executive.run_folder import DOWNLINK, SUMMARY, held_folder
from flightsw.protocol.coverage import fractions
from ground_tools.decode import decode_passes, read_reception
from ground_tools.decode.status import worst_exit_status, worst_status
from ground_tools.ingest import open_product
from ground_tools.products.chart import Chart
from ground_tools.products.folder import PASSES, REPORT, ReportInputs, remove_passes, remove_run, write_folder
from ground_tools.products.mosaic import mosaic
from ground_tools.replay.single import Replayer, Summary


def replay_flight(replayer: Replayer, sources: Sequence[Path], out: Path) -> Summary:
    """Replays each line as a run of its own, under passes/, and returns the flight's summary.

    The lines' downlinks, end to end, are the flight's.
    """
    require(not replayer.options.trace, "--trace belongs to one pass; replay the flight's lines one at a time")
    folders = [out / PASSES / f"{number:02}-{source.stem}" for number, source in enumerate(sources, 1)]
    for source in sources:
        open_product(source, replayer.ingest_options).close()
    with held_folder(out):
        summaries: list[Summary] = []
        charts: list[Chart] = []
        for source, folder in zip(sources, folders, strict=True):
            replayer.say(f"Line {len(summaries) + 1} of {len(sources)}: {source.name}")
            summary, chart = replayer.replay_pass(source, folder)
            if not summaries:  # the flight has begun, so the earlier run goes
                remove_run(out)
                remove_passes(out, keep=folders)
            summaries.append(summary)
            charts.append(chart)
            if summary["stopped_by"] == "operator":
                break
        remove_passes(out, keep=folders[: len(charts)])
        write_durably(out / DOWNLINK, b"".join((folder / DOWNLINK).read_bytes() for folder in folders[: len(charts)]))
        reception = read_reception(out / DOWNLINK)
        flight = mosaic(decode_passes(reception, str(out / DOWNLINK)))
        summary = _flight_summary(summaries, len(sources), placed=flight is not None)
        write_durably(out / SUMMARY, json.dumps(summary, indent=2).encode() + b"\n")
        links = [
            (chart.passes[0], f"{PASSES}/{folder.name}/{REPORT}")
            for chart, folder in zip(charts, folders, strict=False)
        ]
        context = ReportInputs(reception, summary, None, links) if replayer.report else None
        write_folder(out, flight or charts[-1], [flight] if flight else charts, context)
    return summary


def _flight_summary(lines: Sequence[Summary], planned: int, placed: bool) -> Summary:
    pixels = _totals(lines, "pixels")
    examined_fraction, cloud_fraction = fractions(pixels)
    notes = [note for line in lines for note in line["notes"]]
    notes += [f"The flight stopped after {len(lines)} of {planned} lines."] * (len(lines) < planned)
    notes += ["No line's position came down, so there is no mosaic: the map is that of the last line."] * (not placed)
    return {
        **{name: lines[0][name] for name in ("format_version", "flightsw_version", "profile", "model", "backend")},
        "status": worst_status(line["status"] for line in lines),
        "exit_status": worst_exit_status(line["exit_status"] for line in lines),
        "examined_fraction": examined_fraction,
        "cloud_fraction": cloud_fraction,
        "peak_memory_mib": max(line["peak_memory_mib"] for line in lines),
        "budgets_broken": sorted({name for line in lines for name in line["budgets_broken"]}),
        "budgets_not_assessed": sorted({name for line in lines for name in line["budgets_not_assessed"]}),
        "notes": list(dict.fromkeys(notes)),
        "pixels": pixels,
        "alerts": _totals(lines, "alerts"),
        "lines": list(lines),
    }


def _totals(lines: Sequence[Summary], section: str) -> dict[str, int | None]:
    """Adds up the counts in one section of the lines' summaries. A count that no line assessed stays None."""
    counts = {name: [line[section][name] for line in lines] for name in lines[0][section]}
    return {name: None if set(each) == {None} else sum(filter(None, each)) for name, each in counts.items()}
