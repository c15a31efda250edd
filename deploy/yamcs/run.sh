#!/bin/sh
# Starts Yamcs 5.12 for flightsw's packets. It needs Java 17, and flightsw-ground on the PATH.
set -eu

if [ $# -ne 2 ] || [ ! -d "$1" ]; then
    echo "usage: $0 YAMCS_LIB_FOLDER ARCHIVE_FOLDER" >&2
    exit 2
fi
here=$(cd "$(dirname "$0")" && pwd)
lib=$(cd "$1" && pwd)
secret() { od -An -N24 -tx1 /dev/urandom | tr -d ' \n' | sed 's/^/k/'; }

flightsw-ground xtce --arrays --out "$2/flightsw.xml" ${FLIGHTSW_PROFILE:+--profile "$FLIGHTSW_PROFILE"}
cd "$2"
etc=$PWD/.flightsw-etc
rm -rf "$etc"
cp -R "$here/etc" "$etc"

# Whoever can use a Yamcs that commands can install a model, so that one has a log-in.
if [ -n "${YAMCS_RELAY_PORT:-}" ]; then
    [ -s password ] || (umask 077 && secret > password)
    YAMCS_PASSWORD=$(cat password)
    export YAMCS_PASSWORD
    cp "$here/commanding/security.yaml" "$etc"
    packet_id=$(printf %04X $((0x1800 + ${YAMCS_COMMAND_APID:-105})))
    sed "s/@PACKET_ID@/$packet_id/" "$here/commanding/cfdp.sql" > "$etc/cfdp.sql"
    sed -e "/^services:/r $here/commanding/cfdp.yaml" -e '/^  event:/a\
  sqlFile: .flightsw-etc/cfdp.sql' "$here/etc/yamcs.flightsw.yaml" |
        cat - "$here/commanding/link.yaml" > "$etc/yamcs.flightsw.yaml"
    echo "Log in as admin, with the password in $PWD/password"
fi

# Yamcs's own UDP link listens on every interface, so the bridge listens in its place.
udp=${YAMCS_UDP_HOST:-127.0.0.1}:${YAMCS_UDP_PORT:-10015}
YAMCS_BRIDGE_PORT=$(flightsw-ground bridge --udp "$udp" --while-running $$ &)
[ -n "$YAMCS_BRIDGE_PORT" ] || exit 2
YAMCS_SECRET_KEY=${YAMCS_SECRET_KEY:-$(secret)}
export YAMCS_BRIDGE_PORT YAMCS_SECRET_KEY
exec java -cp "$lib/*" org.yamcs.YamcsServer --etc-dir "$etc" --no-color
