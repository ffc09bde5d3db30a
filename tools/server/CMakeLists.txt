option(KILN_GRPC "Give kiln-server its gRPC calls, if gRPC++ is found" ON)

find_package(Boost 1.74 CONFIG QUIET)
find_package(ZLIB QUIET)
pkg_check_modules(server_libraries QUIET IMPORTED_TARGET prometheus-cpp-core libbrotlidec)
find_path(PROTOZERO_HEADERS protozero/pbf_reader.hpp)
if(NOT (Boost_FOUND AND ZLIB_FOUND AND server_libraries_FOUND AND PROTOZERO_HEADERS))
  message(STATUS "Without Boost, Brotli, prometheus-cpp, protozero and zlib, kiln-server is not built")
  return()
endif()

# Reading and writing messages, which the fuzz targets link too.
add_library(kiln_server_messages STATIC base/memory_limit.cpp base/refusal.cpp calls/parameters.cpp calls/tensor.cpp
  grpc/protobuf_answers.cpp grpc/protobuf_requests.cpp http/json_elements.cpp http/rest_messages.cpp http/routes.cpp
  net/decompress.cpp)
kiln_expose_headers(kiln_server_messages PUBLIC)
target_include_directories(kiln_server_messages SYSTEM PRIVATE ${PROTOZERO_HEADERS})
target_link_libraries(kiln_server_messages
  PUBLIC kiln_runtime_static fmt::fmt nlohmann_json::nlohmann_json PkgConfig::server_libraries PRIVATE ZLIB::ZLIB)
kiln_precompile(kiln_server_messages <nlohmann/json.hpp> <fmt/ranges.h> <kiln/runtime.hpp>)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.cpp)
get_target_property(message_sources kiln_server_messages SOURCES)
list(REMOVE_ITEM sources ${message_sources})
pkg_check_modules(grpc QUIET grpc++)
if(grpc_VERSION VERSION_GREATER_EQUAL 1.65)
  pkg_check_modules(abseil_log REQUIRED absl_log_initialize absl_log_sink_registry)
  list(APPEND grpc_LINK_LIBRARIES ${abseil_log_LINK_LIBRARIES})
endif()
if(KILN_GRPC AND grpc_FOUND)
  list(REMOVE_ITEM sources grpc/without_grpc.cpp)
else()
  message(STATUS "kiln-server is built without gRPC")
  list(FILTER sources EXCLUDE REGEX "^grpc/")
  list(APPEND sources grpc/without_grpc.cpp)
  set(grpc_LINK_LIBRARIES "")
endif()

add_executable(kiln-server ${sources})
target_include_directories(kiln-server SYSTEM PRIVATE ${grpc_INCLUDE_DIRS})
target_link_libraries(kiln-server PRIVATE kiln_server_messages CLI11::CLI11 Boost::headers Threads::Threads ${grpc_LINK_LIBRARIES})
target_link_options(kiln-server PRIVATE LINKER:--as-needed)
kiln_precompile(kiln-server <condition_variable> <thread> <utility> <nlohmann/json.hpp> <fmt/ranges.h> <kiln/runtime.hpp>)
# Asio has fences beside its locks. ThreadSanitizer cannot see the fences, and does not need to.
target_compile_options(kiln-server PRIVATE $<$<CXX_COMPILER_ID:GNU>:-Wno-tsan>)
# CLI11 runs once, and is slow to optimise.
set_source_files_properties(command_line.cpp PROPERTIES COMPILE_OPTIONS -O0 SKIP_PRECOMPILE_HEADERS ON)
install(TARGETS kiln-server COMPONENT runtime)
