kiln_folder(PUBLIC kiln_ir kiln_exec_format)
kiln_precompile(kiln_target <kiln/ir/graph.h>)
