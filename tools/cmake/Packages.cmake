# `cpack` makes an archive of what `cmake --install` installs, and on Linux a Debian package too.
set(CPACK_GENERATOR TGZ)
if(CMAKE_SYSTEM_NAME STREQUAL "Linux")
  list(APPEND CPACK_GENERATOR DEB)
endif()
set(CPACK_PACKAGE_FILE_NAME dodiff-${PROJECT_VERSION}-${CMAKE_SYSTEM_NAME}-${CMAKE_SYSTEM_PROCESSOR})
set(CPACK_PACKAGE_CONTACT "The dodiff project" CACHE STRING "The maintainer that packages name")
set(CPACK_PACKAGE_DESCRIPTION "The C++20 library, its headers, its CMake and pkg-config files, and the dodiff command.")
set(CPACK_STRIP_FILES ON)

set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION libdevel)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
# A static library leaves its dependencies for the program to link. OpenMP comes with the compiler.
if(NOT BUILD_SHARED_LIBS)
  set(CPACK_DEBIAN_PACKAGE_DEPENDS "libhwy-dev, libutf8proc-dev, zlib1g-dev")
endif()
include(CPack)
