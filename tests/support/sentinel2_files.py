"""Writes small Sentinel-2 products."""

import numpy as np
import rasterio

from tests.support.input_files import landscape

NAME = "S2B_MSIL1C_20230809T183919_N0509_R070_T11SKB_20230809T222105"
STEM = "T11SKB_20230809T183919"
#: The role and the resolution in metres of each band of a Level-1C product.
BANDS = {"B02": (0, 10), "B03": (1, 10), "B04": (2, 10), "B08": (3, 10), "B8A": (3, 20), "B11": (4, 20), "B12": (5, 20)}
WEST, NORTH = 300_000, 4_200_000


def write_band(path, counts, metres, west=WEST, **settings):
    path.parent.mkdir(parents=True, exist_ok=True)
    jpeg_2000 = {"driver": "JP2OpenJPEG", "reversible": True, "quality": 100, "blockxsize": 64, "blockysize": 64}
    settings = (jpeg_2000 if path.suffix == ".jp2" else {"driver": "GTiff"}) | settings
    place = {"crs": "EPSG:32611", "transform": rasterio.Affine(metres, 0, west, 0, -metres, NORTH)}
    height, width = counts.shape
    with rasterio.open(path, "w", width=width, height=height, count=1, dtype=counts.dtype, **place, **settings) as file:
        file.write(counts, 1)


def write_bands(folder, reflectance=None, pattern=STEM + "_{band}.jp2", added=1000, dtype="uint16"):
    """`reflectance` is six bands at 20 m, with NaN for no data. `pattern` may hold {band} and {metres}."""
    reflectance = landscape() if reflectance is None else reflectance
    for band, (index, metres) in BANDS.items():
        counts = np.nan_to_num(np.minimum(np.rint(reflectance[index] * 1e4 + added), 65535)).astype(dtype)
        fine = counts.repeat(20 // metres, 0).repeat(20 // metres, 1)
        write_band(folder / pattern.format(band=band, metres=metres), fine, metres)
    return folder


def product_xml(added=1000, level="1C"):
    prefix, per_unit = ("RADIO", "QUANTIFICATION_VALUE") if level == "1C" else ("BOA", "BOA_QUANTIFICATION_VALUE")
    offsets = "".join(f'<{prefix}_ADD_OFFSET band_id="{n}">{-added}</{prefix}_ADD_OFFSET>' for n in range(13) if added)
    return (
        f'<n1:Level-{level}_User_Product xmlns:n1="urn:sentinel-2"><n1:General_Info>'
        f"<PRODUCT_START_TIME>2023-08-09T18:39:19.024Z</PRODUCT_START_TIME><PRODUCT_URI>{NAME}.SAFE</PRODUCT_URI>"
        f"<SPACECRAFT_NAME>Sentinel-2B</SPACECRAFT_NAME><{per_unit}>10000</{per_unit}>{offsets}"
        f"</n1:General_Info></n1:Level-{level}_User_Product>"
    )


def tile_xml():
    """The sun is 28 degrees from overhead in the south-east. One detector looks from 8 degrees in the north-west."""

    def grids(zenith, azimuth):
        return "".join(
            f"<{name}><COL_STEP>5000</COL_STEP><Values_List>{f'<VALUES>{row}</VALUES>' * 3}</Values_List></{name}>"
            for name, row in (("Zenith", zenith), ("Azimuth", azimuth))
        )

    return (
        '<n1:Level-1C_Tile_ID xmlns:n1="urn:sentinel-2"><TILE_ID>S2B_OPER_MSI_L1C_TL_A033557_T11SKB_N05.09</TILE_ID>'
        "<SENSING_TIME>2023-08-09T18:53:02.5Z</SENSING_TIME><HORIZONTAL_CS_CODE>EPSG:32611</HORIZONTAL_CS_CODE>"
        f"<ULX>{WEST}</ULX><ULY>{NORTH}</ULY><Sun_Angles_Grid>{grids('28 28 28', '135 135 135')}</Sun_Angles_Grid>"
        f'<Viewing_Incidence_Angles_Grids bandId="12" detectorId="4">{grids("NaN 8 8", "NaN 315 315")}'
        "</Viewing_Incidence_Angles_Grids></n1:Level-1C_Tile_ID>"
    )


def write_safe(parent, reflectance=None, added=1000):
    root = parent / f"{NAME}.SAFE"
    granule = root / "GRANULE/L1C_T11SKB_A033557_20230809T185302"
    write_bands(granule / "IMG_DATA", reflectance, added=added)
    (root / "MTD_MSIL1C.xml").write_text(product_xml(added))
    (granule / "MTD_TL.xml").write_text(tile_xml())
    for reports in (granule / "QI_DATA", root / "DATASTRIP/DS_2BPS/QI_DATA"):
        reports.mkdir(parents=True)
        (reports / "GENERAL_QUALITY.xml").write_text("<report/>")
    (granule / "QI_DATA/MSK_DETFOO_B12.jp2").touch()
    return root
