"""What an evaluation gives: tables and curves, written as Markdown, JSON and plots."""

from __future__ import annotations

import dataclasses
import json
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from flightsw.base.errors import require
from flightsw.base.files import write_durably

FORMAT_VERSION = 1
RECORD = "scores.json"
PAGE = "scores.md"
Cell = str | int | float
Series = Sequence[float] | np.ndarray


@dataclass(frozen=True)
class Table:
    """Each row maps column names to cells. The note says what the truth is, and whether it is real or simulated."""

    title: str
    note: str
    rows: Sequence[Mapping[str, Cell]]

    def markdown(self) -> str:
        columns = list(dict.fromkeys(name for row in self.rows for name in row))
        lines = [
            columns,
            ["---"] * len(columns),
            *([_text(row.get(c, math.nan)) for c in columns] for row in self.rows),
        ]
        return f"## {self.title}\n\n{self.note}\n\n" + "".join(f"| {' | '.join(line)} |\n" for line in lines)


@dataclass(frozen=True)
class Plot:
    name: str  # of its file, without a suffix
    title: str
    x_label: str
    y_label: str
    curves: Mapping[str, tuple[Series, Series]]
    log_x: bool = False


@dataclass(frozen=True)
class Results:
    tables: Sequence[Table]
    plots: Sequence[Plot] = ()
    warnings: Sequence[str] = ()  # such as that a model was scored on scenes that it learnt from

    def markdown(self) -> str:
        warnings = [f"**Warning:** {_text(warning)}\n" for warning in self.warnings]
        return "\n".join([*warnings, *(table.markdown() for table in self.tables)])

    def write(self, folder: Path) -> None:
        """Writes the results. It replaces an earlier evaluation's files, and no others."""
        for name in earlier_files(folder):
            (folder / name).unlink(missing_ok=True)
        folder.mkdir(parents=True, exist_ok=True)
        document = json.dumps(
            {"format_version": FORMAT_VERSION, **dataclasses.asdict(self)}, default=lambda a: a.tolist()
        )
        without_nan = json.loads(document, parse_constant=lambda _: None)
        write_durably(folder / RECORD, json.dumps(without_nan, indent=1).encode())
        pictures = "".join(f"\n![{plot.title}]({plot.name}.png)\n" for plot in self.plots)
        write_durably(folder / PAGE, f"# Scores\n\n{self.markdown()}{pictures}".encode())
        for plot in self.plots:
            _draw(plot, folder / f"{plot.name}.png")


def earlier_files(folder: Path) -> set[str]:
    """Returns the files that an earlier evaluation left in `folder`. Refuses a folder that holds anything else."""
    present = {path.name for path in folder.iterdir() if not path.name.startswith(".")} if folder.exists() else set()
    try:
        plots = json.loads((folder / RECORD).read_bytes())["plots"]
        ours = {RECORD, PAGE, *(f"{plot['name']}.png" for plot in plots)}
    except (OSError, ValueError, KeyError, TypeError):
        ours = set()
    require(present <= ours, f"{folder} holds files that are not from an evaluation; choose a new folder")
    return present


def _text(cell: Cell) -> str:
    if isinstance(cell, str):
        return re.sub(r"[\\|<\[]", r"\\\g<0>", " ".join(cell.split()))
    if isinstance(cell, float):
        return "-" if math.isnan(cell) else f"{cell:.3f}" if abs(cell) < 10 else f"{cell:,.1f}"
    return f"{cell:,}"


def _draw(plot: Plot, path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure((7, 4.5), layout="constrained")
    axes = figure.subplots()
    for label, (x, y) in plot.curves.items():
        axes.plot(x, y, "o-" if len(x) < 30 else "-", markersize=4, label=label.replace("$", r"\$"))
    axes.set(title=plot.title, xlabel=plot.x_label, ylabel=plot.y_label, xscale="log" if plot.log_x else "linear")
    axes.grid(alpha=0.3)
    axes.legend(fontsize="small")
    figure.savefig(path, dpi=120)
