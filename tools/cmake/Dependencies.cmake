# What the library needs. Each is found as Debian, conda-forge, Homebrew and vcpkg install it, with no pkg-config.
find_package(hwy REQUIRED)
find_package(Eigen3 REQUIRED NO_MODULE)
find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(ZLIB REQUIRED)
find_path(DLPACK_INCLUDE_DIR dlpack/dlpack.h REQUIRED)
# Only newer versions of utf8proc have a CMake package.
find_path(UTF8PROC_INCLUDE_DIR utf8proc.h REQUIRED)
find_library(UTF8PROC_LIBRARY NAMES utf8proc utf8proc_static REQUIRED)
if(DODIFF_JIT AND CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|amd64|AMD64" AND CMAKE_SIZEOF_VOID_P EQUAL 8)
  find_path(XBYAK_INCLUDE_DIR xbyak/xbyak.h REQUIRED)
  set(DODIFF_HAS_XBYAK ON)
endif()

if(CMAKE_CXX_COMPILER_ID STREQUAL "MSVC" AND CMAKE_CXX_COMPILER_ARCHITECTURE_ID MATCHES "ARM64")
  message(WARNING "Highway has no NEON for MSVC, so the kernels will be scalar and slow. Build with Clang instead.")
endif()

# ARMv6, which 32-bit Raspberry Pi OS compiles for, has 64-bit atomics only in a library.
if(CMAKE_SIZEOF_VOID_P EQUAL 4)
  include(CheckCXXSourceCompiles)
  check_cxx_source_compiles("#include <atomic>\nstd::atomic<long long> count;\nint main() { return ++count != 1; }"
    DODIFF_HAS_WIDE_ATOMICS)
  if(NOT DODIFF_HAS_WIDE_ATOMICS)
    set(DODIFF_ATOMIC_LIBRARY atomic)
  endif()
endif()

find_package(OpenMP COMPONENTS CXX)
if(NOT OpenMP_FOUND AND NOT CMAKE_DISABLE_FIND_PACKAGE_OpenMP)
  message(WARNING "OpenMP was not found, so dodiff will run on one thread. Clang needs libomp for it. "
    "With Homebrew, install libomp and add -DOpenMP_ROOT=$(brew --prefix libomp).")
endif()
