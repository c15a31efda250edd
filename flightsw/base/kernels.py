"""Loads the compiled kernels, and refuses one that is not compiled or is older than its source.

A kernel is a module named `*_kernel.py`, in Cython's pure-Python mode, which setup.py compiles. With the variable
FLIGHTSW_CHECK_BOUNDS=1, each kernel's twin with bounds checks is loaded in its place.
"""

from __future__ import annotations

import importlib.util
import os
import zlib
from importlib.machinery import EXTENSION_SUFFIXES, ExtensionFileLoader, ModuleSpec
from pathlib import Path
from types import ModuleType
from typing import Sequence

_PACKAGE = Path(__file__).parent.parent
_TWIN = "_checked"
_REMEDY = "Install flightsw again, which needs a C compiler. In a checkout, run: pip install --editable ."


class KernelError(ImportError):
    """A kernel's compiled form is missing or stale."""


class KernelFinder:
    """Stands first in sys.meta_path, since Python would otherwise interpret the source in silence."""

    @staticmethod
    def find_spec(name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if not (name.startswith("flightsw.") and name.endswith(("_kernel", f"_kernel{_TWIN}"))):
            return None
        source = _source(name)
        if not source.exists():
            return None
        twin = name.endswith(_TWIN) or os.environ.get("FLIGHTSW_CHECK_BOUNDS") == "1"
        builds = (source.with_name(source.stem + _TWIN * twin + suffix) for suffix in EXTENSION_SUFFIXES)
        compiled = next((build for build in builds if build.exists()), None)
        if compiled is None:
            raise KernelError(f"{source} is not compiled{' with bounds checks' * twin} for this Python. {_REMEDY}")
        loader = _Loader(name, str(compiled))
        return importlib.util.spec_from_file_location(name, compiled, loader=loader)


class _Loader(ExtensionFileLoader):
    def create_module(self, spec: ModuleSpec) -> ModuleType:
        built_as = f"{spec.parent}.{Path(self.path).name.partition('.')[0]}"  # which names its entry point
        return super().create_module(ModuleSpec(built_as, self, origin=self.path))

    def exec_module(self, module: ModuleType) -> None:
        super().exec_module(module)
        source = _source(self.name)
        if zlib.crc32(source.read_bytes()) != module.SOURCE_CRC:
            raise KernelError(f"{source} has changed since it was compiled. {_REMEDY}")


def _source(name: str) -> Path:
    stem = name[: -len(_TWIN)] if name.endswith(_TWIN) else name
    return _PACKAGE.joinpath(*stem.split(".")[1:]).with_suffix(".py")


def checked(kernel: ModuleType) -> ModuleType:
    """Returns a kernel's twin, in which an index out of bounds raises IndexError."""
    return kernel if kernel.__name__.endswith(_TWIN) else importlib.import_module(kernel.__name__ + _TWIN)
