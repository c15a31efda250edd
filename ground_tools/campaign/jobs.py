"""The jobs of a campaign: which inputs, under which profiles, and what would make a result stale."""

# ruff: noqa: UP045 (flightsw.schema knows an optional value only as typing.Optional)
from __future__ import annotations

import contextlib
import dataclasses
import glob
import hashlib
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Optional

from flightsw import __version__
from flightsw.base.errors import InputError, require
from flightsw.base.schema import build, check_version
from flightsw.base.yaml_file import read_yaml
from flightsw.bundle import Bundle
from flightsw.config.loading import PATH_KEYS, built_in_profiles, load_profile
from flightsw.config.options import RunOptions
from ground_tools.ingest import IngestOptions, find_products
from ground_tools.ingest.discovery import find_one, subfolders

FORMAT_VERSION = 1
MAX_JOBS = 100_000
RUNS = "runs"


@dataclass(frozen=True)
class CampaignRun:
    name: str  # the input's path, below the folder that all inputs share
    source: Path
    folder: Path
    options: RunOptions
    ingest_options: IngestOptions
    identity: str  # a result is reused only while this stays the same


@dataclass(frozen=True)
class _ListedInput:
    path: str  # beside the list; it may hold wildcards
    bands: tuple[str, ...] = ()
    sun_elevation_deg: Optional[float] = None
    scale: Optional[float] = None
    offset: Optional[float] = None
    reader: Optional[str] = None
    unchecked: bool = False


@dataclass(frozen=True)
class _InputList:
    inputs: tuple[_ListedInput, ...]
    format_version: int = FORMAT_VERSION


def read_input_list(path: Path) -> dict[Path, IngestOptions]:
    """Returns each listed input with its own options. Of two entries for one input, the later wins."""
    data = read_yaml(path)
    check_version(data.get("format_version", FORMAT_VERSION), FORMAT_VERSION, str(path))
    inputs: dict[Path, IngestOptions] = {}
    for entry in build(_InputList, data, str(path)).inputs:
        exact = (path.parent / entry.path).exists()
        matches = [entry.path] if exact else sorted(glob.glob(entry.path, root_dir=path.parent, recursive=True))  # noqa: PTH207
        require(matches, f"{path}: nothing matches {entry.path}")
        options = IngestOptions(**{name: value for name, value in vars(entry).items() if name != "path"})
        inputs |= {path.parent / match: options for match in matches}
    return inputs


def plan_jobs(
    inputs: Mapping[Path, IngestOptions], out: Path, profiles: Sequence[str], options: RunOptions
) -> list[CampaignRun]:
    """Returns a run for each product under each profile, or under its default if none is named. Paths are absolute."""
    require(not (options.trace or options.spool), "a campaign's runs are independent, so they share no trace or spool")
    runs = out.resolve() / RUNS
    products: dict[Path, IngestOptions] = {}
    for path, ingest_options in inputs.items():
        require(path.exists(), f"{path} does not exist")
        found = [*find_products(path.absolute()), *_named_as_passes(path.absolute())]
        found = [product for product in found if not product.resolve().is_relative_to(runs)]
        require(found, f"{path} holds no product")
        products |= dict.fromkeys((Path(os.path.normpath(product)) for product in found), ingest_options)
    require(products, "give at least one INPUT, or --list")
    require(len(products) * max(len(profiles), 1) <= MAX_JOBS, f"a campaign is limited to {MAX_JOBS:,} runs")
    root = os.path.commonpath([product.parent for product in products])
    chosen: Sequence[str | Path | None] = profiles or [options.profile]
    variants = {profile: _portable(dataclasses.replace(options, profile=profile)) for profile in chosen}
    settings = {profile: _settings_identity(variant) for profile, variant in variants.items()}
    jobs = []
    for source, ingest_options in products.items():
        files = _files_identity(source, ingest_options)
        for profile, variant in variants.items():
            folder = runs / _slug(source) / _slug(variant.profile or "default")
            identity = _digest(__version__, files, ingest_options, variant, settings[profile])
            jobs.append(CampaignRun(str(source.relative_to(root)), source, folder, variant, ingest_options, identity))
    return jobs


def _named_as_passes(folder: Path) -> Iterator[Path]:
    """Yields each *.pass below a folder. A pass is found by its content, so an empty or damaged one would be missed."""
    if folder.is_dir():
        yield from sorted(path for path in folder.glob("[!.]*.[pP][aA][sS][sS]") if not path.is_dir())
        for inner in subfolders(folder):
            yield from _named_as_passes(inner)


def _portable(options: RunOptions) -> RunOptions:
    """Returns the options with every path absolute, since a worker has its own working folder."""
    if options.profile and options.profile not in built_in_profiles():
        load_profile(options.profile)
        options = dataclasses.replace(options, profile=Path(options.profile).resolve())
    sets = []
    for setting in options.settings:
        key, _, value = setting.partition("=")
        names_file = key.strip() in PATH_KEYS and Path(value).exists()
        sets.append(f"{key}={Path(value).resolve()}" if names_file else setting)
    return dataclasses.replace(options, sets=tuple(sets), contacts=None, hot_spots=None)


def _settings_identity(options: RunOptions) -> list[object]:
    """Returns what identifies the profile, with its bundle and tables.

    With no profile named, it covers each built-in one that takes the settings.
    """
    parts: list[object] = []
    failures = []
    for name in [options.profile] if options.profile else built_in_profiles():
        try:
            profile = load_profile(name, options.settings, options.backend)
            tables = (profile.costs, profile.link.contacts, profile.alerts.hot_spots)
            parts += [profile, Bundle.load(profile.bundle_folder()).digest, [_stamp(Path(t)) for t in tables if t]]
        except InputError as error:
            failures.append(error)
    if not parts:
        raise failures[0]
    return parts


def _files_identity(source: Path, options: IngestOptions) -> list[object]:
    with contextlib.suppress(InputError, OSError):
        return [_stamp(path) for path in find_one(source, options).files]
    return []  # the worker reports the cause


def _stamp(path: Path) -> tuple[str, int, int]:
    status = path.stat()
    return str(path), status.st_size, status.st_mtime_ns


def _digest(*parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()


def _slug(name: Path | str) -> str:
    """Returns a folder name. Files in different places may share a name, so a path also adds part of its hash."""
    if isinstance(name, str):
        return name
    return f"{re.sub(r'[^A-Za-z0-9_-]+', '-', name.stem).strip('-')[:60]}-{_digest(str(name))[:8]}".lstrip("-")
