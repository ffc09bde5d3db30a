#include "kiln/codegen/emit/emitter.h"

namespace kiln::emit {
namespace {

thread_local Emitter* current = nullptr;

Expr combine_sizes(DimOp op, Expr a, Expr b) {
  switch (op) {
    case DimOp::add: return a + b;
    case DimOp::multiply: return a * b;
    case DimOp::min: return lesser(a, b);
    case DimOp::max: return greater(a, b);
    case DimOp::stretch: return select(equal(a, 1), b, a);
    case DimOp::floor_divide: break;
  }
  const Expr divisor = select(equal(b, 0), 1, b), remainder = a % divisor;
  const Expr rounded_up = not_equal(remainder, 0) & ((remainder ^ divisor) < 0);
  return select(equal(b, 0), 0, a / divisor - convert(rounded_up, DType::i64));
}

}  // namespace

Emitter::Emitter(DType index_type) : index_type_(index_type) { current = this; }

Emitter::~Emitter() { current = nullptr; }

Emitter& emitter() { return *current; }

Expr Emitter::size(Dim dim) {
  if (dim.is_constant()) return integer(dim.constant(), DType::i64);
  if (const auto found = sizes_.find(dim); found != sizes_.end()) return found->second;
  if (!fold_) {
    fold_.emplace(DimFold<Expr>::Algebra{[this](int64_t number) { return integer(number, DType::i64); },
                                         [this](Dim symbol) { return sizes_.at(symbol); }, combine_sizes});
    for (const auto& [parameter, value] : sizes_) fold_->assume(parameter, value);
  }
  return sizes_.emplace(dim, on_entry([&] { return (*fold_)(dim); })).first->second;
}

Expr Emitter::size_as_index(Dim dim) {
  if (const auto found = indices_.find(dim); found != indices_.end()) return found->second;
  const Expr whole = size(dim);
  return indices_.emplace(dim, on_entry([&] { return emit::convert(whole, index_type_); })).first->second;
}

}  // namespace kiln::emit
