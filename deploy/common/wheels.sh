# shellcheck shell=bash
# Sourced by the scripts that fetch a board's packages on another machine.

# aarch64_pip PYTHON_VERSION GLIBC_MINOR PIP_ARGUMENTS...
# pip, choosing wheels for that target. It widens a manylinux tag only for the machine that it runs on, so list them.
aarch64_pip() {
  local target=(--only-binary :all: --implementation cp --python-version "$1" --platform manylinux2014_aarch64) minor
  for ((minor = 17; minor <= $2; minor++)); do
    target+=(--platform "manylinux_2_${minor}_aarch64")
  done
  "${PYTHON:-python3}" -m pip "${@:3}" --quiet "${target[@]}"
}

# for_cortex_a53 SCRATCH COMMAND...
# Runs a command in which setuptools compiles for the Pi. The kernels use only Python 3.11's limited API, so one build
# serves every later Python, and the headers of any 64-bit Python from 3.11 on will do.
for_cortex_a53() {
  local scratch=$1 compiler=aarch64-linux-gnu-gcc
  if ! command -v $compiler >/dev/null; then
    echo "$(basename "$0"): $compiler is missing; on Debian, install gcc-aarch64-linux-gnu and libc6-dev-arm64-cross" >&2
    return 2
  fi
  "${PYTHON:-python3}" - "$scratch" <<'END' || return 2
import pathlib, shutil, sys, sysconfig
if sys.version_info < (3, 11) or sys.maxsize < 2**32:
    sys.exit("Compiling for the Pi needs a 64-bit Python 3.11 or later; name one in the variable PYTHON.")
# Debian's pyconfig.h only includes the file of the compiler's architecture. Give it this machine's under that name.
headers = pathlib.Path(sysconfig.get_path("include"))
own = headers.parent / (sysconfig.get_config_var("MULTIARCH") or "none") / headers.name / "pyconfig.h"
if own.exists():
    folder = pathlib.Path(sys.argv[1], "aarch64-linux-gnu", headers.name)
    folder.mkdir(parents=True, exist_ok=True)
    shutil.copy(own, folder)
END
  printf '[bdist_wheel]\npy_limited_api = cp311\nplat_name = linux_aarch64\n' >"$scratch/setup.cfg"
  CC=$compiler LDSHARED="$compiler -shared -s" LDFLAGS='' SETUPTOOLS_EXT_SUFFIX=.abi3.so DIST_EXTRA_CONFIG=$scratch/setup.cfg \
    CFLAGS="-DNDEBUG -fwrapv -mcpu=cortex-a53 -DPy_LIMITED_API=0x030b0000" CPPFLAGS="-I$scratch" "${@:2}"
}
