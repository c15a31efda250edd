"""Compiles the kernels: every `*_kernel.py` under flightsw/. All else about the package is in pyproject.toml.

An editable or in-place build also makes a twin of each kernel with bounds checks on, which the tests use.
"""

import os
import shutil
import sysconfig
import zlib
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

KERNELS = sorted(Path("flightsw").rglob("*_kernel.py"))
SUPPORT = "flightsw.base._kernel_support"  # Cython's memoryview code, compiled once for all kernels
TWIN = "_checked"
# Without contraction no multiply and add are fused, so x86 and Arm round alike. Kernels never read a floating-point
# trap or errno, and gcc vectorises a loop with a comparison or a square root only if it knows that.
FLAGS = ["-ffp-contract=off", "-fno-trapping-math", "-fno-math-errno", "-g0"]


def kernel(source: Path, suffix: str = "") -> Extension:
    name = ".".join(source.with_suffix("").parts) + suffix
    return Extension(
        name, [source.as_posix()], extra_compile_args=[*FLAGS, *(["-O1"] if suffix else ["-O3", "-funroll-loops"])]
    )


class BuildKernels(build_ext):
    def finalize_options(self) -> None:
        modules = self.distribution.ext_modules
        if (self.inplace or self.editable_mode) and not modules[-1].name.endswith(TWIN):
            modules += [kernel(source, TWIN) for source in KERNELS]
        self.parallel = self.parallel or os.cpu_count()
        super().finalize_options()

    def build_extensions(self) -> None:
        compiler = self.compiler.compiler_so[0]
        if not shutil.which(compiler):
            raise SystemExit(
                f"flightsw needs a C compiler to build, and {compiler!r} was not found. Install one "
                "(apt-get install gcc, or xcode-select --install), or name it in the variable CC."
            )
        if not any(Path(folder, "Python.h").exists() for folder in (sysconfig.get_path("include"), *self.include_dirs)):
            raise SystemExit("flightsw needs Python's C headers to build. Install them: apt-get install python3-dev")
        for extension in self.extensions:
            extension.sources = [translate(extension, Path(self.build_temp))]
        super().build_extensions()


def translate(extension: Extension, folder: Path) -> str:
    """Translates one module to C in `folder`, and returns the C file's path."""
    from Cython.Build.SharedModule import generate_shared_module
    from Cython.Compiler import Errors
    from Cython.Compiler.Main import CompilationOptions, compile_single, default_options

    target = folder.joinpath(*extension.name.split(".")).with_suffix(".c")
    target.parent.mkdir(parents=True, exist_ok=True)
    if extension.name == SUPPORT:
        generate_shared_module(CompilationOptions(default_options, shared_c_file_path=str(target), language_level=3))
        return str(target)

    # The compiled module carries its source's checksum, so that flightsw.base.kernels can refuse a stale one.
    source = Path(extension.sources[0]).read_bytes()
    stamped = target.with_suffix(".py")
    stamped.write_bytes(source + b"\nSOURCE_CRC = %d\n" % zlib.crc32(source))
    Errors.LEVEL = 3  # it would warn of the implicit `noexcept` below at every function
    checked = extension.name.endswith(TWIN)
    options = CompilationOptions(
        default_options,
        output_file=str(target),
        language_level=3,
        shared_utility_qualified_name=SUPPORT,
        compiler_directives={
            "boundscheck": checked,
            "initializedcheck": checked,
            "cdivision": True,
            "wraparound": False,
            "infer_types": True,
            "legacy_implicit_noexcept": not checked,  # only a bounds check raises inside a loop
            "show_performance_hints": False,
        },
    )
    if compile_single(str(stamped), options, extension.name).num_errors:
        raise SystemExit(f"Cython could not translate {extension.sources[0]}")
    return str(target)


if __name__ == "__main__":
    support = Extension(SUPPORT, [], extra_compile_args=["-O2", "-g0"])
    setup(ext_modules=[support, *map(kernel, KERNELS)], cmdclass={"build_ext": BuildKernels})
