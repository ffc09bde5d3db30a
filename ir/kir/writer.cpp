#include <xxhash.h>

#include "kiln/ir/kir.h"
#include "kiln/ir/kir/layout.h"
#include "kiln/ir/shape/dim_walk.h"
#include "kiln/os/output_file.h"
#include "kiln/schema/graph_generated.h"

namespace kiln {
namespace {

using flatbuffers::Offset;

/// Builds the FlatBuffer, and notes which constants must follow it.
class Encoder {
 public:
  explicit Encoder(const Module& module) {
    // Otherwise -0.0 would be left out for being equal to the default.
    builder_.ForceDefaults(true);
    const auto variables = encode_each(module.variables);
    const auto entries = encode_each(module.entries);
    std::vector<Offset<kir::MetadataItem>> metadata;
    for (const auto& [key, value] : module.metadata) {
      const auto stored_key = text(key);
      metadata.push_back(kir::CreateMetadataItem(builder_, stored_key, text(value)));
    }
    kir::FinishModuleBuffer(builder_, kir::CreateModuleDirect(builder_, &dims_, &constants_, &bodies_,
                                                              &variables, &entries, &metadata));
  }

  std::span<const std::byte> graph() const {
    return std::as_bytes(std::span(builder_.GetBufferPointer(), builder_.GetSize()));
  }
  const std::vector<Literal>& literals() const { return literals_; }
  uint64_t constant_bytes() const { return constant_bytes_; }

 private:
  using Field = std::pair<kir::AttributeValue, Offset<void>>;

  Offset<flatbuffers::String> text(std::string_view string) {
    return builder_.CreateSharedString(string.data(), string.size());
  }

  template <class Table>
  uint32_t add_dim(Offset<Table> expression) {
    dims_.push_back(kir::CreateDim(builder_, kir::ExpressionTraits<Table>::enum_value, expression.Union()));
    return dims_.size() - 1;
  }

  uint32_t encode(Dim dim) {
    if (const auto known = dim_indices_.find(dim); known != dim_indices_.end()) return known->second;
    const uint32_t index =
        dim.is_constant() ? add_dim(kir::CreateInteger(builder_, dim.constant())) : fold_(dim);
    return dim_indices_[dim] = index;
  }

  DimFold<uint32_t>::Algebra dim_algebra() {
    return {[this](int64_t value) { return encode(Dim(value)); },
            [this](Dim symbol) {
              return add_dim(kir::CreateSymbol(builder_, text(*symbol.symbol_name()), symbol.bounds().min,
                                               symbol.bounds().max));
            },
            [this](DimOp op, uint32_t left, uint32_t right) {
              return add_dim(kir::CreateOperation(builder_, text(kir::operation_names[static_cast<int>(op)]),
                                                  left, right));
            }};
  }

  Offset<kir::TensorType> encode(const TensorType& type) {
    const auto shape = builder_.CreateVector(encode_each(type.shape));
    return kir::CreateTensorType(builder_, text(to_string(type.dtype)), shape);
  }

  uint32_t encode(const Literal& literal) {
    const auto [entry, is_new] = constant_indices_.emplace(literal, literals_.size());
    if (is_new) {
      constants_.push_back(kir::CreateConstant(builder_, encode(literal.type()), constant_bytes_));
      literals_.push_back(literal);
      constant_bytes_ = kir::aligned(constant_bytes_ + literal.type().bytes().constant());
    }
    return entry->second;
  }

  uint32_t encode(const Body& body) {
    if (const auto known = body_indices_.find(body); known != body_indices_.end()) return known->second;
    bodies_.push_back(encode(*body));
    return body_indices_[body] = bodies_.size() - 1;
  }

  template <class Table>
  static Field tagged(Offset<Table> table) {
    return {kir::AttributeValue{kir::AttributeValueTraits<Table>::enum_value}, table.Union()};
  }
  Field field(const bool* flag) { return tagged(kir::CreateFlag(builder_, *flag)); }
  Field field(const int64_t* integer) { return tagged(kir::CreateInteger(builder_, *integer)); }
  Field field(const double* real) { return tagged(kir::CreateReal(builder_, *real)); }
  Field field(const std::string* string) { return tagged(kir::CreateText(builder_, text(*string))); }
  Field field(const DType* dtype) { return tagged(kir::CreateText(builder_, text(to_string(*dtype)))); }
  Field field(Choice choice) { return tagged(kir::CreateText(builder_, text(choice.names[*choice.value]))); }
  Field field(const Ints* integers) { return tagged(kir::CreateIntegersDirect(builder_, integers)); }
  Field field(const Dim* dim) { return tagged(kir::CreateDimIndex(builder_, encode(*dim))); }
  Field field(const Shape* shape) {
    return tagged(kir::CreateDimIndices(builder_, builder_.CreateVector(encode_each(*shape))));
  }
  Field field(const Literal* literal) { return tagged(kir::CreateConstantIndex(builder_, encode(*literal))); }
  Field field(const Body* body) { return tagged(kir::CreateBodyIndex(builder_, encode(*body))); }
  Field field(const Types* types) {
    return tagged(kir::CreateTensorTypes(builder_, builder_.CreateVector(encode_each(*types))));
  }
  Field field(const std::vector<Effect>* effects) {
    return tagged(kir::CreateEffects(builder_, builder_.CreateVector(encode_each(*effects))));
  }

  Offset<kir::Effect> encode(const Effect& effect) {
    const auto kind = text(Effect::kind_names[static_cast<int>(effect.kind)]);
    const auto resource = text(Resource::kind_names[static_cast<int>(effect.resource.kind)]);
    const auto name = text(effect.resource.name);
    const auto target = text(Effect::target_names[static_cast<int>(effect.target)]);
    return kir::CreateEffect(builder_, kind, resource, name, effect.stage, effect.whole_region, target,
                             effect.target_index);
  }

  Offset<kir::Attribute> encode(const Attribute& attribute) {
    const auto [kind, value] = std::visit([&](auto member) { return field(member); }, attribute.field);
    return kir::CreateAttribute(builder_, text(attribute.name), kind, value);
  }

  Offset<kir::Check> encode(const Check& check) {
    const uint32_t left = encode(check.left), right = encode(check.right);
    const auto relation = text(kir::relation_names[static_cast<int>(check.relation)]);
    const auto reason = text(check.reason);
    return kir::CreateCheck(builder_, left, relation, right, reason, text(check.source));
  }

  Offset<kir::Graph> encode(const Graph& graph) {
    std::unordered_map<const Value*, uint32_t> numbers;
    const auto define = [&](const Values& values) {
      for (const Value* value : values) numbers.emplace(value, numbers.size());
    };
    const auto numbers_of = [&](const Values& values) {
      std::vector<uint32_t> list;
      for (const Value* value : values) list.push_back(numbers.at(value));
      return list;
    };
    std::vector<Offset<kir::TensorType>> inputs;
    for (const Value* input : graph.inputs()) inputs.push_back(encode(input->type()));
    define(graph.inputs());
    std::vector<Offset<kir::Node>> nodes;
    for (const Node* node : graph.nodes()) {
      const auto primitive = text(node->op().name());
      const auto operands = builder_.CreateVector(numbers_of(node->operands()));
      const auto attributes = builder_.CreateVector(encode_each(node->op().attributes()));
      nodes.push_back(kir::CreateNode(builder_, primitive, operands, attributes, text(node->source())));
      define(node->results());
    }
    const auto checks = encode_each(graph.checks());
    const auto outputs = numbers_of(graph.outputs());
    return kir::CreateGraphDirect(builder_, &inputs, &checks, &nodes, &outputs);
  }

  Offset<kir::Entry> encode(const Entry& entry) {
    const auto name = text(entry.name);
    const auto inputs = builder_.CreateVectorOfStrings(entry.input_names);
    const auto outputs = builder_.CreateVectorOfStrings(entry.output_names);
    const auto graph = encode(entry.graph);
    std::vector<Offset<kir::FrozenInput>> frozen;
    frozen.reserve(entry.frozen_inputs.size());
    for (const FrozenInput& input : entry.frozen_inputs)
      frozen.push_back(kir::CreateFrozenInput(builder_, text(input.name), input.fingerprint));
    return kir::CreateEntry(builder_, name, inputs, outputs, graph, builder_.CreateVector(frozen));
  }

  Offset<kir::Variable> encode(const Variable& variable) {
    const auto name = text(variable.name);
    const auto whole = variable.whole ? builder_.CreateVector(evaluate(*variable.whole)) : 0;
    return kir::CreateVariable(builder_, name, encode(variable.initial), whole);
  }

  template <class Item>
  auto encode_each(const std::vector<Item>& items) -> std::vector<decltype(encode(items.front()))> {
    std::vector<decltype(encode(items.front()))> encoded;
    encoded.reserve(items.size());
    for (const Item& item : items) encoded.push_back(encode(item));
    return encoded;
  }

  flatbuffers::FlatBufferBuilder builder_;
  std::vector<Offset<kir::Dim>> dims_;
  std::vector<Offset<kir::Constant>> constants_;
  std::vector<Offset<kir::Graph>> bodies_;
  std::unordered_map<Dim, uint32_t> dim_indices_;
  DimFold<uint32_t> fold_{dim_algebra()};
  std::unordered_map<Literal, uint32_t> constant_indices_;
  std::unordered_map<Body, uint32_t> body_indices_;
  std::vector<Literal> literals_;
  uint64_t constant_bytes_ = 0;
};

/// A file that is written from front to back, and ends with the checksum of what came before.
class ChecksummedFile {
 public:
  explicit ChecksummedFile(const std::string& path) : file_(path) { XXH3_64bits_reset(hash_.get()); }

  void append(std::span<const std::byte> bytes) {
    file_.write_at(size_, bytes);
    XXH3_64bits_update(hash_.get(), bytes.data(), bytes.size());
    size_ += bytes.size();
  }

  void commit() {
    const kir::Checksum checksum = XXH3_64bits_digest(hash_.get());
    file_.write_at(size_, std::as_bytes(std::span(&checksum, 1)));
    file_.commit();
  }

 private:
  OutputFile file_;
  std::unique_ptr<XXH3_state_t, decltype(&XXH3_freeState)> hash_{XXH3_createState(), XXH3_freeState};
  uint64_t size_ = 0;
};

}  // namespace

void write_kir(const Module& module, const std::function<void(std::span<const std::byte>)>& append) {
  verify(module);
  const Encoder encoder(module);
  const uint64_t constants_start = kir::aligned(sizeof(kir::Header) + encoder.graph().size());
  const kir::Header header{kir::magic, kir::format_version, encoder.graph().size(),
                           constants_start + encoder.constant_bytes() + sizeof(kir::Checksum)};
  const auto pad = [&](uint64_t written) { append(std::vector<std::byte>(kir::aligned(written) - written)); };
  append(std::as_bytes(std::span(&header, 1)));
  append(encoder.graph());
  pad(sizeof(header) + encoder.graph().size());
  for (const Literal& literal : encoder.literals()) {
    const Array array = literal.array();
    append(array.bytes());
    pad(array.bytes().size());
  }
}

void save_kir(const Module& module, const std::string& path) {
  ChecksummedFile file(path);
  write_kir(module, [&](std::span<const std::byte> bytes) { file.append(bytes); });
  file.commit();
}

}  // namespace kiln
