#!/usr/bin/env bash
# Runs tools/dev/check-portable on small trees.
# shellcheck disable=SC2016 # the dollar signs are CMake's
set -euo pipefail
check=$(dirname "$0")/../../tools/dev/check-portable
scratch=$(mktemp -d)
trap 'rm -r "$scratch"' EXIT
status=0

# expect FILE TEXT [CULPRIT]: with no culprit the text is allowed.
expect() {
  local tree output code=0
  tree=$(mktemp -d "$scratch/XXXXXX")
  mkdir -p "$tree/$(dirname "$1")"
  printf '%s\n' "$2" >"$tree/$1"
  output=$("$check" "$tree") || code=$?
  if [[ $# == 2 && $code == 0 ]] || [[ $# == 3 && $code == 1 && $output == "$1:"*": error: $3 "* ]]; then return; fi
  echo "$1 with '$2': expected '${3:-no message}', got exit $code and '$output'"
  status=1
}

expect include/dodiff/compiler.h '#define DODIFF_NOINLINE __attribute__((noinline))'
expect src/a.hpp '#pragma once'
expect src/a.cpp '#pragma omp simd'
expect graph_tests/a.cpp '#include <asm/hwcap.h>'
expect tools/cmake/a.h 'void f() __asm__("g");'
expect src/a.cpp 'utf8proc_ssize_t plasma = f("asm");  // as __builtin_clz does'
expect src/platform/posix/a.cpp 'ssize_t count;'

expect src/a.cpp 'if (__builtin_add_overflow(a, b, &c)) return;' __builtin_add_overflow
expect include/dodiff/a.hpp 'void f() __attribute__((cold));' __attribute__
expect src/a.cpp '[[gnu::noinline]] void f();' gnu::noinline
expect src/a.cpp '#pragma GCC unroll 4' '#pragma GCC'
expect src/a.cpp '#define UNROLL _Pragma("GCC unroll 4")' _Pragma
expect tools/cli/a.cpp 'asm volatile("yield");' asm
expect graph_tests/a.cpp 'void f(float* __restrict x);' __restrict
expect docs/examples/a.c 'unsigned __int128 x;' __int128
expect docs/examples/a.cpp 'double x = 2 * M_PI' M_PI
expect src/a.cpp 'ssize_t count;' ssize_t
expect src/a.cpp 'wake.wait(lock, [&] { return done; }); child.wait();'
expect src/a.cpp 'number.wait(seen);' 'wait(seen'
expect graph_tests/a.cpp 'std::barrier barrier(2);' std::barrier

expect tools/cmake/Compiler.cmake 'set(flags -O2 /W4)'
expect tools/cmake/aarch64-linux-gnu.cmake 'set(CMAKE_CXX_FLAGS_INIT -march=armv8-a)'
expect src/CMakeLists.txt 'target_compile_options(a PRIVATE ${DODIFF_OPTIMIZE_SPEED}) # that is -O2'
expect graph_tests/CMakeLists.txt $'add_test(NAME a COMMAND\n  grep -w word)'

expect CMakeLists.txt 'add_compile_options(-Wall)' -Wall
expect src/CMakeLists.txt 'set(level -Os)' -Os
expect tools/CMakeLists.txt 'target_compile_options(a PRIVATE $<$<CONFIG:Release>:-fno-plt>)' -fno-plt
expect tools/cmake/Targets.cmake 'target_link_options(a PRIVATE "-Wl,--gc-sections")' -Wl,--gc-sections
expect graph_tests/CMakeLists.txt $'add_test(NAME a COMMAND a)\ntarget_compile_options(a PRIVATE /bigobj)' /bigobj
exit "$status"
