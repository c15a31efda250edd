"""Names the well-known products that are not read, so that a refusal says what the file is and what to give instead."""

from __future__ import annotations

import re
from collections.abc import Iterable
from pathlib import Path

OTHER_PRODUCTS = "For another product that satpy reads, give --reader NAME."
_RADIANCES = "give the Level 1 radiances that it was made from"
_NO_FIRE_BAND = "it has no band at 2.2 or 4 um, where fire shows"
#: The start of a name, what it is, and why it is not read.
_PRODUCTS = (
    (r"V(NP|J\d)14|AF(IMG|MOD)_", "a VIIRS fire product", _RADIANCES),
    (r"M[OYC]D(14|64)", "a MODIS fire product", _RADIANCES),
    (r"V(NP|J\d)0[23]DNB|(SV|G)DN[BO]", "the VIIRS day-night band", _NO_FIRE_BAND),
    (r"V(NP|J\d)(09|[1-9]\d)", "a VIIRS Level 2 or 3 product", _RADIANCES),
    (r"M[OYC]D(0[4-9]|[1-9]\d)", "a MODIS Level 2 or 3 product", _RADIANCES),
    (r".*ABI-L2-", "a GOES ABI Level 2 product", "give the ABI-L1b-Rad files of its scan"),
    (r".*GLM-L2-", "a GOES lightning product", _NO_FIRE_BAND),
    (r"S1[A-D]_(IW|EW|S\d|WV)_", "a Sentinel-1 radar product", _NO_FIRE_BAND),
    (r"S3[A-D]_OL_|Oa\d\d_r", "a Sentinel-3 OLCI product", _NO_FIRE_BAND),
    (r"S3[A-D]_(SL_2|SY_2)_|(FRP|LST)_(in|an)\.nc", "a Sentinel-3 Level 2 product", "give the SL_1_RBT product"),
    (r"S5P_", "a Sentinel-5P product", _NO_FIRE_BAND),
    (r"ECO(STRESS|v\d)", "an ECOSTRESS product", _NO_FIRE_BAND),
    (r"MASTERL2", "a MASTER Level 2 product", "give the MASTERL1B file"),
    (r"AST_", "an ASTER product", "export its bands as one GeoTIFF, and give --bands"),
    (r"PRS_L|ENMAP|EMIT_L", "a hyperspectral product", "export six of its bands as one GeoTIFF, and give --bands"),
)


def describe_unsupported(paths: Iterable[Path]) -> str | None:
    """Returns the refusal of the first file or folder whose name is that of a product that is not read."""
    for path in paths:
        for pattern, title, advice in _PRODUCTS:
            if re.match(pattern, path.name):
                return f"{path} is {title}, which is not supported; {advice}"
    return None
