include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/dodiff)
install(TARGETS dodiff EXPORT dodiff-targets INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY include/dodiff TYPE INCLUDE)
install(FILES LICENSE TYPE DOC)
install(EXPORT dodiff-targets NAMESPACE dodiff:: DESTINATION ${package_folder})
if(TARGET dodiff_mpi)
  install(TARGETS dodiff_mpi EXPORT dodiff-mpi-targets)
  install(EXPORT dodiff-mpi-targets NAMESPACE dodiff:: DESTINATION ${package_folder})
endif()

get_target_property(library_type dodiff TYPE)

# Sets `result` to the list of flags that link these library files.
function(dodiff_link_flags result)
  set(flags)
  foreach(library IN LISTS ARGN)
    if(NOT IS_ABSOLUTE ${library}) # "optimized" or "debug"
      continue()
    endif()
    cmake_path(GET library PARENT_PATH folder)
    if(NOT folder IN_LIST CMAKE_CXX_IMPLICIT_LINK_DIRECTORIES)
      list(APPEND flags "-L${folder}")
    endif()
    cmake_path(GET library STEM name)
    if(NOT MSVC)
      string(REGEX REPLACE "^lib" "" name ${name})
    endif()
    list(APPEND flags "-l${name}")
  endforeach()
  set(${result} ${flags} PARENT_SCOPE)
endfunction()

# `Requires` would also give a program the compiler flags of these libraries, whose headers it never sees.
set(dependency_flags)
set(definitions)
if(library_type STREQUAL "STATIC_LIBRARY")
  get_target_property(highway_library hwy::hwy LOCATION)
  dodiff_link_flags(own_flags ${highway_library} ${UTF8PROC_LIBRARY} ${ZLIB_LIBRARIES})
  dodiff_link_flags(runtime_flags ${OpenMP_CXX_LIBRARIES})
  # A C compiler does not link the C++ library by itself.
  set(cxx_libraries ${CMAKE_CXX_IMPLICIT_LINK_LIBRARIES})
  list(FILTER cxx_libraries INCLUDE REGEX "^(stdc\\+\\+|c\\+\\+(abi)?|m)$")
  list(REMOVE_DUPLICATES cxx_libraries)
  list(APPEND cxx_libraries ${DODIFF_ATOMIC_LIBRARY})
  list(TRANSFORM cxx_libraries PREPEND -l)
  list(APPEND runtime_flags ${cxx_libraries})
  string(JOIN " " dependency_flags ${own_flags} ${runtime_flags})
elseif(WIN32)
  set(definitions " -DDODIFF_SHARED")
endif()
file(RELATIVE_PATH header_folder ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(${CMAKE_CURRENT_LIST_DIR}/dodiff.pc.in dodiff.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/dodiff.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

configure_file(${CMAKE_CURRENT_LIST_DIR}/dodiff-config.cmake.in dodiff-config.cmake @ONLY)
write_basic_package_version_file(dodiff-config-version.cmake COMPATIBILITY SameMinorVersion)
install(FILES ${PROJECT_BINARY_DIR}/dodiff-config.cmake ${PROJECT_BINARY_DIR}/dodiff-config-version.cmake
  DESTINATION ${package_folder})

if(TARGET dodiff_command)
  # The command finds a shared library wherever the prefix is moved. A DLL is installed beside it.
  file(RELATIVE_PATH library_folder ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
  set_property(TARGET dodiff_command APPEND PROPERTY INSTALL_RPATH
    $<IF:$<BOOL:${APPLE}>,@loader_path,$ORIGIN>/${library_folder})
  install(TARGETS dodiff_command)
endif()
