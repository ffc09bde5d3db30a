#include "kiln/codegen/llvm/instructions.h"

#include <llvm/IR/InlineAsm.h>
#include <llvm/IR/Intrinsics.h>
#include <llvm/IR/MDBuilder.h>

#include <algorithm>
#include <bit>

#include "kiln/codegen/emit/vectors.h"
#include "kiln/codegen/llvm/llvm_emitter.h"

namespace kiln::emit {
namespace {

int bytes_in(Expr vector) { return vector.lanes() * size_of(vector.dtype()); }

Expr call(std::string_view intrinsic, Expr a, Expr b, DType result) {
  llvm::Type* type = llvm_type(result, bytes_in(b) / size_of(result));
  return expr_of(builder().CreateIntrinsic(type, llvm::Intrinsic::lookupIntrinsicID(intrinsic),
                                           {value_of(a), value_of(b)}),
                 result);
}

/// Picks the intrinsic for registers of 16, 32 or 64 bytes.
Expr call_x86(const std::array<std::string_view, 3>& names, Expr a, Expr b, DType result) {
  return call(fmt::format("llvm.x86.{}", names.at(std::countr_zero<unsigned>(bytes_in(a) / 16))), a, b,
              result);
}

bool is_x86() { return cpu().architecture == "x86_64"; }

std::string intrinsic_for(const ProductInstruction& instruction, int bits) {
  if (!is_x86()) return fmt::format("llvm.aarch64.neon.{}.v4i32.v16i8", instruction.name);
  // LLVM gives these the encoding of AVX-VNNI where that is all the CPU has.
  return is_float(instruction.sum) ? fmt::format("llvm.x86.avx512bf16.dpbf16ps.{}", bits)
                                   : fmt::format("llvm.x86.avx512.{}.{}", instruction.name, bits);
}

/// The size of the table that one instruction looks into.
constexpr int shuffled_bytes = 16;

/// A shuffle by the `low` bits for each piece of the table, and a tree that picks by the other bits.
Expr shuffle_and_blend(std::span<const int8_t> table, Expr low, Expr indices) {
  if (const size_t half = table.size() / 2; half >= shuffled_bytes) {
    const Expr first = shuffle_and_blend(table.first(half), low, indices);
    const Expr second = shuffle_and_blend(table.subspan(half), low, indices);
    // Blends go by the sign, and x86 can shift only pairs of bytes.
    const Expr moved = regroup(indices, DType::u16) << std::countl_zero(static_cast<uint8_t>(half));
    return select(regroup(moved, DType::i8) < 0, second, first);
  }
  Exprs entries;
  for (int i = 0; i < low.lanes(); ++i) entries.push_back(convert(table[i % table.size()], DType::i8));
  if (!is_x86()) return call("llvm.aarch64.neon.tbl1", vector_of(entries), low, DType::i8);
  return call_x86({"ssse3.pshuf.b.128", "avx2.pshuf.b", "avx512.pshuf.b.512"}, vector_of(entries), low,
                  DType::i8);
}

}  // namespace

const Cpu& cpu() { return llvm_emitter().cpu(); }

void return_when(Expr condition, int status, const Block& report) {
  llvm::BasicBlock* failed = llvm_emitter().new_block("fault");
  llvm::BasicBlock* after = llvm_emitter().new_block("sound");
  builder().CreateCondBr(value_of(condition), failed, after,
                         llvm::MDBuilder(builder().getContext()).createUnlikelyBranchWeights());
  builder().SetInsertPoint(failed);
  report();
  builder().CreateRet(builder().getInt32(status));
  builder().SetInsertPoint(after);
}

Expr multiply_pairs(Expr a, Expr b) {
  const DType wide = size_of(a.dtype()) == 1 ? DType::i16 : DType::i32;
  if (is_x86() && wide == DType::i16)
    return call_x86({"ssse3.pmadd.ub.sw.128", "avx2.pmadd.ub.sw", "avx512.pmaddubs.w.512"}, a, b, wide);
  if (is_x86()) return call_x86({"sse2.pmadd.wd", "avx2.pmadd.wd", "avx512.pmaddw.d.512"}, a, b, wide);
  const Expr products = convert(a, wide) * convert(b, wide);
  std::vector<int> even, odd;
  for (int i = 0; i < a.lanes(); ++i) (i % 2 == 0 ? even : odd).push_back(i);
  const Expr first = pick_lanes(products, products, even);
  return first + pick_lanes(products, products, odd);
}

Expr add_pairs(Expr a) { return multiply_pairs(a, filled(DType::i16, a.lanes(), 1)); }

Expr lane_bits(Expr conditions) {
  llvm::Value* bits = builder().CreateBitCast(value_of(conditions), builder().getIntNTy(conditions.lanes()));
  return expr_of(builder().CreateZExt(bits, builder().getInt64Ty()), DType::i64);
}

void for_each_set_bit(Expr bits, const LoopBody& body) {
  const Var left(bits);
  loop_while([&] { return not_equal(left, 0); },
             [&] {
               body(expr_of(builder().CreateBinaryIntrinsic(llvm::Intrinsic::cttz, value_of(left),
                                                            builder().getTrue()),
                            DType::i64));
               left.set(left & (left - 1));
             });
}

std::optional<Expr> LlvmEmitter::round_to_bytes(Expr numbers, int zero) {
  constexpr int lanes = 8, registers = 4;
  if (!is_x86() || cpu().vector_bytes != 4 * lanes || numbers.lanes() != registers * lanes)
    return std::nullopt;
  // Converting gives the lowest i32 for a NaN and for all that is out of range, and packing saturates.
  Exprs integers;
  for (int i = 0; i < registers; ++i) {
    const Expr bounded = lesser(UINT8_MAX, some_lanes(numbers, i * lanes, lanes));
    integers.push_back(
        expr_of(builder().CreateIntrinsic(llvm_type(DType::i32, lanes),
                                          llvm::Intrinsic::lookupIntrinsicID("llvm.x86.avx.cvt.ps2dq.256"),
                                          {value_of(bounded)}),
                DType::i32));
  }
  const auto pair = [&](int i) {
    return call("llvm.x86.avx2.packssdw", integers[i], integers[i + 1], DType::i16) + zero;
  };
  const Expr low = pair(0);
  const Expr words = regroup(call("llvm.x86.avx2.packuswb", low, pair(2), DType::u8), DType::u32);
  // Each half of a register is packed on its own.
  return regroup(pick_lanes(words, words, {0, 4, 1, 5, 2, 6, 3, 7}), DType::u8);
}

Expr in_register(Expr sums) {
  const std::vector<std::string>& features = cpu().features;
  const int widest = std::ranges::count(features, "avx512f") ? 64
                     : std::ranges::count(features, "avx")   ? 32
                                                             : 16;
  if (bytes_in(sums) < 16 || bytes_in(sums) > widest) return sums;
  llvm::Type* type = value_of(sums)->getType();
  auto* nothing =
      llvm::InlineAsm::get(llvm::FunctionType::get(type, {type}, false), "", is_x86() ? "=v,0" : "=w,0",
                           /*hasSideEffects=*/true);
  return expr_of(builder().CreateCall(nothing, {value_of(sums)}), sums.dtype());
}

Expr multiply_signed_pairs(Expr a, Expr b) {
  if (!is_x86()) return multiply_pairs(a, b);
  // One operand must be unsigned, so `b` takes the signs of `a`. AVX-512 has masks for that instead of
  // psignb.
  const Expr with_signs = bytes_in(a) == 64
                              ? select(a < 0, -b, b)
                              : call_x86({"ssse3.psign.b.128", "avx2.psign.b"}, b, a, DType::i8);
  return multiply_pairs(reinterpret(abs(a), DType::u8), with_signs);
}

Expr add_products(const ProductInstruction& instruction, Expr sums, Expr a, Expr b) {
  if (instruction.depth == 1)
    return in_register(multiply_add(convert(a, sums.dtype()), convert(b, sums.dtype()), sums));
  if (!instruction.accumulates) return in_register(sums + multiply_pairs(a, b));
  const llvm::Intrinsic::ID id =
      llvm::Intrinsic::lookupIntrinsicID(intrinsic_for(instruction, 8 * bytes_in(sums)));
  // Releases of LLVM differ in the types that they give x86's operands.
  llvm::Type* operand = is_x86() ? llvm::Intrinsic::getType(builder().getContext(), id)->getParamType(1)
                                 : llvm_type(DType::u8, bytes_in(sums));
  return expr_of(builder().CreateIntrinsic(value_of(sums)->getType(), id,
                                           {value_of(sums), builder().CreateBitCast(value_of(a), operand),
                                            builder().CreateBitCast(value_of(b), operand)}),
                 sums.dtype());
}

Expr LlvmEmitter::look_up(std::span<const int8_t> table, Expr indices) {
  const int lanes = indices.lanes(), half = lanes / 2;
  if (lanes < shuffled_bytes) {
    const Expr doubled = lanes == 1 ? splat(indices, 2) : concatenate(indices, indices);
    return some_lanes(look_up(table, doubled), 0, lanes);
  }
  if (lanes > cpu().vector_bytes) {
    const Expr low = look_up(table, some_lanes(indices, 0, half));
    return concatenate(low, look_up(table, some_lanes(indices, half, half)));
  }
  return shuffle_and_blend(table, table.size() > shuffled_bytes ? indices & (shuffled_bytes - 1) : indices,
                           indices);
}

}  // namespace kiln::emit
