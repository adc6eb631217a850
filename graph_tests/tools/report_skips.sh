#!/usr/bin/env bash
# Lists what the last run of CTest skipped. A test says so by printing a line "skipped: REASON".
#   report_skips.sh LOG [--strict]
# With --strict it fails on any skip, unless the corpus or an instruction set is absent.
set -euo pipefail

awk -v strict="${2:-}" '
  /^[0-9]+\/[0-9]+ Test: / { test = $3 }
  /^skipped: / && !seen[test, $0]++ {
    reason = substr($0, 10)
    is_excused = reason ~ /^(DODIFF_CORPUS names no corpus|this processor lacks the instruction set )/
    if (strict && !is_excused) failed = 1
    lines[++count] = "  " test ": " reason (strict && !is_excused ? " (not allowed here)" : "")
  }
  END {
    print "Skipped: " count + 0
    for (i = 1; i <= count; ++i) print lines[i]
    exit failed
  }
' "$1"
