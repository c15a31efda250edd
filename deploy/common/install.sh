# shellcheck shell=bash
# Installs flightsw and its service on this unit, from a checkout (with a network) or an offline bundle.
# Running it again is safe: it keeps the settings, the key, the models and the spool.
#
#   sudo deploy/BOARD/install.sh [--profile P] [--listen HOST:PORT]
#
#   --profile P         a built-in profile or a YAML file, for the service to fly
#   --listen HOST:PORT  default: loopback. On any address, the bench needs the shared key, /etc/flightsw/key
#   --python PATH       default: /usr/bin/python3
#   --root DIR          a trial: install under DIR, and leave users, system packages and services alone

# shellcheck source=deploy/common/board.sh
source "$(dirname "${BASH_SOURCE[0]}")/board.sh"
MARK="Written by flightsw's installer"
EXIT_BOARD_UNFIT=4
root='' python=/usr/bin/python3 profile='' listen=''

read_options() {
  while [[ $# -gt 0 ]]; do
    case $1 in
      --help) usage "${BASH_SOURCE[0]}" && exit ;;
      --profile | --listen | --python | --root) [[ -n ${2:-} ]] || die "$1 needs a value" ;;&
      --profile) profile=$2 ;;
      --listen) listen=$2 ;;
      --python) python=$2 ;;
      --root) root=$(realpath -m "$2") ;;
      *) die "unknown option $1; see --help" ;;
    esac
    shift 2
  done
  home=$root/opt/flightsw settings=$root/etc/flightsw/settings key=$root/etc/flightsw/key
  launcher=$root/usr/local/bin/flightsw unit=$root/etc/systemd/system/flightsw.service
  profile=${profile:-$(earlier FLIGHTSW_PROFILE)} listen=${listen:-$(earlier FLIGHTSW_LISTEN)}
  profile=${profile:-$default_profile} listen=${listen:-127.0.0.1:7700}
  if [[ -f $profile ]]; then
    profile=$(realpath "$profile")
  fi
  # These are written into a unit file and a script, where other characters have meanings.
  [[ $root$profile =~ ^[[:alnum:]_./+-]+$ ]] || die "--profile and --root take only letters, digits and _ . / + -"
  [[ $listen =~ ^[][[:alnum:].:-]+:[0-9]{1,5}$ ]] || die "--listen takes HOST:PORT, not $listen"
}

earlier() {
  [[ ! -f $settings ]] || sed -n "s/^$1=//p" "$settings" | tr -d '\r"' | tail -n 1
}

check_machine() {
  local file found
  [[ -n $root || $EUID -eq 0 ]] || die "run this with sudo, or try it under --root DIR"
  for file in "$launcher" "$unit"; do
    [[ ! -e $file ]] || grep -qF "$MARK" "$file" || die "$file is in the way, and this installer did not write it"
  done
  found=$("$python" -c 'import os, sys; print("%d.%d" % sys.version_info[:2], os.uname().machine, sys.maxsize > 2**32)') ||
    die "cannot run $python"
  python_version=${found%% *}
  [[ ${found#* } == "aarch64 True" && " ${python_versions[*]} " == *" $python_version "* ]] ||
    die "this needs $system, with Python ${python_versions[*]} on aarch64; $python is ${found% *}"
}

need_packages() {
  local package missing=()
  [[ -z $root ]] || return 0
  for package in "$@"; do
    [[ $(dpkg-query -Wf '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] || missing+=("$package")
  done
  [[ ${#missing[@]} -gt 0 ]] || return 0
  [[ ! -f $top/SHA256SUMS ]] || die "an offline bundle holds no system packages; first install ${missing[*]}"
  apt-get -qq update
  apt-get -qq install --no-install-recommends "${missing[@]}"
}

# From a checkout, the unit makes itself a bundle, so that there is one way to install.
find_bundle() {
  bundle=$top
  if [[ ! -f $bundle/SHA256SUMS ]]; then
    bundle=$scratch/bundle
    need_packages python3-venv python3-dev gcc libc6-dev
    "$python" -m venv "$scratch/tools"
    "$scratch/tools/bin/python" -m pip install --quiet "$(grep '^pip==' "$board_folder/requirements.txt")"
    PYTHON=$scratch/tools/bin/python gather "$bundle" "$python_version"
  fi
  (cd "$bundle" && sha256sum --check --quiet SHA256SUMS) || die "the bundle is damaged; copy it again"
}

offline_pip() {
  local pip=("$bundle"/wheels/pip-*.whl)
  PIP_CONFIG_FILE=/dev/null "$release/bin/python" "${pip[0]}/pip" --isolated install --quiet --no-index --no-cache-dir \
    --find-links "$bundle/wheels" --ignore-installed --no-compile "$@"
}

# Each release has its own environment. The one in service is not touched until its successor has passed its checks.
build_release() {
  release=$home/releases/python$python_version-$(sha256sum <"$bundle/SHA256SUMS" | cut -c 1-12)
  [[ ! -f $release/complete ]] || return 0
  rm -rf "$release"
  "$python" -m venv --without-pip "${venv_options[@]}" "$release"
  if [[ $compiled_on == unit ]]; then
    offline_pip -r "$board_folder/requirements.txt"
    echo "Compiling flightsw's kernels."
    cp -r "$bundle/source" "$scratch/build" # pip builds in place, and the bundle must stay as it was
    offline_pip --no-deps --no-build-isolation "$scratch/build"
  else
    offline_pip -r "$board_folder/requirements.txt" "$bundle"/wheels/flightsw-*.whl
  fi
  after_packages
  # The service cannot write here. Running the checks compiles the libraries' modules that flight uses.
  "$release/bin/python" -m compileall -q "$release"/lib/python*/site-packages/{flightsw,backends,psutil,serial}
  touch "$release/complete"
}

check_release() {
  local as_service=() status=0
  if [[ -z $root ]]; then
    id flightsw &>/dev/null ||
      useradd --system --user-group --groups video --home-dir /var/lib/flightsw --shell /usr/sbin/nologin flightsw
    as_service=(runuser -u flightsw --)
  fi
  export FLIGHTSW_MODELS=$home/models
  "$release/bin/flightsw" install --profile "$profile" --backend "$backend"
  "${as_service[@]}" "$release/bin/flightsw" check --profile "$profile" || status=$?
  if [[ $status -eq $EXIT_BOARD_UNFIT ]]; then
    echo "The software is sound, but mend the board before you qualify it."
  elif [[ $status -ne 0 ]]; then
    die "the checks failed, so the service is as it was"
  fi
}

# put MODE FILE: standard input becomes FILE, whole or not at all.
put() {
  install -D -m "$1" /dev/stdin "$2.partial"
  mv -T "$2.partial" "$2"
}

configure() {
  [[ -s $key ]] || "$python" -c 'import os; print(os.urandom(32).hex())' | put 640 "$key"
  mkdir -p "$home/models/.engines" # the service builds the engines of a model that is activated by telecommand
  if [[ -z $root ]]; then
    chgrp flightsw "$key"
    chown flightsw "$home/models/.engines"
  fi
  echo "The bench needs a copy of the shared key, $key"
  printf 'FLIGHTSW_PROFILE=%s\nFLIGHTSW_LISTEN=%s\nFLIGHTSW_OPTIONS=%s\n' "$profile" "$listen" "$(earlier FLIGHTSW_OPTIONS)" |
    put 644 "$settings"
  put 755 "$launcher" <<END
#!/bin/sh
# $MARK. It shares the service's models.
umask 022
FLIGHTSW_MODELS=\${FLIGHTSW_MODELS:-$home/models} exec $home/current/bin/flightsw "\$@"
END
  sed "s|@MARK@|$MARK|; s|@ROOT@|$root|g; s|@MEMORY_MAX@|$memory_max|" "$top/deploy/common/flightsw.service" |
    put 644 "$unit"
  if [[ -f $board_folder/udev.rules ]]; then
    put 644 "$root/etc/udev/rules.d/90-flightsw.rules" <"$board_folder/udev.rules"
    [[ -n $root ]] || { udevadm control --reload && udevadm trigger --settle --subsystem-match hwmon; }
  fi
}

go_live() {
  ln -sfn "$release" "$home/current.partial"
  mv -T "$home/current.partial" "$home/current"
  if [[ -z $root ]]; then
    systemctl daemon-reload
    systemctl enable --quiet flightsw
    systemctl reset-failed flightsw || true # which fails if it has never run
    systemctl restart flightsw
  fi
  echo "Installed $release. The service flies $profile and listens on $listen."
}

umask 022
read_options "$@"
check_machine
need_packages "${system_packages[@]}"
before_packages
find_bundle
build_release
check_release
configure
go_live
