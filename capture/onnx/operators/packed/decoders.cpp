#include "kiln/capture/onnx/operators/packed/decoders.h"

#include <algorithm>
#include <cctype>

#include "kiln/capture/onnx/operators/packed/codebooks.h"
#include "kiln/capture/ops.h"
#include "kiln/support/block_formats.h"

namespace kiln::onnx {
namespace {

using namespace ops;

// Every tensor here is a matrix with a row for each block.

Tensor list_of(const Ints& values) { return constant(Array::of(DType::i64, {std::ssize(values)}, values)); }

/// `count` unsigned numbers of `width` bytes each.
Tensor words(const Tensor& blocks, int64_t start, int64_t count, int64_t width = 1) {
  const Tensor bytes = cast(narrow(blocks, 1, start, count * width), DType::i64);
  return width == 1 ? bytes : sum(unflatten(bytes, 1, {count, width}) << arange(0, 8 * width, 8), 2);
}

Tensor as_half(const Tensor& bits) { return cast(bitcast(cast(bits, DType::u16), DType::f16), DType::f32); }
Tensor half_at(const Tensor& blocks, int64_t start) { return as_half(words(blocks, start, 1, 2)); }

/// `count` fields of `bits` from each word, the lowest first.
Tensor fields(const Tensor& x, int64_t bits, int64_t count) {
  return flatten((unsqueeze(x, {2}) >> arange(0, bits * count, bits)) & ((int64_t{1} << bits) - 1), 1);
}

/// The lowest field of each of `run` bytes, then the next higher of each, and so on.
Tensor planes(const Tensor& bytes, int64_t bits, int64_t run) {
  const Tensor runs = unflatten(bytes, 1, {floor_div(bytes.size(1), run), 1, run});
  return flatten((runs >> unsqueeze(arange(0, 8, bits), {1})) & ((1 << bits) - 1), 1);
}

/// Each column repeated, to give `columns` in all.
Tensor spread(const Tensor& x, Dim columns) { return repeat_interleave(x, floor_div(columns, x.size(1)), 1); }
Tensor scaled(const Tensor& scales, const Tensor& x) {
  return spread(scales, x.size(1)) * cast(x, DType::f32);
}
Tensor signed_bytes(const Tensor& blocks, int64_t start, int64_t count) {
  return bitcast(narrow(blocks, 1, start, count), DType::i8);
}

Tensor read_integers(const Tensor& blocks, const PackedIntegers& list, int count) {
  Tensor total = zeros({}, DType::i64);
  for (const BitField& field : list.fields()) {
    Ints bytes, shifts, masks;
    for (int i = 0; i < count; ++i) {
      bytes.push_back(field.covers(i) ? field.byte_of(i) : 0);
      shifts.push_back(field.covers(i) ? field.shift_of(i) : 0);
      masks.push_back(field.covers(i) ? field.mask() : 0);
    }
    total = total | ((cast(take(blocks, list_of(bytes), 1), DType::i64) >> list_of(shifts)) & list_of(masks))
                        << field.position;
  }
  return (total ^ (list.is_signed ? list.zero : 0)) - list.zero;
}

Tensor decode_by_table(const Tensor& blocks, const BlockFormat& format) {
  const auto for_groups = [&](int start, const PackedIntegers& factors) {
    return factors.exists()
               ? scaled(half_at(blocks, start), read_integers(blocks, factors, format.numbers / format.group))
               : half_at(blocks, start);
  };
  const Tensor codes = read_integers(blocks, format.codes, format.numbers);
  const Tensor levels =
      format.levels.empty() ? codes : take(list_of({format.levels.begin(), format.levels.end()}), codes);
  Tensor numbers = scaled(for_groups(format.d, format.scales), levels);
  if (!format.m) return numbers;
  const Tensor offsets = spread(for_groups(*format.m, format.minima), format.numbers);
  return format.minima.exists() ? numbers - offsets : numbers + offsets;
}

Tensor look_up(const Codebook& book, const Tensor& indices) {
  return flatten(take(book.vectors(), indices), 1);
}
Tensor signs_in(const Tensor& bytes) { return 1 - 2 * fields(bytes, 1, 8); }

/// The eighth sign makes the number of negative ones even.
Tensor signs_with_parity(const Tensor& sevens) {
  Tensor parity = sevens ^ (sevens >> 4);
  for (const int shift : {2, 1}) parity = parity ^ (parity >> shift);
  return signs_in(sevens | (parity & 1) << 7);
}

Tensor half_steps(const Tensor& blocks, const Tensor& steps, double unit) {
  return scaled(half_at(blocks, 0), steps + 0.5) * unit;
}

Tensor decode_iq2_xxs(const Tensor& blocks) {
  const Tensor pairs = unflatten(words(blocks, 2, 16, 4), 1, {8, 2}), extras = select(pairs, 2, 1);
  return scaled(half_steps(blocks, extras >> 28, 0.25),
                look_up(iq2xxs_codebook, fields(select(pairs, 2, 0), 8, 4))) *
         signs_with_parity(fields(extras, 7, 4));
}

Tensor decode_iq2_xs(const Tensor& blocks) {
  const Tensor codes = words(blocks, 2, 32, 2);
  return scaled(half_steps(blocks, fields(words(blocks, 66, 8), 4, 2), 0.25),
                look_up(iq2xs_codebook, codes & 511)) *
         signs_with_parity(codes >> 9);
}

Tensor decode_iq2_s(const Tensor& blocks) {
  const Tensor indices = words(blocks, 2, 32) | fields(words(blocks, 66, 8), 2, 4) << 8;
  return scaled(half_steps(blocks, fields(words(blocks, 74, 8), 4, 2), 0.25),
                look_up(iq2s_codebook, indices)) *
         signs_in(words(blocks, 34, 32));
}

Tensor decode_iq3_xxs(const Tensor& blocks) {
  const Tensor extras = words(blocks, 66, 8, 4);
  return scaled(half_steps(blocks, extras >> 28, 0.5), look_up(iq3xxs_codebook, words(blocks, 2, 64))) *
         signs_with_parity(fields(extras, 7, 4));
}

Tensor decode_iq3_s(const Tensor& blocks) {
  const Tensor indices = words(blocks, 2, 64) | fields(words(blocks, 66, 8), 1, 8) << 8;
  return scaled(half_steps(blocks, fields(words(blocks, 106, 4), 4, 2), 2), look_up(iq3s_codebook, indices)) *
         signs_in(words(blocks, 74, 32));
}

Tensor decode_iq1(const Tensor& scale, const Tensor& steps, const Tensor& indices, const Tensor& is_lowered) {
  const Tensor vectors = look_up(iq1s_codebook, indices);
  return scaled(scaled(scale, 2 * steps + 1),
                vectors + spread(where(is_lowered, -0.125, 0.125), vectors.size(1)));
}

Tensor decode_iq1_s(const Tensor& blocks) {
  const Tensor extras = words(blocks, 34, 8, 2);
  return decode_iq1(half_at(blocks, 0), (extras >> 12) & 7, words(blocks, 2, 32) | fields(extras, 3, 4) << 8,
                    extras >= 0x8000);
}

Tensor decode_iq1_m(const Tensor& blocks) {
  const Tensor extras = fields(words(blocks, 32, 16), 4, 2), steps = words(blocks, 48, 4, 2);
  return decode_iq1(as_half(sum((steps >> 12) << arange(0, 16, 4), 1, true)), fields(steps, 3, 4),
                    words(blocks, 0, 32) | (extras & 7) << 8, extras >= 8);
}

/// A byte holds up to five digits of base three, as a fraction of 256.
Tensor decode_tq1_0(const Tensor& blocks) {
  const auto digits = [&](int64_t start, int64_t run, int64_t count) {
    return flatten(
        (((unsqueeze(words(blocks, start, run), {1}) * unsqueeze(pow(3, arange(count)), {1})) & 255) * 3) >>
            8,
        1);
  };
  return scaled(half_at(blocks, 52), concat({digits(0, 32, 5), digits(32, 16, 5), digits(48, 4, 4)}, 1) - 1);
}

/// Twice the numbers of E2M1, so the scales are halved.
Tensor doubled_fp4(const Tensor& codes) {
  return take(list_of({0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12}), codes);
}

Tensor decode_mxfp4(const Tensor& blocks) {
  const Tensor exponent = words(blocks, 0, 1),
               bits = where(exponent < 2, 0x200000 << exponent, (exponent - 1) << 23);
  return scaled(bitcast(cast(bits, DType::u32), DType::f32),
                doubled_fp4(planes(words(blocks, 1, 16), 4, 16)));
}

/// Its scales are E4M3 without the sign, with the code of NaN for zero.
Tensor decode_nvfp4(const Tensor& blocks) {
  const Tensor codes = words(blocks, 0, 4), exponent = (codes >> 3) & 15, mantissa = codes & 7;
  const Tensor steps = where(exponent == 0, mantissa, (8 + mantissa) << (exponent - 1));
  return scaled(where(codes == 127, 0, steps) / 1024, doubled_fp4(planes(words(blocks, 4, 32), 4, 8)));
}

Tensor decode_q8_k(const Tensor& blocks) {
  return scaled(bitcast(cast(words(blocks, 0, 1, 4), DType::u32), DType::f32), signed_bytes(blocks, 4, 256));
}

}  // namespace

std::optional<PackedFormat> find_packed_format(std::string_view name) {
  for (int number = scalar_dtype_count; number < dtype_count; ++number) {
    const BlockFormat& format = block_format(static_cast<DType>(number));
    if (format.ggml_type >= 0 && std::ranges::equal(name, format.name, {}, {}, [](unsigned char letter) {
          return std::tolower(letter);
        }))
      return PackedFormat{format.numbers, format.bytes,
                          [&](const Tensor& blocks) { return decode_by_table(blocks, format); },
                          static_cast<DType>(number)};
  }
  using X = const Tensor&;
  static const std::map<std::string_view, PackedFormat> others{
      {"iq1_m", {256, 56, decode_iq1_m}},
      {"iq1_s", {256, 50, decode_iq1_s}},
      {"iq2_s", {256, 82, decode_iq2_s}},
      {"iq2_xs", {256, 74, decode_iq2_xs}},
      {"iq2_xxs", {256, 66, decode_iq2_xxs}},
      {"iq3_s", {256, 110, decode_iq3_s}},
      {"iq3_xxs", {256, 98, decode_iq3_xxs}},
      {"mxfp4", {32, 17, decode_mxfp4}},
      {"nvfp4", {64, 36, decode_nvfp4}},
      {"q1_0", {128, 18, [](X x) { return scaled(half_at(x, 0), -signs_in(words(x, 2, 16))); }}},
      {"q2_0", {64, 18, [](X x) { return scaled(half_at(x, 0), fields(words(x, 2, 16), 2, 4) - 1); }}},
      {"q8_1", {32, 36, [](X x) { return scaled(half_at(x, 0), signed_bytes(x, 4, 32)); }}},
      {"q8_k", {256, 292, decode_q8_k}},
      {"tq1_0", {256, 54, decode_tq1_0}},
      {"tq2_0", {256, 66, [](X x) { return scaled(half_at(x, 64), planes(words(x, 0, 64), 2, 32) - 1); }}},
  };
  return others.contains(name) ? std::optional(others.at(name)) : std::nullopt;
}

}  // namespace kiln::onnx
