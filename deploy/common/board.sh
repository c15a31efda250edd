# shellcheck shell=bash
# What the installer and the bundler share. The caller sets `board` to a folder of deploy/, whose board.conf says the rest.
set -euo pipefail
top=$(readlink -f "$(dirname "${BASH_SOURCE[0]}")/../..") # a checkout, or an unpacked offline bundle
board_folder=$top/deploy/${board:?}
# shellcheck source=deploy/common/wheels.sh
source "$top/deploy/common/wheels.sh"
# shellcheck source=deploy/pi3/board.conf
source "$board_folder/board.conf"
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

die() {
  echo "$(basename "$0"): $*" >&2
  exit 2
}

# Prints the comment that opens the script named $1.
usage() {
  sed -n '2,/^$/s/^# \?//p' "$1" | sed "s/BOARD/$board/g"
}

# gather FOLDER PYTHON_VERSION...: everything that the installer needs, with a list of its hashes.
gather() {
  local folder=$1 version pip=("${PYTHON:-python3}" -m pip --quiet)
  mkdir -p "$folder/deploy" "$folder/wheels" "$scratch/source"
  cp -r "$top/deploy/common" "$board_folder" "$folder/deploy"
  tar -C "$top" --exclude __pycache__ --exclude '*.so' -cf - pyproject.toml setup.py README.md LICENSE \
    flightsw backends payload_profiles ground_tools | tar -C "$scratch/source" -xf -
  if [[ $compiled_on == unit ]]; then
    mv "$scratch/source" "$folder"
  else
    SOURCE_DATE_EPOCH=315532800 for_cortex_a53 "$scratch" \
      "${pip[@]}" wheel --quiet --no-deps --wheel-dir "$folder/wheels" "$scratch/source"
  fi
  for version in "${@:2}"; do
    aarch64_pip "$version" "$glibc_minor" download --no-deps --dest "$folder/wheels" -r "$board_folder/requirements.txt"
  done
  if [[ -f $board_folder/sources.txt ]]; then
    "${pip[@]}" download --no-deps --dest "$folder/wheels" -r "$board_folder/sources.txt"
  fi
  (cd "$folder" && find ./*/ -type f -print0 | LC_ALL=C sort -z | xargs -0 sha256sum >SHA256SUMS)
}
