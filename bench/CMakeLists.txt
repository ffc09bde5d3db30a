find_package(fmt REQUIRED)

add_executable(machine-limits limits.cpp)
target_link_libraries(machine-limits PRIVATE kiln_tools fmt::fmt)

if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  add_library(only_avx2 MODULE only_avx2.cpp)
endif()
