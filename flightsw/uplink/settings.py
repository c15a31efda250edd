"""The thresholds and tables that operators have changed, for one pass or kept, and the sensor's suspect elements."""

from __future__ import annotations

import threading
from typing import Any, NamedTuple, Union

from flightsw.base.errors import unknown
from flightsw.config.payload import Payload
from flightsw.protocol.reports import Failure, Origin, RefusalError, refuse_unless
from flightsw.suspects import MAX_REMEMBERED, newly_found
from flightsw.telecommands import Command, LoadContacts, LoadHotSpots, Opening, SetThreshold, parameter_id
from flightsw.uplink.store import Store

Change = Union[SetThreshold, LoadContacts, LoadHotSpots]
CONTACTS, HOT_SPOTS, SUSPECTS = "contacts", "hot-spots", "suspect-elements"
_TABLE_FIELDS = {CONTACTS: "contacts", HOT_SPOTS: "hot_spots"}


class Setting(NamedTuple):
    """A table's value is its number of rows, and a model's or a profile's is its name."""

    name: str
    value: float | str | None
    origin: Origin
    range: tuple[float, float] | None = None
    profile_value: float | None = None


def threshold_change(payload: Payload, number: int, value: float) -> SetThreshold:
    """Returns the change that a telecommand asks for, if the profile allows it."""
    name = {parameter_id(name): name for name in payload.thresholds}.get(number, "")
    refuse_unless(name, Failure.UNKNOWN_NAME, "the unit's profile has no such threshold; `get` lists them")
    threshold = payload.thresholds[name]
    if threshold.range is None:
        raise RefusalError(Failure.OUT_OF_RANGE, f"{name} declares no range, so no telecommand can change it")
    low, high = threshold.range
    refuse_unless(threshold.allows(value), Failure.OUT_OF_RANGE, f"{name} must be {low} to {high}, not {value}")
    return SetThreshold(name, value)


def unknown_setting(name: str, known: list[str]) -> RefusalError:
    return RefusalError(Failure.UNKNOWN_NAME, str(unknown("setting", name, known)))


class Settings:
    """The pass in flight takes a change at its next step. If there is none, the next pass takes it before its first."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._lock = threading.Lock()  # the loop takes it, so it is never held while the disk is written
        self._flying = False
        self._waiting: dict[str, Change] = {}  # for one pass; a later change replaces an earlier one of its name
        self._taken: dict[str, Change] = {}  # by the pass in flight
        self._lasting: dict[str, Change] = {}  # kept or reset since the pass in flight began

    def order(self, change: Change, keep: bool) -> None:
        name = _name(change)
        with self._store.lock:
            if keep and isinstance(change, SetThreshold):
                self._store.save(thresholds={**self._store.kept.thresholds, name: change.value})
            elif keep:
                self._store.save(**vars(change))
            with self._lock:
                if keep:
                    self._replace(name, change)
                else:
                    self._waiting[name] = change

    def reset(self, name: str, payload: Payload) -> None:
        """Returns one setting to the profile's, or with no name all. A table in flight stays until its pass ends."""
        with self._store.lock:
            kept = self._store.kept
            known = [*payload.thresholds, *kept.thresholds, *_TABLE_FIELDS, SUSPECTS]
            if name and name not in known:
                raise unknown_setting(name, known)
            names = [name] if name else known
            thresholds = {each: value for each, value in kept.thresholds.items() if each not in names}
            tables = {field: None for table, field in _TABLE_FIELDS.items() if table in names}
            self._store.save(thresholds=thresholds, suspects=() if SUSPECTS in names else kept.suspects, **tables)
            with self._lock:
                for each in names:
                    changed = each in payload.thresholds and (each in kept.thresholds or each in self._taken)
                    self._replace(each, SetThreshold(each, payload.thresholds[each].value) if changed else None)

    def begin_pass(self, payload: Payload) -> Opening:
        """Returns the kept settings with which a pass starts."""
        with self._store.lock, self._lock:
            self._flying, kept, thresholds = True, self._store.kept, self._kept_thresholds(payload)
        notes = [kept.notice] if kept.notice else []
        unfit = ", ".join(name for name in kept.thresholds if name not in thresholds)
        notes += [f"The profile in force does not allow the kept value of {unfit}."] if unfit else []
        tables = kept.contacts, kept.hot_spots
        return Opening("", payload.profile_digest, thresholds, *tables, tuple(notes), suspects=kept.suspects)

    def take(self) -> list[Command]:
        """Returns the changes that the pass in flight has not yet had."""
        with self._lock:
            changes = {**self._lasting, **self._waiting}
            self._taken.update(self._waiting)
            self._lasting, self._waiting = {}, {}
        return list(changes.values())

    def end_pass(self, opening: Opening, summary: dict[str, Any] | None) -> None:
        """Remembers only the elements that the pass itself found, so that a reset in flight holds."""
        if summary and (found := newly_found(summary["suspect_elements"], summary["pass"]["width"], opening.suspects)):
            with self._store.lock:
                self._store.save_best_effort(suspects=(*self._store.kept.suspects, *found)[-MAX_REMEMBERED:])
        with self._lock:
            self._flying, self._taken, self._lasting = False, {}, {}

    def report(self, payload: Payload) -> list[Setting]:
        """Returns each threshold and table as the pass in flight has it, or else as the next one will."""
        with self._lock:
            ordered = {**self._taken, **self._waiting}
        kept, thresholds, found = self._store.kept, self._kept_thresholds(payload), []
        for name, threshold in payload.thresholds.items():
            value = getattr(ordered.get(name), "value", thresholds.get(name, threshold.value))
            origin = _origin(name in ordered, name in thresholds)
            found.append(Setting(name, value, origin, threshold.range, threshold.value))
        own = {CONTACTS: payload.contacts, HOT_SPOTS: payload.hot_spots.table}
        for name, field in _TABLE_FIELDS.items():
            its_kept = getattr(kept, field)
            rows = getattr(ordered.get(name), field, own[name] if its_kept is None else its_kept)
            origin = _origin(name in ordered, its_kept is not None)
            found.append(Setting(name, None if rows is None else len(rows), origin))
        suspects = sum(each.columns for each in kept.suspects)
        return [*found, Setting(SUSPECTS, suspects or None, _origin(False, bool(suspects)))]

    def _kept_thresholds(self, payload: Payload) -> dict[str, float]:
        known, kept = payload.thresholds, self._store.kept.thresholds
        return {name: value for name, value in kept.items() if name in known and known[name].allows(value)}

    def _replace(self, name: str, change: Change | None) -> None:
        """Withdraws any change of that name for one pass, and gives the pass in flight this one."""
        for changes in (self._waiting, self._taken, self._lasting):
            changes.pop(name, None)
        if change and self._flying:
            self._lasting[name] = change


def _name(change: Change) -> str:
    if isinstance(change, SetThreshold):
        return change.threshold
    return CONTACTS if isinstance(change, LoadContacts) else HOT_SPOTS


def _origin(ordered: bool, kept: bool) -> Origin:
    return Origin.COMMAND if ordered else Origin.KEPT if kept else Origin.PROFILE
