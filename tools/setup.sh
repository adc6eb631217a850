# shellcheck shell=bash
# Sourced by the scripts that build dodiff: it installs what the machine lacks, and runs CMake.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd -P)

# shellcheck disable=SC2034 # the scripts that source this file read it
build_packages=(g++ cmake ninja-build ccache libhwy-dev libeigen3-dev libfmt-dev nlohmann-json3-dev zlib1g-dev libcli11-dev
  libprotozero-dev pkg-config libutf8proc-dev libxbyak-dev libdlpack-dev libpng-dev libturbojpeg0-dev)
# shellcheck disable=SC2034
sanitizer_packages=(clang-19 libclang-rt-19-dev libomp-19-dev lld-19 llvm-19)

# Installs those of the named Debian packages that are missing, and fails if it cannot.
install_packages() {
  if ! command -v apt-get >/dev/null; then
    echo "This is not Debian, so nothing is installed. Install your system's versions of: $*" >&2
    return 0
  fi
  local package missing=() as_root=()
  for package; do
    [[ $(dpkg-query -W -f '${db:Status-Abbrev}' "$package" 2>/dev/null) == ?i* ]] || missing+=("$package")
  done
  ((${#missing[@]} > 0)) || return 0

  echo "Installing Debian packages: ${missing[*]}" >&2
  (($(id -u) == 0)) || as_root=(sudo)
  # One source that cannot be reached fails the update, while the others may still serve.
  "${as_root[@]}" apt-get update -qq >&2 || true
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends "${missing[@]}" >&2 &&
    return 0
  echo "They could not be installed. As root, run: apt-get install ${missing[*]}" >&2
  return 1
}

# Paths are hashed relative to the checkout, so clones and build folders share their objects.
export CCACHE_BASEDIR=$root

# Runs cmake, with ccache if the machine has it.
configure() { CMAKE_CXX_COMPILER_LAUNCHER=$(command -v ccache) cmake --log-level=WARNING "$@" >/dev/null; }

# build PRESET [OPTION...] builds in build-PRESET, with its progress on standard error.
build() { (cd "$root" && configure --preset "$1" && cmake --build --preset "$@" >&2); }
