# A project of its own, which builds the examples against an installed Kiln.
cmake_minimum_required(VERSION 3.25)
project(Consumer LANGUAGES C)

# What was written for an earlier release finds this one too.
find_package(Kiln 0.1 REQUIRED)
find_package(Kiln 0.2 REQUIRED)

add_executable(classify classify.c)
target_link_libraries(classify PRIVATE Kiln::runtime)

if(TARGET Kiln::runtime_static)
  add_executable(classify_static classify.c)
  target_link_libraries(classify_static PRIVATE Kiln::runtime_static)
endif()

if(TARGET Kiln::compiler)
  enable_language(CXX)
  add_executable(running_mean running_mean.cpp)
  target_link_libraries(running_mean PRIVATE Kiln::compiler)
endif()
