#!/bin/sh
# Starts Yamcs 5.12 for flightsw's packets. It needs Java 17, and flightsw-ground on the PATH.
set -eu

if [ $# -ne 2 ] || [ ! -d "$1" ]; then
    echo "usage: $0 YAMCS_LIB_FOLDER ARCHIVE_FOLDER" >&2
    exit 2
fi
etc=$(cd "$(dirname "$0")/etc" && pwd)
lib=$(cd "$1" && pwd)

flightsw-ground xtce --arrays --out "$2/flightsw.xml"
cd "$2"
YAMCS_SECRET_KEY=${YAMCS_SECRET_KEY:-$(od -An -N24 -tx1 /dev/urandom | tr -d ' \n' | sed 's/^/k/')}
export YAMCS_SECRET_KEY
exec java -cp "$lib/*" org.yamcs.YamcsServer --etc-dir "$etc" --no-color
