"""Reads the CSV tables that people keep: contacts, stations, standing hot spots."""

from __future__ import annotations

import csv
import itertools
import math
import re
from dataclasses import dataclass, field
from datetime import datetime, timedelta, timezone
from pathlib import Path
from typing import Iterator, Mapping, Sequence

from flightsw.base.errors import InputError, require

MAX_TABLE_BYTES = 4 << 20
_DELIMITERS = ",;\t|"
_MAX_TITLE_LINES = 20
_UNIT = re.compile(r"_(m|deg|bps)$")
#: A column of `rate_bps` may have any of these names, and a multiple of its unit. A capital B would mean bytes.
_RATE_NAMES = r"(data_?|bit_?|(down)?link_)?rate|downlink"
_RATE = re.compile(rf"(({_RATE_NAMES})_)?(?P<prefix>[kmg]?)(bps|bits?_s)")
_PREFIXES = {"": 1.0, "k": 1e3, "m": 1e6, "g": 1e9}
_TOTAL = re.compile(r"(grand |sub)?totals?:?|sum|average|mean", re.IGNORECASE)
_TIME = re.compile(
    r"(\d{4})[-/](\d\d?)[-/](\d\d?)[T ]+(\d\d?):(\d\d)(?::(\d\d(?:[.,]\d+)?))? ?(?:Z|UTC|([+-])(\d\d):?(\d\d))?",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Row:
    where: str
    cells: Mapping[str, str]
    decimal_comma: bool
    factors: Mapping[str, float] = field(default_factory=dict)  # from a column's own unit to the one in its name

    def number(self, column: str, low: float, high: float, default: float | None = None) -> float:
        text = self.cells.get(column, "")
        if not text and default is not None:
            return default
        factor = self.factors.get(column, 1.0)
        low, high = low / factor, high / factor
        spelled = text.replace("\u2212", "-").rstrip("°")
        grouped = re.fullmatch(r"[+-]?[1-9]\d{0,2}([,.])\d{3}", spelled)
        ambiguous = grouped and high >= 1000 and (self.decimal_comma or grouped[1] == ",")
        require(
            not ambiguous, f"{self.where}: {column} is {text!r}, which may be thousands or decimals; leave out the mark"
        )
        try:
            value = float(spelled.replace(",", ".") if self.decimal_comma else spelled)
        except ValueError:
            value = math.nan
        require(
            low <= value <= high,
            f"{self.where}: {column} must be a plain number from {low:g} to {high:g}, not {text[:40]!r}",
        )
        return value if factor == 1 else round(value * factor, 6)

    def time_s(self, column: str) -> float:
        """POSIX seconds. A time with no zone is UTC."""
        text = self.cells.get(column, "")
        try:
            match = _TIME.fullmatch(text)
            if match is None:
                raise ValueError(text)
            year, month, day, hour, minute = map(int, match.groups()[:5])
            offset = timedelta(hours=int(match[8] or 0), minutes=int(match[9] or 0)) * (-1 if match[7] == "-" else 1)
            moment = datetime(year, month, day, hour, minute, tzinfo=timezone(offset))
        except ValueError:
            raise InputError(f"{self.where}: {column} must be like 2026-08-25T13:53:10Z, not {text[:40]!r}") from None
        return moment.timestamp() + float((match[6] or "0").replace(",", "."))


def read_table(path: Path, columns: Mapping[str, Sequence[str]], required: Sequence[str]) -> Iterator[Row]:
    """`columns` maps each name to its other spellings. Titles, blank rows and # comments are skipped."""
    require(path.stat().st_size <= MAX_TABLE_BYTES, f"{path} is over the limit of 4 MiB")
    names = {spelling: name for name, others in columns.items() for spelling in (name, *others)}
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            lines = enumerate(file, 1)
            delimiter, titles = _find_header(lines, names, required, path)
            header = _header_names(titles, names)
            factors = {name: _rate_factor(title) or 1.0 for name, title in zip(header, titles)}
            for number, line in lines:
                where = f"{path} line {number}"
                if line.lstrip().startswith("#"):
                    whole = header[0] in ("name", "") and line.count(delimiter) == len(header) - 1
                    numbered = whole and re.match(r"\s*#\d", line)
                    cure = "put the name in quotes to keep the row, or a space after the # to leave it out"
                    require(not numbered, f"{where} starts with # and may be a comment; {cure}")
                    continue
                record = itertools.chain([line], (text for _, text in lines))  # a quoted cell may span lines
                reader = csv.reader(record, delimiter=delimiter, skipinitialspace=True, strict=True)
                cells = [cell.strip() for cell in next(reader, [])]
                quoted_comment = not any(cells[1:]) and "".join(cells).startswith("#")  # as spreadsheets save one
                if any(cells) and not quoted_comment and not _repeats(cells, titles):
                    require(not any(cells[len(header) :]), f"{where} has more cells than the header")
                    require(not _TOTAL.fullmatch(cells[0]), f"{where} looks like a row of totals; delete or rename it")
                    yield Row(where, dict(zip(header, cells)), delimiter != ",", factors)
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text; save it as CSV UTF-8") from None
    except csv.Error as error:
        raise InputError(f"{path} is not valid CSV: {error}") from None


def _find_header(
    lines: Iterator[tuple[int, str]], names: Mapping[str, str], required: Sequence[str], path: Path
) -> tuple[str, list[str]]:
    """Returns the delimiter and the header's cells."""
    for number, line in itertools.islice(lines, _MAX_TITLE_LINES):
        for delimiter in _DELIMITERS:
            cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
            header = _header_names(cells, names)
            if set(required) <= set(header):
                known = [name for name in header if name]
                require(len(set(known)) == len(known), f"{path} line {number} names a column twice")
                _refuse_other_units(cells, header, names, f"{path} line {number}")
                return delimiter, cells
    raise InputError(f"{path} needs a header row with the columns {', '.join(required)}")


def _refuse_other_units(cells: Sequence[str], header: Sequence[str], names: Mapping[str, str], where: str) -> None:
    """A column such as radius_km must not be passed over, leaving radius_m at its default."""
    for spelling, name in names.items():
        stem = rf"{_RATE_NAMES}|.*bps" if name == "rate_bps" else re.escape(_UNIT.sub("", spelling))
        for cell, known in zip(cells, header) if _UNIT.search(name) and name not in header else ():
            similar = not known and re.match(f"({stem})(_|$)", _spelled(cell))
            require(not similar, f"{where}: if {cell.strip()[:40]!r} means {name}, give it that name and unit")


def _header_names(cells: Sequence[str], names: Mapping[str, str]) -> list[str]:
    return [names.get("rate_bps" if _rate_factor(cell) else _spelled(cell), "") for cell in cells]


def _repeats(cells: Sequence[str], titles: Sequence[str]) -> bool:
    return all(_spelled(cell) == _spelled(title) for cell, title in zip(cells, titles))


def _rate_factor(cell: str) -> float | None:
    """Returns the bits a second in one unit of a column of data rates, or None for any other column."""
    match = _RATE.fullmatch(_spelled(cell))
    return _PREFIXES[match["prefix"]] if match and not re.search("[kKMG]Bps", cell) else None


def _spelled(cell: str) -> str:
    return re.sub(r"[\W_]+", "_", cell.lower()).strip("_")
