#include "kiln/tools/bench/generated_inputs.h"

#include <algorithm>
#include <numeric>
#include <random>
#include <set>

#include "kiln/exec_format/expressions.h"
#include "kiln/exec_format/fields.h"
#include "kiln/support/default_size.h"
#include "kiln/tools/report/fitting_sizes.h"

namespace kiln::tools {
namespace {

template <class Float>
void fill_floats(const Array& array, std::minstd_rand& random) {
  std::uniform_real_distribution<Float> uniform(-0.125, 0.125);
  if (is_setting(array.shape())) uniform = std::uniform_real_distribution<Float>(0.5, 1);
  std::ranges::generate(array.elements<Float>(), [&] { return uniform(random); });
}

/// Gives the bits of 0.5 a random sign and fraction.
void fill_halves(const Array& array, std::minstd_rand& random, uint16_t one_half, uint16_t fraction_mask) {
  constexpr uint16_t sign_mask = 0x8000;
  std::ranges::generate(array.elements<uint16_t>(),
                        [&] { return one_half | (random() & (sign_mask | fraction_mask)); });
}

void fill(const Array& array, std::minstd_rand& random) {
  switch (array.dtype()) {
    case DType::f16: return fill_halves(array, random, 0x3800, 0x3ff);
    case DType::bf16: return fill_halves(array, random, 0x3f00, 0x7f);
    case DType::f32: return fill_floats<float>(array, random);
    case DType::f64: return fill_floats<double>(array, random);
    default:
      for (size_t at = 0; at < array.bytes().size(); at += size_of(array.dtype()))
        array.bytes()[at] = std::byte{1};
  }
}

bool is_too_slow(const fb::Entry& entry, std::span<const int64_t> symbols) {
  constexpr double most_cycles = 1e9;
  std::vector<int64_t> values(entry.expressions()->size());
  std::vector<int64_t> all(symbols.begin(), symbols.end());
  all.resize(symbols.size() + values.size(), default_symbol_value);  // for the late sizes
  if (!exec_format::try_to_evaluate(entry, all, values)) return true;
  double cycles = 0;
  for (const fb::Step* step : *entry.steps())
    if (const fb::Launch* launch = step->action_as_Launch())
      cycles += static_cast<double>(values[launch->cycles()]);
  return cycles > most_cycles;
}

}  // namespace

bool is_place_in_cache(std::string_view entry, std::string_view input) {
  return (entry == "prefill" || entry == "decode" || entry.ends_with("_slot") || entry == "decode_slots") &&
         std::set<std::string_view>{"position", "positions", "slot", "slots", "from", "to"}.contains(input);
}

std::vector<int64_t> first_places(std::string_view input, size_t count) {
  std::vector<int64_t> places(count);
  if (input == "slots") std::iota(places.begin(), places.end(), 0);
  return places;
}

std::vector<Array> generate_inputs(const fb::Entry& entry, const DimensionValues& dims) {
  const std::vector<int64_t> values =
      exec_format::evaluate(entry, fitting_sizes(entry, choose_dimensions(entry, dims), dims,
                                                 std::bind_front(is_too_slow, std::cref(entry))));
  std::minstd_rand random;
  std::vector<Array> inputs;
  for (const auto* specs : {entry.inputs(), entry.streamed_inputs()})
    for (const fb::TensorSpec* spec : exec_format::or_empty(specs)) {
      std::vector<int64_t> shape;
      for (const uint32_t size : *spec->shape()) shape.push_back(values[size]);
      const Array& input = inputs.emplace_back(exec_format::dtype_of(spec->type()), std::move(shape));
      const std::string_view name = spec->name()->string_view();
      if (input.dtype() == DType::i64 && is_place_in_cache(entry.name()->string_view(), name))
        std::ranges::copy(first_places(name, input.elements<int64_t>().size()),
                          input.elements<int64_t>().begin());
      else
        fill(input, random);
    }
  return inputs;
}

}  // namespace kiln::tools
