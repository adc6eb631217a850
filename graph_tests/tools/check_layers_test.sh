#!/usr/bin/env bash
# Runs tools/dev/check-layers on trees of one file.
set -euo pipefail
check=$(dirname "$0")/../../tools/dev/check-layers
scratch=$(mktemp -d)
trap 'rm -r "$scratch"' EXIT
status=0

# expect FILE HEADER [MESSAGE]: with no message the include is allowed.
expect() {
  local tree output code=0
  tree=$(mktemp -d -p "$scratch")
  mkdir -p "$tree/$(dirname "$1")"
  printf '#pragma once\n#include %s\n' "$2" >"$tree/$1"
  output=$("$check" "$tree") || code=$?
  if [[ $# == 2 && $code == 0 ]] || [[ $# == 3 && $code == 1 && $output == "$1:"*"$3"* ]]; then return; fi
  echo "$1 including $2: expected '${3:-no message}', got exit $code and '$output'"
  status=1
}

expect src/ops/a.cpp '"kernels/copy.hpp"'
expect src/ops/a.cpp '"base/sizes.hpp"'
expect src/train/a.cpp '"runtime/team.hpp"'
expect src/base/a.cpp '"dodiff/graph.hpp"'
expect src/kernels/a.cpp '<hwy/highway.h>'
expect src/formats/onnx/a.cpp '"formats/file.hpp"'
expect include/dodiff/a.hpp '<vector>'
expect include/dodiff/eigen.hpp '<Eigen/Core>'
expect tools/cli/a.cpp '<dodiff/dodiff.hpp>'

expect src/base/a.cpp '"graph/registry.hpp"' '2: graph/registry.hpp: base may not include graph'
expect src/runtime/a.hpp '<kernels/copy.hpp>' 'runtime may not include kernels'
expect src/formats/onnx/a.cpp '"compiler/plan.hpp"' 'formats may not include compiler'
expect src/graph/a.cpp '"../ops/rules.hpp"' 'a path starts at a layer'
expect src/ops/a.cpp '<hwy/highway.h>' 'only kernels'
expect src/ops/a.cpp '"kernels/simd-inl.hpp"' 'only kernels'
expect src/compiler/a.cpp '<Eigen/Core>' 'only kernels'
expect src/extras/a.cpp '<vector>' 'no layer'
expect include/dodiff/a.hpp '"base/sizes.hpp"' 'private'
expect include/dodiff/ops/a.hpp '<fmt/core.h>' 'only standard'
expect include/dodiff/dodiff.hpp '"dodiff/eigen.hpp"' 'opt-in'
expect tools/cli/a.cpp '"base/message.hpp"' 'only the public API'
exit "$status"
