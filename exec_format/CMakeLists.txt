pkg_check_modules(zstd REQUIRED IMPORTED_TARGET libzstd)
pkg_check_modules(xxhash REQUIRED IMPORTED_TARGET libxxhash)

kiln_folder(PUBLIC kiln_schema kiln_os PRIVATE PkgConfig::zstd PkgConfig::xxhash)
