# What `cmake --install` gives C and C++ projects: the libraries, their headers, and two ways to find them.
# The component `runtime` is what a deployment needs, and what kiln-runtime's wheel and the loader's archive hold.
include(CMakePackageConfigHelpers)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/Kiln)

# kiln_export(set component libraries...) installs each kiln_NAME as Kiln::NAME.
function(kiln_export set component)
  foreach(library IN LISTS ARGN)
    string(REGEX REPLACE "^kiln_" "" name ${library})
    set_target_properties(${library} PROPERTIES EXPORT_NAME ${name})
    install(TARGETS ${library} EXPORT ${set} COMPONENT ${component} INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
  endforeach()
  install(EXPORT ${set} NAMESPACE Kiln:: DESTINATION ${package_folder} COMPONENT ${component})
endfunction()

kiln_export(KilnRuntime runtime kiln_runtime)
install(DIRECTORY runtime/include/ TYPE INCLUDE COMPONENT runtime)
foreach(optional kiln_mpi kiln_vulkan)
  if(TARGET ${optional})
    list(APPEND optional_libraries ${optional})
    install(TARGETS ${optional} LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR} COMPONENT runtime)
  endif()
endforeach()

write_basic_package_version_file(KilnConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(FILES cmake/KilnConfig.cmake ${PROJECT_BINARY_DIR}/KilnConfigVersion.cmake DESTINATION ${package_folder}
        COMPONENT runtime)

cmake_path(RELATIVE_PATH CMAKE_INSTALL_FULL_INCLUDEDIR BASE_DIRECTORY ${CMAKE_INSTALL_FULL_LIBDIR}
           OUTPUT_VARIABLE includedir_from_libdir)
configure_file(cmake/kiln.pc.in kiln.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/kiln.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig COMPONENT runtime)

# The manual's pages use these.
install(DIRECTORY examples DESTINATION ${CMAKE_INSTALL_DATADIR}/doc/kiln COMPONENT runtime
        PATTERN CMakeLists.txt EXCLUDE PATTERN __pycache__ EXCLUDE)

# A release has other projects' libraries linked in, and passes on their licences.
if(KILN_LICENCES)
  install(DIRECTORY ${KILN_LICENCES}/ DESTINATION ${CMAKE_INSTALL_DATADIR}/doc/kiln/licences COMPONENT runtime)
endif()

# Builds the component `runtime`.
add_custom_target(kiln_deployment DEPENDS kiln_runtime kiln-run ${optional_libraries})
if(TARGET kiln-server)
  add_dependencies(kiln_deployment kiln-server)
endif()

list(TRANSFORM library_folders PREPEND kiln_ OUTPUT_VARIABLE static_libraries)
list(TRANSFORM static_libraries REPLACE "^kiln_runtime$" kiln_runtime_static)
kiln_export(KilnStaticLibraries development ${static_libraries})
if(KILN_COMPILER)
  install(DIRECTORY ${library_folders} DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/kiln COMPONENT development
          FILES_MATCHING PATTERN *.h PATTERN include EXCLUDE)
  install(DIRECTORY ${PROJECT_BINARY_DIR}/include/schema/ TYPE INCLUDE COMPONENT development)
endif()
