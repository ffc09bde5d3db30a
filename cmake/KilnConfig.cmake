# find_package(Kiln) gives Kiln::runtime. A Kiln that was built from source also gives Kiln::runtime_static and,
# unless only the loader was built, Kiln::compiler.
include(${CMAKE_CURRENT_LIST_DIR}/KilnRuntime.cmake)

if(EXISTS ${CMAKE_CURRENT_LIST_DIR}/KilnStaticLibraries.cmake)
  # The shared loader needs none of these, so CMake misses one only when a target that needs it is linked.
  find_package(Threads QUIET)
  find_package(fmt QUIET)
  find_package(nlohmann_json QUIET)
  find_package(PkgConfig QUIET)
  if(PkgConfig_FOUND)
    pkg_check_modules(zstd QUIET IMPORTED_TARGET libzstd)
    pkg_check_modules(xxhash QUIET IMPORTED_TARGET libxxhash)
    pkg_check_modules(minizip QUIET IMPORTED_TARGET minizip)
  endif()
  include(${CMAKE_CURRENT_LIST_DIR}/KilnStaticLibraries.cmake)
endif()
