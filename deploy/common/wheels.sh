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
