#!/usr/bin/env bash
# Runs report_skips.sh on made-up logs.
set -euo pipefail
report=$(dirname "$0")/report_skips.sh
status=0

# expect EXIT TEXT OPTION REASON...
expect() {
  local output code=0
  output=$("$report" <(echo '1/9 Test: cli' && for reason in "${@:4}"; do echo "skipped: $reason"; done) "$3") || code=$?
  [[ $code == "$1" && $output == *"$2"* ]] && return
  echo "expected exit $1 and '$2', got exit $code and '$output'"
  status=1
}

expect 0 'Skipped: 0' --strict
expect 0 $'Skipped: 1\n  cli: MPI was not found' '' 'MPI was not found' 'MPI was not found'
expect 1 'MPI was not found (not allowed here)' --strict 'MPI was not found'
expect 0 'Skipped: 2' --strict 'DODIFF_CORPUS names no corpus' 'this processor lacks the instruction set AVX3'
exit "$status"
