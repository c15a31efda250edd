"""Works out which files make up each Sentinel-2 product, however they were arranged."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

#: The bands that can serve each role, best first. B8A is seen with B11 and B12, at their resolution.
BANDS = {"blue": ("2",), "green": ("3",), "red": ("4",), "nir": ("8A", "8"), "swir1": ("11",), "swir2": ("12",)}
BAND_NAME = re.compile(
    r"(?!MSK_)(?P<before>.*?)(?<![a-z0-9])(?:band|b)[-_ ]?0?(?P<number>8A|1[012]|[1-9])(?:[-_](?P<metres>[126]0)m)?"
    r"(?P<after>(?:[^a-z0-9].*)?)\.(?P<form>jp2|tiff?)",
    re.IGNORECASE,
)
_MISSION = re.compile(r"(?<![a-z0-9])(S2[A-D]_|T\d\d[A-Z]{3}_\d{8}T)|Sentinel-?2", re.IGNORECASE)
_ESA_NAME = re.compile(r"T\d\d[A-Z]{3}_\d{8}T\d{6}")
_TILE = re.compile(r"(?<![A-Z0-9])T(\d\d[A-Z]{3})(?![A-Z0-9])")
_DAY = re.compile(r"(?<!\d)(20\d\d)-?(\d\d)-?(\d\d)T\d\d")
_DOCUMENT = re.compile(r"<(?:\w+:)?Level-(?:1C|2A)p?_(User_Product|Tile_ID)\b")
_SENSED = re.compile(r"<(?:PRODUCT_START_TIME|SENSING_TIME)[^>]*>([^<]*)")
_RESOLUTION_FOLDER = re.compile(r"R?([126]0)m", re.IGNORECASE)
#: What comes with the bands, and is no product of its own.
BY_PRODUCT = re.compile(r"(.*[^a-z])?(SCL|TCI|PVI|AOT|WVP|CLD|SNW|MSK|mask)([^a-z].*)?\.tiff?", re.IGNORECASE)
_PREFERRED_METRES = ("20", None, "10", "60")
_HEAD_BYTES = 4096
_MAX_DEPTH = 5


@dataclass(frozen=True)
class Sentinel2Files:
    root: Path
    stem: str
    bands: dict[str, Path]  # by role
    product_xml: Path | None = None
    tile_xml: Path | None = None
    unused: tuple[Path, ...] = ()  # other bands and resolutions

    @property
    def as_esa_named(self) -> bool:
        """Whether the bands are ESA's files, or keep its names or folder. An archive that alters them renames them."""
        untouched = all(path.suffix.lower() == ".jp2" for path in self.bands.values())
        return untouched or self.root.suffix == ".SAFE" or bool(_ESA_NAME.search(self.stem))

    @property
    def files(self) -> tuple[Path, ...]:
        return (*reversed(self.bands.values()), *(path for path in (self.product_xml, self.tile_xml) if path))


def files_below(folder: Path) -> list[Path]:
    """Returns the files in those subfolders that are part of a Sentinel-2 product whose root is `folder`."""
    described = any(map(document_kind, folder.glob("*.xml")))
    inner = [path for path in _subfolders(folder) if described or _is_part(path)]
    return [path for each in inner for path in _walk(each, _MAX_DEPTH)]


def root_of(folder: Path) -> Path:
    """Returns the folder that holds the whole product, given one of its folders."""
    folder = folder.absolute()
    while _is_part(folder):
        folder = folder.parent
    return folder


def _is_part(folder: Path) -> bool:
    named = folder.name in ("GRANULE", "IMG_DATA", "QI_DATA") or folder.parent.name == "GRANULE"
    return named or bool(_RESOLUTION_FOLDER.fullmatch(folder.name))


def _subfolders(folder: Path) -> list[Path]:
    inner = (path for path in folder.iterdir() if path.is_dir() and not path.is_symlink())
    return sorted(path for path in inner if not path.name.startswith((".", "__MACOSX")) and os.access(path, os.R_OK))


def _walk(folder: Path, depth: int) -> Iterator[Path]:
    yield from sorted(path for path in folder.iterdir() if path.is_file() and not path.name.startswith("."))
    for inner in _subfolders(folder) if depth else ():
        yield from _walk(inner, depth - 1)


def _head(path: Path) -> str:
    if path.suffix.lower() != ".xml" or not (path.is_file() and os.access(path, os.R_OK)):
        return ""
    with path.open(encoding="utf-8", errors="replace") as file:
        return file.read(_HEAD_BYTES)


def document_kind(path: Path) -> str | None:
    """Returns "User_Product" or "Tile_ID" for Sentinel-2's two metadata files, whatever their names."""
    match = _DOCUMENT.search(_head(path))
    return match[1] if match else None


def group_products(files: Sequence[Path]) -> list[Sentinel2Files]:
    """Returns the products among some files. Metadata with no bands counts as one, so that it can be refused."""
    groups: dict[tuple[Path, str], list[tuple[re.Match[str], Path]]] = {}
    for path in files:
        if match := BAND_NAME.fullmatch(path.name):
            stem = (match["before"] + match["after"].lstrip("-_ .")).strip("-_ .")
            groups.setdefault((root_of(path.parent), stem), []).append((match, path))
    products = [_product(root, stem, named) for (root, stem), named in groups.items() if _is_sentinel_2(named)]
    documents = [path for path in files if document_kind(path)]
    if documents and not products:
        return [Sentinel2Files(documents[0].parent, "", {}, documents[0], unused=tuple(documents[1:]))]
    return products


def _is_sentinel_2(named: Sequence[tuple[re.Match[str], Path]]) -> bool:
    """Returns whether band files are Sentinel-2's. Landsat has no band 8A or 12, and is not sold as JPEG 2000."""
    marked = (
        match["number"].upper() in ("8A", "12") or match["form"].lower() == "jp2" or _MISSION.search(path.name)
        for match, path in named
    )
    return any(marked) and (len(named) > 1 or named[0][0]["form"].lower() == "jp2")


def _product(root: Path, stem: str, named: Sequence[tuple[re.Match[str], Path]]) -> Sentinel2Files:
    ranked = []
    for match, path in named:
        in_folder = _RESOLUTION_FOLDER.fullmatch(path.parent.name)
        metres = match["metres"] or (in_folder[1] if in_folder else None)
        rank = (metres == "60", match["number"] == "8", _PREFERRED_METRES.index(metres), match["form"].lower())
        ranked.append((rank, match["number"].upper(), path))
    choices = {role: sorted(item for item in ranked if item[1] in numbers) for role, numbers in BANDS.items()}
    bands = {role: items[0][2] for role, items in choices.items() if items}
    unused = tuple(path for _, path in named if path not in bands.values())
    documents = _documents(root, stem)
    return Sentinel2Files(root, stem, bands, documents.get("User_Product"), documents.get("Tile_ID"), unused)


def _documents(root: Path, stem: str) -> dict[str, Path]:
    """Returns a product's metadata files by kind: those in its folders, or else those beside it that name it."""
    identity = _identity(stem)
    places = [(root, "*.xml"), (root, "GRANULE/*/*.xml"), (root, "*/*.xml"), (root.parent, "*.xml")]
    if None not in identity:
        places += [(root.parent, "*/MTD_*.xml"), (root.parent, "GRANULE/*/MTD_TL.xml")]
    found: dict[str, Path] = {}
    for path in (path for folder, pattern in places for path in sorted(folder.glob(pattern))):
        if (kind := document_kind(path)) and _describes(_head(path), identity) and not _is_anothers(path, root):
            found.setdefault(kind, path)
        if len(found) == 2:
            break
    return found


def _is_anothers(document: Path, root: Path) -> bool:
    """Returns whether a metadata file lies with other band files, such as another level's of the same tile."""
    its_root = root_of(document.parent)
    if its_root == root:
        return False
    return any(BAND_NAME.fullmatch(path.name) for path in _walk(its_root, 0 if its_root == root.parent else _MAX_DEPTH))


def _identity(text: str) -> tuple[str | None, int | None]:
    """Returns the tile and the day, as YYYYMMDD, that a name gives."""
    tile, day = _TILE.search(text), _DAY.search(text)
    return tile[1] if tile else None, int("".join(day.groups())) if day else None


def _describes(head: str, identity: tuple[str | None, int | None]) -> bool:
    tile, day = identity
    sensed = _SENSED.search(head)
    its_tile, its_day = _identity(head)[0], _identity(sensed[1])[1] if sensed else None
    same_day = day is None or its_day is None or its_day - day in (0, 1)  # a tile may be sensed after midnight
    return same_day and (tile is None or its_tile in (None, tile))
