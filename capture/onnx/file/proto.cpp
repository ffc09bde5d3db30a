// The numbers below are the field numbers of onnx.proto.
#include "kiln/capture/onnx/file/proto.h"

// Without this, protozero asserts that a field has the wire type that it is read as.
#define protozero_assert(condition) ((condition) ? void() : throw protozero::exception())
#include <protozero/exception.hpp>
#include <protozero/pbf_reader.hpp>

#include <array>
#include <utility>

#include "kiln/capture/onnx/file/node_order.h"

namespace kiln::onnx {
namespace {

using Reader = protozero::pbf_reader;

bool is_packed(const Reader& field) {
  return field.wire_type() == protozero::pbf_wire_type::length_delimited;
}

std::string_view text(Reader& field) {
  const protozero::data_view view = field.get_view();
  return {view.data(), view.size()};
}

std::string_view domain(Reader& field) {
  const std::string_view name = text(field);
  return name == "ai.onnx" ? "" : name;
}

void append(Reader& field, Ints& list) {
  if (!is_packed(field)) return list.push_back(field.get_int64());
  for (const int64_t value : field.get_packed_int64()) list.push_back(value);
}

void append(Reader& field, std::vector<double>& list) {
  if (!is_packed(field)) return list.push_back(field.get_float());
  for (const float value : field.get_packed_float()) list.push_back(value);
}

void add_entry(Reader message, std::map<std::string_view, std::string_view>& entries) {
  std::string_view key, value;
  while (message.next()) switch (message.tag()) {
      case 1: key = text(message); break;
      case 2: value = text(message); break;
      default: message.skip();
    }
  entries[key] = value;
}

/// Packed floats have the same bytes as raw data. A writer may also give each its own field.
template <class Bits>
void append_floats(Reader& field, Bits (Reader::*read_one)(), TensorProto& tensor) {
  if (is_packed(field) && tensor.bytes.empty() && tensor.joined_bytes.empty()) {
    tensor.bytes = text(field);
    return;
  }
  tensor.joined_bytes += std::exchange(tensor.bytes, {});
  if (is_packed(field)) {
    tensor.joined_bytes += text(field);
    return;
  }
  const Bits bits = (field.*read_one)();
  tensor.joined_bytes.append(reinterpret_cast<const char*>(&bits), sizeof bits);
}

TensorProto parse_tensor(Reader message) {
  TensorProto tensor;
  bool is_external = false;
  while (message.next()) switch (message.tag()) {
      case 1: append(message, tensor.dims); break;
      case 2: tensor.data_type = message.get_int32(); break;
      case 8: tensor.name = text(message); break;
      case 9: tensor.bytes = text(message); break;
      case 4: append_floats(message, &Reader::get_fixed32, tensor); break;
      case 10: append_floats(message, &Reader::get_fixed64, tensor); break;
      case 6: tensor.strings.push_back(text(message)); break;
      case 5:
      case 7:
      case 11: append(message, tensor.integers); break;
      case 13: add_entry(message.get_message(), tensor.external_data); break;
      case 14: is_external = message.get_enum() == 1; break;
      default: message.skip();
    }
  if (!is_external) tensor.external_data.clear();
  return tensor;
}

SparseTensorProto parse_sparse_tensor(Reader message) {
  SparseTensorProto tensor;
  while (message.next()) switch (message.tag()) {
      case 1: tensor.values = parse_tensor(message.get_message()); break;
      case 2: tensor.indices = parse_tensor(message.get_message()); break;
      case 3: append(message, tensor.dims); break;
      default: message.skip();
    }
  return tensor;
}

std::vector<ValueInfoProto::Dimension> parse_shape(Reader message) {
  std::vector<ValueInfoProto::Dimension> shape;
  while (message.next(1)) {
    ValueInfoProto::Dimension& size = shape.emplace_back();
    for (Reader dimension = message.get_message(); dimension.next();) switch (dimension.tag()) {
        case 1: size = dimension.get_int64(); break;
        case 2: size = text(dimension); break;
        default: dimension.skip();
      }
  }
  return shape;
}

std::string_view element_name(int64_t data_type) {
  static constexpr std::array<std::string_view, 27> names{
      "undefined",      "float",    "uint8",        "int8",           "uint16",
      "int16",          "int32",    "int64",        "string",         "bool",
      "float16",        "double",   "uint32",       "uint64",         "complex64",
      "complex128",     "bfloat16", "float8e4m3fn", "float8e4m3fnuz", "float8e5m2",
      "float8e5m2fnuz", "uint4",    "int4",         "float4e2m1",     "float8e8m0",
      "uint2",          "int2"};
  return names[data_type >= 0 && data_type < std::ssize(names) ? data_type : 0];
}

ValueInfoProto parse_type(Reader message, int depth) {
  enum Kind : uint8_t { tensor = 1, sequence = 4, map = 5, optional = 9 };
  if (depth > deepest_nesting) fail("its types are nested more than {} deep", deepest_nesting);
  ValueInfoProto info;
  while (message.next()) {
    const auto kind = message.tag();
    if (kind != tensor && kind != sequence && kind != map && kind != optional) {
      message.skip();
      continue;
    }
    std::string elements, inner;
    for (Reader field = message.get_message(); field.next();) {
      if (field.tag() == 1 && (kind == tensor || kind == map)) {
        info.data_type = field.get_int32();
        elements = element_name(info.data_type);
      } else if (field.tag() == 2 && kind == tensor) {
        info.shape = parse_shape(field.get_message());
      } else if (field.tag() == (kind == map ? 2 : 1)) {
        inner = parse_type(field.get_message(), depth + 1).type;
      } else {
        field.skip();
      }
    }
    info.is_tensor = kind == tensor;
    const std::string_view name = kind == tensor     ? "tensor"
                                  : kind == map      ? "map"
                                  : kind == sequence ? "seq"
                                                     : "optional";
    info.type = fmt::format("{}({}{}{})", name, elements, kind == map ? "," : "", inner);
  }
  return info;
}

ValueInfoProto parse_value_info(Reader message) {
  ValueInfoProto info;
  std::string_view name;
  while (message.next()) switch (message.tag()) {
      case 1: name = text(message); break;
      case 2: info = parse_type(message.get_message(), 0); break;
      default: message.skip();
    }
  info.name = name;
  return info;
}

GraphProto parse_graph(Reader message, int depth);

AttributeProto parse_attribute(Reader message, int depth) {
  enum Type : uint8_t { number = 1, integer = 2, string = 3, numbers = 6, integers = 7, strings = 8 };
  AttributeProto attribute;
  int type = 0;
  // A writer may leave out a zero or an empty list, so only `type` says which of these is meant.
  double f = 0;
  int64_t i = 0;
  std::string_view s;
  std::vector<double> floats;
  Ints ints;
  Names texts;
  // The oldest files have no `type`. Each field of a value has the number of its type, plus one.
  int seen = 0;
  while (message.next()) {
    if (message.tag() > number && message.tag() <= strings + 1) seen = static_cast<int>(message.tag()) - 1;
    switch (message.tag()) {
      case 1: attribute.name = text(message); break;
      case 2: f = message.get_float(); break;
      case 3: i = message.get_int64(); break;
      case 4: s = text(message); break;
      case 5: attribute.value = parse_tensor(message.get_message()); break;
      case 6: attribute.value = parse_graph(message.get_message(), depth + 1); break;
      case 7: append(message, floats); break;
      case 8: append(message, ints); break;
      case 9: texts.push_back(text(message)); break;
      case 20: type = message.get_enum(); break;
      case 21: attribute.reference = text(message); break;
      case 22: attribute.value = parse_sparse_tensor(message.get_message()); break;
      default: message.skip();
    }
  }
  switch (type == 0 ? seen : type) {
    case number: attribute.value = f; break;
    case integer: attribute.value = i; break;
    case string: attribute.value = s; break;
    case numbers: attribute.value = std::move(floats); break;
    case integers: attribute.value = std::move(ints); break;
    case strings: attribute.value = std::move(texts); break;
    default: break;
  }
  return attribute;
}

NodeProto parse_node(Reader message, int depth) {
  NodeProto node;
  while (message.next()) switch (message.tag()) {
      case 1: node.inputs.push_back(text(message)); break;
      case 2: node.outputs.push_back(text(message)); break;
      case 3: node.name = text(message); break;
      case 4: node.op_type = text(message); break;
      case 5: node.attributes.push_back(parse_attribute(message.get_message(), depth)); break;
      case 7: node.domain = domain(message); break;
      case 8: node.overload = text(message); break;
      default: message.skip();
    }
  return node;
}

GraphProto parse_graph(Reader message, int depth) {
  if (depth > deepest_nesting) fail("its graphs are nested more than {} deep", deepest_nesting);
  GraphProto graph;
  while (message.next()) switch (message.tag()) {
      case 1: graph.nodes.push_back(parse_node(message.get_message(), depth)); break;
      case 2: graph.name = text(message); break;
      case 10: graph.doc_string = text(message); break;
      case 5: graph.initializers.push_back(parse_tensor(message.get_message())); break;
      case 11: graph.inputs.push_back(parse_value_info(message.get_message())); break;
      case 12: graph.outputs.push_back(parse_value_info(message.get_message())); break;
      case 15: graph.sparse_initializers.push_back(parse_sparse_tensor(message.get_message())); break;
      default: message.skip();
    }
  put_in_order(graph.nodes);
  return graph;
}

void add_opset(Reader message, Opsets& opsets) {
  std::string_view name;
  int64_t version = 0;
  while (message.next()) switch (message.tag()) {
      case 1: name = domain(message); break;
      case 2: version = message.get_int64(); break;
      default: message.skip();
    }
  opsets[name] = version;
}

FunctionProto parse_function(Reader message) {
  FunctionProto function;
  while (message.next()) switch (message.tag()) {
      case 1: function.name = text(message); break;
      case 4: function.inputs.push_back(text(message)); break;
      case 5: function.outputs.push_back(text(message)); break;
      case 7: function.nodes.push_back(parse_node(message.get_message(), 0)); break;
      case 9: add_opset(message.get_message(), function.opsets); break;
      case 10: function.domain = domain(message); break;
      case 11: function.defaults.push_back(parse_attribute(message.get_message(), 0)); break;
      case 13: function.overload = text(message); break;
      default: message.skip();
    }
  put_in_order(function.nodes);
  return function;
}

}  // namespace

ModelProto parse_model(std::span<const std::byte> bytes) {
  if (bytes.empty()) fail("expected an ONNX model, but the file is empty");
  ModelProto model;
  bool has_graph = false;
  try {
    for (Reader message(reinterpret_cast<const char*>(bytes.data()), bytes.size()); message.next();)
      switch (message.tag()) {
        case 1: model.ir_version = message.get_int64(); break;
        case 2: model.producer_name = text(message); break;
        case 4: model.domain = text(message); break;
        case 5: model.model_version = message.get_int64(); break;
        case 6: model.doc_string = text(message); break;
        case 14: add_entry(message.get_message(), model.metadata); break;
        case 7:
          model.graph = parse_graph(message.get_message(), 0);
          has_graph = true;
          break;
        case 8: add_opset(message.get_message(), model.opsets); break;
        case 25: model.functions.push_back(parse_function(message.get_message())); break;
        default: message.skip();
      }
  } catch (const protozero::exception&) {
    has_graph = false;
  }
  if (model.ir_version <= 0) fail("expected an ONNX model, but the file holds something else");
  if (!has_graph || model.opsets.empty()) fail("the ONNX model is truncated or damaged");
  return model;
}

}  // namespace kiln::onnx
