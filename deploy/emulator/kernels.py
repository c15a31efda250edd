"""Puts the kernels, compiled for the Pi, beside their sources. `a53` runs this, with the cross compiler selected.

python deploy/emulator/kernels.py CACHE

Each build is kept in CACHE under the hash of its source and its recipe, so only what has changed is compiled.
The copies are named for the emulated Python, so the host's Python never sees them.
"""

from __future__ import annotations

import filecmp
import hashlib
import os
import runpy
import shutil
import sys
import tempfile
from pathlib import Path

SUFFIX = ".cpython-311-aarch64-linux-gnu.so"
SUPPORT = Path("flightsw/base/_kernel_support.py")  # setup.py generates it, so there is no such file


def compile_module(source: Path, built: Path) -> None:
    from setuptools import Distribution, Extension

    print(f"a53: compiling {source.stem}", file=sys.stderr)
    setup = runpy.run_path("setup.py")
    support = Extension(setup["SUPPORT"], [], extra_compile_args=["-O2"])
    extension = support if source == SUPPORT else setup["kernel"](source)
    with tempfile.TemporaryDirectory(dir=built.parent) as scratch:
        command = setup["BuildKernels"](Distribution({"ext_modules": [extension]}))
        command.build_temp = command.build_lib = scratch
        command.ensure_finalized()
        command.run()
        Path(command.get_ext_fullpath(extension.name)).replace(built)


def main(cache: Path) -> None:
    os.chdir(Path(__file__).parents[2])
    cache.mkdir(parents=True, exist_ok=True)
    recipe = Path("setup.py").read_bytes() + os.environ["CFLAGS"].encode()
    for source in (SUPPORT, *sorted(Path("flightsw").rglob("*_kernel.py"))):
        text = b"" if source == SUPPORT else source.read_bytes()
        built = cache / f"{source.stem}-{hashlib.sha256(recipe + bytes(source) + text).hexdigest()[:16]}.so"
        if not built.exists():
            compile_module(source, built)
        target = source.with_suffix(SUFFIX)
        if not (target.exists() and filecmp.cmp(built, target)):
            target.unlink(missing_ok=True)  # a running process may have it mapped
            shutil.copy2(built, target)


if __name__ == "__main__":
    main(Path(sys.argv[1]).absolute())
