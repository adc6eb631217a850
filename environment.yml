# What tools/demo and tools/test install from conda-forge where Debian's packages are not to be had.
name: dodiff
channels:
  - conda-forge
  - nodefaults
dependencies:
  # Building
  - c-compiler
  - cxx-compiler
  - cmake>=3.22
  - ninja
  - ccache
  # The library
  - dlpack
  - eigen
  - fmt
  - libhwy
  - libutf8proc
  - nlohmann_json
  - xbyak  # x86-64 only
  - zlib
  # The command
  - cli11
  - libjpeg-turbo
  - libpng
  # The tests
  - catch2
  - jsonschema
  - numpy
  - pkg-config
  - python
  - scipy
