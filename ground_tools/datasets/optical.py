"""Every real optical scene, with its labels and its split.

Scenes of one place form a group, and a group lies wholly in one split. Split 1 is the test set, which no recipe reads.
"""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any, Literal

import numpy as np
import rasterio
from rasterio.enums import Resampling
from rasterio.transform import from_bounds
from rasterio.warp import reproject

from flightsw.bands import OPTICAL_ROLES
from flightsw.base.errors import require, unknown
from ground_tools.datasets import data_folder
from ground_tools.datasets.held_out import TEST_SET
from ground_tools.datasets.landscapes import landscape_of
from ground_tools.science import optical_rules
from ground_tools.science.scene import Scene

FOLDS = 3
TEST_FOLD = 1
PIXEL_M = 30.0
DNBR_BURNT = 0.27
DNBR_UNBURNT = 0.10
NBR_GREEN, NBR_SAVANNA_SCAR = 0.27, 0.05
_METRES_PER_DEGREE = 111_320

#: `fire` has real fire or lava, `scar` an agency's perimeter; `fire-free` and `town` (towns and industry) have neither.
Kind = Literal["fire", "scar", "fire-free", "town"]


@dataclass(frozen=True)
class Source:
    name: str
    group: str
    fold: int
    kind: Kind
    read: Callable[[], Scene]
    scar: Callable[[Scene], tuple[np.ndarray, np.ndarray]] | None = None  # the scar, and where it is unknown
    hot_spots: tuple[tuple[int, int], ...] = ()  # rows and columns that may truly be hot
    unknown_marks: str = ""  # a raster of more such pixels

    def __post_init__(self) -> None:
        assert (self.fold == TEST_FOLD) == (self.name in TEST_SET), f"the split of {self.name} contradicts TEST_SET"


@dataclass(frozen=True, eq=False)
class Sample:
    """A labelled scene. Neither training nor scoring may count the pixels of `ignore_fire` and `ignore_scar`."""

    name: str
    group: str
    fold: int
    kind: Kind
    scene: Scene
    scar: np.ndarray
    ignore_scar: np.ndarray
    ignore_fire: np.ndarray
    fire_mask: np.ndarray | None = None  # a user's own label
    fingerprint: str = ""  # of a user's own scene

    @property
    def landscape(self) -> str:
        return "" if self.fingerprint else landscape_of(self.name)

    @cached_property
    def fire(self) -> np.ndarray:
        """The user's label if there is one. Otherwise the rules' vote on a fire scene, and nothing on any other."""
        if self.fire_mask is not None:
            return self.fire_mask
        return optical_rules.vote(self.scene.values) if self.kind == "fire" else np.zeros(self.scene.shape, bool)


def samples(kinds: Iterable[Kind] | None = None, folds: Iterable[int] = range(FOLDS)) -> list[Sample]:
    kinds, folds = kinds and set(kinds), set(folds)
    return [load(s.name) for s in SOURCES.values() if s.fold in folds and (not kinds or s.kind in kinds)]


def training_folds(held_out: int | None) -> list[int]:
    """Returns the splits that a recipe may read: never the test set, nor the one that the user holds out."""
    require(held_out is None or held_out < FOLDS, f"the optical splits are 0 to {FOLDS - 1}")
    return [fold for fold in range(FOLDS) if fold not in (TEST_FOLD, held_out)]


@cache
def load(name: str) -> Sample:
    """Returns the named sample. Its arrays are shared, so copy any that you change."""
    if name not in SOURCES:
        raise unknown("scene", name, SOURCES)
    source = SOURCES[name]
    scene = dataclasses.replace(source.read(), name=name)
    nowhere = np.zeros(scene.shape, bool)
    scar, ignore_scar = source.scar(scene) if source.scar else (nowhere, nowhere)
    hot = _onto(scene, source.unknown_marks) if source.unknown_marks else nowhere.copy()
    for spot in source.hot_spots:
        hot[spot] = True
    return Sample(name, source.group, source.fold, source.kind, scene, scar, ignore_scar, optical_rules.grow(hot, 2))


def _find(pattern: str) -> Path:
    paths = sorted(data_folder().glob(pattern))
    require(paths, f"{data_folder()} has no {pattern}; docs/evaluation.md lists where each file comes from")
    return paths[0]


def _product(pattern: str, bands: str = "", sun_elevation_deg: float | None = None) -> Scene:
    from ground_tools.ingest import IngestOptions, load_scene

    options = IngestOptions(bands=tuple(bands.split(",")) if bands else (), sun_elevation_deg=sun_elevation_deg)
    return load_scene(_find(pattern), options)


def _rasters(
    pattern: str,
    bands: tuple[str, ...] | tuple[int, ...],
    per_unit: float = 1e4,
    offset: float = 0,
    roles: tuple[str, ...] = OPTICAL_ROLES,
    pixel_m: float | None = PIXEL_M,
    fill: int | None = None,
) -> Scene:
    """Returns reflectance averaged to square pixels.

    `bands` are numbers in one file, or names that complete `pattern`. `fill` is a count that means no data.
    """
    values: dict[str, np.ndarray] = {}
    for role, band in zip(roles, bands, strict=True):
        with rasterio.open(_find(pattern.format(band))) as file:
            degrees = file.crs.is_geographic
            height_m = file.res[1] * (_METRES_PER_DEGREE if degrees else 1)
            width_m = file.res[0] * (_METRES_PER_DEGREE * math.cos(math.radians(file.bounds.top)) if degrees else 1)
            if not values:  # every band goes onto the first one's grid
                shape = file.shape
                if pixel_m:
                    shape = round(file.height * height_m / pixel_m), round(file.width * width_m / pixel_m)
                transform = from_bounds(*file.bounds, shape[1], shape[0])
            counts = file.read(band if isinstance(band, int) else 1, masked=True).astype(np.float32).filled(np.nan)
            if isinstance(band, str) and file.count == 2:
                counts[file.read(2) == 0] = np.nan
            counts[counts == fill] = np.nan
            grids = {"src_transform": file.transform, "src_crs": file.crs, "dst_crs": file.crs, "src_nodata": np.nan}
            plane = np.empty(shape, np.float32)
            reproject(counts, plane, dst_transform=transform, resampling=Resampling.average, **grids)
            values[role] = (plane - offset) / per_unit
            header = {"pixel_size_m": pixel_m or height_m, "crs": file.crs.to_string(), "transform": transform[:6]}
    return Scene(pattern, values, header=header)


def _onto(scene: Scene, pattern: str) -> np.ndarray:
    """Returns the scene's pixels of which a mask covers at least half."""
    share = np.zeros(scene.shape, np.float32)
    with rasterio.open(_find(pattern)) as file:
        grid = {"dst_transform": rasterio.Affine(*scene.header["transform"]), "dst_crs": scene.header["crs"]}
        reproject(rasterio.band(file, 1), share, resampling=Resampling.average, **grid)
    return share >= 0.5


def calfire_chip(fire: str, when: Literal["pre", "post"] = "post", pixel_m: float | None = PIXEL_M) -> Scene:
    """Returns one CAL FIRE chip. With no `pixel_m`, it stays on its own grid of about 20 m."""
    roles = ("blue", "green", "red", "nir", "swir2")
    return _rasters(f"optical/calfire/{when}/{fire}.tif", (1, 2, 3, 4, 5), roles=roles, pixel_m=pixel_m)


def calfire_perimeter(fire: str, scene: Scene) -> tuple[np.ndarray, np.ndarray]:
    return _onto(scene, f"optical/calfire/mask/{fire}.tif"), np.zeros(scene.shape, bool)


def _corumba_scar(scene: Scene) -> tuple[np.ndarray, np.ndarray]:
    """Returns the scar's label, from the fall in the burn ratio over 16 days. It is an algorithm's label."""
    before = load("corumba-before")
    fall = optical_rules.nbr(before.scene.values) - optical_rules.nbr(scene.values)
    burnt, unburnt = fall > DNBR_BURNT, (fall < DNBR_UNBURNT) & ~before.ignore_scar & ~before.scar
    return burnt, ~burnt & ~unburnt


def _savanna_scars(scene: Scene) -> tuple[np.ndarray, np.ndarray]:
    """Labels the plainest scars by their burn ratio, and green ground as unburnt. Nobody has mapped the rest."""
    ratio = optical_rules.nbr(scene.values)
    burnt = (ratio < NBR_SAVANNA_SCAR) & (scene.values["swir2"] > 0.08)
    return burnt, ~burnt & optical_rules.grow(ratio < NBR_GREEN)


def _myanmar_scar(scene: Scene) -> tuple[np.ndarray, np.ndarray]:
    """Labels dark clearings with a low burn ratio as scar, and forest as unburnt. Paler clearings are unknown."""
    ratio = optical_rules.nbr(scene.values)
    burnt = (ratio < -0.05) & (scene.values["nir"] < 0.15)
    return burnt, ~burnt & (ratio < NBR_GREEN)


def _cold_lava(scene: Scene) -> tuple[np.ndarray, np.ndarray]:
    """Labels old lava as no scar. The ground beside the new flow may have burnt, so it is unknown."""
    return np.zeros(scene.shape, bool), optical_rules.grow(optical_rules.agreement(scene.values) > 0, 10)


def _unmapped_scar(scene: Scene) -> tuple[np.ndarray, np.ndarray]:
    return np.zeros(scene.shape, bool), np.ones(scene.shape, bool)


#: Neighbouring fires share a group. Groups take the splits in turn.
CALFIRE_GROUPS = (
    ("10TH_20240624",),
    ("4-3_PUMA_20210624",),
    ("4-8_20200817", "68_20210818"),
    ("5-4_POTTERS__20200817",),
    ("5_INCIDENT_20240715", "FIVE_5_20240614", "AVE_80_20240427"),
    ("66_20230515",),
    ("AMORUSO_20240625", "ATHENS_20240726"),
    ("BELLA_20240805", "DOVE_20241019"),
    ("BORDER_53_20240601", "BORDER_58_20240622", "BORDER_59_20240626", "BORDER_66_20240730"),
    ("BLUE_20240810", "BRECKENRIDGE__20240709"),
    ("CLEAR_20240626",),
    ("DEWEY_20240715",),
    ("LIDIA_20250108",),
    ("POLE_20240730",),
    ("POST_20240904", "ROCK_20230809"),
)
_CALFIRE_BEFORE = ("4-3_PUMA", "4-8_", "5-4_POTTERS", "66_", "68_", "LIDIA")
_SENTINEL = ("B02", "B03", "B04", "B08", "B11", "B12")
_SENTINEL_20_M = ("B02", "B03", "B04", "B8A", "B11", "B12")
_PEREIRA_BANDS = "-,blue,green,red,nir,swir1,swir2,-,tir,-"


def _calfire() -> Iterable[Source]:
    for number, fires in enumerate(CALFIRE_GROUPS):
        place = f"calfire-{fires[0]}", number % FOLDS
        for fire in fires:
            yield Source(
                f"calfire-{fire}", *place, "scar", partial(calfire_chip, fire), partial(calfire_perimeter, fire)
            )
            if fire.startswith(_CALFIRE_BEFORE):
                yield Source(f"calfire-{fire}-before", *place, "fire-free", partial(calfire_chip, fire, "pre"))


def _pereira(patch: str, kind: Kind, group: str = "pereira-152031", fold: int = 2) -> Source:
    read = partial(_product, f"landsat/pereira/image_patches/*_{patch}.tif", _PEREIRA_BANDS, 54.0)
    marks = "" if patch in ("p00312", "p00794", "p00910") else f"landsat/pereira/mask_patches/*_{patch}.tif"
    scar = _unmapped_scar if kind == "fire" else None
    return Source(f"pereira-{patch}", group, fold, kind, read, scar, unknown_marks=marks)


def _place(name: str, fold: int, kind: Kind, read: Callable[[], Scene], group: str = "", **labels: Any) -> Source:
    return Source(name, group or name, fold, kind, read, **labels)


def _sources() -> Iterable[Source]:
    yield _place("corumba", 0, "fire", partial(_product, "landsat/corumba/*_20190825_*.gz"), scar=_corumba_scar)
    before = partial(_product, "landsat/corumba/*_20190809_*.gz")
    yield _place("corumba-before", 0, "fire-free", before, "corumba", scar=_savanna_scars)
    yield _place(
        "kakadu", 1, "fire", partial(_rasters, "landsat/kakadu/band{}.tif", (*"234567",), 1), scar=_savanna_scars
    )
    for level in ("L1", "L2"):
        read = partial(_product, f"landsat/momotombo/*_{level}*.gz")
        yield _place(f"momotombo-{level}", 2, "fire", read, "momotombo", scar=_cold_lava)
    yield _pereira("p00312", "fire")
    yield _pereira("p00570", "fire-free", "pereira-152029", 1)
    yield _pereira("p00794", "town")
    for patch in ("p00345", "p00444", "p00571", "p00767", "p00910"):
        yield _pereira(patch, "fire-free")
    yield _place("montana", 0, "fire-free", partial(_product, "landsat/montana"))
    yield _place("alabama", 1, "fire-free", partial(_product, "landsat/alabama"))
    yield _place("mendoza", 2, "fire-free", partial(_product, "landsat/mendoza"))
    yield _place("liverpool", 1, "town", partial(_product, "landsat/liverpool/*.gz"))
    yield _place("elkton", 0, "town", partial(_product, "landsat/elkton", sun_elevation_deg=60.0))
    yield from _calfire()

    for number, (tile, offset) in enumerate({"282D": 1000, "38D": 0, "433D": 1000, "609U": 1000, "637U": 0}.items()):
        read = partial(_rasters, f"optical/terramind/S2L1C/{tile}_*.tif", (2, 3, 4, 8, 12, 13), offset=offset)
        yield _place(f"terramind-{tile}", number % FOLDS, "fire-free", read)
    yield _place("thailand", 2, "fire-free", partial(_rasters, "optical/thailand/{}.tif", _SENTINEL))
    for day in ("20200604", "20200823"):
        read = partial(_rasters, f"optical/punjab/{day}/B{{}}.tif", (*"2348", "11", "12"))
        yield _place(f"punjab-{day}", 0, "fire-free", read, "punjab")
    for patch, fold in {"75_43": 0, "89_18": 0, "36_85": 1, "4_55": 1, "56_35": 2}.items():
        read = partial(_rasters, f"optical/bigearthnet/*_{patch}_{{}}.tif", _SENTINEL)
        yield _place(f"bigearthnet-{patch}", fold, "fire-free", read, f"bigearthnet-{fold}")
    for name, fold in (("aquileia", 0), ("sundarbans", 1), ("pilbara", 2)):
        yield _place(name, fold, "fire-free", partial(_rasters, f"optical/{name}/**/*_{{}}_*.tiff", _SENTINEL, 65535))
    six = (1, 2, 3, 4, 5, 6)
    yield _place("amazon-mine", 0, "fire-free", partial(_rasters, "optical/amazon/*_003069_*.tif", six))
    yield _place(
        "amazon-city", 2, "town", partial(_rasters, "optical/amazon/*_232066_*.tif", six), hot_spots=((53, 216),)
    )
    yield _place(
        "texas", 1, "town", partial(_rasters, "optical/texas/*.tif", (2, 3, 4, 5, 6, 7)), hot_spots=((72, 94),)
    )
    for fold, chip in enumerate(("AnnualCrop", "Pasture", "SeaLake")):
        read = partial(_rasters, f"optical/eurosat/{chip}_*.tif", (2, 3, 4, 8, 11, 12))
        yield _place(f"eurosat-{chip}", fold, "fire-free", read)
    yield _place("manaus", 0, "town", partial(_product, "landsat/manaus/*.gz"))
    november = partial(_product, "landsat/momotombo-november")
    yield _place("momotombo-november", 2, "fire", november, "momotombo", scar=_cold_lava)
    for chip, fold in (("104", 1), ("109", 2)):
        for date in range(3):
            read = partial(_rasters, f"optical/hls-crops/chip_{chip}_*.tif", tuple(6 * date + band for band in six))
            yield _place(f"hls-{chip}-{date + 1}", fold, "fire-free", read, f"hls-{chip}")
    yield from _sentinel()


def _sentinel() -> Iterable[Source]:
    """Yields the Sentinel-2 scenes that are read at the 20 m of their SWIR bands, or coarser, as they would fly."""
    rasters = partial(_rasters, pixel_m=20.0)
    yield _place("spain-flood", 0, "fire-free", partial(rasters, "optical/spain-flood/*.tif", (2, 3, 4, 9, 12, 13)))
    for patch, fold in {0: 1, 1: 0, 10: 2, 100: 0, 1000: 1, 10000: 2, 100000: 0}.items():
        offset = 0 if patch == 10 else 1000
        read = partial(rasters, f"optical/hydro/patch_{patch}.tif", (2, 3, 4, 9, 11, 12), offset=offset, fill=0)
        yield _place(f"hydro-{patch}", fold, "fire-free", read)
    ireland = partial(_rasters, "sentinel2/*T29UNU*/**/*_{}_60m.jp2", _SENTINEL_20_M, offset=1000, pixel_m=None, fill=0)
    yield _place("ireland", 2, "fire-free", ireland)
    yield _place("brandenburg", 0, "fire-free", partial(rasters, "sentinel2/brandenburg/*_{}.jp2", _SENTINEL_20_M))
    yield _place("congo", 1, "fire-free", partial(rasters, "sentinel2/congo/{}.tif", _SENTINEL_20_M, offset=1000))
    roles, names = ("blue", "green", "red", "nir", "swir2"), ("B02", "B03", "B04", "B8A", "B12")
    myanmar = partial(rasters, "sentinel2/myanmar/*_{}.jp2", names, offset=1000, roles=roles)
    yield _place("myanmar", 2, "fire", myanmar, scar=_myanmar_scar)
    for day in ("20200802", "20210708"):
        read = partial(rasters, f"sentinel2/red-clover/crop{day}/{{}}.tif", _SENTINEL_20_M)
        yield _place(f"red-clover-{day}", 1, "fire-free", read, "red-clover")


SOURCES = {source.name: source for source in _sources()}


def swir_only_fires() -> Scene:
    """Returns real fires under haze in British Columbia. With only the SWIR bands, they serve as cut-outs alone."""
    pattern, roles = "optical/british-columbia/G90292_*.tif", ("swir1", "swir2")
    return _rasters(pattern, (2, 3), offset=1000, roles=roles, pixel_m=None)
