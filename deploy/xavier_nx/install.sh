#!/bin/bash
board=xavier_nx
# shellcheck source=deploy/common/install.sh
source "$(dirname "$(readlink -f "$0")")/../common/install.sh"
