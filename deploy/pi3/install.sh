#!/bin/bash
board=pi3
# shellcheck source=deploy/common/install.sh
source "$(dirname "$(readlink -f "$0")")/../common/install.sh"
