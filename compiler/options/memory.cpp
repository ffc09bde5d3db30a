#include "kiln/compiler/options/memory.h"

#include "kiln/compiler/options/kinds.h"
#include "kiln/exec_format/container.h"

namespace kiln {
namespace {

constexpr auto switch_names = std::to_array<std::string_view>({"auto", "on", "off"});
constexpr auto flag_names = std::to_array<std::string_view>({"off", "on"});

}  // namespace

OptionTable option_table(MemoryOptions& options) {
  auto& [order, budget, offload_weights, offload_variables, offload_activations, recompute, slice,
         slice_memory, min_offload_size, merge_remote_buffers, io_tiles, io_memory, worker_limit] = options;
  auto& [scheduler, look_ahead] = order;
  auto& [depth, search_space] = look_ahead;
  return {
      size_option("memory-budget", budget, "The most that one context may keep resident, such as 64MiB"),
      choice_option("scheduler", scheduler, scheduler_names, "How to order the nodes"),
      count_option("look-ahead-depth", depth, {1, 64}, "How many choices look-ahead sees ahead"),
      count_option("look-ahead-search-space", search_space, {1, 1 << 24},
                   "How many nodes it tries for each that it takes"),
      choice_option("recompute", recompute, switch_names, "Drop tensors and compute them again"),
      choice_option("slice", slice, switch_names,
                    "Run chains of kernels on a slice of their tensors at a time"),
      size_option("slice-memory", slice_memory, "What slicing should bring the intermediate tensors down to"),
      choice_option("offload-weights", offload_weights, switch_names,
                    "Leave weights in the file until they are needed"),
      choice_option("offload-variables", offload_variables, switch_names,
                    "Keep variables in a temporary file"),
      choice_option("offload-activations", offload_activations, switch_names,
                    "Spill long-lived tensors to a temporary file"),
      size_option("min-offload-size", min_offload_size, "Smaller tensors stay in memory"),
      choice_option("merge-remote-buffers", merge_remote_buffers, flag_names,
                    "Let spilled tensors of one type take turns in a buffer"),
      count_option("io-tiles", io_tiles, {0, exec_format::most_io_workers},
                   "Threads that read and write beside the kernels"),
      size_option("io-memory", io_memory, "The most that they may have on its way at once"),
      count_option("worker-limit", worker_limit, {1, 1 << 16},
                   "The most compute threads that a context may use"),
  };
}

}  // namespace kiln
