kiln_folder(PUBLIC kiln_scheduler kiln_target kiln_exec_format)
kiln_precompile(kiln_lowering <kiln/ir/builder.h>)
