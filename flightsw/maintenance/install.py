"""Puts a checked model bundle, and the engines built from it, where this unit's profiles find them."""

from __future__ import annotations

import contextlib
import functools
import re
from pathlib import Path
from typing import Callable

from backends.runtimes import (
    FASTEST_FIRST,
    RUNTIMES,
    Backend,
    Preparation,
    installed,
    prepare_backend,
    user_models_folder,
)
from flightsw.base.errors import InputError, require, unknown
from flightsw.base.files import replacing, sync_folders, write_durably
from flightsw.base.schema import read_document
from flightsw.bundle import MANIFEST, Bundle, Head
from flightsw.config.loading import backend_name
from flightsw.config.profile import Profile
from flightsw.inference.known_answers import check_known_answers
from flightsw.inference.model import HeadModel
from flightsw.maintenance.engine_budget import check_engine_size

CARD = "MODEL_CARD.md"
VERSIONS = ".versions"
Report = Callable[[str], object]


def _ignore(line: str) -> None:
    """Reports nothing."""


def install(folder: Path | None, profile: Profile | None, backend: str | None, rebuild: bool, report: Report) -> None:
    """Installs the bundle in `folder`. With no folder, prepares the bundle that `profile` names, where it is.

    `backend` is the one that the user asked for, if any. `report` is given each line of progress.
    """
    source = folder or (profile.bundle_folder() if profile else None)
    if source is None:
        raise InputError("give a bundle's folder, or --profile for the bundle that a profile names")
    bundle = Bundle.load(source.parent if source.name == MANIFEST else source)
    backend = _choose_backend(bundle, profile, backend, report)
    if backend not in RUNTIMES:
        raise unknown("backend", backend, RUNTIMES)

    engine_mib = profile.budgets.engine_mib if profile else None
    if folder:
        place = install_bundle(bundle, backend, rebuild, engine_mib, report)
        report(f"Installed {place}. Fly it with --set model={place.name}, or as a profile's `model`.")
    else:
        prepare(bundle, backend, rebuild, engine_mib, report)
    report(f"{bundle.manifest.name} ({bundle.digest[:12]}) passes its known answers on {backend}.")


def _choose_backend(bundle: Bundle, profile: Profile | None, asked: str | None, report: Report) -> str:
    if asked:
        return backend_name(asked)
    if profile is None:
        return fastest_backend(bundle)
    if profile.stand_in and not installed(profile.backend):
        report(
            f"{profile.backend} is not installed, so no engine is built; checking on the stand-in, {profile.stand_in}"
        )
        return profile.stand_in
    return profile.backend


def fastest_backend(bundle: Bundle) -> str:
    for name in FASTEST_FIRST:
        if installed(name) and all(RUNTIMES[name].model_format in head.models for head in bundle.heads):
            return name
    formats = " and ".join(sorted({model_format for head in bundle.heads for model_format in head.models}))
    raise InputError(f"no runtime that is installed here can run {bundle.folder}, which holds {formats or 'no'} models")


def install_bundle(
    bundle: Bundle, backend: str, rebuild: bool = False, engine_mib: float | None = None, report: Report = _ignore
) -> Path:
    """Returns the installed folder. A failure or a power cut leaves the earlier bundle of that name in place.

    The folder is a link to one of the versions that have been installed, and none of those is ever deleted.
    """
    name = bundle.manifest.name
    require(re.fullmatch(r"\w[\w .+-]{0,63}", name), f"a bundle cannot be installed under the name {name[:80]!r}")
    link, version = user_models_folder() / name, Path(VERSIONS, f"{name}-{bundle.digest[:12]}")
    require(link.is_symlink() or not link.exists(), f"{link} was not put there by this command; move it away first")
    prepare(bundle, backend, rebuild, engine_mib, report)

    copy = link.parent / version
    copy.mkdir(parents=True, exist_ok=True)
    for file in bundle.manifest.sha256:
        write_durably(copy / file, (bundle.folder / file).read_bytes())
    for file in (CARD, MANIFEST):
        if (bundle.folder / file).is_file():
            write_durably(copy / file, read_document(bundle.folder / file))
    require(Bundle.load(copy).digest == bundle.digest, f"{bundle.folder} changed while it was being copied")
    sync_folders(copy, copy.parent)
    with replacing(link) as partial:
        partial.unlink(missing_ok=True)
        partial.symlink_to(version)
    sync_folders(link.parent)
    return link


def prepare(
    bundle: Bundle, backend: str, rebuild: bool = False, engine_mib: float | None = None, report: Report = _ignore
) -> None:
    """Makes every head ready to fly on `backend`, and proves it by opening it as flight does.

    A new engine that gives wrong answers, or is larger than `engine_mib`, does not replace the one that is pinned.
    """
    model_format = RUNTIMES[backend].model_format

    def verify(head: Head, opened: Backend) -> None:
        check_known_answers(bundle, head, opened, model_format)
        check_engine_size(head.name, opened.describe(), engine_mib)

    for head in bundle.heads:
        model = bundle.folder / bundle.model(head, model_format).path
        preparation = Preparation(functools.partial(verify, head), rebuild, report)
        for path, content in prepare_backend(backend, model, head.batch, preparation):
            path.parent.mkdir(parents=True, exist_ok=True)
            write_durably(path, content)
            sync_folders(path.parent)
        with contextlib.closing(HeadModel(bundle, head, backend, head.batch).backend) as opened:
            check_engine_size(head.name, opened.describe(), engine_mib)
