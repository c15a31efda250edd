"""Which profile, model and tables the next pass flies: activation, `flightsw install`, and rollback."""

from __future__ import annotations

import contextlib
import os
import sys
import threading
from dataclasses import replace
from pathlib import Path
from typing import Iterator, Sequence

from backends.runtimes import user_models_folder
from flightsw.base.errors import BudgetError, InputError
from flightsw.bundle import MANIFEST
from flightsw.config.loading import built_in_profiles, load_profile
from flightsw.config.payload import Payload
from flightsw.config.profile import BUILT_IN, Profile
from flightsw.protocol.reports import Failure, RefusalError, refuse_unless
from flightsw.uplink import versions
from flightsw.uplink.preflight import Report, preflight
from flightsw.uplink.staging import BUNDLE, CALIBRATION, Staging, read_profile
from flightsw.uplink.store import Selection, Store

#: An unproven selection is given up when the unit has restarted this often.
MAX_RESTARTS = 2
#: Beside the original, this many selections can be rolled back through.
MAX_HISTORY = 4
_UNLOADABLE = (InputError, BudgetError, OSError)


class Activation:
    """`payload` is what the next pass flies. `original` is what the unit was started with, which is never changed."""

    def __init__(self, profile: Profile, store: Store, staging: Staging) -> None:
        self._profile, self._store, self._staging = profile, store, staging
        self._changing = threading.Lock()  # held through the checks, which can take minutes
        self.in_flight: Selection | None = None
        started_with = f"{profile.name} {profile.model}"
        if store.kept.started_with != started_with:
            store.set_in_memory(started_with=started_with, history=(Selection(),), restarts=0, links={})
        store.set_in_memory(history=self._pinned_history())
        try:
            self.original = self.payload = self._load(store.kept.history[0])
        except _UNLOADABLE:
            self.original = self.payload = self._load(Selection())
        self._fall_back_to(store.kept.history, "")
        if not self.selection.proven:
            store.save_best_effort(restarts=store.kept.restarts + 1)
            if store.kept.restarts >= MAX_RESTARTS:
                self._give_up(f"the unit restarted {MAX_RESTARTS} times before it had flown a pass")
        store.set_in_memory(links={**self._links(), **store.kept.links})

    @property
    def selection(self) -> Selection:
        return self._store.kept.history[-1]

    def activate(self, name: str, report: Report) -> None:
        """Checks a model, a profile or tables, and makes them the next pass's. A failure changes nothing."""
        with self._exclusively():
            self._adopt(self._select(name), report)

    def roll_back(self) -> None:
        with self._exclusively(), self._store.lock:
            history = self._store.kept.history
            refuse_unless(
                len(history) > 1, Failure.WRONG_STATE, "the unit already flies its original model and profile"
            )
            self._store.save(history=history[:-1], restarts=0, notice="")
            self._fall_back_to(history[:-1], "")

    def follow_install(self) -> None:
        """Adopts a bundle that `flightsw install` has put in place of the original or of the one in force."""
        seen = self._store.kept.links
        moved = {link: target for link, target in self._links().items() if target and seen.get(link, target) != target}
        if not moved or self._changing.locked():
            return
        link, target = next(iter(moved.items()))
        with contextlib.suppress(RefusalError), self._exclusively():
            with self._store.lock:
                self._store.set_in_memory(history=self._pinned_history())
            try:
                self._adopt(replace(self.selection, model=target, origin="installed", proven=False), lambda _: None)
            except _UNLOADABLE as error:
                notice = f"The model installed as {Path(link).name} is not in use: {error}."
                self._store.save_best_effort(links={**seen, link: target}, notice=notice)

    def begin_pass(self) -> Payload:
        with self._store.lock:
            self.in_flight = self.selection
            return self.payload

    def end_pass(self, failure: str | None, networks_ran: bool) -> str:
        """Judges an unproven selection by the pass that it flew. Returns the notice, if it was given up."""
        with self._store.lock:
            flown, self.in_flight, history = self.in_flight, None, self._store.kept.history
            if flown is None or flown.proven:
                return ""
            if failure and flown is self.selection:
                self._give_up(failure)
                return self._store.kept.notice
            if networks_ran and not failure:
                proven = tuple(replace(each, proven=True) if each is flown else each for each in history)
                self._store.save_best_effort(history=proven, restarts=0)
            return ""

    @contextlib.contextmanager
    def _exclusively(self) -> Iterator[None]:
        """Refuses a second change meanwhile. Afterwards it deletes the versions that nothing needs."""
        refuse_unless(self._changing.acquire(blocking=False), Failure.BUSY, "another activation is under way")
        try:
            yield
        finally:
            with self._store.lock:
                needed = [*self._store.kept.history, *filter(None, [self.in_flight])]
            with contextlib.suppress(OSError):
                paths = [path for each in needed for path in (each.profile, each.model, each.calibration)]
                versions.remove_others(self._store.folder, paths)
            self._changing.release()

    def _select(self, name: str) -> Selection:
        profile, tables, staged = self.selection.profile, self.selection.calibration, self._staging.find(name)
        if staged and staged.suffix == CALIBRATION:
            return replace(self.selection, calibration=versions.keep_version(self._store.folder, staged), proven=False)
        if staged and staged.suffix == BUNDLE:
            model = versions.keep_version(self._store.folder, staged)
        elif staged:
            profile, stated = versions.keep_version(self._store.folder, staged), read_profile(staged)
            model, tables = self._model_named(stated.model), self._tables_named(stated.sensor.calibration)
        elif name in built_in_profiles():
            profile, model, tables = name, self._model_named(load_profile(name).model), ""
        else:
            model = self._installed(name)
        return Selection(profile, model, "activated", False, tables)

    def _tables_named(self, path: str | None) -> str:
        """The tables for a new profile: an upload of that name, or else those in force."""
        name = Path(path or "").name
        if name and (staged := self._staging.find(name)):
            return versions.keep_version(self._store.folder, staged)
        known = name in ("", Path(self.selection.calibration).name)
        refuse_unless(known, Failure.UNKNOWN_NAME, f"the profile needs the tables {name[:70]!r}; upload them first")
        return name and self.selection.calibration

    def _model_named(self, name: str) -> str:
        """The model for a new profile: an upload of that name, or else one that the unit has."""
        staged = self._staging.find_model(name)
        if staged:
            return versions.keep_version(self._store.folder, staged)
        if name == self.payload.bundle.manifest.name:
            return self.selection.model or str(self.payload.bundle.folder)
        return self._installed(name)

    def _installed(self, name: str) -> str:
        if name in (path.parent.name for path in user_models_folder().glob(f"*/{MANIFEST}")):
            return str((user_models_folder() / name).resolve())
        if name in (path.parent.name for path in (BUILT_IN / "models").glob(f"*/{MANIFEST}")):
            return name
        if name == self.original.bundle.manifest.name:
            return str(self.original.bundle.folder)
        staged = ", ".join(path.name for path in self._staging.files()) or "nothing"
        raise RefusalError(Failure.UNKNOWN_NAME, f"nothing is named {name[:64]!r}; the staging folder holds {staged}")

    def _adopt(self, selection: Selection, report: Report) -> None:
        try:
            profile = self._profile_of(selection)
            preflight(profile, report)
            payload = Payload.load(profile, simulated=False)
        except (InputError, BudgetError) as error:
            raise RefusalError(Failure.CHECK_FAILED, str(error)) from None
        with self._store.lock:
            first, *later = self._store.kept.history
            if not _same(payload, self.payload):  # a repeated command must not need a second rollback
                later.append(selection)
            if len(later) > MAX_HISTORY:
                later.remove(next((each for each in later[:-1] if not each.proven), later[0]))
            history = (first, *later)
            self._store.save(history=history, restarts=0, notice="", links=self._links(payload))
            self.payload = payload if later and later[-1] is selection else self.payload

    def _give_up(self, reason: str) -> None:
        """Returns to the last selection that has been proven."""
        history = self._store.kept.history[:-1]
        while not history[-1].proven:
            history = history[:-1]
        self._fall_back_to(history, f"Model {_described(self.payload)} was rolled back, because {reason}")

    def _fall_back_to(self, history: Sequence[Selection], why: str) -> None:
        """Puts in force the last of those that loads. If anything went wrong, the notice says so."""
        while True:
            try:
                self.payload = self._load(history[-1]) if history[1:] else self.original
                break
            except _UNLOADABLE as error:
                why, history = why or f"A model or profile was rolled back, because {error}", history[:-1]
        if why:
            notice = f"{why}. The unit now flies {_described(self.payload)}."
            self._store.save_best_effort(history=tuple(history), restarts=0, notice=notice)
            print(f"flightsw: {notice}", file=sys.stderr)

    def _load(self, selection: Selection) -> Payload:
        return Payload.load(self._profile_of(selection), simulated=False)

    def _profile_of(self, selection: Selection) -> Profile:
        """The model is named by its real folder, so that an install cannot change it under a pass."""
        profile, state = self._profile, self._store.folder
        if selection.profile:
            uploaded = os.sep in selection.profile
            profile = load_profile((state / selection.profile).absolute() if uploaded else selection.profile)
        if selection.calibration:
            sensor = replace(profile.sensor, calibration=str((state / selection.calibration).absolute()))
            profile = replace(profile, sensor=sensor)
        if selection.model:
            folder = state / selection.model if os.sep in selection.model else BUILT_IN / "models" / selection.model
        else:
            folder = profile.bundle_folder()
        return replace(profile, model=str(folder.resolve()))

    def _pinned_history(self) -> tuple[Selection, ...]:
        """The history, with the original named by the folder that it had, if an install has since moved its link."""
        (original, *later), link = self._store.kept.history, _link(self._profile.model)
        seen = self._store.kept.links.get(link)
        if not original.model and seen not in (None, _target(link)):
            original = replace(original, model=seen or Path(link).name)
        return (original, *later)

    def _links(self, payload: Payload | None = None) -> dict[str, str]:
        """Where the installed bundles of the original's name, and of the name in force, now lie."""
        links = (_link(self._profile.model), _link((payload or self.payload).bundle.manifest.name))
        return {link: _target(link) for link in links}


def _link(model: str) -> str:
    return model if os.sep in model else str(user_models_folder() / model)


def _target(link: str) -> str:
    return os.path.realpath(link) if Path(link).is_symlink() else ""


def _same(one: Payload, other: Payload) -> bool:
    return (one.profile_digest, one.bundle.digest) == (other.profile_digest, other.bundle.digest)


def _described(payload: Payload) -> str:
    tables = f" and tables {payload.calibration.name}" if payload.calibration else ""
    return f"{payload.bundle.manifest.name} ({payload.bundle.digest[:12]}) with profile {payload.profile.name}{tables}"
