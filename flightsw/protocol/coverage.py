"""How much of a pass was examined, and how much was cloud, from its map's pixel counts."""

from __future__ import annotations

from typing import Mapping

from flightsw.protocol.packets import EXAMINED


def fractions(pixels: Mapping[str, int | None]) -> tuple[float, float | None]:
    """Returns the share of valid, cloud-free ground that was examined, and the share of cloud.

    `pixels` is keyed by the lower-case names of Ground; any other name counts as not examined. The share of cloud is
    of the ground that was tested for it, and is None if most of the examined ground was not.
    """
    counts = {name: count or 0 for name, count in pixels.items()}
    cloud, untested = counts.get("cloud", 0), counts.get("no_fire_seen", 0)
    examined = sum(counts.get(ground.name.lower(), 0) for ground in EXAMINED)
    cloud_free = sum(counts.values()) - counts.get("fill", 0) - cloud
    tested = cloud + examined - untested
    assessed = tested - counts.get("fire", 0) > untested  # fire shows through cloud, so it says nothing of it
    return examined / max(cloud_free, 1), cloud / tested if assessed else None
