#pragma once

#include "kiln/capture/onnx/file/proto.h"
#include "kiln/ir/data/array.h"
#include "kiln/os/mapped_file.h"

namespace kiln::onnx {

/// The element type for a number of TensorProto.DataType; an error that names one that Kiln lacks.
DType dtype_of(int64_t data_type);

/// A model, and the files beside it that hold its external data.
class ModelFile {
 public:
  explicit ModelFile(const std::string& path);
  /// `path` is empty if the model has no place in the file system.
  ModelFile(std::shared_ptr<const std::string> model, std::string path);

  /// Without its folder, so that the same model gives the same executable anywhere.
  std::string name() const { return path_.empty() ? "model" : path_.substr(path_.rfind('/') + 1); }
  const ModelProto& proto() const { return proto_; }
  /// A view of the file wherever the elements are stored plainly.
  Array load(const TensorProto& tensor);

 private:
  using File = std::shared_ptr<const MappedFile>;

  void parse(std::span<const std::byte> bytes);
  Array load_external(const TensorProto& tensor);
  File open_external(std::string_view location);

  std::string path_;
  std::shared_ptr<const void> owner_;  // of the bytes that `proto_` views
  ModelProto proto_;
  std::map<std::string_view, File> external_files_;
};

}  // namespace kiln::onnx
