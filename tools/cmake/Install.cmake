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
configure_file(${CMAKE_CURRENT_LIST_DIR}/dodiff-config.cmake.in dodiff-config.cmake @ONLY)
write_basic_package_version_file(dodiff-config-version.cmake COMPATIBILITY SameMinorVersion)
install(FILES ${PROJECT_BINARY_DIR}/dodiff-config.cmake ${PROJECT_BINARY_DIR}/dodiff-config-version.cmake
  DESTINATION ${package_folder})

if(TARGET dodiff_command)
  # The command finds a shared library wherever the prefix is moved.
  file(RELATIVE_PATH library_folder ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
  set_target_properties(dodiff_command PROPERTIES INSTALL_RPATH $ORIGIN/${library_folder})
  install(TARGETS dodiff_command)
endif()
