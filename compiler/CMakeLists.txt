find_package(nlohmann_json REQUIRED)
pkg_check_modules(xxhash REQUIRED IMPORTED_TARGET libxxhash)

kiln_folder(PUBLIC kiln_capture kiln_codegen kiln_lowering kiln_passes kiln_runtime_static
            PRIVATE nlohmann_json::nlohmann_json PkgConfig::xxhash)
target_compile_features(kiln_compiler INTERFACE cxx_std_20)
# The compile cache tells one build of the compiler from another by this.
target_link_options(kiln_compiler INTERFACE LINKER:--build-id)
target_compile_definitions(kiln_compiler PRIVATE KILN_VERSION="${PROJECT_VERSION}")
kiln_precompile(kiln_compiler <kiln/ir/builder.h>)
