#include <xxhash.h>

#include <algorithm>
#include <cstring>

#include "kiln/ir/kir.h"
#include "kiln/ir/kir/layout.h"
#include "kiln/ir/text/quoting.h"
#include "kiln/os/mapped_file.h"
#include "kiln/schema/graph_generated.h"
#include "kiln/support/limits.h"

namespace kiln {
namespace {

/// The verifier aligns a vector's length, not its elements.
Ints copy_of(const flatbuffers::Vector<int64_t>& stored) {
  Ints integers(stored.size());
  std::copy_n(stored.Data(), stored.size() * sizeof(int64_t), reinterpret_cast<uint8_t*>(integers.data()));
  return integers;
}

template <class T>
const T& item(const std::vector<T>& items, uint32_t index, std::string_view what) {
  if (index >= items.size()) fail("{} {} is used before it is defined", what, index);
  return items[index];
}

[[noreturn]] void refuse_unknown(std::string_view what, std::string_view name) {
  fail("this version of Kiln has no {} {}", what, quote(name));
}

size_t position_of(const flatbuffers::String* name, std::span<const std::string_view> names,
                   std::string_view what) {
  const auto found = std::ranges::find(names, name->string_view());
  if (found == names.end()) refuse_unknown(what, name->string_view());
  return found - names.begin();
}

DType decode_dtype(const flatbuffers::String* name) {
  const std::optional<DType> dtype = parse_dtype(name->string_view());
  if (!dtype) refuse_unknown("element type", name->string_view());
  return *dtype;
}

std::vector<std::string> decode_names(
    const flatbuffers::Vector<flatbuffers::Offset<flatbuffers::String>>& stored) {
  std::vector<std::string> names;
  for (const flatbuffers::String* name : stored) names.push_back(name->str());
  return names;
}

template <class Table>
const Table& field_of(const kir::Attribute& attribute) {
  if (attribute.value_type() != kir::AttributeValueTraits<Table>::enum_value || attribute.value() == nullptr)
    fail("attribute {} has the wrong kind of value", quote(attribute.name()->string_view()));
  return *static_cast<const Table*>(attribute.value());
}

/// Rebuilds a module through the calls that built it, so that every type is inferred and checked again.
class Decoder {
 public:
  Decoder(std::span<const std::byte> constant_bytes, std::shared_ptr<const MappedFile> file)
      : constant_bytes_(constant_bytes), file_(std::move(file)) {}

  Module decode(const kir::Module& stored) {
    for (const kir::Dim* dim : *stored.dims()) dims_.push_back(decode(*dim));
    for (const kir::Constant* constant : *stored.constants()) constants_.emplace_back(decode(*constant));
    for (const kir::Graph* graph : *stored.bodies()) {
      Body body = std::make_shared<Graph>(decode(*graph));
      bodies_.emplace_back(std::move(body), extent_);
    }
    Module module;
    if (stored.metadata())
      for (const kir::MetadataItem* item : *stored.metadata())
        module.metadata[item->key()->str()] = item->value()->str();
    for (const kir::Variable* variable : *stored.variables()) {
      Variable& added = module.variables.emplace_back(
          Variable{variable->name()->str(), item(constants_, variable->initial(), "constant")});
      if (const auto* whole = variable->whole()) added.whole = to_shape(copy_of(*whole));
    }
    for (const kir::Entry* entry : *stored.entries()) {
      module.entries.push_back({entry->name()->str(), decode_names(*entry->input_names()),
                                decode_names(*entry->output_names()), decode(*entry->graph())});
      if (!entry->frozen_inputs()) continue;
      for (const kir::FrozenInput* input : *entry->frozen_inputs())
        module.entries.back().frozen_inputs.push_back({input->name()->str(), input->fingerprint()});
    }
    return module;
  }

 private:
  /// How large a graph is with its bodies.
  struct Extent {
    int depth = 0;
    int64_t nodes = 0;
  };

  Dim dim(uint32_t index) const { return item(dims_, index, "dimension"); }

  Shape shape(const flatbuffers::Vector<uint32_t>& indices) const {
    Shape dims;
    for (const uint32_t index : indices) dims.push_back(dim(index));
    return dims;
  }

  Dim decode(const kir::Dim& stored) const {
    if (const auto* integer = stored.expression_as_Integer()) return integer->value();
    if (const auto* symbol = stored.expression_as_Symbol())
      return Dim::symbol(symbol->name()->str(), {symbol->min(), symbol->max()});
    const auto* operation = stored.expression_as_Operation();
    if (!operation) fail("a dimension is of a kind that this version of Kiln does not have");
    const auto op =
        static_cast<DimOp>(position_of(operation->name(), kir::operation_names, "operation on sizes"));
    return apply(op, dim(operation->left()), dim(operation->right()));
  }

  TensorType decode(const kir::TensorType& stored) const {
    return {decode_dtype(stored.dtype()), shape(*stored.shape())};
  }

  Array decode(const kir::Constant& stored) const {
    const TensorType type = decode(*stored.type());
    const Ints sizes = evaluate(type.shape);
    const uint64_t bytes = type.bytes().constant();
    if (stored.offset() > constant_bytes_.size() || bytes > constant_bytes_.size() - stored.offset())
      fail("a constant of type {} lies outside the file", type);
    return {type.dtype, sizes, constant_bytes_.subspan(stored.offset(), bytes), file_};
  }

  Check decode(const kir::Check& stored) const {
    const auto relation =
        static_cast<Check::Relation>(position_of(stored.relation(), kir::relation_names, "relation"));
    return {dim(stored.left()), relation, dim(stored.right()), stored.reason()->str(),
            stored.source()->str()};
  }

  static Effect decode(const kir::Effect& stored) {
    return {static_cast<Effect::Kind>(position_of(stored.kind(), Effect::kind_names, "effect")),
            {static_cast<Resource::Kind>(position_of(stored.resource(), Resource::kind_names, "resource")),
             stored.name()->str()},
            stored.stage(),
            stored.whole_region(),
            static_cast<Effect::Target>(position_of(stored.target(), Effect::target_names, "target")),
            stored.target_index()};
  }

  using Stored = const kir::Attribute&;
  static void read(Stored from, bool* flag) { *flag = field_of<kir::Flag>(from).value(); }
  static void read(Stored from, int64_t* integer) { *integer = field_of<kir::Integer>(from).value(); }
  static void read(Stored from, double* real) { *real = field_of<kir::Real>(from).value(); }
  static void read(Stored from, std::string* text) { *text = field_of<kir::Text>(from).value()->str(); }
  static void read(Stored from, DType* dtype) { *dtype = decode_dtype(field_of<kir::Text>(from).value()); }
  static void read(Stored from, Choice choice) {
    *choice.value = position_of(field_of<kir::Text>(from).value(), choice.names, from.name()->string_view());
  }
  static void read(Stored from, Ints* integers) {
    *integers = copy_of(*field_of<kir::Integers>(from).values());
  }
  void read(Stored from, Dim* value) const { *value = dim(field_of<kir::DimIndex>(from).index()); }
  void read(Stored from, Shape* dims) const { *dims = shape(*field_of<kir::DimIndices>(from).indices()); }
  void read(Stored from, Literal* literal) const {
    *literal = item(constants_, field_of<kir::ConstantIndex>(from).index(), "constant");
  }
  void read(Stored from, Types* types) const {
    types->clear();
    for (const kir::TensorType* type : *field_of<kir::TensorTypes>(from).types())
      types->push_back(decode(*type));
  }
  static void read(Stored from, std::vector<Effect>* effects) {
    effects->clear();
    for (const kir::Effect* effect : *field_of<kir::Effects>(from).effects())
      effects->push_back(decode(*effect));
  }
  void read(Stored from, Body* body) {
    const auto& [graph, inner] = item(bodies_, field_of<kir::BodyIndex>(from).index(), "body");
    extent_ = {std::max(extent_.depth, inner.depth + 1), extent_.nodes + inner.nodes};
    if (extent_.depth > deepest_body) fail("bodies are nested more than {} deep", deepest_body);
    if (extent_.nodes > most_nodes) fail("a graph may have at most {} nodes", most_nodes);
    *body = graph;
  }

  Op decode_op(const kir::Node& stored) {
    const std::optional<Op> primitive = find_primitive(stored.primitive()->string_view());
    if (!primitive) refuse_unknown("primitive", stored.primitive()->string_view());
    for (const kir::Attribute* given : *stored.attributes())
      primitive->expect_attribute(given->name()->string_view());
    return primitive->edited([&](const Attribute& attribute) {
      for (const kir::Attribute* given : *stored.attributes())
        if (given->name()->string_view() == attribute.name)
          std::visit([&](auto field) { read(*given, field); }, attribute.field);
    });
  }

  Graph decode(const kir::Graph& stored) {
    extent_ = {0, stored.nodes()->size()};
    Graph graph;
    Values values;
    const auto values_at = [&](const flatbuffers::Vector<uint32_t>& numbers) {
      Values found;
      for (const uint32_t number : numbers) found.push_back(item(values, number, "value"));
      return found;
    };
    for (const kir::TensorType* input : *stored.inputs()) values.push_back(graph.add_input(decode(*input)));
    for (const kir::Check* check : *stored.checks()) graph.add_check(decode(*check));
    for (const kir::Node* node : *stored.nodes()) {
      const Values& results =
          graph.add(decode_op(*node), values_at(*node->operands()), node->source()->str())->results();
      values.insert(values.end(), results.begin(), results.end());
    }
    graph.set_outputs(values_at(*stored.outputs()));
    return graph;
  }

  std::span<const std::byte> constant_bytes_;
  std::shared_ptr<const MappedFile> file_;
  std::vector<Dim> dims_;
  std::vector<Literal> constants_;
  std::vector<std::pair<Body, Extent>> bodies_;
  Extent extent_;  // of the graph being decoded
};

template <class T>
T read_at(std::span<const std::byte> bytes, size_t offset) {
  T value;
  std::memcpy(&value, bytes.data() + offset, sizeof value);
  return value;
}

Module decode_file(const std::shared_ptr<const MappedFile>& file) {
  const std::span<const std::byte> bytes = file->bytes();
  if (!is_kir(bytes)) fail("not a .kir file");
  if (bytes.size() < sizeof(kir::Header) + sizeof(kir::Checksum))
    fail("the file is cut short at {} bytes", bytes.size());
  const auto header = read_at<kir::Header>(bytes, 0);
  if (header.version > kir::format_version)
    fail("the file has format version {}, and this version of Kiln reads up to {}", header.version,
         kir::format_version);
  if (header.file_bytes != bytes.size())
    fail("the file should have {} bytes, but has {}", header.file_bytes, bytes.size());
  const auto content = bytes.first(bytes.size() - sizeof(kir::Checksum));
  if (XXH3_64bits(content.data(), content.size()) != read_at<kir::Checksum>(bytes, content.size()))
    fail("the file is damaged: its checksum does not match");

  const uint64_t constants_start = kir::aligned(sizeof header + header.graph_bytes);
  if (header.graph_bytes >= FLATBUFFERS_MAX_BUFFER_SIZE || constants_start > content.size())
    fail("the graph lies outside the file");
  const auto* graph = reinterpret_cast<const uint8_t*>(content.data()) + sizeof header;
  // Every table takes at least four bytes, so this limit only stops a file that visits one many times.
  flatbuffers::Verifier verifier(graph, header.graph_bytes, /*max_depth=*/16,
                                 /*max_tables=*/header.graph_bytes / 4);
  if (!kir::VerifyModuleBuffer(verifier)) fail("the graph is malformed");
  Module module = Decoder(content.subspan(constants_start), file).decode(*kir::GetModule(graph));
  verify(module);
  return module;
}

}  // namespace

bool is_kir(std::span<const std::byte> bytes) {
  return bytes.size() >= kir::magic.size() && read_at<std::array<char, 8>>(bytes, 0) == kir::magic;
}

Module load_kir(const std::string& path) {
  const auto file = std::make_shared<const MappedFile>(path);
  try {
    return decode_file(file);
  } catch (const Error& error) {
    fail("{}: {}", path, error.what());
  }
}

}  // namespace kiln
