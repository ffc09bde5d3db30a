#pragma once

#include <deque>
#include <variant>

#include "kiln/ir/data/array.h"
#include "kiln/ir/effects.h"
#include "kiln/ir/op_kind.h"

namespace kiln {

using Types = std::vector<TensorType>;
using Body = std::shared_ptr<const Graph>;

/// An enum attribute: the byte that holds it, and the name of each value.
struct Choice {
  template <class Enum>
    requires(std::is_enum_v<Enum> && sizeof(Enum) == 1)
  Choice(Enum* member, std::span<const std::string_view> names)
      : value(reinterpret_cast<uint8_t*>(member)), names(names) {}

  uint8_t* value;
  std::span<const std::string_view> names;
};

/// One member of a primitive. Printing, parsing, saving, hashing and substitution derive from these.
struct Attribute {
  std::string_view name;
  std::variant<bool*, int64_t*, double*, std::string*, DType*, Ints*, Dim*, Shape*, Choice, Literal*, Body*,
               Types*, std::vector<Effect>*>
      field;
};
using Attributes = std::vector<Attribute>;

/// A relation between dimensions that could not be proved, and is checked at run time.
struct Check {
  enum class Relation : uint8_t { equal, at_most };
  Dim left;
  Relation relation = Relation::equal;
  Dim right;
  std::string reason;
  std::string source;

  bool is_proved() const;
  bool is_disproved() const;
  bool holds(const SymbolValues& symbols) const;
};
std::string to_string(const Check& check);  // length <= 512

/// What a primitive's `infer` is given.
struct Inference {
  std::vector<TensorType> operands;
  std::vector<Check> checks;

  const TensorType& operator[](size_t operand) const { return operands[operand]; }
  void expect_operands(size_t count) const;
  void expect_same_dtype(size_t first, size_t second) const;
  void expect_float(size_t operand) const;
  void expect_axes(const Ints& axes, size_t operand) const;
  /// These fail at once where the relation cannot hold, and leave a check where it is unknown.
  void require_equal(Dim left, Dim right, std::string_view reason);
  void require_at_most(Dim left, Dim right, std::string_view reason);
  void require_equal(const Shape& left, const Shape& right, std::string_view reason);
};

struct Evaluation;

/// What the nodes of one run of the interpreter share.
struct Environment {
  SymbolValues symbols;
  std::map<std::string, Array> variables;
  std::map<std::string, std::function<std::vector<Array>(const Evaluation&)>> functions;  // of custom ops
  std::map<std::string, std::deque<Array>> streams;
  int64_t replica = 0;
  /// If there are other replicas: waits for them, and gives what each has offered.
  std::function<std::vector<std::vector<Array>>(const std::vector<Array>&)> meet;
};

/// What a primitive's `evaluate` is given.
struct Evaluation {
  std::vector<Array> operands;
  std::vector<TensorType> results;
  Environment& environment;

  const Array& operator[](size_t operand) const { return operands[operand]; }
  int64_t value_of(Dim dim) const { return dim.evaluate(environment.symbols); }
  Ints value_of(const Shape& shape) const { return evaluate(shape, environment.symbols); }
  Ints result_shape() const { return value_of(results.front().shape); }
  Array new_result() const { return {results.front().dtype, result_shape()}; }
};

/// What an anchor costs, on no CPU in particular.
struct Arithmetic {
  Dim multiply_adds = 0;
  Dim operations = 0;  // any others, each about as dear as an addition

  Dim flops() const { return multiply_adds * 2 + operations; }
};

/// For an anchor whose cost is mostly that of moving its elements.
inline Arithmetic a_few_operations_each(const TensorType& operand, const TensorType& result) {
  return {.operations = max(operand.elements(), result.elements()) * 6};
}

/// A primitive is a plain struct with a name, its kind, its type rule and its meaning. `infer` and `evaluate`
/// return one result or a vector of them. It may add `attributes()` and `effects()`. An anchor must add
/// `arithmetic(operands, result)`, and one that `has_gradient` needs a rule in capture/autodiff.
template <class P>
concept Primitive = requires(const P& primitive, Inference& inference, const Evaluation& evaluation) {
  { primitive.name() } -> std::convertible_to<std::string_view>;
  { P::kind } -> std::convertible_to<OpKind>;
  { P::has_gradient } -> std::convertible_to<bool>;
  primitive.infer(inference);
  primitive.evaluate(evaluation);
};

template <class P>
concept Anchor = Primitive<P> && is_anchor(P::kind);

/// The primitive's position in the list of primitives/all.h. One that is not listed there does not link.
template <class P>
size_t position_in_list();

/// Any primitive, immutable and cheap to copy.
class Op {
 public:
  template <Primitive P>
  Op(P primitive) : self_(std::make_shared<Model<P>>(std::move(primitive))) {}

  std::string_view name() const { return self_->name(); }
  OpKind kind() const { return self_->kind; }
  size_t position_in_list() const { return self_->position; }
  template <Primitive P>
  const P* as() const {
    return self_->tag == &tag_of<P> ? &static_cast<const Model<P>&>(*self_).primitive : nullptr;
  }

  /// For reading only; `edited` makes a changed copy.
  Attributes attributes() const { return self_->attributes(); }
  Op edited(const std::function<void(const Attribute&)>& edit) const;
  /// Throws an Error that lists the attributes, unless one has this name.
  void expect_attribute(std::string_view name) const;

  std::vector<TensorType> infer(Inference& inference) const { return self_->infer(inference); }
  std::vector<Array> evaluate(const Evaluation& evaluation) const { return self_->evaluate(evaluation); }
  std::vector<Effect> effects() const { return self_->effects(); }
  /// Nothing, unless it is an anchor.
  Arithmetic arithmetic(const Types& operands, const TensorType& result) const {
    return self_->arithmetic(operands, result);
  }
  /// Null, unless it is a row anchor.
  const Ints* row_axes() const { return self_->row_axes(); }

  bool operator==(const Op& other) const;
  size_t hash() const;

 private:
  struct Interface {
    Interface(const void* tag, size_t position, OpKind kind) : tag(tag), position(position), kind(kind) {}
    virtual ~Interface() = default;
    virtual std::shared_ptr<Interface> clone() const = 0;
    virtual std::string_view name() const = 0;
    virtual Attributes attributes() = 0;
    virtual std::vector<TensorType> infer(Inference&) const = 0;
    virtual std::vector<Array> evaluate(const Evaluation&) const = 0;
    virtual std::vector<Effect> effects() const = 0;
    virtual Arithmetic arithmetic(const Types& operands, const TensorType& result) const = 0;
    virtual const Ints* row_axes() const = 0;
    const void* tag;
    size_t position;
    OpKind kind;
  };

  template <class P>
  static inline char tag_of = 0;

  template <class P>
  struct Model final : Interface {
    explicit Model(P primitive)
        : Interface(&tag_of<P>, kiln::position_in_list<P>(), P::kind), primitive(std::move(primitive)) {}
    std::shared_ptr<Interface> clone() const override { return std::make_shared<Model>(primitive); }
    std::string_view name() const override { return primitive.name(); }
    Attributes attributes() override {
      if constexpr (requires { primitive.attributes(); }) return primitive.attributes();
      return {};
    }
    std::vector<TensorType> infer(Inference& inference) const override {
      return {primitive.infer(inference)};
    }
    std::vector<Array> evaluate(const Evaluation& evaluation) const override {
      return {primitive.evaluate(evaluation)};
    }
    std::vector<Effect> effects() const override {
      if constexpr (requires { primitive.effects(); }) return primitive.effects();
      return {};
    }
    Arithmetic arithmetic(const Types& operands, const TensorType& result) const override {
      if constexpr (Anchor<P>) return primitive.arithmetic(operands, result);
      return {};
    }
    const Ints* row_axes() const override {
      if constexpr (P::kind == OpKind::row_anchor) return &primitive.axes;
      return nullptr;
    }
    P primitive;
  };

  std::shared_ptr<Interface> self_;
};

inline bool is_pointwise(const Op& op) { return op.kind() == OpKind::pointwise; }
inline bool is_view(const Op& op) { return op.kind() == OpKind::view; }
inline bool unpacks(const Op& op) { return op.kind() == OpKind::unpacking; }
inline bool is_control_flow(const Op& op) { return op.kind() == OpKind::control_flow; }
inline bool is_inlinable(const Op& op) { return is_inlinable(op.kind()); }
inline bool is_anchor(const Op& op) { return is_anchor(op.kind()); }

/// Every primitive, with its attributes at their defaults.
const std::vector<Op>& all_primitives();
std::optional<Op> find_primitive(std::string_view name);

inline size_t combine_hashes(size_t seed, size_t next) {
  return (seed ^ next) * 0x9e3779b97f4a7c15U + (seed >> 29);
}

}  // namespace kiln
