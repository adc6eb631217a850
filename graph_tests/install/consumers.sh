# shellcheck shell=bash
# Sourced by the tests that use dodiff as another project would. They work in a folder outside the checkout.

consumer=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd -P)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work" || exit

fail() {
  echo "$1" >&2
  exit 1
}

# use_cmake FOLDER [OPTION...] builds the project of this folder there, and runs its program.
use_cmake() {
  cmake -S "$consumer" -B "$@" --log-level=WARNING >/dev/null
  [[ ! -s $1/inherited-flags ]] || fail "The consumer inherits $(<"$1/inherited-flags")"
  [[ $(ctest --test-dir "$1" -N) == *'Total Tests: 0' ]] || fail "The consumer inherits tests"
  cmake --build "$1"
  "$1/program"
}

# use_from_c PREFIX runs the C program through find_package and through pkg-config.
use_from_c() {
  local flags
  rm -rf from_c
  cmake -S "$consumer/c" -B from_c -DCMAKE_PREFIX_PATH="$1" --log-level=WARNING >/dev/null
  cmake --build from_c
  from_c/program

  read -ra flags <<<"$(pkg-config --cflags --libs dodiff)"
  "${CC:-cc}" -std=c99 -pedantic -Wall -Wextra -Wstrict-prototypes -Werror "$consumer/c/program.c" "${flags[@]}" -o c_program
  LD_LIBRARY_PATH=$(pkg-config --variable=libdir dodiff) ./c_program
}

# use_prefix PREFIX runs the programs through find_package and through pkg-config, and then the command.
use_prefix() {
  local -x PKG_CONFIG_PATH
  local flags
  rm -rf found
  use_cmake found -DCMAKE_PREFIX_PATH="$1"

  PKG_CONFIG_PATH=$(find "$1" -name pkgconfig)
  read -ra flags <<<"${CXXFLAGS:-} $(pkg-config --cflags --libs dodiff)"
  "${CXX:-c++}" -std=c++20 -Wall -Wextra -Werror "$consumer/program.cpp" "${flags[@]}" -o program
  LD_LIBRARY_PATH=$(pkg-config --variable=libdir dodiff) ./program
  [[ $(nm program) != *dodiff_release* ]] || fail "A C++ program has the C API, which it does not use"

  # A C program's link would lack the sanitizers' libraries.
  [[ ${CXXFLAGS:-} == *sanitize* ]] || use_from_c "$1"

  "$1/bin/dodiff" show model.json | grep -w relu6
}
