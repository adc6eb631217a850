#!/usr/bin/env bash
# Uses the checkout's last commit through FetchContent, from a git URL.
set -euo pipefail
# shellcheck source=tools/setup.sh
source "$(dirname "$0")/../../tools/setup.sh"
# shellcheck source=graph_tests/install/consumers.sh
source "$root/graph_tests/install/consumers.sh"

options=(-G Ninja -DDODIFF_URL="file://$root" -DDODIFF_TAG="$(git -C "$root" rev-parse HEAD)")
configure -S "$consumer" -B fetched "${options[@]}"

# From a folder inside the clone, and with these settings, the sources have the paths and the flags that they have in
# the ci preset. The compiler cache then has their objects.
clone=$work/fetched/_deps/dodiff-src
export CCACHE_BASEDIR=$clone CCACHE_IGNOREOPTIONS=-fno-fast-math
use_cmake "$clone/build" "${options[@]}" -DFETCHCONTENT_SOURCE_DIR_DODIFF="$clone" -DCMAKE_BUILD_TYPE=Release \
  -DCMAKE_CXX_COMPILER_LAUNCHER=ccache -DDODIFF_WARNINGS_AS_ERRORS=ON
