find_program(LLVM_CONFIG NAMES llvm-config-22 llvm-config-21 llvm-config-20 llvm-config-19 llvm-config REQUIRED)
foreach(setting includedir libdir)
  execute_process(COMMAND ${LLVM_CONFIG} --${setting} OUTPUT_VARIABLE llvm_${setting}
                  OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
endforeach()
foreach(library lldELF lldCommon LLVM)
  find_library(${library}_LIBRARY ${library} PATHS ${llvm_libdir} NO_DEFAULT_PATH REQUIRED)
  list(APPEND llvm_libraries ${${library}_LIBRARY})
endforeach()

pkg_check_modules(spirv_cross QUIET spirv-cross-c-shared)
if(NOT spirv_cross_FOUND)
  message(STATUS "Without SPIRV-Cross, kiln refuses --dump-glsl and --dump-msl")
endif()
set_source_files_properties(spirv/source_text.cpp PROPERTIES COMPILE_DEFINITIONS KILN_SPIRV_CROSS=$<BOOL:${spirv_cross_FOUND}>)

kiln_folder(PUBLIC kiln_target kiln_exec_format PRIVATE ${llvm_libraries} z zstd ${spirv_cross_LINK_LIBRARIES})
target_include_directories(kiln_codegen SYSTEM PRIVATE ${llvm_includedir} ${spirv_cross_INCLUDE_DIRS})
# A compilation spends its time in LLVM and not in emitting, and this halves the folder's build time.
target_compile_options(kiln_codegen PRIVATE -O1 -fno-inline)
kiln_precompile(kiln_codegen <kiln/ir/builder.h>)
