file(GLOB sources CONFIGURE_DEPENDS api/*.cpp execute/*.cpp gpu/*.cpp load/*.cpp memory/*.cpp state/*.cpp streams/*.cpp threads/*.cpp)

# The parts of the folders below that a loader needs.
file(GLOB foundations CONFIGURE_DEPENDS ../support/concat.cpp ../os/*.cpp ../exec_format/*.cpp)
list(FILTER foundations EXCLUDE REGEX "/(writer|cache_folder)\\.cpp$")

# Only these run for every call or every step. The others are built for size.
set(cold ${sources} ${foundations})
list(FILTER cold EXCLUDE REGEX "/(expressions|launch|memory|parallel_loop|program|team|worker)\\.cpp$")
set(hot ${sources} ${foundations})
list(REMOVE_ITEM hot ${cold})
set_source_files_properties(${hot} PROPERTIES COMPILE_OPTIONS -O2 SKIP_PRECOMPILE_HEADERS ON)
add_compile_options(-Os)
# Most sources spend more time on these than on their own code.
set(precompiled <algorithm> <chrono> <functional> <memory> <mutex> <kiln/schema/executable_generated.h>)

# For Kiln's own programs, which also get api/internal.h.
add_library(kiln_runtime_static STATIC ${sources})
kiln_expose_headers(kiln_runtime_static PUBLIC)
target_precompile_headers(kiln_runtime_static PRIVATE ${precompiled})
# That check of UBSan's reads a mark before the function, which generated kernels lack.
set_property(SOURCE execute/launch.cpp APPEND PROPERTY COMPILE_OPTIONS $<$<CXX_COMPILER_ID:Clang>:-fno-sanitize=function>)
target_include_directories(kiln_runtime_static PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)
target_compile_definitions(kiln_runtime_static PRIVATE KILN_VERSION="${PROJECT_VERSION}")
target_link_libraries(kiln_runtime_static PUBLIC kiln_exec_format
  INTERFACE $<INSTALL_INTERFACE:stdc++>)  # A project in plain C does not link it by itself.

# For applications: the same sources, of which only the C API is visible. They are compiled again, since
# optimising at link time makes it much smaller, and would tie a static library to one compiler.
set(exports ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
add_library(kiln_runtime SHARED ${sources} ${foundations})
kiln_expose_headers(kiln_runtime PRIVATE)
target_precompile_headers(kiln_runtime PRIVATE ${precompiled})
target_include_directories(kiln_runtime PRIVATE $<TARGET_PROPERTY:kiln_exec_format,INCLUDE_DIRECTORIES>)
# The checks of a development build name their functions without the template arguments.
target_compile_definitions(kiln_runtime PRIVATE __PRETTY_FUNCTION__=__func__)
target_compile_options(kiln_runtime PRIVATE -fno-plt)
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  set_target_properties(kiln_runtime PROPERTIES INTERPROCEDURAL_OPTIMIZATION ON)
  # A function that is split in two has two records for unwinding, and each partition its own copies of templates.
  target_compile_options(kiln_runtime PRIVATE -fno-reorder-blocks-and-partition)
  target_link_options(kiln_runtime PRIVATE -flto-partition=one)
endif()
target_include_directories(kiln_runtime PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)
target_compile_definitions(kiln_runtime PRIVATE KILN_VERSION="${PROJECT_VERSION}")
target_link_libraries(kiln_runtime PRIVATE kiln_exec_format)
target_link_options(kiln_runtime PRIVATE LINKER:--version-script=${exports} LINKER:--as-needed
  LINKER:-z,nodelete)  # Its handlers for SIGBUS and for forks outlast a dlclose.
set_target_properties(kiln_runtime PROPERTIES LINK_DEPENDS ${exports} SOVERSION 0)

# The loader opens Vulkan's own loader and then this, for a file that has a program for a GPU. It links neither.
pkg_check_modules(vulkan QUIET vulkan>=1.3)
find_path(SPIRV_HEADERS spirv/unified1/spirv.hpp)
if(vulkan_FOUND AND SPIRV_HEADERS)
  file(GLOB vulkan_sources CONFIGURE_DEPENDS vulkan/*.cpp)
  add_library(kiln_vulkan MODULE ${vulkan_sources} execute/faults.cpp)
  kiln_expose_headers(kiln_vulkan PRIVATE)
  target_include_directories(kiln_vulkan PRIVATE include ${SPIRV_HEADERS} ${vulkan_INCLUDE_DIRS})
  target_precompile_headers(kiln_vulkan PRIVATE ${precompiled} <vulkan/vulkan.h>)
  target_compile_definitions(kiln_vulkan PRIVATE KILN_VERSION="${PROJECT_VERSION}")
  target_link_libraries(kiln_vulkan PRIVATE kiln_exec_format)
  target_link_options(kiln_vulkan PRIVATE LINKER:--version-script=${exports} LINKER:--as-needed)
endif()

# The loader opens this when a context asks for MPI, and does not link it.
find_package(MPI QUIET COMPONENTS C)
if(MPI_C_FOUND AND NOT CMAKE_CROSSCOMPILING)
  add_library(kiln_mpi MODULE mpi/mpi_transport.cpp)
  kiln_expose_headers(kiln_mpi PRIVATE)
  target_compile_definitions(kiln_mpi PRIVATE KILN_VERSION="${PROJECT_VERSION}" OMPI_SKIP_MPICXX MPICH_SKIP_MPICXX)
  target_link_libraries(kiln_mpi PRIVATE kiln_os MPI::MPI_C)
endif()
