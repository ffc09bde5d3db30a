find_package(fmt REQUIRED)

add_executable(machine-limits limits.cpp)
target_link_libraries(machine-limits PRIVATE kiln_tools fmt::fmt)
