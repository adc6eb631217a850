#!/usr/bin/env bash
# Fails unless abi.txt lists exactly the declarations of dodiff.h, and a shared library exports exactly those functions.
# Programs and bindings rely on each line of abi.txt, so add lines to it, but never change or remove one. Only
# DODIFF_API_VERSION changes.
#   abi_test.sh [ELF_LIBRARY]
set -euo pipefail
folder=$(dirname "$0")

# Prints one declaration or constant on each line.
declarations() {
  sed -E 's|//.*||; /^(#|extern "C"|\}$)/d' "$folder/../../include/dodiff/dodiff.h" | tr -s '\n ' ' ' |
    sed -E 's/enum [a-z_]+ \{//g; s/(= -?[0-9]+)(,| \})/\1;/g; s/\( /(/g' | tr ';' '\n' |
    sed -E 's/^ *(DODIFF_API )?//; /^$/d'
}

diff -u "$folder/abi.txt" <(declarations)
if (($# > 0)); then
  diff -u <(grep -oE 'dodiff_[a-z_]+\(' "$folder/abi.txt" | tr -d '(' | sort) \
    <(nm --dynamic --defined-only "$1" | grep -oE ' dodiff_[a-z_]+' | tr -d ' ' | sort)
fi
