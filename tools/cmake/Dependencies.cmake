# What the library needs.
find_package(hwy REQUIRED)
find_package(Eigen3 REQUIRED NO_MODULE)
find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(ZLIB REQUIRED)
find_path(PROTOZERO_INCLUDE_DIR protozero/pbf_reader.hpp REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(UTF8PROC REQUIRED libutf8proc)

find_package(OpenMP COMPONENTS CXX)
if(NOT OpenMP_FOUND AND NOT CMAKE_DISABLE_FIND_PACKAGE_OpenMP)
  message(WARNING "OpenMP was not found, so dodiff will run on one thread. Clang needs libomp for it.")
endif()
