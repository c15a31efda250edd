#!/bin/bash
board=xavier_nx
# shellcheck source=deploy/common/bundle.sh
source "$(dirname "$(readlink -f "$0")")/../common/bundle.sh"
