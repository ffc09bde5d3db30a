find_package(CLI11 REQUIRED)
find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)

# What kiln-run and kiln have in common, which needs no compiler.
file(GLOB sources CONFIGURE_DEPENDS bench/*.cpp cli/*.cpp inspect/*.cpp npy/*.cpp report/*.cpp run/*.cpp)
add_library(kiln_tools STATIC ${sources})
kiln_expose_headers(kiln_tools PUBLIC)
target_link_libraries(kiln_tools
  PUBLIC kiln_runtime_static CLI11::CLI11
  PRIVATE fmt::fmt nlohmann_json::nlohmann_json)
set_source_files_properties(bench/limits.cpp PROPERTIES COMPILE_OPTIONS "-O2;-ffp-contract=fast")
# CLI11 runs once, and optimising it takes longer than compiling the whole loader.
list(FILTER sources INCLUDE REGEX "/cli/[^/]*$")
set_source_files_properties(${sources} PROPERTIES COMPILE_OPTIONS -O0)

add_executable(kiln-run kiln_run.cpp)
target_link_libraries(kiln-run PRIVATE kiln_tools)
target_link_options(kiln-run PRIVATE LINKER:--as-needed)
install(TARGETS kiln-run COMPONENT runtime)

add_subdirectory(server)

if(KILN_COMPILER)
  add_subdirectory(kiln)
endif()
