#!/usr/bin/env bash
# Runs tools/dev/check_links.py on small pages, and then on the manual.
set -euo pipefail
cd "$(dirname "$0")/../.."
scratch=$(mktemp -d)
trap 'rm -r "$scratch"' EXIT
status=0

mkdir "$scratch/guides"
cat >"$scratch/guides/target.md" <<'PAGE'
# PyTorch's `run_op`, L-BFGS
## Twice
## Twice
```
# A comment
```
PAGE

# expect TEXT [MESSAGE]: with no message, a page with that text passes.
expect() {
  local output code=0
  printf '# Top\n%s\n' "$1" >"$scratch/page.md"
  output=$(tools/dev/check_links.py "$scratch/page.md") || code=$?
  if [[ $# == 1 && $code == 0 ]] || [[ $# == 2 && $code == 1 && $output == *"page.md:"*"$2"* ]]; then return; fi
  echo "$1: expected '${2:-no message}', got exit $code and '$output'"
  status=1
}

expect '[a](#top) [b](guides) [c](guides/target.md#twice-1) [d](https://example.org/a#b)'
expect '[a](guides/target.md#pytorchs-run_op-l-bfgs)'
expect $'`f[0](x)`\n```\n[&](x)\n```'
expect '[a](#top) ![b](missing.svg)' '2: missing.svg: no such file'
expect $'[two\nlines](missing.md)' '3: missing.md: no such file'
expect '[a](#bottom)' 'no such heading'
expect '[a](guides/target.md#twice-2)' 'no such heading'
expect '[a](guides/target.md#a-comment)' 'no such heading'

tools/dev/check_links.py ./*.md docs/*.md docs/*/*.md || status=1
exit "$status"
