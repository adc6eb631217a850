#!/usr/bin/env bash
# Makes the build that users get, in groups of sources, and uses its packages: Debian's and the archive, static and
# shared. Both kinds of library have the same objects, so the second is only linked.
set -euo pipefail
# shellcheck source=tools/setup.sh
source "$(dirname "$0")/../../tools/setup.sh"
# shellcheck source=graph_tests/install/consumers.sh
source "$root/graph_tests/install/consumers.sh"

most_bytes=8000000
for shared in OFF ON; do
  configure -S "$root" -B "$root/build-packages" -G Ninja -DDODIFF_WARNINGS_AS_ERRORS=ON -DBUILD_SHARED_LIBS=$shared
  cmake --build "$root/build-packages"
  cpack --config "$root/build-packages/CPackConfig.cmake" -B $shared >/dev/null

  tar -xf $shared/*.tar.gz -C $shared --one-top-level=archive --strip-components=1
  use_prefix "$work/$shared/archive"
  dpkg-deb --extract $shared/*.deb $shared/debian
  use_prefix "$work/$shared/debian/usr"
  apt-get install --simulate "./$shared/"*.deb >/dev/null

  strip program
  (($(stat -c %s program) <= most_bytes)) || fail "The program has $(stat -c %s program) bytes, over $most_bytes"
done
