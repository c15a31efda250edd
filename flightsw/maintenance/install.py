"""Puts a checked model bundle, and the engines built from it, where this unit's profiles find them."""

from __future__ import annotations

import contextlib
import os
import re
from pathlib import Path

from backends import BackendError
from backends.runtimes import RUNTIMES, installed, open_backend, user_models_folder
from flightsw.base.errors import InputError, require
from flightsw.base.files import replacing, write_durably
from flightsw.base.schema import read_document
from flightsw.bundle import MANIFEST, Bundle, Head
from flightsw.inference.known_answers import check_known_answers
from flightsw.inference.model import HeadModel

CARD = "MODEL_CARD.md"
VERSIONS = ".versions"
FASTEST_FIRST = ("tensorrt", "tflite", "onnx_runtime")


def fastest_backend(bundle: Bundle) -> str:
    for name in FASTEST_FIRST:
        if installed(name) and all(RUNTIMES[name].model_format in head.models for head in bundle.heads):
            return name
    formats = " and ".join(sorted({model_format for head in bundle.heads for model_format in head.models}))
    raise InputError(f"no runtime that is installed here can run {bundle.folder}, which holds {formats or 'no'} models")


def install_bundle(bundle: Bundle, backend: str, rebuild: bool = False) -> Path:
    """Returns the installed folder. A failure or a power cut leaves the earlier bundle of that name in place.

    The folder is a link to one of the versions that have been installed, and none of those is ever deleted.
    """
    name = bundle.manifest.name
    require(re.fullmatch(r"\w[\w .+-]{0,63}", name), f"a bundle cannot be installed under the name {name[:80]!r}")
    link, version = user_models_folder() / name, Path(VERSIONS, f"{name}-{bundle.digest[:12]}")
    require(link.is_symlink() or not link.exists(), f"{link} was not put there by this command; move it away first")
    prepare(bundle, backend, rebuild)

    copy = link.parent / version
    copy.mkdir(parents=True, exist_ok=True)
    for file in bundle.manifest.sha256:
        write_durably(copy / file, (bundle.folder / file).read_bytes())
    for file in (CARD, MANIFEST):
        if (bundle.folder / file).is_file():
            write_durably(copy / file, read_document(bundle.folder / file))
    require(Bundle.load(copy).digest == bundle.digest, f"{bundle.folder} changed while it was being copied")
    _sync(copy, copy.parent)
    with replacing(link) as partial:
        partial.unlink(missing_ok=True)
        partial.symlink_to(version)
    _sync(link.parent)
    return link


def prepare(bundle: Bundle, backend: str, rebuild: bool = False) -> None:
    """Makes every head ready to fly on `backend`, and proves it by opening it as flight does."""
    for head in bundle.heads:
        if backend == "tensorrt" and (rebuild or not _has_engine(bundle, head)):
            _pin_engine(bundle, head)
        HeadModel(bundle, head, backend, head.batch).backend.close()


def _has_engine(bundle: Bundle, head: Head) -> bool:
    try:
        open_backend("tensorrt", bundle.folder / bundle.model(head, "onnx").path, head.batch).close()
    except BackendError:
        return False
    return True


def _pin_engine(bundle: Bundle, head: Head) -> None:
    """An engine that fails its known answers is never stored."""
    from backends.runtimes.tensorrt import build as tensorrt_build
    from backends.runtimes.tensorrt import model as tensorrt

    model = bundle.folder / bundle.model(head, "onnx").path
    engine = tensorrt_build.build(model, head.batch)
    with contextlib.closing(tensorrt.Model(model, head.batch, engine)) as trial:
        check_known_answers(bundle, head, trial, "onnx")
    for path, content in engine.files(model).items():
        path.parent.mkdir(parents=True, exist_ok=True)
        write_durably(path, content)
        _sync(path.parent)


def _sync(*folders: Path) -> None:
    for folder in folders:
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
