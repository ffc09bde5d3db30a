find_package(fmt REQUIRED)
pkg_check_modules(xxhash REQUIRED IMPORTED_TARGET libxxhash)

kiln_folder(PUBLIC kiln_os fmt::fmt PRIVATE kiln_schema PkgConfig::xxhash)
kiln_precompile(kiln_ir <kiln/ir/op.h>)
