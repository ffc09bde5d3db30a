# Assembles an importable package in the build folder's python/. A wheel holds the same files.
find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module NumPy)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir OUTPUT_VARIABLE nanobind_ROOT
                OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind CONFIG REQUIRED)

set(package ${CMAKE_CURRENT_BINARY_DIR}/kiln)
file(GLOB_RECURSE python_sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/kiln kiln/*.py kiln/*.pyi
     kiln/py.typed)
foreach(source IN LISTS python_sources)
  cmake_path(GET source PARENT_PATH folder)
  file(MAKE_DIRECTORY ${package}/${folder})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/kiln/${source} ${package}/${source} SYMBOLIC)
endforeach()

# What pyproject.toml tells an installer, so that torch.compile finds the back end here too.
set(metadata ${CMAKE_CURRENT_BINARY_DIR}/kiln_compiler.dist-info)
file(WRITE ${metadata}/METADATA "Name: kiln-compiler\nVersion: ${PROJECT_VERSION}\n")
file(WRITE ${metadata}/entry_points.txt "[torch_dynamo_backends]\nkiln = kiln._torch_backend:backend\n")

file(GLOB op_headers CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/capture/ops/*.h)
file(GLOB generator CONFIGURE_DEPENDS generator/*.py)
add_custom_command(
  OUTPUT op_table.cpp ${package}/ops.py
  COMMAND ${Python_EXECUTABLE} -B -m generator ${PROJECT_SOURCE_DIR}/capture/ops.h
          ${CMAKE_CURRENT_BINARY_DIR}/op_table.cpp ${package}/ops.py
  WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}
  DEPENDS ${generator} ${PROJECT_SOURCE_DIR}/capture/ops.h ${op_headers}
  COMMENT "Binding the op functions"
  VERBATIM)

function(kiln_extension name)
  nanobind_add_module(${name} NB_DOMAIN kiln NB_SUPPRESS_WARNINGS NOMINSIZE ${ARGN})
  kiln_expose_headers(${name} PRIVATE)
  target_link_libraries(${name} PRIVATE Python::NumPy)
  set_target_properties(${name} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${package})
  # Each module keeps its static libraries to itself.
  target_link_options(${name} PRIVATE LINKER:--exclude-libs,ALL LINKER:--as-needed)
endfunction()

# Two modules, so that loading and running a file does not load LLVM.
kiln_extension(_runtime native/runtime_module.cpp native/arrays.cpp native/output_pool.cpp native/caller.cpp native/context_pool.cpp
               native/ctrl_c.cpp native/custom_ops.cpp native/stream.cpp)
target_link_libraries(_runtime PRIVATE kiln_runtime_static)

kiln_extension(_compiler native/compiler_module.cpp native/arrays.cpp native/output_pool.cpp native/conversions.cpp
               native/calibration.cpp native/interruptible.cpp native/pytorch.cpp native/tracing.cpp native/training.cpp op_table.cpp)
target_link_libraries(_compiler PRIVATE kiln_compiler)
# It only forwards, and is rebuilt whenever an op is added.
target_compile_options(_compiler PRIVATE -O0)

add_custom_target(kiln_python DEPENDS _runtime _compiler)
foreach(optional kiln_mpi kiln_vulkan)
  if(TARGET ${optional})
    list(APPEND optional_libraries ${optional})
    add_dependencies(kiln_python ${optional})
    file(CREATE_LINK ${PROJECT_BINARY_DIR}/lib/lib${optional}.so ${package}/lib${optional}.so SYMBOLIC)
  endif()
endforeach()

if(SKBUILD)
  install(TARGETS _runtime _compiler ${optional_libraries} DESTINATION kiln COMPONENT wheel)
  install(DIRECTORY kiln DESTINATION . COMPONENT wheel PATTERN __pycache__ EXCLUDE)
  install(FILES ${package}/ops.py DESTINATION kiln COMPONENT wheel)
  install(TARGETS kiln DESTINATION ${SKBUILD_SCRIPTS_DIR} COMPONENT wheel)
  if(TARGET kiln-server)
    add_dependencies(kiln_python kiln-server)
    install(TARGETS kiln-server DESTINATION ${SKBUILD_SCRIPTS_DIR} COMPONENT wheel)
  endif()
endif()
