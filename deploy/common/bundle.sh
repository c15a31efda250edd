# shellcheck shell=bash
# Makes an offline bundle, on any Linux machine with pip and a network. The Pi's also needs Python 3.11 or later with
# its headers, and aarch64-linux-gnu-gcc.
#
#   deploy/BOARD/bundle.sh flightsw-BOARD.tar.gz
#
# On the unit: tar xf flightsw-BOARD.tar.gz && sudo flightsw-BOARD/deploy/BOARD/install.sh

# shellcheck source=deploy/common/board.sh
source "$(dirname "${BASH_SOURCE[0]}")/board.sh"
if [[ ${1:-} == --help ]]; then
  usage "${BASH_SOURCE[0]}"
  exit
fi
[[ $# -eq 1 && $1 != -* ]] || die "give the name of the archive to write; see --help"
[[ ! -e $1 ]] || die "$1 exists already"
[[ -d $(dirname "$1") ]] || die "there is no folder $(dirname "$1")"
[[ -f $top/pyproject.toml ]] || die "a bundle is made from a checkout, not from another bundle"
gather "$scratch/flightsw-$board" "${python_versions[@]}"
tar -C "$scratch" --owner 0 --group 0 -czf "$scratch/bundle.tar.gz" "flightsw-$board"
mv "$scratch/bundle.tar.gz" "$1"
echo "Wrote $1"
