// Shaders against the interpreter, on the random graphs that the CPUs get.

#include "kiln/fixtures/error_of.h"
#include "kiln/ir/analysis/walk.h"
#include "kiln/ir/primitives/winograd.h"
#include "kiln/ir/text.h"
#include "kiln/random/memory.h"
#include "kiln/random/narrow_products.h"
#include "kiln/random/programs.h"
#include "kiln/random/results.h"
#include "kiln/random/slices.h"
#include "kiln/random/training.h"
#include "on_gpu.h"

namespace kiln::random {
namespace {

/// Only a graph that has already been optimised for CPUs has such a node.
bool is_refused(const Sample& sample) {
  if (!has_node(sample.module, [](const Node& node) { return node.as<WinogradProduct>() != nullptr; }))
    return false;
  const std::string error = fixtures::error_of([&] { load_on_gpu(clone(sample.module)); });
  return error.find("winograd_product has been optimised for CPUs") != std::string::npos;
}

void expect_agrees(const Sample& sample, const CompileOptions& options = {}) {
  if (is_refused(sample)) return;
  EXPECT_NO_THROW(compare_on_gpu(sample, options)) << to_text(sample.module, {.large_constants = false});
}

using RandomShaders = testing::TestWithParam<uint64_t>;

TEST_P(RandomShaders, AgreeWithTheInterpreter) {
  expect_agrees(GetParam() % 7 == 6 ? behind_a_call(make_sample(GetParam())) : make_sample(GetParam()));
}

TEST_P(RandomShaders, AgreeOnControlFlow) { expect_agrees(make_program(GetParam())); }

TEST_P(RandomShaders, AgreeOnNarrowProducts) { expect_agrees(make_narrow_products(GetParam())); }

TEST_P(RandomShaders, AgreeUnderAnyMemoryPlan) {
  const Sample sample =
      with_bounds(std::array{make_network, make_program, make_sample}[GetParam() % 3](GetParam()));
  if (!is_refused(sample)) expect_agrees(sample, draw_memory_options(sample.module, GetParam(), "vulkan"));
}

TEST_P(RandomShaders, AgreeInSlices) {
  Sample sample{make_layers(GetParam(), 48)};
  for (const int64_t length : {6, 33}) sample.runs.push_back(inputs_for_layers(sample.module, length, 3));
  expect_agrees(
      sample,
      {.memory = {.offload_activations = Switch::on, .slice_memory = 8 << 10, .min_offload_size = 0}});
}

INSTANTIATE_TEST_SUITE_P(Seeds, RandomShaders, testing::ValuesIn(seeds(4)),
                         testing::PrintToStringParamName());

TEST(Shaders, TakeATrainingStep) { expect_agrees(make_training_sample()); }

}  // namespace
}  // namespace kiln::random
