#!/usr/bin/env bash
# Runs tools/dev/check-layers on small trees.
set -euo pipefail
check=$(dirname "$0")/../../tools/dev/check-layers
scratch=$(mktemp -d)
trap 'rm -r "$scratch"' EXIT
status=0

# expect FILE HEADER [MESSAGE]: with no message the include is allowed.
expect() {
  local tree output code=0
  tree=$(mktemp -d "$scratch/XXXXXX")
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
expect tools/cli/a.cpp '"platform/paths.hpp"'
expect src/kernels/a.cpp '"platform/math.hpp"'
expect src/formats/a.cpp '<zlib.h>'
expect src/platform/posix/a.cpp '<sys/mman.h>'
expect src/platform/windows/a.cpp '<windows.h>'

expect src/base/a.cpp '"graph/registry.hpp"' '2: graph/registry.hpp: base may not include graph'
expect src/runtime/a.hpp '<kernels/copy.hpp>' 'runtime may not include kernels'
expect src/formats/onnx/a.cpp '"compiler/plan.hpp"' 'formats may not include compiler'
expect src/graph/a.cpp '"../ops/rules.hpp"' 'a path starts at a layer'
expect src/ops/a.cpp '<hwy/highway.h>' 'only kernels'
expect src/ops/a.cpp '"kernels/simd-inl.hpp"' 'only kernels'
expect src/compiler/a.cpp '<Eigen/Core>' 'only kernels'
expect src/extras/a.cpp '<vector>' 'not a layer'
expect include/dodiff/a.hpp '"base/sizes.hpp"' 'private'
expect include/dodiff/ops/a.hpp '<fmt/core.h>' 'only standard'
expect include/dodiff/dodiff.hpp '"dodiff/eigen.hpp"' 'opt-in'
expect tools/cli/a.cpp '"base/message.hpp"' 'only the public API'
expect docs/examples/a.cpp '"platform/paths.hpp"' 'only the public API'
expect src/platform/a.cpp '"base/message.hpp"' 'platform may not include base'
expect src/formats/a.cpp '<unistd.h>' "the operating system's headers"
expect src/platform/a.hpp '<windows.h>' "the operating system's headers"
expect tools/bench/a.cpp '<sys/resource.h>' "the operating system's headers"
expect src/base/a.cpp '"platform/posix/calls.hpp"' "the operating system's headers"

# expect_tree MESSAGE FILE:HEADER...: with an empty message the includes are allowed. Paths start inside src.
expect_tree() {
  local message=$1 tree pair output code=0
  shift
  tree=$(mktemp -d "$scratch/XXXXXX")
  for pair; do
    mkdir -p "$tree/src/$(dirname "${pair%:*}")"
    printf '#include "%s"\n' "${pair#*:}" >>"$tree/src/${pair%:*}"
  done
  output=$("$check" "$tree") || code=$?
  if [[ -z $message && $code == 0 ]] || [[ -n $message && $code == 1 && $output == *"$message"* ]]; then return; fi
  echo "$*: expected '${message:-no message}', got exit $code and '$output'"
  status=1
}

expect_tree '' ops/a.cpp:ops/a.hpp ops/a.cpp:ops/b.hpp ops/a.cpp:ops/c.hpp ops/b.hpp:ops/d.hpp ops/c.hpp:ops/d.hpp
expect_tree '' compiler/pipeline.cpp:compiler/passes/a.hpp compiler/passes/a.cpp:compiler/tuning.hpp
expect_tree '' graph/builder.cpp:graph/named_sizes.hpp graph/named_sizes.cpp:graph/builder.hpp

expect_tree 'src/ops/b.hpp:1: ops/a.hpp: a cycle between files: ops/a -> ops/b -> ops/a' \
  ops/a.cpp:ops/b.hpp ops/b.hpp:ops/a.hpp
expect_tree 'files: ops/nn/a -> ops/nn/b -> ops/nn/c -> ops/nn/a' \
  ops/nn/a.cpp:ops/nn/b.hpp ops/nn/b.cpp:ops/nn/c.hpp ops/nn/c.cpp:ops/nn/a.hpp
expect_tree 'a cycle between rooms: train/loop/ -> train/loss/ -> train/loop/' \
  train/loop/a.cpp:train/loss/b.hpp train/loss/c.cpp:train/loop/d.hpp
expect_tree 'a cycle between rooms' compiler/passes/a.cpp:compiler/pool.hpp compiler/pool.cpp:compiler/passes/b.hpp
# A listed recursion excuses no other cycle through its files.
expect_tree 'a cycle between files' graph/builder.cpp:graph/named_sizes.hpp graph/named_sizes.cpp:graph/builder.hpp \
  graph/builder.cpp:graph/a.hpp graph/a.cpp:graph/builder.hpp
exit "$status"
