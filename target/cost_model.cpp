#include "kiln/target/cost_model.h"

#include <algorithm>
#include <cmath>

#include "kiln/ir/primitives/movement.h"
#include "kiln/ir/primitives/packing.h"
#include "kiln/ir/primitives/winograd.h"
#include "kiln/ir/shape/dim_walk.h"

namespace kiln {
namespace {

// The core that the model has in mind. Only ratios matter, and they vary little between recent CPUs.
constexpr double multiply_adds_per_cycle = 2;  // vectors
constexpr double multiply_add_latency = 4;
constexpr double loads_per_cycle = 2;
constexpr int64_t cache_bytes_per_cycle = 16;
constexpr double memory_bytes_per_cycle = 6;

int64_t value_with(Dim dim, int64_t (*choose)(Bounds)) {
  return dim.is_constant() ? dim.constant()
                           : evaluation([&](Dim symbol) { return choose(symbol.bounds()); })(dim);
}

int64_t divide_up(int64_t a, int64_t b) { return (a + b - 1) / b; }

/// The sums, a row of weights and the scalars. x86 broadcasts one scalar at a time, and without FMA needs
/// room for a product; Arm multiplies by lanes of scalars that it has loaded beforehand.
int registers_for(const Cpu& cpu, int rows, int vectors) {
  const int scalars = cpu.architecture == "aarch64" ? rows : cpu.has_fma ? 1 : 2;
  return (rows + 1) * vectors + scalars;
}

double cycles_per_step(int64_t rows, int vectors) {
  const double loads = static_cast<double>(rows + vectors) / loads_per_cycle;
  // Loads that the arithmetic hides still count a little, which favours square tiles.
  return std::max({rows * vectors / multiply_adds_per_cycle, multiply_add_latency, loads}) + loads / 16;
}

/// Whether only the fall-back of Winograd's method reads a view.
bool is_seldom_read(const KernelBody& body, const Value* view) {
  const Node* anchor = body.anchor;
  return anchor && anchor->as<WinogradOutput>() && anchor->operands().size() == 3 &&
         (view == anchor->operand(1)->operand(0) || view == anchor->operand(2));
}

}  // namespace

int64_t planned_value(Dim dim) {
  return value_with(dim, [](Bounds bounds) {
    // Exporters give bounds such as 2^31 to mean none, and products of those would overflow.
    return bounds.max <= 1 << 20 ? bounds.max : std::max(bounds.min, default_symbol_value);
  });
}

int64_t typical_value(Dim dim) {
  return value_with(dim,
                    [](Bounds bounds) { return std::clamp(default_symbol_value, bounds.min, bounds.max); });
}

RegisterTile choose_register_tile(const Cpu& cpu, DType dtype, int64_t rows, int64_t depth, int64_t columns,
                                  int spare_registers) {
  const int lanes = lanes_for(std::max<int64_t>(columns, 4), cpu.lanes(dtype)),
            panel_vectors = panel_width / lanes;
  rows = std::max<int64_t>(rows, 1);
  RegisterTile best{1, panel_vectors, lanes};
  double fewest = INFINITY;
  for (int vectors = 1; vectors <= 8; ++vectors)
    // Each row may take a general register for its address, and there are only so many.
    for (int height = 1; height <= std::min<int64_t>(rows, 8); ++height) {
      if (registers_for(cpu, height, vectors) + spare_registers > cpu.vector_registers) break;
      const RegisterTile tile{height, vectors, lanes};
      const int64_t tiles = divide_up(rows, height), low = rows / tiles, tall = rows % tiles;
      double cycles =
          tall * cycles_per_step(low + 1, vectors) + (tiles - tall) * cycles_per_step(low, vectors);
      if (tiles > 1 && depth * tile.width() * size_of(dtype) > cpu.l2_bytes / 2) cycles *= 1.15;
      // Part of a panel uses part of each cache line, so it must save real work.
      if (vectors % panel_vectors != 0) cycles *= 1.08;
      cycles *= divide_up(std::max<int64_t>(columns, 1), tile.width());
      if (cycles < fewest) std::tie(fewest, best) = std::pair(cycles, tile);
    }
  return best;
}

Cost estimate_cost(const KernelBody& body) {
  const Dim outputs = body.result->type().elements();
  Cost cost{outputs * body.cost_of(body.result), body.result->type().bytes(), 0};
  const Dim pointwise = cost.flops;
  if (body.anchor) cost.flops = body.anchor->arithmetic().flops();
  for (const Value* input : body.graph.inputs()) {
    Dim touched = 0;
    for (const Node* user : input->users())
      if (!user->as<Update>() && user != body.scatter && !is_seldom_read(body, user->result()))
        touched += user->result()->type().bytes();
    cost.bytes += min(touched, input->type().bytes());
  }
  const Dim instructions = floor_div(pointwise + (body.anchor ? floor_div(cost.flops, 2) : 0), nominal_lanes);
  cost.cycles = floor_div(instructions, 2) + floor_div(cost.bytes, cache_bytes_per_cycle);
  return cost;
}

Dim unfused_cycles(const Node& node) {
  const Dim elements = node.result()->type().elements();
  return floor_div(floor_div(node.arithmetic().flops(), 2) + elements, 2 * nominal_lanes);
}

double cycles_with_cold_weights(const KernelBody& body, int64_t weight_bytes) {
  const Cost cost = estimate_cost(body);
  const int64_t read = std::min(weight_bytes, typical_value(cost.bytes));
  // The weights are prefetched beside the arithmetic.
  const int64_t computing = typical_value(cost.cycles) - read / cache_bytes_per_cycle;
  return std::max({static_cast<double>(computing), read / memory_bytes_per_cycle, 1.0});
}

double cycles_per_missed_byte(double tensor_bytes) {
  // A tensor shares each cache with its operands and with other cores, so misses set in gradually.
  const auto share_beyond = [&](double fits, double overflows) {
    return std::clamp(std::log2(tensor_bytes / fits) / std::log2(overflows / fits), 0.0, 1.0);
  };
  constexpr double mib = 1 << 20, of_own_cache = 0.05, of_shared_cache = 2 / memory_bytes_per_cycle;
  return of_own_cache * share_beyond(mib / 2, 2 * mib) + of_shared_cache * share_beyond(4 * mib, 32 * mib);
}

std::optional<Ints> choose_winograd_tile(const Shape& result, int64_t inputs, FilterKind filter,
                                         const Targets& targets) {
  const int64_t batch = result[0].is_constant() ? result[0].constant() : 1;
  const int64_t height = typical_value(result[1]), width = typical_value(result[2]),
                outputs = result[3].constant();
  const auto product_cycles = [&](int64_t rows, int64_t points) {
    const double weights = static_cast<double>(points * inputs * outputs);
    const double computing = weights * rows / (multiply_adds_per_cycle * targets.planned_lanes());
    const double reading =
        filter == FilterKind::narrow ? 0 : weights * sizeof(float) / memory_bytes_per_cycle;
    return std::max(computing, reading) + std::min(computing, reading) / 4;
  };
  std::optional<Ints> best;
  double fewest = 0.9 * product_cycles(batch * height * width, 9);
  for (const Ints& tile : {Ints{2, 2}, Ints{3, 3}, Ints{4, 4}}) {
    const int64_t patches = batch * divide_up(height, tile[0]) * divide_up(width, tile[1]),
                  points = winograd_points(tile);
    const double transforming = 0.6 * patches * points * (inputs + outputs);
    const double for_each_weight =
        filter == FilterKind::variable ? 0.6 + sizeof(float) / memory_bytes_per_cycle
        : filter == FilterKind::narrow ? 0.2 * divide_up(patches, winograd_block_patches)
                                       : 0;
    const double preparing = points * inputs * outputs * for_each_weight;
    const double cycles = product_cycles(patches, points) + transforming + preparing;
    if (cycles < fewest) std::tie(fewest, best) = std::pair(cycles, tile);
  }
  return best;
}

bool integer_winograd_pays(const Shape& result, int64_t inputs, const Targets& targets) {
  constexpr double points = 36;
  // Cycles for each point, as measured with AVX2: of a channel in a patch, and of a weight.
  constexpr double to_transform_input = 0.2, to_transform_output = 0.4, to_transform_filter = 0.13;
  const int64_t batch = result[0].is_constant() ? result[0].constant() : 1;
  const int64_t height = typical_value(result[1]), width = typical_value(result[2]),
                outputs = result[3].constant();
  const auto weights = static_cast<double>(inputs * outputs);
  const auto patches = static_cast<double>(batch * divide_up(height, 4) * divide_up(width, 4));
  const double transforming =
      points * (patches * (to_transform_input * inputs + to_transform_output * outputs) +
                to_transform_filter * weights * std::ceil(patches / winograd_block_patches));
  return std::ranges::all_of(targets.cpus(), [&](const Cpu* cpu) {
    const auto rate = [&](const ProductInstruction& instruction) {
      // Where a second instruction must add the products, about two thirds of the speed are left.
      const double share = instruction.accumulates ? 1 : 2.0 / 3;
      return multiply_adds_per_cycle * share * cpu->lanes(DType::i32) * instruction.depth *
             (instruction.saturates() ? 1.4 : 1);
    };
    const auto of_bytes =
        std::ranges::find_if(cpu->products, [](const auto& each) { return is_integer(each.sum); });
    const double direct =
        weights * winograd_taps * static_cast<double>(batch * height * width) / rate(*of_bytes);
    return transforming + weights * points * patches / rate(*cpu->product_of(DType::i16, DType::i16)) <
           0.9 * direct;
  });
}

}  // namespace kiln
