#include "kiln/ir/op.h"

#include <algorithm>
#include <bit>

#include "kiln/ir/graph.h"
#include "kiln/ir/text/quoting.h"
#include "kiln/support/concat.h"

namespace kiln {
namespace {

template <class T>
bool same_field(const T* a, const T* b) {
  return *a == *b;
}
bool same_field(const double* a, const double* b) {
  return std::bit_cast<uint64_t>(*a) == std::bit_cast<uint64_t>(*b);
}
bool same_field(const Body* a, const Body* b) { return *a == *b || same_computation(**a, **b); }
bool same_field(Choice a, Choice b) { return *a.value == *b.value; }

template <class T>
size_t hash_field(const T* field) {
  return std::hash<T>{}(*field);
}
size_t hash_field(const TensorType* type) { return type->elements().hash(); }
size_t hash_field(const Effect* effect) { return std::hash<std::string>{}(effect->resource.name); }
template <class T>
size_t hash_field(const std::vector<T>* items) {
  size_t hash = items->size();
  for (const T& item : *items) hash = combine_hashes(hash, hash_field(&item));
  return hash;
}
size_t hash_field(const Literal* literal) { return literal->hash(); }
size_t hash_field(const Body* body) { return hash_computation(**body); }
size_t hash_field(Choice choice) { return *choice.value; }

void require(Inference& inference, Check check) {
  if (check.is_disproved()) misfit("{} (needs {})", check.reason, to_string(check));
  if (!check.is_proved()) inference.checks.push_back(std::move(check));
}

}  // namespace

bool Check::is_proved() const {
  return relation == Relation::equal ? left == right : provably_at_most(left, right);
}

bool Check::is_disproved() const {
  return relation == Relation::equal ? provably_different(left, right)
                                     : provably_at_most(right, left) && provably_different(left, right);
}

bool Check::holds(const SymbolValues& symbols) const {
  const int64_t a = left.evaluate(symbols), b = right.evaluate(symbols);
  return relation == Relation::equal ? a == b : a <= b;
}

std::string to_string(const Check& check) {
  return fmt::format("{} {} {}", check.left,
                     check.relation == Check::Relation::equal ? "==" : "<=", check.right);
}

void Inference::expect_operands(size_t count) const {
  if (operands.size() != count) fail("expected {} operands, got {}", count, operands.size());
}

void Inference::expect_same_dtype(size_t first, size_t second) const {
  if (operands[first].dtype != operands[second].dtype)
    fail("expected one element type, got {} and {}", operands[first].dtype, operands[second].dtype);
}

void Inference::expect_float(size_t operand) const {
  if (!is_float(operands[operand].dtype)) fail("expected a float tensor, got {}", operands[operand]);
}

void Inference::expect_axes(const Ints& axes, size_t operand) const {
  const bool ascending = std::ranges::adjacent_find(axes, std::greater_equal{}) == axes.end();
  if (!ascending || (!axes.empty() && (axes.front() < 0 || axes.back() >= operands[operand].rank())))
    misfit("{} are not ascending axes of {}", to_string(axes), operands[operand]);
}

void Inference::require_equal(Dim left, Dim right, std::string_view reason) {
  if (left != right) require(*this, {left, Check::Relation::equal, right, std::string(reason), {}});
}

void Inference::require_at_most(Dim left, Dim right, std::string_view reason) {
  require(*this, {left, Check::Relation::at_most, right, std::string(reason), {}});
}

void Inference::require_equal(const Shape& left, const Shape& right, std::string_view reason) {
  if (left.size() != right.size()) misfit("{} (ranks {} and {})", reason, left.size(), right.size());
  for (size_t axis = 0; axis < left.size(); ++axis) require_equal(left[axis], right[axis], reason);
}

Op Op::edited(const std::function<void(const Attribute&)>& edit) const {
  Op copy = *this;
  copy.self_ = self_->clone();
  std::ranges::for_each(copy.attributes(), edit);
  return copy;
}

void Op::expect_attribute(std::string_view name) const {
  const Attributes all = attributes();
  if (std::ranges::count(all, name, &Attribute::name) > 0) return;
  const std::string known = comma_separated(all, std::mem_fn(&Attribute::name));
  fail("{} has no attribute {}; it has {}", this->name(), quote(name), known.empty() ? "none" : known);
}

bool Op::operator==(const Op& other) const {
  if (self_ == other.self_) return true;
  return name() == other.name() &&
         std::ranges::equal(attributes(), other.attributes(), [](const Attribute& a, const Attribute& b) {
           return std::visit(
               [&]<class Field>(Field field) { return same_field(field, std::get<Field>(b.field)); },
               a.field);
         });
}

size_t Op::hash() const {
  size_t hash = std::hash<std::string_view>{}(name());
  for (const Attribute& attribute : attributes())
    hash = combine_hashes(hash, std::visit([](auto field) { return hash_field(field); }, attribute.field));
  return hash;
}

}  // namespace kiln
