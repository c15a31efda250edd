"""Flies a table of designs on the campaign's runner, and sets them side by side."""

from __future__ import annotations

import contextlib
import csv
import importlib.util
import io
import itertools
import json
import math
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from flightsw.base.errors import EXIT_BAD_INPUT, BudgetError, InputError, require
from flightsw.base.yaml_file import parse_yaml
from ground_tools.campaign.cluster import check_cluster, cluster_client, run_jobs
from ground_tools.mission.flight import scenario_payload
from ground_tools.mission.folder import DESIGNS, FIRES, REPORT, RESULTS, TRADE, mission_folder
from ground_tools.mission.loading import load_scenario
from ground_tools.mission.report import trade_page
from ground_tools.mission.runner import fly_into
from ground_tools.mission.scenario import Scenario
from ground_tools.progress import track
from ground_tools.spreadsheet import spreadsheet_text

MAX_DESIGNS = 200
#: The columns of trade.csv that come from mission.json, each by its path there.
_FIGURES = (
    *(("fires_alerted_share",), ("ignition_to_alert_s", "p50"), ("ignition_to_alert_s", "p90")),
    *(("revisit_s", "mean"), ("revisit_s", "max"), ("alert_latency_s", "p50"), ("alert_latency_s", "p90")),
    *(("passes",), ("passes_skipped",), ("battery_min_wh",), ("spool_peak_mib",), ("limited_by",)),
)


class _Design(NamedTuple):
    number: int
    values: tuple[str, ...]
    sets: list[str]
    scenario: Scenario


def trade(
    scenario: Path | str | None,
    out: Path | str,
    vary: Sequence[str],
    sets: Sequence[str] = (),
    *,
    scheduler: str | None = None,
    workers: int | None = None,
) -> list[dict[str, Any]]:
    """Flies every combination of the values in `vary`, each of which is KEY=A,B,C. Returns the rows of trade.csv.

    With Dask installed and more than one worker it starts processes, so a script must call it under
    `if __name__ == "__main__"`.
    """
    choices = dict(map(_choices, vary))
    require(vary and len(choices) == len(vary), "give --vary once for each key")
    count = math.prod(map(len, choices.values()))
    require(count <= MAX_DESIGNS, f"--vary makes {count:,} designs; the limit is {MAX_DESIGNS}")
    designs = []
    for number, values in enumerate(itertools.product(*choices.values()), 1):
        own_sets = [*sets, *map("=".join, zip(choices, values, strict=True))]
        stated = load_scenario(scenario, own_sets)
        scenario_payload(stated)  # so that a bad design is refused before any is flown
        designs.append(_Design(number, values, own_sets, replace(stated, pool=replace(stated.pool, reuse=True))))
    with mission_folder(Path(out)) as folder:
        outcomes = {design.number: outcome for design, outcome in _run(designs, scheduler, workers)}
        views = [_keep(design, outcomes[design.number], list(choices), folder) for design in designs]
        rows = [_row(list(choices), view) for view in views]
        with (folder / TRADE).open("w", encoding="utf-8-sig", newline="") as file:
            writer = csv.writer(file)
            for cells in (rows[0], *(row.values() for row in rows)):
                writer.writerow(map(_cell, cells))
        (folder / REPORT).write_text(trade_page(list(choices), views), "utf-8")
    return rows


def _choices(text: str) -> tuple[str, list[str]]:
    """Splits KEY=A,B,C at the commas that lie outside any brackets or quotes."""
    key, equals, spelled = (part.strip() for part in text.partition("="))
    values = parse_yaml(f"[{spelled}]", f"--vary {key}") if key and equals else None
    require(values and isinstance(values, list), f"--vary takes KEY=A,B,C, not {text!r}")
    return key, [_spelling(value) for value in values or ()]


def _spelling(value: Any) -> str:
    """Returns text that `--set` reads as the value."""
    with contextlib.suppress(InputError):
        if isinstance(value, str) and parse_yaml(value, "--vary") == value:
            return value
    return json.dumps(value, ensure_ascii=False)


def _run(designs: list[_Design], scheduler: str | None, workers: int | None) -> Iterator[tuple[_Design, Any]]:
    if not scheduler and (
        workers == 1 or len(designs) == 1 or not (workers or importlib.util.find_spec("distributed"))
    ):
        yield from ((design, _fly_design(design)) for design in track(designs, "Flying designs"))
        return
    check_cluster(scheduler, workers)
    with cluster_client(scheduler, workers, len(designs)) as client:
        yield from run_jobs(client, _fly_design, designs, "Flying designs")


def _fly_design(design: _Design) -> dict[str, bytes] | Exception:
    """Returns the design's files by name, so that a worker needs no access to the trade's folder."""
    with tempfile.TemporaryDirectory(prefix="flightsw-") as scratch, contextlib.redirect_stderr(io.StringIO()):
        try:
            fly_into(design.scenario, design.sets, Path(scratch))
        except (InputError, BudgetError) as error:
            return error
        return {name: path.read_bytes() for name in (RESULTS, REPORT, FIRES) if (path := Path(scratch, name)).exists()}


def _keep(design: _Design, outcome: dict[str, bytes] | Exception, keys: list[str], folder: Path) -> dict[str, Any]:
    """Writes a design's files, and returns what the trade's page needs of it."""
    label = ", ".join(f"{key} = {value}" for key, value in zip(keys, design.values, strict=True))
    view = {"number": design.number, "values": design.values, "label": label}
    if isinstance(outcome, Exception):
        return view | {"result": None, "note": " ".join(str(outcome).split())[:500] or type(outcome).__name__}
    own = folder / DESIGNS / str(design.number)
    own.mkdir(parents=True)
    for name, content in outcome.items():
        (own / name).write_bytes(content)
    result = json.loads(outcome[RESULTS]) | {"timeline": None, "satellites": None}
    return view | {"result": result, "note": result["reason"]}


def _row(keys: list[str], view: dict[str, Any]) -> dict[str, Any]:
    result, row = view["result"], {"design": view["number"], **dict(zip(keys, view["values"], strict=True))}
    for first, *rest in _FIGURES:
        figure = result and result[first]
        row["_".join([first, *rest])] = figure[rest[0]] if result and rest else figure
    return row | {"exit_status": result["exit_status"] if result else EXIT_BAD_INPUT, "note": view["note"]}


def _cell(value: Any) -> Any:
    """Text stays text in a spreadsheet, but a negative number stays a number."""
    with contextlib.suppress(TypeError, ValueError):
        float(value)
        return value
    return value and spreadsheet_text(value)
