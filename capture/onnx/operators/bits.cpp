// Operators on the bits of their elements.

#include <bit>

#include "kiln/capture/onnx/file/model_file.h"
#include "kiln/capture/onnx/operators.h"
#include "kiln/capture/ops.h"
#include "kiln/capture/ops/emit.h"

namespace kiln::onnx {
namespace {

using namespace ops;

/// How Pack and Unpack store codes: so many at a time, as the digits of a number of `width` bits. Those
/// numbers follow one another with no gaps, lowest bit first.
struct Packing {
  explicit Packing(Call& node) {
    const int64_t* bits = node.find<int64_t>("bits");
    if (bits && (*bits < 1 || *bits > 8)) fail("expected from 1 to 8 bits, got {}", *bits);
    radix = bits ? 1 << *bits : node.required<int64_t>("radix");
    digits = bits ? 1 : node.required<int64_t>("group_size");
    if (radix < 2 || radix > 256 || digits < 1) fail("cannot pack {} digits of radix {}", digits, radix);
    int64_t numbers = 1;
    for (int64_t digit = 0; digit < digits; ++digit)
      if (__builtin_mul_overflow(numbers, radix, &numbers))
        fail("{} digits of radix {} overflow", digits, radix);
    width = std::bit_width<uint64_t>(numbers - 1);
  }

  int64_t radix, digits, width = 0;
};

Tensor place_values(int64_t radix, int64_t digits) { return pow(radix, arange(digits)); }

/// Each run of digits along the last axis as one number. The last run is filled up with zeros.
Tensor join_digits(const Tensor& x, int64_t radix, int64_t digits) {
  const Dim count = ceil_div(x.size(-1), digits);
  const Shape none(x.rank());
  const Tensor whole = pad(x, none, with_size(none, -1, count * digits - x.size(-1)), 0);
  return sum(unflatten(whole, -1, {count, digits}) * place_values(radix, digits), -1);
}

Tensor split_digits(const Tensor& x, int64_t radix, int64_t digits) {
  return flatten(fmod(trunc_divide(unsqueeze(x, {-1}), place_values(radix, digits)), radix), -2);
}

int64_t word_width(DType dtype) {
  if (dtype != DType::u8 && dtype != DType::u32) fail("expected words of u8 or u32, got {}", dtype);
  return 8 * size_of(dtype);
}

Results pack(Call& node) {
  const Packing packing(node);
  const int64_t axis = node.integer("axis", -1);
  const DType word = node.dtype("output_type", DType::u8);
  const Tensor numbers = join_digits(moveaxis(node[0], axis, -1), packing.radix, packing.digits);
  return cast(moveaxis(join_digits(split_digits(numbers, 2, packing.width), 2, word_width(word)), -1, axis),
              word);
}

Results unpack(Call& node) {
  const Packing packing(node);
  const int64_t axis = node.integer("axis", -1), word = word_width(node[0].dtype());
  const Dim count = node.dim(1), used = ceil_div(count, packing.digits) * packing.width;
  require_equal(node[0].size(axis), ceil_div(used, word), "the words must hold just the count of codes");
  const Tensor bits = narrow(split_digits(moveaxis(node[0], axis, -1), 2, word), -1, 0, used);
  const Tensor codes = split_digits(join_digits(bits, 2, packing.width), packing.radix, packing.digits);
  return cast(moveaxis(narrow(codes, -1, 0, count), -1, axis), DType::u8);
}

}  // namespace

Operators bit_operators() {
  return {
      {"BitCast",
       [](Call& node) -> Results { return bitcast(node[0], dtype_of(node.required<int64_t>("to"))); }},
      {"Pack", pack},
      {"Unpack", unpack},
  };
}

}  // namespace kiln::onnx
