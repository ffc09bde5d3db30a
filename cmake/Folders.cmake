# Makes the current folder's headers visible as "kiln/FOLDER/..." to `target` and to what links it.
# No target sees the source root, so including a folder that is not linked fails to compile.
function(kiln_expose_headers target scope)
  cmake_path(GET CMAKE_CURRENT_SOURCE_DIR FILENAME folder)
  set(root ${PROJECT_BINARY_DIR}/include/${folder})
  file(MAKE_DIRECTORY ${root}/kiln)
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR} ${root}/kiln/${folder} SYMBOLIC)
  target_include_directories(${target} ${scope} $<BUILD_INTERFACE:${root}>)
endfunction()

# kiln_folder(PUBLIC libraries... PRIVATE libraries...) builds every source below the current folder
# into the static library kiln_FOLDER.
function(kiln_folder)
  cmake_path(GET CMAKE_CURRENT_SOURCE_DIR FILENAME folder)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
  add_library(kiln_${folder} STATIC ${sources})
  kiln_expose_headers(kiln_${folder} PUBLIC)
  target_link_libraries(kiln_${folder} ${ARGN})
endfunction()

# kiln_precompile(target headers...) precompiles the standard library and `headers`, which halves the time
# that a source takes. Sources still include what they use: clang-tidy reads them without it.
function(kiln_precompile target)
  target_precompile_headers(${target} PRIVATE <algorithm> <cmath> <functional> <map> <memory> <ranges> <set>
                            <string> <unordered_map> <unordered_set> <variant> <vector> ${ARGN})
endfunction()
