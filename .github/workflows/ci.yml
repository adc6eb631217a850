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

  # The route of a user who has nothing installed.
  macos:
    runs-on: macos-15
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - run: tools/test --parallel 2

  # Apple's own compiler and standard library.
  macos-homebrew:
    runs-on: macos-15
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
      - run: brew install ninja highway eigen fmt nlohmann-json utf8proc dlpack libomp cli11 libpng jpeg-turbo
      - run: cmake --preset release -DOpenMP_ROOT="$(brew --prefix libomp)"
      - run: cmake --build --preset release --target all dodiff_demo
      - run: build-release/dodiff_demo --epochs 1

  windows-msvc:
    runs-on: windows-2022
    timeout-minutes: 120
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v4
      - uses: ilammy/msvc-dev-cmd@v1
      - run: >-
          cmake --preset test --toolchain "$VCPKG_INSTALLATION_ROOT/scripts/buildsystems/vcpkg.cmake"
          -DCMAKE_C_COMPILER=cl -DCMAKE_CXX_COMPILER=cl -DVCPKG_MANIFEST_FEATURES=tests -DDODIFF_UNITY_BUILD=ON
      - run: cmake --build --preset test
      - run: ctest --preset test --parallel 2
