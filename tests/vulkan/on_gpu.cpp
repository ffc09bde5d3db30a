#include "on_gpu.h"

#include <fmt/ranges.h>

#include <cstdlib>

#include "kiln/ir/interpret/interpreter.h"
#include "kiln/random/results.h"
#include "kiln/runtime/api/internal.h"

namespace kiln {
namespace {

[[maybe_unused]] const bool is_set_up = setenv("KILN_VULKAN_VALIDATION", "1", /*replace=*/0) == 0 &&
                                        setenv("KILN_CACHE", "off", /*replace=*/1) == 0;

}  // namespace

runtime::Executable load_on_gpu(Module module, CompileOptions options, const runtime::CustomOps& custom_ops) {
  if (!Targets(options.targets).has_gpus()) options.targets = {"vulkan"};
  runtime::LoadOptions loading = runtime::to_load_options({.target = "vulkan", .custom_ops = custom_ops});
  loading.allocator = loader::guarded_allocator;
  return runtime::load_owned(exec_format::write_bytes(compile(std::move(module), options)), loading);
}

void compare_on_gpu(const random::Sample& sample, const CompileOptions& options) {
  const Module& module = sample.module;
  const runtime::Executable executable = load_on_gpu(clone(module), options);
  runtime::Context context(executable);
  for (const std::vector<Array>& inputs : sample.runs) {
    const std::string where =
        fmt::format("{} with {}", executable.target(), bind_symbols(module.entries[0], inputs));
    const std::vector<Array> actual = random::executed(context, module, inputs);
    random::expect_close(random::interpreted(module, inputs), actual, where);
    if (random::executed(context, module, inputs) != actual) fail("{}: a second run gives other bits", where);
  }
}

Array noise(DType dtype, const Ints& shape, uint64_t seed) {
  constexpr double largest_integer = 100;
  std::mt19937_64 engine(seed + 1000 * static_cast<uint64_t>(dtype));
  std::vector<double> values(product(shape));
  for (double& value : values) {
    value = std::uniform_real_distribution<double>(is_unsigned_integer(dtype) ? 0 : -1, 1)(engine);
    if (!is_float(dtype)) value = std::round(value * largest_integer);
  }
  return Array::of(dtype, shape, values);
}

}  // namespace kiln
