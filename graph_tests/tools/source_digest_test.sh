#!/usr/bin/env bash
# The hash by which a checkpoint knows its release changes with the sources and with the toolchain, and with nothing else.
#   source_digest_test.sh CMAKE
set -euo pipefail
cmake=$1
script=$(dirname "$0")/../../tools/cmake/SourceDigest.cmake
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mkdir "$work/src"
echo 'int a;' >"$work/src/a.cpp"

digest() { "$cmake" -D "ROOT=$work" -D "TOOLCHAIN=$1" -D "OUTPUT=$work/digest" -P "$script" && cat "$work/digest"; }
fail() { echo "$1" && exit 1; }

first=$(digest 'GNU 12 Linux x86_64')
[[ $(digest 'GNU 12 Linux x86_64') == "$first" ]] || fail 'the same build has two hashes'
[[ $(digest 'GNU 12 Linux aarch64') != "$first" ]] || fail 'two toolchains have the same hash'
echo 'int b;' >"$work/src/a.cpp"
[[ $(digest 'GNU 12 Linux x86_64') != "$first" ]] || fail 'two releases have the same hash'
