#!/usr/bin/env bash
# Fails unless each C or C++ snippet of the manual is, line by line and in order, part of a program that the tests build and
# run. The signatures in ops.md are left out, since they are copied from the headers.
set -euo pipefail
shopt -s extglob
cd "$(dirname "$0")/../.."

awk '
  function holds_snippet(program,    at, matched) {
    for (at = 1; at <= length_of[program] && matched < count; ++at) matched += text[program, at] == snippet[matched + 1]
    return matched == count
  }
  { line = $0; sub(/ +\/\/.*/, "", line); sub(/^ +/, "", line) }
  FILENAME !~ /\.md$/ { text[FILENAME, ++length_of[FILENAME]] = line; next }
  tolower(line) ~ /^```(c|cpp|cxx|c\+\+)$/ { start = FNR; count = 0; next }
  start && line == "```" {
    found = 0
    for (program in length_of) found = found || holds_snippet(program)
    if (!found) print FILENAME ":" start ": no program has this snippet; add it to docs/examples/snippets.cpp"
    failed = failed || !found
    ++snippets
    start = 0
  }
  start && line != "" && line !~ /^\/\// { snippet[++count] = line }
  END { exit failed || snippets == 0 }
' docs/examples/*.c?(pp) graph_tests/install/*.cpp graph_tests/install/c/*.c ./*.md docs/*.md docs/*/!(ops).md
