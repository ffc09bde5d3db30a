cmake_minimum_required(VERSION 3.25)
project(Kiln VERSION 0.2.0 LANGUAGES C CXX)

option(KILN_COMPILER "Build the compiler; without it only the loader is built, and LLVM is not needed" ON)
option(KILN_PYTHON "Build the Python package, which needs nanobind and NumPy" OFF)
option(KILN_TESTS "Build the tests" OFF)
option(KILN_FUZZERS "Link the tests' fuzz targets, which needs Clang" OFF)

include(cmake/Settings.cmake)
include(cmake/Folders.cmake)

# A folder may include only folders above it.
set(library_folders schema support os exec_format runtime)
if(KILN_COMPILER)
  list(APPEND library_folders ir capture target scheduler passes lowering codegen compiler)
endif()
foreach(folder IN LISTS library_folders ITEMS tools examples bench)
  add_subdirectory(${folder})
endforeach()
include(cmake/Install.cmake)

if(KILN_PYTHON)
  add_subdirectory(python)
endif()

if(KILN_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
