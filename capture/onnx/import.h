#pragma once

#include "kiln/capture/import_options.h"
#include "kiln/ir/module.h"

namespace kiln {

/// The model can be imported only for some shapes or values of its inputs, which nobody has given.
class __attribute__((visibility("default"))) NeedsInputs : public Error {
 public:
  using Error::Error;
};

/// Reads an ONNX model. Its weights stay views of the file, which stays mapped while they are in use.
/// A free dimension without a name is called INPUT_dimAXIS, such as "image_dim0".
Module import_onnx(const std::string& path, const ImportOptions& options = {});
/// The same for a model in memory. Its external data lies beside `path`, which is empty if it has none.
Module import_onnx(std::shared_ptr<const std::string> model, const std::string& path,
                   const ImportOptions& options = {});

/// Only what the model says about itself and its signature, which needs none of its inputs.
Metadata describe_onnx(std::shared_ptr<const std::string> model, const std::string& path);

}  // namespace kiln
