"""Each time that a flown pass had a place in its swath, and when an alert from there would have come down."""

from __future__ import annotations

import numpy as np

from ground_tools.mission.links import links
from ground_tools.mission.overpasses import abeam
from ground_tools.mission.scenario import Relay
from ground_tools.mission.sky import TRACK_STEP_S
from ground_tools.mission.spacecraft import Spacecraft

#: `examined` and `delivered` are the shares of the pass's ground that was not shed, and of its alerts that came down.
LOOK = np.dtype(
    [(name, int) for name in ("place", "satellite", "record")]
    + [(name, float) for name in ("time_s", "roll_deg", "stretch", "made_s", "sent_s", "received_s")]
    + [("daylight", bool), ("examined", float), ("delivered", float)]
)
#: A fire packet with two runs of pixels, about.
_ALERT_BYTES = 120
_ROUNDING_DEG = 1e-4


def looks_of(craft: Spacecraft, satellite: int, ups: np.ndarray, relay: Relay | None) -> np.ndarray:
    """Returns a satellite's looks at the places that have those verticals."""
    flown = [(record, record.flown) for record in craft.records if record.flown]
    if not flown or not len(ups):
        return np.zeros(0, LOOK)
    rows = [
        (
            record.index,
            record.opportunity.start_s,
            record.opportunity.roll_deg,
            one.ended_s,
            1 - one.shed_fraction,
            record.fire_pieces / one.fire_pieces if one.fire_pieces else 1,
        )
        for record, one in flown
    ]
    records, starts_s, rolls_deg, ended_s, examined, delivered = np.array(rows).T
    seen = abeam(craft.sky, ups, _steps(starts_s, craft.plan.pass_s, len(craft.sky.track) - 1))
    own = np.searchsorted(starts_s, seen.time_s, "right") - 1
    in_time = (own >= 0) & (seen.time_s <= starts_s[own] + craft.plan.pass_s + 1e-5)
    inside = in_time & (np.abs(seen.roll_deg - rolls_deg[own]) <= craft.plan.view_deg / 2 + _ROUNDING_DEG)
    looks, own = np.zeros(inside.sum(), LOOK), own[inside]
    for name, column in seen._asdict().items():
        looks[name] = column[inside]
    looks["satellite"], looks["record"] = satellite, records[own]
    looks["examined"], looks["delivered"] = examined[own], delivered[own]
    alerts = craft.unit.received.alerts
    looks["made_s"] = _made_s(looks, ended_s[own], alerts, len(craft.records))
    looks["sent_s"], looks["received_s"] = _sent_and_received_s(looks["made_s"], alerts, craft, relay)
    return looks


def _steps(starts_s: np.ndarray, pass_s: float, count: int) -> np.ndarray:
    """Returns the steps of the track that the passes touch."""
    times_s = starts_s[:, None] + np.append(np.arange(0, pass_s, TRACK_STEP_S), pass_s)
    return np.unique(np.minimum(times_s // TRACK_STEP_S, count - 1).astype(int))


def _made_s(looks: np.ndarray, ended_s: np.ndarray, alerts: np.ndarray, records: int) -> np.ndarray:
    """An alert is made as long after its look as the slowest of the pass's own, and at the latest when that ends."""
    delays_s = np.full(records, np.nan)
    np.fmax.at(delays_s, alerts["record"].astype(int), alerts["queue"] + alerts["processing"])
    return np.maximum(np.fmin(looks["time_s"] + delays_s[looks["record"]], ended_s), looks["time_s"])


def _sent_and_received_s(
    made_s: np.ndarray, alerts: np.ndarray, craft: Spacecraft, relay: Relay | None
) -> tuple[np.ndarray, np.ndarray]:
    """An alert waits for those that were made before it, and then for a link with room for it."""
    own_made_s = alerts["acquired"] + alerts["queue"] + alerts["processing"]
    order = np.argsort(own_made_s)
    cleared_s = np.maximum.accumulate(np.append(0, alerts["sent"][order]))
    ready_s = np.maximum(made_s, cleared_s[np.searchsorted(own_made_s[order], made_s, "right")])
    rows = [
        (one.start_s, one.end_s, 8 * _ALERT_BYTES / one.rate_bps, one.delay_s)
        for one in links(craft.held_contacts, relay)
    ]
    long_enough = [row for row in rows if row[0] + row[2] <= row[1]]
    starts_s, ends_s, lengths_s, delays_s = np.array([*long_enough, (np.inf, np.inf, 0, 0)]).T
    link = np.searchsorted(ends_s - lengths_s, ready_s)
    sent_s = np.maximum(ready_s, starts_s[link]) + lengths_s[link]
    return sent_s, sent_s + delays_s[link]
