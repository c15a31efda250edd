#!/bin/bash
board=pi3
# shellcheck source=deploy/common/bundle.sh
source "$(dirname "$(readlink -f "$0")")/../common/bundle.sh"
