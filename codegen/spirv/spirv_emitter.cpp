#include "kiln/codegen/spirv/spirv_emitter.h"

#include <spirv/unified1/GLSL.std.450.h>

#include <cmath>
#include <utility>

namespace kiln::emit {

using spirv::Id;
using spirv::Scalar;
using spirv::Scalars;

SpirvEmitter::SpirvEmitter(const Gpu& gpu, int invocations)
    : Emitter(DType::i32), gpu_(gpu), invocations_(invocations) {}

Expr SpirvEmitter::expr_of(Scalars scalars) {
  const DType dtype = scalars.front().dtype;
  return expr_of(std::move(scalars), dtype);
}

Expr SpirvEmitter::expr_of(Scalars scalars, DType dtype) {
  const int lanes = is_block(dtype) ? 1 : static_cast<int>(scalars.size());
  return {&values_.emplace_back(std::move(scalars)), dtype, lanes};
}

template <class Apply>
Expr SpirvEmitter::for_each_lane(Expr like, const Apply& apply) {
  Scalars results;
  for (int i = 0; i < like.lanes(); ++i)
    results.push_back(apply([i](Expr operand) { return scalars_of(operand)[operand.lanes() == 1 ? 0 : i]; }));
  return expr_of(std::move(results));
}

Expr SpirvEmitter::specialized(exec_format::SpecializationConstant constant) {
  Id& id = specialized_[constant];
  if (id == 0) id = module_.specialization_constant(static_cast<uint32_t>(constant));
  return expr_of({{DType::i32, id}});
}

Expr SpirvEmitter::on_entry(const std::function<Expr()>& compute) {
  const bool was_at_entry = std::exchange(module_.is_at_entry, true);
  const Expr result = compute();
  module_.is_at_entry = was_at_entry;
  return result;
}

// Numbers

Expr SpirvEmitter::integer(int64_t value, DType dtype) {
  return expr_of({spirv::Arithmetic::constant(value, dtype)});
}

Expr SpirvEmitter::real(double value) { return expr_of({{.dtype = DType::f64, .real = value}}); }

std::optional<int64_t> SpirvEmitter::known(Expr scalar) const { return scalars_of(scalar).front().integer; }

/// Vulkan lets a quotient or a root be off by a few units in its last place, so that 6 / 3 need not be 2. One
/// step of Newton's method on the exact remainder mends that. A software driver is exact already, and would
/// round the remainder.
Expr SpirvEmitter::corrected(Expr estimate, const std::function<Expr()>& correction) {
  if (estimate.dtype() != DType::f32) return estimate;
  const Expr better = correction();
  const Expr is_hardware = equal(specialized(exec_format::SpecializationConstant::is_software), 0);
  return emit::select(is_hardware & (abs(better) < HUGE_VAL) & not_equal(estimate, 0), better, estimate);
}

Expr SpirvEmitter::unary(Unary op, Expr a) {
  const Expr result = for_each_lane(a, [&](const auto& of) { return arithmetic_.unary(op, of(a)); });
  if (op != Unary::sqrt) return result;
  return corrected(result, [&] {
    const Expr inverse = for_each_lane(
        a, [&](const auto& of) { return arithmetic_.apply_glsl(GLSLstd450InverseSqrt, a.dtype(), {of(a)}); });
    return multiply_add(multiply_add(-result, result, a), inverse * 0.5, result);
  });
}

Expr SpirvEmitter::binary(Binary op, Expr a, Expr b) {
  const auto applied_to = [&](Expr first) {
    return for_each_lane(b, [&](const auto& of) { return arithmetic_.binary(op, of(first), of(b)); });
  };
  const Expr result = applied_to(a);
  if (op != Binary::divide) return result;
  return corrected(result, [&] {
    const Expr inverse = applied_to(emit::convert(1, a.dtype()));
    return multiply_add(multiply_add(-result, b, a), inverse, result);
  });
}

Expr SpirvEmitter::compare(Comparison op, Expr a, Expr b) {
  return for_each_lane(a, [&](const auto& of) { return arithmetic_.compare(op, of(a), of(b)); });
}

Expr SpirvEmitter::select(Expr condition, Expr if_true, Expr if_false) {
  Scalars results;
  for (size_t i = 0; i < scalars_of(if_true).size(); ++i)
    results.push_back(arithmetic_.select(scalars_of(condition)[condition.lanes() == 1 ? 0 : i],
                                         scalars_of(if_true)[i], scalars_of(if_false)[i]));
  return expr_of(std::move(results), if_true.dtype());
}

Expr SpirvEmitter::multiply_add(Expr a, Expr b, Expr c) {
  return for_each_lane(a, [&](const auto& of) {
    return arithmetic_.as_written(arithmetic_.apply_glsl(GLSLstd450Fma, a.dtype(), {of(a), of(b), of(c)}));
  });
}

Expr SpirvEmitter::convert(Expr a, DType to) {
  return for_each_lane(a, [&](const auto& of) { return arithmetic_.convert(of(a), to); });
}

Expr SpirvEmitter::convert_saturating(Expr a, DType to) {
  const bool has_sign = is_signed_integer(to);
  const int digits = bits_of(to) - (has_sign ? 1 : 0);
  const double beyond = std::ldexp(1, digits), lowest = has_sign ? -beyond : 0;
  const Expr highest = integer(static_cast<int64_t>(UINT64_MAX >> (64 - digits)), to);
  const Expr within = emit::select(a < beyond, greater(a, lowest), 0);
  return emit::select(a >= beyond, highest, convert(within, to));
}

Expr SpirvEmitter::regroup(Expr a, DType as) { return expr_of(arithmetic_.regroup(scalars_of(a), as)); }

/// A short table stays in registers. An array that invocations index apart may not.
Expr SpirvEmitter::look_up(std::span<const int8_t> table, Expr indices) {
  constexpr size_t longest_in_registers = 16, word_bytes = 4;
  const Expr wide = convert(indices, DType::i32);
  std::vector<double> words(table.size() / word_bytes);
  for (size_t i = 0; i < table.size(); ++i)
    words[i / word_bytes] +=
        std::ldexp(static_cast<uint8_t>(table[i]), static_cast<int>(8 * (i % word_bytes)));
  Expr word = emit::convert(static_cast<int64_t>(words[0]), DType::u32);
  if (table.size() > longest_in_registers)
    word = Pointer::to_table(words, DType::u32).gather(wide >> 2, {wide.lanes()});
  else
    for (size_t i = 1; i < words.size(); ++i)
      word = emit::select(wide >= i * word_bytes, static_cast<int64_t>(words[i]), word);
  return convert(word >> emit::convert((wide & 3) * 8, DType::u32), DType::i8);
}

std::optional<Expr> SpirvEmitter::extend_f16(Expr bits) {
  return for_each_lane(bits, [&](const auto& of) {
    const Scalar half = of(bits);
    const bool is_of_a_word = half.whole != 0;
    const Id word = is_of_a_word ? half.whole : arithmetic_.id_of(arithmetic_.convert(half, DType::u32));
    const Id pair = module_.add_glsl(GLSLstd450UnpackHalf2x16, module_.type(DType::f32, 2), {word});
    const uint32_t which = is_of_a_word && half.bit_in_whole > 0 ? 1 : 0;
    return Scalar{DType::f32, module_.add(spv::OpCompositeExtract, module_.type(DType::f32), {pair, which})};
  });
}

// Lanes

Expr SpirvEmitter::splat(Expr scalar, int lanes) {
  return expr_of(Scalars(lanes, scalars_of(scalar).front()));
}

Expr SpirvEmitter::vector_of(const Exprs& scalars) {
  Scalars lanes;
  for (const Expr scalar : scalars) lanes.push_back(scalars_of(scalar).front());
  return expr_of(std::move(lanes));
}

Expr SpirvEmitter::lane(Expr vector, Expr index) {
  if (const auto known = index.known()) return expr_of({scalars_of(vector).at(*known)});
  Expr chosen = lane(vector, 0);
  for (int i = 1; i < vector.lanes(); ++i) chosen = emit::select(equal(index, i), lane(vector, i), chosen);
  return chosen;
}

Expr SpirvEmitter::pick_lanes(Expr a, Expr b, const std::vector<int>& picks) {
  const Scalars all = joined(scalars_of(a), scalars_of(b));
  Scalars picked;
  for (const int pick : picks) picked.push_back(all[pick]);
  return expr_of(std::move(picked));
}

Expr SpirvEmitter::any(Expr conditions) {
  Expr result = lane(conditions, 0);
  for (int i = 1; i < conditions.lanes(); ++i) result = result | lane(conditions, i);
  return result;
}

// Control flow

void SpirvEmitter::branch(Expr condition, const Block& then, const Block& otherwise) {
  const Id yes = module_.new_id(), after = module_.new_id(), no = otherwise ? module_.new_id() : after;
  module_.add_statement(spv::OpSelectionMerge, {after, spv::SelectionControlMaskNone});
  module_.add_statement(spv::OpBranchConditional, {id_of(condition), yes, no});
  const auto fill = [&](Id label, const Block& contents) {
    start_block(label);
    contents();
    module_.add_statement(spv::OpBranch, {after});
  };
  fill(yes, then);
  if (otherwise) fill(no, otherwise);
  start_block(after);
}

void SpirvEmitter::loop_while(const std::function<Expr()>& condition, const Block& body) {
  has_loops_ = true;
  const Id head = module_.new_id(), test = module_.new_id(), trip = module_.new_id(),
           again = module_.new_id(), after = module_.new_id();
  const auto go_on_to = [&](Id label) {
    module_.add_statement(spv::OpBranch, {label});
    start_block(label);
  };
  go_on_to(head);
  module_.add_statement(spv::OpLoopMerge, {after, again, spv::LoopControlMaskNone});
  go_on_to(test);
  module_.add_statement(spv::OpBranchConditional, {id_of(condition()), trip, after});
  start_block(trip);
  body();
  go_on_to(again);
  module_.add_statement(spv::OpBranch, {head});
  start_block(after);
}

}  // namespace kiln::emit
