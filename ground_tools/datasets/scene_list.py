"""A user's own scenes, listed in a CSV: each input, its mask if it has one, and whether it is for training or test."""

from __future__ import annotations

import dataclasses
import hashlib
import os
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Literal

import numpy as np
import rasterio
from rasterio.errors import RasterioError

from flightsw.base.csv_table import Row, read_table
from flightsw.base.errors import InputError, require
from flightsw.passfile import PassHeader
from ground_tools.datasets.optical import Kind, Sample
from ground_tools.datasets.truth import CLEAR, FIRE, MAX_PIXELS, SCAR, UNKNOWN, read_truth
from ground_tools.ingest import IngestOptions, corrected, open_product
from ground_tools.progress import track
from ground_tools.science.scene import Scene

#: Training holds every scene in memory, at about 40 bytes a pixel.
MAX_TRAINING_PIXELS = 200_000_000
_COLUMNS = {
    "input": ("scene", "image", "path", "file"),
    "mask": ("truth", "label", "labels"),
    "split": (),
    "ones": (),
    "bands": (),
    "scale": (),
    "offset": (),
    "sun_elevation": (),
}
Split = Literal["train", "test"]
_SPLITS: dict[str, Split | None] = {
    "": None,
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("test", "val", "valid", "validation"), "test"),
}


@dataclass(frozen=True)
class ListedScene:
    name: str  # the input as the list spells it
    input: Path
    mask: Path | None
    split: Split | None
    ones: str  # what 1 means in the mask
    options: IngestOptions

    def labels(self, header: PassHeader) -> np.ndarray:
        """Returns the mask on the input's grid. With no mask, the whole scene is clear."""
        if self.mask is None:
            return np.full((header.lines, header.width), CLEAR, np.uint8)
        return read_truth(self.mask, header, self.ones)


@dataclass(frozen=True)
class SceneList:
    """`options` and `ones` serve every row that does not give its own."""

    path: Path
    options: IngestOptions = dataclasses.field(default_factory=IngestOptions)
    ones: str = "fire"

    @cached_property
    def rows(self) -> list[ListedScene]:
        require(self.path.is_file(), f"there is no scene list {self.path}")
        rows: dict[tuple[Path, tuple[str, ...]], ListedScene] = {}
        for row in read_table(self.path, _COLUMNS, ("input",)):
            listed = self._listed(row)
            first = rows.setdefault((listed.input.resolve(), listed.options.bands), listed)
            require(first is listed, f"{row.where}: {listed.name} is listed twice")
        require(rows, f"{self.path} lists no scene")
        return list(rows.values())

    @property
    def for_training(self) -> list[ListedScene]:
        rows = [row for row in self.rows if row.split != "test"]
        require(rows, f"every scene of {self.path} is in the test split, so there is nothing to train on")
        return rows

    @property
    def for_scoring(self) -> list[ListedScene]:
        """The test split, or every scene if the list has none."""
        return [row for row in self.rows if row.split == "test"] or self.rows

    def digest(self) -> str:
        """Returns a hash of the training rows, their files' sizes and their correction."""
        rows = [(row.name, row.ones, row.options, row.mask and row.mask.name) for row in self.for_training]
        sizes = [file.stat().st_size for row in self.for_training for file in (row.input, row.mask) if file]
        profile, calibration = self.options.profile, self.options.profile and self.options.profile.read_calibration()
        correction = [(calibration and calibration.sha256, profile.sensor.band_offsets)] if profile else []
        return hashlib.sha256(repr((rows, sizes, *correction)).encode()).hexdigest()[:16]

    def training_samples(self, roles: Sequence[str], layers: Sequence[str] = ()) -> list[Sample]:
        """Returns the training scenes, each of which must have every one of `roles`.

        `layers` names those of a GeoTIFF that has as many, and names none.
        """
        optional = tuple(role for role in (("swir1", "tir") if "swir2" in roles else ("swir",)) if role not in roles)
        samples, pixels = [], 0
        for row in track(self.for_training, "Reading scenes"):
            options = dataclasses.replace(row.options, roles=tuple(roles), optional_roles=optional)
            if layers and not options.bands and _unnamed_layers(row.input) == len(layers):
                options = dataclasses.replace(options, bands=tuple(layers))
            with corrected(open_product(row.input, options), options.profile) as product:
                header = product.header
                size = header.lines * header.width
                pixels += size
                require(size <= MAX_PIXELS, f"{row.input} is over the limit of {MAX_PIXELS:,} pixels")
                require(
                    pixels <= MAX_TRAINING_PIXELS,
                    f"the scenes of {self.path} are over the limit of {MAX_TRAINING_PIXELS:,} pixels; crop them",
                )
                labels, counts = row.labels(header), product.read_counts()
            samples.append(_sample(row.name, Scene.from_counts(header, counts), labels, fingerprint(header, counts)))
        return samples

    def _listed(self, row: Row) -> ListedScene:
        cells = {column: row.cells.get(column, "") for column in _COLUMNS}
        require(cells["input"], f"{row.where} names no input")
        source, mask = (self._file(row, column) for column in ("input", "mask"))
        assert source
        split, ones = cells["split"].lower(), cells["ones"].lower() or self.ones
        require(split in _SPLITS, f"{row.where}: split must be train or test, not {cells['split'][:40]!r}")
        require(ones in ("fire", "scar"), f"{row.where}: ones must be fire or scar, not {cells['ones'][:40]!r}")
        numbers = {"scale": "scale", "offset": "offset", "sun_elevation": "sun_elevation_deg"}
        own: dict = {field: row.number(column, -999, 999) for column, field in numbers.items() if cells[column]}
        if cells["bands"]:
            own["bands"] = tuple(cells["bands"].lower().replace(",", " ").split())
        try:
            options = dataclasses.replace(self.options, **own)
        except InputError as error:
            raise InputError(f"{row.where}: {error}") from None
        return ListedScene(cells["input"], source, mask, _SPLITS[split], ones, options)

    def _file(self, row: Row, column: str) -> Path | None:
        """Returns the file that a cell names, relative to the list."""
        name = row.cells.get(column, "")
        require(name.isprintable() and len(name) < 4096, f"{row.where}: the {column} is not a file's name")
        path = self.path.parent / os.path.expanduser(name)  # noqa: PTH111 - Path's raises for an unknown user
        require(not name or path.exists(), f"{row.where}: there is no {column} {path}")
        return path if name else None


def _unnamed_layers(path: Path) -> int:
    """Returns the number of layers of a GeoTIFF that names none of them, and 0 for any other input."""
    try:
        with warnings.catch_warnings(action="ignore"), rasterio.open(path.absolute(), driver="GTiff") as file:
            return 0 if any(file.descriptions) else file.count
    except RasterioError:
        return 0


def fingerprint(header: PassHeader, counts: np.ndarray) -> str:
    """Returns a hash of a scene's swir2 counts, by which a bundle knows the scenes that it learnt from."""
    band = header.roles.index("swir2") if "swir2" in header.roles else 0
    return hashlib.sha256(np.ascontiguousarray(counts[band]).data).hexdigest()[:16]


def _sample(name: str, scene: Scene, labels: np.ndarray, digest: str) -> Sample:
    fire, scar, unknown = labels == FIRE, labels == SCAR, labels == UNKNOWN
    kind: Kind = "fire" if fire.any() else "scar" if scar.any() else "fire-free"
    return Sample(name, name, 0, kind, scene, scar, unknown | fire, unknown, fire, digest)
