"""Times the ingest of a full-size product against only reading its bands with rasterio.

python benchmarks/ingest.py [landsat | sentinel2-l2a | sentinel2-l1c] [--lines N] [--repeats 3]

The products are synthetic. Landsat's is seven tiled, deflated GeoTIFFs, as a folder, a tar and a tar.gz, and needs 3 GB
of temporary disk. Sentinel-2's is six lossless JPEG 2000 files, all at 20 m in Level 2A, and three at 10 m in Level 1C.
"""

from __future__ import annotations

import argparse
import resource
import subprocess
import sys
import tarfile
import tempfile
import time
from pathlib import Path

import numpy as np
import rasterio

WIDTH, TILE_WIDTH = 7601, 5490
NAME = "LC08_L1TP_227074_20190825_20200826_02_T1"
BANDS = (2, 3, 4, 5, 6, 7, 10)
READ = """
import sys, rasterio
for path in sys.argv[1:]:
    with rasterio.open(path) as dataset:
        dataset.read(1)
"""


def write_product(folder: Path, lines: int) -> None:
    """Smooth ground with noise, inside a tilted swath, so that it deflates about as a real scene does."""
    rng = np.random.default_rng(0)
    y, x = np.ogrid[:lines, :WIDTH]
    ground = (9000 + 1500 * np.sin(y / 70) * np.cos(x / 90)).astype(np.uint16)
    ground += rng.integers(0, 400, ground.shape, np.uint16)
    inside = np.abs(x - WIDTH / 2 + (y - lines / 2) / 6) < 0.41 * WIDTH
    layout = {"driver": "GTiff", "tiled": True, "compress": "deflate", "predictor": 2, "zlevel": 1, "nodata": 0}
    place = {"crs": "EPSG:32621", "transform": rasterio.Affine(30, 0, 380_000, 0, -30, -2_120_000)}
    folder.mkdir()
    for band in BANDS:
        path = folder / f"{NAME}_B{band}.TIF"
        with rasterio.open(path, "w", width=WIDTH, height=lines, count=1, dtype="uint16", **layout, **place) as file:
            file.write((ground + (15_000 if band == 10 else 100 * band)) * inside, 1)
    keys = {"SPACECRAFT_ID": "LANDSAT_8", "SUN_ELEVATION": 47, "DATE_ACQUIRED": "2019-08-25"}
    keys |= {"SCENE_CENTER_TIME": "13:53:10Z", "RADIANCE_MULT_BAND_10": 3.342e-4, "RADIANCE_ADD_BAND_10": 0.1}
    keys |= {"K1_CONSTANT_BAND_10": 774.8853, "K2_CONSTANT_BAND_10": 1321.0789}
    for band in BANDS[:-1]:
        keys |= {f"REFLECTANCE_MULT_BAND_{band}": 2e-5, f"REFLECTANCE_ADD_BAND_{band}": -0.1}
    text = "".join(f"{key} = {value}\n" for key, value in keys.items())
    (folder / f"{NAME}_MTL.txt").write_text(f"GROUP = L1_METADATA_FILE\n{text}END_GROUP = L1_METADATA_FILE\nEND\n")


def write_sentinel2(folder: Path, lines: int, level_1: bool) -> list[Path]:
    """Returns the band files. Those of one resolution are links to one file, which is slow to encode."""
    folder.mkdir()
    offsets = "".join(f'<BOA_ADD_OFFSET band_id="{band}">-1000</BOA_ADD_OFFSET>' for band in range(13))
    scaling = f"<BOA_QUANTIFICATION_VALUE>10000</BOA_QUANTIFICATION_VALUE>{offsets}"
    (folder / "MTD_MSIL2A.xml").write_text(f"<Level-2A_User_Product>{scaling}</Level-2A_User_Product>")
    written: dict[int, Path] = {}
    for band in ("B02", "B03", "B04", "B8A", "B11", "B12"):
        path, fine = folder / f"T11SKB_20230809T183919_{band}.jp2", 2 if level_1 and band < "B05" else 1
        if fine in written:
            path.hardlink_to(written[fine])
            continue
        y, x = np.ogrid[: fine * lines, : fine * TILE_WIDTH]
        ground = (2500 + 900 * np.sin(y / 70) * np.cos(x / 90)).astype(np.uint16)
        ground += np.random.default_rng(0).integers(0, 200, ground.shape, np.uint16)
        tile = 1024 if fine == 2 else 640
        layout = {"driver": "JP2OpenJPEG", "reversible": True, "quality": 100, "blockxsize": tile, "blockysize": tile}
        place = {"crs": "EPSG:32611", "transform": rasterio.Affine(20 / fine, 0, 300_000, 0, -20 / fine, 4_200_000)}
        with rasterio.open(path, "w", width=x.size, height=y.size, count=1, dtype="uint16", **layout, **place) as file:
            file.write(ground, 1)
        written[fine] = path
    return sorted(folder.glob("*.jp2"))


def seconds(command: list[str], repeats: int) -> np.ndarray:
    """The least CPU and wall time of a whole process, imports included."""

    def clocks() -> np.ndarray:
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return np.array([usage.ru_utime + usage.ru_stime, time.perf_counter()])

    runs = []
    for _ in range(repeats):
        start = clocks()
        subprocess.run([sys.executable, *command], check=True, stdout=subprocess.DEVNULL)
        runs.append(clocks() - start)
    return np.min(runs, 0)


def landsat_forms(folder: Path) -> dict[str, tuple[Path, list[str]]]:
    """Returns each form of the product, with the paths by which rasterio reads its bands."""
    forms = {"folder": (folder, str(folder))}
    for form, settings in (("tar", {"mode": "w"}), ("tar.gz", {"mode": "w:gz", "compresslevel": 1})):
        archive = folder.with_name(f"{NAME}.{form}")
        with tarfile.open(archive, **settings) as tar:
            tar.add(folder, "")
        forms[form] = (archive, f"/vsitar/{archive}")
    return {form: (path, [f"{prefix}/{NAME}_B{band}.TIF" for band in BANDS]) for form, (path, prefix) in forms.items()}


def compare(forms: dict[str, tuple[Path, list[str]]], repeats: int) -> None:
    print("form     read CPU s  ingest CPU s  ratio   read wall s  ingest wall s")
    for form, (path, bands) in forms.items():
        read = seconds(["-c", READ, *bands], repeats)
        ingest = seconds(["-m", "ground_tools", "ingest", str(path), "--out", str(path.with_name("out.pass"))], repeats)
        print(
            f"{form:8} {read[0]:10.2f} {ingest[0]:13.2f} {ingest[0] / read[0]:6.2f} {read[1]:13.2f} {ingest[1]:14.2f}"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("product", nargs="?", default="landsat", choices=("landsat", "sentinel2-l2a", "sentinel2-l1c"))
    parser.add_argument("--lines", type=int, help="default: the whole product")
    parser.add_argument("--repeats", type=int, default=3)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch) / "product"
        if args.product == "landsat":
            write_product(folder, args.lines or 7801)
            compare(landsat_forms(folder), args.repeats)
        else:
            bands = write_sentinel2(folder, args.lines or TILE_WIDTH, args.product == "sentinel2-l1c")
            compare({"folder": (folder, list(map(str, bands)))}, args.repeats)


if __name__ == "__main__":
    main()
