// What the steps of an executable, and of one entry point, refer to by number.
#pragma once

#include "kiln/ir/analysis/remote_buffers.h"
#include "kiln/lowering/expression_table.h"
#include "kiln/lowering/lower.h"
#include "kiln/lowering/weights.h"
#include "kiln/scheduler/plan.h"
#include "kiln/target/schedule_table.h"

namespace kiln::lowering {

/// Any further ones hold more resident weights.
inline constexpr uint32_t weight_segment = 0, remote_segment = 1;
inline constexpr int no_overlay = -1;

template <class Table>
Table& append(std::vector<std::unique_ptr<Table>>& tables) {
  return *tables.emplace_back(std::make_unique<Table>());
}

struct Place {
  fb::Address address;
  bool grows = false;  // room must be reserved before a value is put there
};

fb::SymbolT describe_symbol(Dim symbol);
/// Fails for a type that only kernels know. `tensor` names what has it.
fb::ElementType element_type(DType dtype, const std::string& tensor);

struct ModuleTables {
  /// An overlay has its own copy of each kernel that it runs.
  uint32_t kernel_number(const ScheduledKernel& kernel, int overlay, size_t shader = 0);
  uint32_t variable_number(const std::string& name) const;
  uint32_t function_number(const std::string& name) { return number_in(functions, name); }
  /// A GPU's driver holds all of a program's code, so there nothing is in an overlay.
  int overlay_number(const std::string& name) {
    return schedules.gpus().empty() ? static_cast<int>(number_in(overlays, name)) : no_overlay;
  }
  /// -1 if there is none of that name.
  int remote_buffer_number(const std::string& name) const;
  /// The segment that holds a constant, and its offset there.
  std::pair<uint32_t, uint64_t> place_constant(const Literal& value, bool is_remote);
  static uint32_t number_in(std::vector<std::string>& names, const std::string& name);

  const Module& module;
  ScheduleTable& schedules;
  const std::map<std::string, RemoteBuffer> remote_buffers = remote_buffers_of(module);
  std::vector<WeightSegment> segments{WeightSegment(/*is_remote=*/false), WeightSegment(/*is_remote=*/true)};
  std::vector<KernelCode> kernels;
  std::vector<std::string> kernel_names;
  std::vector<int> kernel_overlays;
  std::map<std::tuple<const ScheduledKernel*, int, size_t>, uint32_t> kernel_numbers;
  std::vector<std::string> functions, overlays;
  bool has_io_work = false;
};

/// Where a plan's buffers lie in its own arena.
struct ArenaLayout {
  std::vector<ExpressionTable::Id> offsets;
  std::vector<ExpressionTable::Id> sizes;
  ExpressionTable::Id bytes = 0;
};

/// A body whose steps are there to be called.
struct Subroutine {
  Body body;
  int overlay;
  std::vector<ExpressionTable::Id> symbols;  // the values of its free ones
  std::vector<bool> growing_outputs;
  uint32_t step = 0;
  std::vector<std::vector<ExpressionTable::Id>> output_shapes;
};

class EntryTables {
 public:
  EntryTables(ModuleTables& module, const Graph& graph, fb::EntryT& out);

  /// Makes `symbol` stand for a new late one from here on, and gives its number.
  uint32_t define(Dim symbol);
  const ArenaLayout& layout_of(const Plan& plan);
  fb::CheckT describe(const Check& check);
  /// Of buffer number `index` in a space.
  Place start_of(fb::Space space, uint32_t index = 0);

  ModuleTables& module;
  fb::EntryT& out;
  const LateSizes late;
  ExpressionTable expression;
  std::vector<Subroutine> subroutines;
  Ints written_variables;

 private:
  std::unordered_map<const Plan*, ArenaLayout> layouts_;
};

}  // namespace kiln::lowering
