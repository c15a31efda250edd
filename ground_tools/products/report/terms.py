"""The words that the report uses for ground and for alerts, with their colours and meanings."""

from __future__ import annotations

from typing import NamedTuple

NOT_ASSESSED = "not assessed"
LATENCY_PARTS = {"unit_delay_s": "on board", "contact_wait_s": "for a contact", "link_s": "on the link"}


class Shade(NamedTuple):
    colour: tuple[int, int, int, int]
    meaning: str


#: The ground that is not known to be clear, from the class that gives way first when the map is shrunk.
SHADES = {
    "no_fire_seen": Shade((150, 165, 185, 45), "examined, but no band could tell whether cloud hid the ground"),
    "fill": Shade((70, 76, 88, 200), "a band had no reading, as beyond the scene's edge"),
    "no_context": Shade((170, 220, 90, 130), "a test lacked a neighbouring pixel or a band"),
    "cloud": Shade((170, 205, 255, 130), "it hid the ground"),
    "not_received": Shade((60, 120, 230, 130), "its map did not come down"),
    "unread": Shade((160, 110, 70, 170), "the run stopped before these lines"),
    "lost": Shade((0, 190, 190, 130), "the sensor's lines were corrupt, missing or overran the buffer"),
    "shed": Shade((255, 190, 40, 110), "the work was dropped to hold a budget"),
    "failed": Shade((255, 90, 200, 190), "the network gave no verdict"),
}
#: What an alert may be marked with.
MARKS = {
    "unconfirmed": "the network gave no verdict, so only the gate saw it",
    "certain": "the network did not confirm it, but its readings leave no doubt",
    "outvoted": "other lines of the flight saw no fire here",
    "saturated": "a band reached its ceiling, so peaks and power are lower bounds",
    "folded": "a band overflowed in the fire, and read as dark or cold",
    "glint": "it may be the sun's reflection",
    "may be fault": "it cannot be told from a fault of the sensor",
    "standing source": "it is near a listed hot spot",
    "delayed by unit": "the unit broke its alert budget",
}
