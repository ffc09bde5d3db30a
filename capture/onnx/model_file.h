#pragma once

#include "kiln/capture/onnx/proto.h"
#include "kiln/ir/data/array.h"
#include "kiln/os/mapped_file.h"

namespace kiln::onnx {

/// The element type for a number of TensorProto.DataType; an error that names one that Kiln lacks.
DType dtype_of(int64_t data_type);

/// A mapped model, and the files beside it that hold its external data.
class ModelFile {
 public:
  explicit ModelFile(std::string path);

  const ModelProto& proto() const { return proto_; }
  /// A view of the file wherever the elements are stored plainly.
  Array load(const TensorProto& tensor);

 private:
  using File = std::shared_ptr<const MappedFile>;

  Array load_external(const TensorProto& tensor);
  File open_external(std::string_view location);

  std::string path_;
  File file_;
  ModelProto proto_;
  std::map<std::string_view, File> external_files_;
};

}  // namespace kiln::onnx
