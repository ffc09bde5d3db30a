file(GLOB sources CONFIGURE_DEPENDS *.cpp)
list(FILTER sources EXCLUDE REGEX "/main\\.cpp$")
add_library(kiln_command STATIC ${sources})
target_link_libraries(kiln_command PUBLIC kiln_tools kiln_compiler)
set_source_files_properties(arguments.cpp PROPERTIES COMPILE_OPTIONS -O0)

add_executable(kiln main.cpp)
target_link_libraries(kiln PRIVATE kiln_command)
install(TARGETS kiln)
