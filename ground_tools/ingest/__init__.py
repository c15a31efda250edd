"""Turns products, GeoTIFFs and users' own recordings into passes. docs/inputs.md lists what is read."""

from __future__ import annotations

import contextlib
import dataclasses
import math
from pathlib import Path
from typing import Any, Protocol, runtime_checkable

from flightsw.base.errors import require
from flightsw.base.files import replacing
from flightsw.passfile import PassReader, PassWriter
from ground_tools.ingest.copies import refusing_copies
from ground_tools.ingest.corrected import corrected
from ground_tools.ingest.discovery import find_below, find_in, find_one, subfolders, without_strays
from ground_tools.ingest.frames import refusing_wrong_steps
from ground_tools.ingest.product import Found, IngestOptions, Product, block_lines, missing_roles
from ground_tools.ingest.readers.master import INSTRUMENT, is_line
from ground_tools.ingest.readers.pass_file import is_pass
from ground_tools.ingest.readers.via_satpy.files import open_scene
from ground_tools.progress import track
from ground_tools.science.scene import Scene

__all__ = [
    "IngestOptions",
    "Product",
    "Source",
    "corrected",
    "find_products",
    "ingest",
    "is_pass",
    "load_scene",
    "open_product",
    "split_products",
    "write_pass",
]


@runtime_checkable
class SatpyScene(Protocol):
    """A `satpy.Scene`, known by its methods, since satpy is optional."""

    def available_dataset_ids(self) -> Any: ...


Source = Path | str | SatpyScene


def open_product(path: Source, options: IngestOptions | None = None) -> Product:
    """Reads the header and the tie points; the counts stream from `Product.blocks`. Close the result."""
    options = options or IngestOptions()
    with contextlib.ExitStack() as stack:
        if isinstance(path, SatpyScene):
            product = open_scene(path, options)
            path = product.header.name
        else:
            product = find_one(Path(path), options).open(options, stack)
        found = product.header.roles
        missing = missing_roles(found, options) if options.roles or not is_pass(Path(path)) else []
        needs = "the profile needs" if options.roles else "every built-in profile for these bands needs"
        require(not missing, f"{path} is missing {', '.join(missing)}, which {needs}; it has {', '.join(found)}")
        if not (options.unchecked or is_pass(Path(path))):
            product = refusing_copies(refusing_wrong_steps(product) if product.header.frames else product)
        return dataclasses.replace(product, resources=stack.pop_all())


def split_products(path: Source) -> list[Any]:
    """Returns the lines of a MASTER flight, as HDF4 files or as passes, in order. Any other input is one product."""
    if isinstance(path, SatpyScene):
        return [path]
    path = Path(path)
    lines = [found.files[0] for found in find_below(path)] if path.is_dir() else []
    return lines if lines and all(map(_is_flight_line, lines)) else [path]


def _is_flight_line(path: Path) -> bool:
    if not is_pass(path):
        return is_line(path)
    with PassReader.open(path) as reader:
        return reader.header.labels.get("instrument") == INSTRUMENT and not reader.header.simulated


def find_products(path: Path | str) -> list[Path]:
    """Returns every product at or below `path`, each by a path that `open_product` takes. None of them is opened."""
    path = Path(path)
    if not path.is_dir():
        return [path]
    return [found.files[0] for found in without_strays(_find_all(path))]


def _find_all(folder: Path) -> list[Found]:
    own = [found for rank in find_in(folder) for found in rank]
    taken = {
        folder for found in own for file in (*found.files, *found.companions) for folder in file.absolute().parents
    }
    others = [inner for inner in subfolders(folder) if inner.absolute() not in taken]
    return own + [product for inner in others for product in _find_all(inner)]


def ingest(path: Source, out: Path | str, options: IngestOptions | None = None) -> Path:
    """Writes the pass `out`, whole or not at all. It replaces an earlier pass, but no other file."""
    check_destination(None if isinstance(path, SatpyScene) else Path(path), Path(out))
    with open_product(path, options) as product:
        return write_pass(product, Path(out))


def check_destination(path: Path | None, out: Path) -> None:
    if out.exists():
        require(not (path and path.exists() and out.samefile(path)), f"{out} is the input; choose another --out")
        replaceable = out.is_file() and (is_pass(out) or not out.stat().st_size)
        require(replaceable, f"{out} exists and is not a pass; choose another --out")


def write_pass(product: Product, out: Path) -> Path:
    header = product.header
    blocks = math.ceil(header.lines / block_lines(header.line_bytes))
    out.parent.mkdir(parents=True, exist_ok=True)
    with replacing(out) as partial, partial.open("wb") as file:
        writer = PassWriter(file, header, product.ties)
        for first_line, counts, times_s in track(product.blocks(), f"Ingesting {header.name}", blocks):
            writer.write(counts, first_line, times_s)
        writer.finish()
    return out


def load_scene(path: Source, options: IngestOptions | None = None) -> Scene:
    """Returns the whole input in memory, corrected and in physical values. Folded pixels are NaN, like fill."""
    with corrected(open_product(path, options), options.profile if options else None) as product:
        return Scene.from_counts(product.header, product.read_counts(), product.ties)
