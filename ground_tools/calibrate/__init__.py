"""Makes a sensor's tables and band offsets from its own raw passes."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from flightsw.bands import FILL, OPTICAL_ROLES
from flightsw.base.errors import require
from flightsw.base.files import replacing
from flightsw.config.loading import default_profile, load_profile
from flightsw.config.profile import Profile
from ground_tools.calibrate.bad_elements import KINDS
from ground_tools.calibrate.elements import BandTables, band_tables
from ground_tools.calibrate.offsets import Offset, measure_offsets
from ground_tools.calibrate.report import page
from ground_tools.calibrate.samples import Samples, read_samples
from ground_tools.ingest import IngestOptions, open_product
from ground_tools.progress import track
from ground_tools.science.tables import Elements, is_replaceable, write_tables

FILES = ("profile.yaml", "calibration.npz", "report.html")
#: With fewer lines or frames than the first, nothing is made. With fewer than the second, the tables are in doubt.
_LINES, _FRAMES = (16, 200), (3, 12)
#: Tables are in doubt if they leave more than this share of the stripes, and more than this share of the usual count.
_LEFT_SHARE, _LEFT_LEVEL = 0.3, 0.002
_MOST_BAD_SHARE = 0.05
_NO_DARK = "With no dark recording, the dark level that all elements share stays in the counts."


def calibrate(
    inputs: Path | str | Sequence[Path | str],
    out: Path | str,
    *,
    dark: Path | str | None = None,
    flat: Path | str | None = None,
    profile: Path | str | None = None,
    ingest_options: IngestOptions | None = None,
) -> dict[str, Any]:
    """Writes FILES to `out`, and returns `bands`, which has each one's figures, `enough_data` and `notes`.

    `inputs` are ordinary raw passes or recordings. `dark` is one with no light, and `flat` one of an even target.
    """
    sources = [Path(path) for path in ([inputs] if isinstance(inputs, str | Path) else inputs)]
    require(sources, "calibrate needs an input")
    out, options = Path(out), ingest_options or IngestOptions()
    profile_path, tables_path, report_path = (out / name for name in FILES)
    require(not out.is_file(), f"{out} is a file; --out needs a folder")
    require(
        is_replaceable(profile_path, tables_path, report_path),
        f"{out} holds other files of these names; choose another --out",
    )
    require(
        not profile or Path(profile).resolve() != profile_path.resolve(),
        f"{profile} would extend itself; choose another --out",
    )
    if profile is None:
        with open_product(sources[0], dataclasses.replace(options, unchecked=True)) as product:
            profile = default_profile(product.header.roles, product.header.labels)
    parent = load_profile(profile)
    options = options.for_profile(parent)
    scenes = read_samples(sources, options)
    header, length = scenes.header, sum(map(len, scenes.bursts))
    unit, (least, enough) = ("frames", _FRAMES) if header.frames else ("lines", _LINES)
    require(length >= least, f"{length} {unit} are too little data to calibrate from; give {enough} or more")
    targets = [read_samples([Path(path)], options, header) if path else None for path in (dark, flat)]

    bands = {}
    for index, band in enumerate(track(header.bands, "Calibrating")):
        darks, flats = (target.band(index) if target else [] for target in targets)
        if tables := band_tables(band, scenes.band(index), darks, flats, scenes.step):
            bands[band.role] = tables
    reference = parent.sensor.required_bands[0]
    require(reference in bands, f"the input has no reading in {reference}, which is too little data to calibrate from")
    measured, cloudy = _offsets(scenes, bands, reference)
    offsets = {role: (offset.lines, offset.columns) for role, offset in measured.items()}
    doubts = list(_doubts(parent, header.roles, bands, measured))
    if length < enough and not all(targets):
        doubts.insert(0, f"{length} {unit} are too little data; give {enough} or more.")
    if cloudy:
        doubts.append("Cloud leaves too little data for sure offsets; add a clear pass.")
    notes = doubts if dark else [*doubts, _NO_DARK]

    out.mkdir(parents=True, exist_ok=True)
    elements = {
        role: tables.elements if header.frames else Elements(*(part[0] for part in tables.elements))
        for role, tables in bands.items()
    }
    write_tables(profile_path, tables_path, profile, _frame_settings(parent, scenes), elements, offsets)
    figures = {role: _figures(tables, measured.get(role)) for role, tables in bands.items()}
    result = {"profile": str(profile_path), "enough_data": not doubts, "notes": notes, "bands": figures}
    with replacing(report_path) as partial:
        used = {
            "inputs": [source.name for source in sources],
            "length": f"{length:,} {unit}",
            "dark": dark,
            "flat": flat,
        }
        partial.write_text(page(result | used, scenes, bands), "utf-8")
    return result


def _offsets(scenes: Samples, bands: dict[str, BandTables], reference: str) -> tuple[dict[str, Offset], bool]:
    roles, windows = list(bands), []
    for window in scenes.windows:
        planes = []
        for role, tables in bands.items():
            counts = window[:, scenes.header.roles.index(role)]
            gain, dark, bad = (part[:, scenes.window_columns] for part in tables.elements)
            planes.append(
                np.where((counts == FILL) | bad, np.nan, (counts - dark) * gain).reshape(-1, counts.shape[-1])
            )
        windows.append(np.array(planes, np.float32))
    offsets, cloudy = measure_offsets(windows, roles.index(reference), cloud_is_bright=reference in OPTICAL_ROLES)
    return {roles[band]: offsets[band] for band in sorted(offsets)}, cloudy


def _doubts(
    profile: Profile, roles: Sequence[str], bands: dict[str, BandTables], offsets: dict[str, Offset]
) -> Iterator[str]:
    def listed(chosen: Sequence[str], sentence: str) -> list[str]:
        return [sentence.format(", ".join(chosen))] if chosen else []

    rough = [role for role, own in bands.items() if not own.stripes_left <= max(_LEFT_SHARE * own.stripes, _LEFT_LEVEL)]
    kept = "the profile's offsets stand" if profile.sensor.band_offsets else "they are taken to be 0"
    yield from listed([role for role in roles if role not in bands], "There is too little data in {}: no reading.")
    yield from listed(rough, "There is too little data to even out {}. Add passes, or a flat recording.")
    yield from listed(
        [role for role in bands if role not in offsets],
        f"There is too little data to find the offsets of {{}}, so {kept}. Add a daytime pass over varied land.",
    )
    yield from listed(
        [role for role, own in bands.items() if own.unseen > _MOST_BAD_SHARE * own.kinds.size],
        "There is too little data at the sides of {}, whose elements gave no reading and are left as they are.",
    )
    yield from listed(
        [role for role, own in bands.items() if own.elements.bad.mean() > _MOST_BAD_SHARE],
        "Over a twentieth of the elements of {} look bad. Check the recording's width and layout.",
    )


def _frame_settings(profile: Profile, scenes: Samples) -> list[str]:
    """A profile must describe the frames that its tables are for, so that `size` and `qualify` can simulate them."""
    rows, stated = scenes.header.strip_lines, profile.sensor.frames
    if scenes.step is None or (stated and stated.lines == rows):
        return []
    return [f"sensor.frames={{lines: {rows}, step_lines: {max(scenes.step[0], 1):.6g}}}"]


def _figures(tables: BandTables, offset: Offset | None) -> dict[str, Any]:
    gain, dark, bad = tables.elements
    places = np.argwhere(bad).tolist()
    return {
        "gain_spread": float(gain[~bad].std()),
        "dark_counts": float(np.median(dark[~bad])),
        "stripes": tables.stripes,
        "stripes_left": None if np.isnan(tables.stripes_left) else tables.stripes_left,
        "offset": offset and [offset.lines, offset.columns],
        "offset_error": offset and offset.error,
        "bad_elements": [
            {"row": row, "column": column, "kind": KINDS[tables.kinds[row, column]]} for row, column in places
        ],
    }
