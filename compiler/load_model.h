#pragma once

#include "kiln/capture/import_options.h"
#include "kiln/ir/module.h"

namespace kiln {

/// Reads ONNX, .pt2, GGUF, .kir or GraphIr text, with the options' dimensions and constants applied.
Module load_model(const std::string& path, const ImportOptions& options = {});

/// The same for an ONNX model in memory. Its external data lies beside `path`, which is empty if it has none.
Module load_onnx(std::shared_ptr<const std::string> model, const std::string& path,
                 const ImportOptions& options = {});

/// Applies them to a module that has been captured already.
Module specialize(const Module& module, const ImportOptions& options);

/// Refuses options that neither of those has applied to the module, since no later step would.
void expect_applied(const Module& module, const ImportOptions& options);

/// Whether the model has been captured already, as a .kir file or as text, and so goes through no importer.
bool is_graphir_file(const std::string& path);

/// Whether the file is a compiled executable rather than a model.
bool is_executable_file(const std::string& path);

/// Refuses the options of language models, for a model that is none.
void expect_no_generation(const ImportOptions& options);

}  // namespace kiln
