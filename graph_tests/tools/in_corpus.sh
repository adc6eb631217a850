#!/usr/bin/env bash
# Runs a command in the folder that DODIFF_CORPUS names, or reports the test skipped.
if [[ ! -d ${DODIFF_CORPUS:-} ]]; then
  echo "skipped: DODIFF_CORPUS names no corpus"
  exit 77
fi
cd "$DODIFF_CORPUS" && exec "$@"
