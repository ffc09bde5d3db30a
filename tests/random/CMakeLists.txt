kiln_folder(PUBLIC kiln_compiler)
target_compile_options(kiln_random PRIVATE -O0)
kiln_precompile(kiln_random <kiln/ir/builder.h>)
