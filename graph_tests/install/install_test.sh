#!/usr/bin/env bash
# Installs a build, moves the prefix, and uses it with the compiler and the flags of CXX and CXXFLAGS.
#   install_test.sh BUILD_FOLDER
set -euo pipefail
build=$(cd "$1" && pwd -P)
# shellcheck source=graph_tests/install/consumers.sh
source "$(dirname "$0")/consumers.sh"

cmake --install "$build" --prefix staging >/dev/null
mv staging prefix
use_prefix "$work/prefix"
