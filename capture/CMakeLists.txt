find_path(PROTOZERO_INCLUDE_DIR protozero/pbf_reader.hpp REQUIRED)
find_package(nlohmann_json REQUIRED)
pkg_check_modules(minizip REQUIRED IMPORTED_TARGET minizip)

kiln_folder(PUBLIC kiln_ir PRIVATE nlohmann_json::nlohmann_json PkgConfig::minizip)
target_include_directories(kiln_capture SYSTEM PRIVATE ${PROTOZERO_INCLUDE_DIR})
# Recording a graph is never the slow part, and this halves the folder's build time.
target_compile_options(kiln_capture PRIVATE -O1 -fno-inline)
# Recording tells the library's source locations from the caller's by their folder. ccache may mix objects from
# several checkouts, so that folder must not depend on the checkout.
target_compile_options(kiln_capture PRIVATE -fmacro-prefix-map=${PROJECT_SOURCE_DIR}=kiln)
kiln_precompile(kiln_capture <kiln/ir/builder.h>)
