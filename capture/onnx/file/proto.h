// The messages of onnx.proto, as far as the importer needs them. Text and bytes are views of the file.
#pragma once

#include <map>
#include <string_view>
#include <variant>

#include "kiln/ir/shape/type.h"

namespace kiln::onnx {

using Names = std::vector<std::string_view>;

/// Of TensorProto.DataType.
inline constexpr int64_t string_type = 8;

struct TensorProto {
  std::string_view name;
  int64_t data_type = 0;
  Ints dims;
  /// The elements are in one of these.
  std::string_view bytes;
  std::string joined_bytes;  // of floats that the file holds in several pieces
  Ints integers;
  Names strings;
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
  std::string type;  // as ONNX Runtime writes it: "tensor(float)"
  bool is_tensor = false;
  int64_t data_type = 0;
  std::optional<std::vector<Dimension>> shape;
};

struct NodeProto;

struct GraphProto {
  std::string_view name;
  std::string_view doc_string;
  std::vector<NodeProto> nodes;  // each after those that it needs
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
  Names needs;  // its inputs, and what its subgraphs use from around them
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
  int64_t ir_version = 0;
  int64_t model_version = 0;
  std::string_view producer_name;
  std::string_view domain;
  std::string_view doc_string;
  std::map<std::string_view, std::string_view> metadata;
  GraphProto graph;
  Opsets opsets;
  std::vector<FunctionProto> functions;
};

/// How deep graphs and function calls may lie within one another.
inline constexpr int deepest_nesting = 100;

/// Throws an Error that says what is wrong with the bytes, without naming their file.
ModelProto parse_model(std::span<const std::byte> bytes);

}  // namespace kiln::onnx
