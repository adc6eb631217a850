# shellcheck shell=bash
# Sourced by the scripts that build dodiff: it installs what the machine lacks, and runs CMake.
# It must also run in macOS's Bash 3.2, where `set -u` takes an empty array for an unset one, and in Git Bash.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd -P)
user_cache=${XDG_CACHE_HOME:-$HOME/.cache}/dodiff

build_packages=(g++ cmake ninja-build ccache libhwy-dev libeigen3-dev libfmt-dev nlohmann-json3-dev zlib1g-dev libcli11-dev
  pkg-config libutf8proc-dev libxbyak-dev libdlpack-dev libpng-dev libjpeg-dev)
# shellcheck disable=SC2034 # the scripts that source this file read it
test_packages=(catch2 graphviz libopenmpi-dev openmpi-bin libonnx-testdata locales python3-jsonschema python3-scipy)
# shellcheck disable=SC2034
sanitizer_packages=(clang-19 libclang-rt-19-dev libomp-19-dev lld-19 llvm-19)

# The conda environment in use, if there is one.
environment=
cmake_options=(--log-level=WARNING)

missing_packages() {
  local package
  for package; do
    [[ $(dpkg-query -W -f '${db:Status-Abbrev}' "$package" 2>/dev/null) == ?i* ]] || echo "$package"
  done
}

# Fedora and macOS may have an apt-get too, which does not manage the system.
is_debian() { [[ -f /etc/debian_version ]] && command -v apt-get >/dev/null; }

# Installs those of the named Debian packages that are missing, and fails if it cannot.
install_packages() {
  if ! is_debian; then
    echo "This is not Debian, so nothing is installed. Install your system's versions of: $*" >&2
    return 0
  fi
  local missing as_root=(env DEBIAN_FRONTEND=noninteractive)
  read -ra missing <<<"$(missing_packages "$@" | tr '\n' ' ')"
  ((${#missing[@]} > 0)) || return 0

  echo "Installing Debian packages: ${missing[*]}" >&2
  (($(id -u) == 0)) || as_root=(sudo "${as_root[@]}")
  if command -v "${as_root[0]}" >/dev/null && "${as_root[@]}" true; then
    # One source that cannot be reached fails the update, while the others may still serve.
    "${as_root[@]}" apt-get update -qq >&2 || true
    "${as_root[@]}" apt-get install -qq --no-install-recommends "${missing[@]}" >&2 && return 0
  fi
  echo "They could not be installed. As root, run: apt-get install ${missing[*]}" >&2
  return 1
}

# unpack_package PACKAGE FOLDER TARGET copies one folder of a Debian package, which needs no root.
unpack_package() (
  mkdir -p "$user_cache" && scratch=$(mktemp -d "$user_cache/unpacking.XXXXXX") || return 1
  trap 'rm -rf "$scratch"' EXIT
  echo "Unpacking Debian's $1 in $3" >&2
  cd "$scratch" && apt-get download -qq "$1" >&2 && dpkg-deb -x ./*.deb . && mv "$2" "$3"
)

# The packages of environment.yml for this processor, one on each line.
conda_packages() {
  local others='/# x86-64 only/d'
  [[ $(uname -m) != x86_64 ]] || others=
  tr -d '\r' <"$root/environment.yml" | sed -e '1,/^dependencies:/d' -e "$others" | awk '$1 == "-" { print $2 }'
}

# Each list of packages has an environment of its own, so checkouts of different versions do not undo each other's.
conda_prefix() { echo "$user_cache/environment-$(conda_packages | cksum | awk '{ print $1 }')"; }

has_environment() { [[ -f $(conda_prefix)/complete ]]; }

create_environment() {
  local tool prefix packages
  # A shell that is set up for conda has a function of that name, and the program's path in a variable.
  for tool in micromamba mamba conda "${MAMBA_EXE:-}" "${CONDA_EXE:-}"; do
    tool=$(type -P "$tool") && break
  done
  if [[ -z $tool ]]; then
    cat >&2 <<'MESSAGE'
To install a compiler and the libraries without root, dodiff needs micromamba, mamba or conda on the PATH.
Install one, and run this command again: see https://github.com/conda-forge/miniforge, or `brew install micromamba`.
If you have installed the libraries of docs/guides/installing.md yourself, set DODIFF_SETUP=none instead.
MESSAGE
    return 1
  fi
  prefix=$(conda_prefix)
  read -ra packages <<<"$(conda_packages | tr '\n' ' ')"
  echo "Installing a compiler and the libraries from conda-forge, in $prefix" >&2
  rm -rf "$prefix"
  # Unlike `env create`, this reads the same in all three tools, and ignores the channels of the user's settings.
  "$tool" create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge "${packages[@]}" >&2 &&
    touch "$prefix/complete"
}

# The compilers know their own headers and libraries, so the environment needs none of its activation scripts.
use_environment() {
  has_environment || create_environment || return 1
  environment=$(conda_prefix)
  local libraries=$environment
  # These would name the system's libraries, or those of another environment.
  unset CPATH C_INCLUDE_PATH CPLUS_INCLUDE_PATH LIBRARY_PATH LD_LIBRARY_PATH PKG_CONFIG_PATH CFLAGS CXXFLAGS CPPFLAGS LDFLAGS
  case $(uname -s) in
    MINGW* | MSYS*)
      if ! command -v cl >/dev/null; then
        echo "conda-forge's libraries need Visual Studio's compiler. Start Git Bash from its x64 Native Tools prompt." >&2
        return 1
      fi
      environment=$(cygpath -u "$environment")
      libraries=$(cygpath -m "$environment/Library")
      export PATH=$environment:$environment/Library/bin:$environment/Scripts:$PATH CC=cl CXX=cl
      ;;
    Darwin)
      export PATH=$environment/bin:$PATH CC=$environment/bin/clang CXX=$environment/bin/clang++
      # The environment has its own libc++, so what the system's lacks does not matter.
      export CXXFLAGS=-D_LIBCPP_DISABLE_AVAILABILITY LDFLAGS="-Wl,-rpath,$environment/lib -L$environment/lib"
      SDKROOT=${SDKROOT:-$(xcrun --show-sdk-path)} || return 1
      export SDKROOT
      ;;
    *)
      # By the prefix of the compiler's name, CMake also finds the environment's ar and ranlib.
      CC=$(echo "$environment"/bin/*-conda-linux-gnu-gcc)
      export PATH=$environment/bin:$PATH CC CXX=${CC%gcc}g++
      ;;
  esac
  export CMAKE_PREFIX_PATH=$libraries
  # The system's MPI does not suit the environment's compiler, nor does the Ipopt that pkg-config would find there.
  cmake_options+=(-DDODIFF_MPI=OFF -DCMAKE_DISABLE_FIND_PACKAGE_PkgConfig=ON)
}

# set_up [DEBIAN PACKAGE...] provides what a build needs. DODIFF_SETUP says from where: apt, conda, none, or auto.
set_up() {
  set -- "${build_packages[@]}" "$@"
  case ${DODIFF_SETUP:-auto} in
    apt) install_packages "$@" ;;
    conda) use_environment ;;
    none) ;;
    auto)
      if is_debian; then
        [[ -n $(missing_packages "$@") ]] || return 0
        # Who has had to use conda before is not asked for a password again.
        if ! has_environment && install_packages "$@"; then return 0; fi
      fi
      use_environment
      ;;
    *)
      echo "DODIFF_SETUP must be auto, apt, conda or none, but is $DODIFF_SETUP" >&2
      return 1
      ;;
  esac
}

# Paths are hashed relative to the checkout, so clones and build folders share their objects.
export CCACHE_BASEDIR=$root

# Runs cmake, with ccache if the machine has it.
configure() { CMAKE_CXX_COMPILER_LAUNCHER=$(command -v ccache) cmake "${cmake_options[@]}" "$@" >/dev/null; }

# CMake remembers the compiler and the libraries, so a folder that was set up from elsewhere is configured afresh.
forget_other_environment() {
  [[ $(cat "$1/environment" 2>/dev/null) != "$environment" ]] || return 0
  rm -rf "$1/CMakeCache.txt" "$1/CMakeFiles"
  mkdir -p "$1" && echo "$environment" >"$1/environment"
}

# build PRESET [OPTION...] builds in build-PRESET, with its progress on standard error.
build() {
  (cd "$root" && forget_other_environment "build-$1" && configure --preset "$1" && cmake --build --preset "$@" >&2)
}
