find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)
pkg_check_modules(httplib IMPORTED_TARGET cpp-httplib)
if(NOT httplib_FOUND)
  message(STATUS "Without cpp-httplib, the example server is not built")
  return()
endif()

add_executable(kiln-server connections.cpp main.cpp memory_limit.cpp model.cpp model_file.cpp non_finite.cpp
  protocol.cpp routes.cpp sequences.cpp tensors.cpp version.cpp watchdog.cpp)
target_link_libraries(kiln-server
  PRIVATE kiln_runtime CLI11::CLI11 nlohmann_json::nlohmann_json PkgConfig::httplib Threads::Threads)
# CLI11 runs once, and is slow to optimise.
set_source_files_properties(main.cpp PROPERTIES COMPILE_OPTIONS -O0)
