name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  checks:
    runs-on: ubuntu-latest
    container: debian:12
    timeout-minutes: 90
    steps:
      # Without git, the checkout would be an archive with no history.
      - run: apt-get update && apt-get install -y --no-install-recommends git ca-certificates curl bzip2 zstd
      - uses: actions/checkout@v4
      - run: git config --global --add safe.directory '*'
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      # The compiler's cache and the linters'.
      - uses: actions/cache@v4
        with:
          path: ~/.cache
          key: checks-${{ github.sha }}
          restore-keys: checks-
      - run: .ci/run
