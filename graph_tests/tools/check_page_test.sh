#!/usr/bin/env bash
# Fails unless the C++ of a page is, line by line and in order, part of a program that the tests build and run.
#   check_page_test.sh PAGE PROGRAM
set -euo pipefail

awk '
  { line = $0; sub(/ +\/\/.*/, "", line); sub(/^ +/, "", line) }
  NR == FNR { program[++count] = line; next }
  /^```/ { in_code = $0 == "```cpp"; next }
  in_code && line != "" {
    while (++at <= count && program[at] != line) {}
    if (at > count) {
      print FILENAME ":" FNR ": the program does not go on with: " line
      exit 1
    }
  }
  END { if (at == 0) exit 1 }
' "$2" "$1"
