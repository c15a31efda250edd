"""Works out which files in a folder make up each Landsat product, however they were renamed."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ground_tools.ingest.readers.landsat.mtl import MTL_NAME

ROLES = {2: "blue", 3: "green", 4: "red", 5: "nir", 6: "swir1", 7: "swir2", 10: "tir"}
BAND_NAME = re.compile(
    r"(?P<before>.*?)(?<![a-z])(?P<kind>(?:sr|st|toa|bt)_)?(?P<word>band|b)[-_ ]?(?P<number>\d\d?)"
    r"(?P<after>(?:[^a-z0-9].*)?)\.tiff?",
    re.IGNORECASE,
)
#: The start of a product or scene identifier: sensor, mission, then level, path, row and date.
IDENTIFIER = re.compile(r"L(?P<sensor>[COTEM])0?(?P<mission>\d)(?:_L[12]\w\w_\d{6}_\d{8}|\d{13})", re.IGNORECASE)
_SATURATION_NAME = re.compile(r"(?P<before>.*?)QA_RADSAT(?P<after>.*)\.tiff?", re.IGNORECASE)
_SEPARATORS = "-_ ."
_MTL_FORMS = ("txt", "xml", "json")


@dataclass(frozen=True)
class LandsatFiles:
    """`kind` is "" for plain names, "l2" for Collection 2's SR_B2, and "espa" for the older sr_band2 and toa_band2."""

    stem: str
    bands: dict[str, Path]  # by band number, as text
    kind: str = ""
    mtl: Path | None = None
    saturation: Path | None = None  # QA_RADSAT

    @property
    def by_role(self) -> dict[str, Path]:
        return {role: self.bands[str(number)] for number, role in ROLES.items() if str(number) in self.bands}

    @property
    def files(self) -> list[Path]:
        return (
            ([self.mtl] if self.mtl else [])
            + list(self.bands.values())
            + ([self.saturation] if self.saturation else [])
        )


def group_products(files: Sequence[Path]) -> list[LandsatFiles]:
    """Returns the products among the files of one folder.

    An MTL with no bands counts as one, so that it can be refused.
    """
    mtls: dict[str, Path] = {}
    named = [(match, path) for path in files if (match := MTL_NAME.fullmatch(path.name))]
    for match, path in sorted(named, key=lambda item: _MTL_FORMS.index(item[0]["form"].lower())):
        mtls.setdefault(match["stem"].strip(_SEPARATORS), path)

    groups: dict[tuple[str, str], dict[str, dict[str, Path]]] = {}
    for path in files:
        if match := BAND_NAME.fullmatch(path.name):
            kind = "" if not match["kind"] else "espa" if len(match["word"]) > 1 else "l2"
            key = (match["before"].strip(_SEPARATORS), match["after"])
            groups.setdefault(key, {}).setdefault(kind, {}).setdefault(match["number"].lower().lstrip("0"), path)

    chosen = {key: max(sorted(kinds.items()), key=lambda item: _optical(item[1])) for key, kinds in groups.items()}
    if any(_optical(bands) > 1 for _, bands in chosen.values()):  # a stray copy of one band is not a product
        chosen = {key: item for key, item in chosen.items() if len(item[1]) > 1}
    flagged = [(match, path) for path in files if (match := _SATURATION_NAME.fullmatch(path.name))]
    flags = {(match["before"].strip(_SEPARATORS), match["after"]): path for match, path in flagged}
    products = []
    for (before, after), (kind, bands) in chosen.items():
        mtl = mtls.get(before) or _only_match(before + after, mtls, alone=len(chosen) == 1)
        if mtl or len(bands) > 1 or IDENTIFIER.match(before):
            products.append(
                LandsatFiles((before + after).strip(_SEPARATORS), bands, kind, mtl, flags.get((before, after)))
            )
    taken = {product.mtl for product in products}
    return products + [LandsatFiles(stem, {}, mtl=path) for stem, path in mtls.items() if path not in taken]


def product_of(path: Path, products: Sequence[LandsatFiles]) -> LandsatFiles | None:
    """Returns the product to which a file belongs: one of its bands, its MTL in any form, or a file named like them."""
    for product in products:
        if path in product.files:
            return product

    stems = [(stem, product) for product in products for stem in _stems(product) if path.name.startswith(stem)]
    if stems:
        return max(stems, key=lambda item: len(item[0]))[1]
    unnamed = BAND_NAME.fullmatch(path.name) or MTL_NAME.fullmatch(path.name)
    return products[0] if unnamed and len(products) == 1 and not IDENTIFIER.match(path.name) else None


def _stems(product: LandsatFiles) -> set[str]:
    matches = (MTL_NAME.fullmatch(file.name) or BAND_NAME.fullmatch(file.name) for file in product.files)
    return {match[1].strip(_SEPARATORS) for match in matches if match} - {""}


def _optical(bands: dict[str, Path]) -> int:
    return sum(str(number) in bands for number in range(2, 8))


def _only_match(stem: str, mtls: dict[str, Path], alone: bool) -> Path | None:
    """Returns the MTL with the same identifier, or else the folder's only one unless it names another scene."""
    own = IDENTIFIER.search(stem)
    for name, path in mtls.items():
        other = IDENTIFIER.search(name)
        if own and other:
            if own[0].upper() == other[0].upper():
                return path
        elif alone and len(mtls) == 1:
            return path
    return None
