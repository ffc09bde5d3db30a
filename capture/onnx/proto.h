// The messages of onnx.proto, as far as the importer needs them. Text and bytes are views of the file.
#pragma once

#include <map>
#include <string_view>
#include <variant>

#include "kiln/ir/shape/type.h"

namespace kiln::onnx {

using Names = std::vector<std::string_view>;

struct TensorProto {
  std::string_view name;
  int64_t data_type = 0;
  Ints dims;
  /// The elements are in one of these three.
  std::string_view bytes;
  Ints integers;
  std::map<std::string_view, std::string_view> external_data;
};

struct SparseTensorProto {
  TensorProto values;
  TensorProto indices;
  Ints dims;
};

struct ValueInfoProto {
  /// A size, or the name of a free one, which may be empty.
  using Dimension = std::variant<std::string_view, int64_t>;

  std::string_view name;
  bool is_tensor = false;
  int64_t data_type = 0;
  std::optional<std::vector<Dimension>> shape;
};

struct NodeProto;

struct GraphProto {
  std::vector<NodeProto> nodes;
  std::vector<TensorProto> initializers;
  std::vector<SparseTensorProto> sparse_initializers;
  std::vector<ValueInfoProto> inputs;
  std::vector<ValueInfoProto> outputs;
};

struct AttributeProto {
  std::string_view name;
  /// Within a function: the caller's attribute that this one stands for.
  std::string_view reference;
  std::variant<std::monostate, int64_t, double, std::string_view, Ints, std::vector<double>, Names,
               TensorProto, SparseTensorProto, GraphProto>
      value;
};

struct NodeProto {
  std::string_view name;
  std::string_view domain;  // empty for the default one
  std::string_view op_type;
  std::string_view overload;
  Names inputs;
  Names outputs;
  std::vector<AttributeProto> attributes;
};

/// The version of each domain's operator set.
using Opsets = std::map<std::string_view, int64_t>;

struct FunctionProto {
  std::string_view domain;
  std::string_view name;
  std::string_view overload;
  Names inputs;
  Names outputs;
  std::vector<AttributeProto> defaults;
  std::vector<NodeProto> nodes;
  Opsets opsets;
};

struct ModelProto {
  GraphProto graph;
  Opsets opsets;
  std::vector<FunctionProto> functions;
};

/// How deep graphs and function calls may lie within one another.
inline constexpr int deepest_nesting = 100;

/// Throws an Error that says what is wrong with the bytes, without naming their file.
ModelProto parse_model(std::span<const std::byte> bytes);

}  // namespace kiln::onnx
