# Assembles an importable package in the build folder's python/. The wheels hold the same files.
find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module NumPy ${SKBUILD_SABI_COMPONENT})
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir OUTPUT_VARIABLE nanobind_ROOT
                OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind CONFIG REQUIRED)

set(package ${CMAKE_CURRENT_BINARY_DIR}/kiln)
add_custom_target(kiln_python)

# kiln_package_part(runtime|compiler sources...) adds the Python files of kiln-PART, and its module _PART.
# There are two modules, so that loading and running a file does not load LLVM.
function(kiln_package_part part)
  set(folder ${CMAKE_CURRENT_SOURCE_DIR}/kiln-${part}/kiln)
  file(GLOB_RECURSE python_sources CONFIGURE_DEPENDS RELATIVE ${folder} ${folder}/*.py ${folder}/*.pyi ${folder}/py.typed)
  foreach(source IN LISTS python_sources)
    cmake_path(GET source PARENT_PATH subfolder)
    file(MAKE_DIRECTORY ${package}/${subfolder})
    file(CREATE_LINK ${folder}/${source} ${package}/${source} SYMBOLIC)
  endforeach()

  # nanobind can keep to the stable ABI from Python 3.12 on.
  nanobind_add_module(_${part} STABLE_ABI NB_DOMAIN kiln NB_SUPPRESS_WARNINGS NOMINSIZE native/${part}_module.cpp
                      native/arrays.cpp native/output_pool.cpp ${ARGN})
  kiln_expose_headers(_${part} PRIVATE)
  target_link_libraries(_${part} PRIVATE Python::NumPy)
  set_target_properties(_${part} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${package})
  # Each module keeps its static libraries to itself, and in a wheel the C++ library is one of them.
  target_link_options(_${part} PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/native/exports.map
                      LINKER:--as-needed)
  add_dependencies(kiln_python _${part})

  if(SKBUILD)
    install(DIRECTORY ${folder} DESTINATION ${SKBUILD_PLATLIB_DIR} COMPONENT python-${part} PATTERN __pycache__ EXCLUDE)
    install(TARGETS _${part} DESTINATION ${SKBUILD_PLATLIB_DIR}/kiln COMPONENT python-${part})
  endif()
endfunction()

kiln_package_part(runtime native/caller.cpp native/context_pool.cpp native/ctrl_c.cpp native/custom_ops.cpp
                  native/stream.cpp)
target_link_libraries(_runtime PRIVATE kiln_runtime_static)

# The modules look for these beside themselves.
foreach(optional IN LISTS optional_libraries)
  add_dependencies(kiln_python ${optional})
  file(CREATE_LINK ${PROJECT_BINARY_DIR}/lib/lib${optional}.so ${package}/lib${optional}.so SYMBOLIC)
  if(SKBUILD)
    install(TARGETS ${optional} DESTINATION ${SKBUILD_PLATLIB_DIR}/kiln COMPONENT python-runtime)
  endif()
endforeach()

add_custom_target(kiln_wheel DEPENDS kiln_python kiln_deployment)

if(NOT KILN_COMPILER)
  return()
endif()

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

kiln_package_part(compiler native/calibration.cpp native/command.cpp native/conversions.cpp native/interruptible.cpp
                  native/pytorch.cpp native/tracing.cpp native/training.cpp op_table.cpp)
target_link_libraries(_compiler PRIVATE kiln_command)
# It only forwards, and is rebuilt whenever an op is added.
target_compile_options(_compiler PRIVATE -O0)

if(SKBUILD)
  install(FILES ${package}/ops.py DESTINATION ${SKBUILD_PLATLIB_DIR}/kiln COMPONENT python-compiler)
  install(FILES kiln-compiler/_kiln_commands.py DESTINATION ${SKBUILD_PLATLIB_DIR} COMPONENT python-compiler)
else()
  # What pyproject.toml tells an installer, so that torch.compile finds the back end here too.
  set(metadata ${CMAKE_CURRENT_BINARY_DIR}/kiln_compiler.dist-info)
  file(WRITE ${metadata}/METADATA "Name: kiln-compiler\nVersion: ${PROJECT_VERSION}\n")
  file(WRITE ${metadata}/entry_points.txt "[torch_dynamo_backends]\nkiln = kiln._torch_backend:backend\n")
endif()
