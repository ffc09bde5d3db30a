# Builds programs that need nothing but glibc 2.28 and libgcc_s. KILN_ARCHITECTURE is x86_64 or aarch64.
list(APPEND CMAKE_TRY_COMPILE_PLATFORM_VARIABLES KILN_ARCHITECTURE)
cmake_path(GET CMAKE_CURRENT_LIST_DIR PARENT_PATH checkout)
set(dist ${checkout}/build-dist)
set(libraries ${dist}/libraries-${KILN_ARCHITECTURE})

if(NOT KILN_ARCHITECTURE STREQUAL x86_64)
  set(CMAKE_SYSTEM_NAME Linux)
  set(CMAKE_SYSTEM_PROCESSOR ${KILN_ARCHITECTURE})
endif()
set(CMAKE_C_COMPILER ${dist}/tools/compilers/bin/${KILN_ARCHITECTURE}-conda-linux-gnu-gcc)
set(CMAKE_CXX_COMPILER ${dist}/tools/compilers/bin/${KILN_ARCHITECTURE}-conda-linux-gnu-g++)

# The flags that the tests and the benchmarks run with.
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -D_GLIBCXX_ASSERTIONS" CACHE STRING "")
foreach(kind EXE MODULE SHARED)
  set(CMAKE_${kind}_LINKER_FLAGS_INIT "-static-libstdc++ -pthread -L${libraries}/lib")
endforeach()

# Only the libraries that make-libraries.sh has made are found. Open MPI is left out, since a program must use
# the MPI of the cluster that it runs on.
set(CMAKE_PREFIX_PATH ${libraries})
set(CMAKE_IGNORE_PREFIX_PATH / /usr /usr/local)
set(CMAKE_DISABLE_FIND_PACKAGE_MPI ON)
set(ENV{PKG_CONFIG_LIBDIR} ${libraries}/lib/pkgconfig)
set(Boost_DIR ${libraries}/lib/boost/cmake/Boost-1.74.0 CACHE PATH "")
set(KILN_LICENCES ${libraries}/licences)
set(FLATC ${dist}/tools/flatbuffers/bin/flatc CACHE FILEPATH "")
set(LLVM_CONFIG ${dist}/tools/llvm/bin/llvm-config CACHE FILEPATH "")
set(LLVM_LIBRARY ${libraries}/lib/libLLVM.a CACHE FILEPATH "")
