#include <gmock/gmock.h>

#include "kiln/compiler/cache/key.h"
#include "kiln/compiler/compile.h"
#include "kiln/compiler/load_model.h"
#include "kiln/ir/text.h"

namespace kiln {
namespace {

/// Two values for each option, neither of them its default. A switch has only one.
const std::map<std::string, std::vector<std::string>> values{
    {"dim", {"n=2", "n=2:3"}},
    {"keep-input", {"x", "y"}},
    {"generation", {"true"}},
    {"cache-type", {"f16", "q8_0"}},
    {"target", {"aarch64", "x86-64-v2,aarch64"}},
    {"compress", {"true"}},
    {"check-numerics", {"true"}},
    {"max-error", {"0.01", "1e-3"}},
    {"precision", {"bf16", "i16", "int8"}},
    {"format", {"a=i16", "a=int8", "b=c=q4_K"}},
    {"channels",
     {R"({"a": {"scales": [1], "centres": [2]}})", R"({"a": {"scales": [1], "centres": [2], "zero": 0}})"}},
    {"measured",
     {R"({"bound": 0.1, "errors": {"y": 0.03}, "samples": 1, "held_out": 0, "speed": 2, "untested": 0,
                      "has_faster_formats": true, "products": [], "fingerprint": "0"})"}},
    {"quantize", {"q4_0", "q8_0"}},
    {"exempt", {"a", "a,b"}},
    {"memory-budget", {"1MiB", "1048577"}},
    {"scheduler", {"post-order", "clustering"}},
    {"look-ahead-depth", {"2", "3"}},
    {"look-ahead-search-space", {"2", "3"}},
    {"recompute", {"on", "off"}},
    {"slice", {"on", "off"}},
    {"slice-memory", {"0", "1"}},
    {"offload-weights", {"on", "off"}},
    {"offload-variables", {"on", "off"}},
    {"offload-activations", {"on", "off"}},
    {"min-offload-size", {"0", "1"}},
    {"merge-remote-buffers", {"off"}},
    {"io-tiles", {"0", "2"}},
    {"io-memory", {"0", "1"}},
    {"worker-limit", {"1", "2"}},
    {"stages", {"1", "2"}},
    {"schedule", {"interleaved", "sequential"}},
    {"batch-serialization", {"2", "3"}},
    {"recomputation-mode", {"auto", "recompute-then-backpropagate"}},
    {"repeat-count", {"1", "2"}},
    {"stage-option", {"0.device=1", "1.device=1", "0.threads=1", "0.fifo-depth=1", "0.scheduler=clustering"}},
    {"replicas", {"2", "3"}},
    {"selection-order", {"snake", "hoof"}},
    {"merge-limit", {"0", "1"}},
};

/// The defaults, and then each of those values alone.
std::vector<CompileOptions> variations() {
  std::vector<CompileOptions> all(1);
  CompileOptions options;
  for (const Option& option : option_table(options))
    for (const std::string& value : values.at(option.name)) {
      options = {};
      option.set(value);
      all.push_back(options);
    }
  return all;
}

Module model() { return parse_module("graph(%x: f32[n], %y: f32[1]) {\nreturn %x, %y\n}"); }

TEST(Options, EachChangesTheCacheKey) {
  std::map<std::string, std::string> options_by_key;
  for (const CompileOptions& options : variations()) {
    const auto [other, is_new] =
        options_by_key.emplace(cache_key(model(), options).file_name, to_json(options));
    EXPECT_TRUE(is_new) << to_json(options) << " has the key of " << other->second;
  }
  EXPECT_GT(options_by_key.size(), values.size());
}

TEST(Options, AFrozenInputsValueChangesTheCacheKey) {
  const auto key_with = [](double y) {
    const CompileOptions options{.constants = {{"y", Array::of<double>(DType::f32, {1}, {y})}}};
    return cache_key(specialize(model(), import_options(options)), options).file_name;
  };
  EXPECT_EQ(key_with(1), key_with(1));
  EXPECT_NE(key_with(1), key_with(2));
}

TEST(Options, ThoseOfTheImportAreRefusedUnlessTheyHaveBeenApplied) {
  const Module module = parse_module(R"(graph main(%x: f32[n], %y: f32[n]) {
    %sum = add %x, %y
    return %sum as sum
  })");
  const auto expect_refused = [&](const CompileOptions& options, const char* message) {
    EXPECT_THAT([&] { compile(clone(module), options); },
                testing::ThrowsMessage<Error>(testing::HasSubstr(message)));
  };
  const CompileOptions bounded{.dims = {{"n", {1, 8}}}, .targets = {"host"}};
  expect_refused(bounded, "dims has not been applied to 'n'");
  expect_refused({.constants = {{"y", Array(DType::f32, {2})}}}, "constants has not been applied to 'y'");
  expect_refused({.generation = true}, "generation has no effect");
  expect_refused({.cache_type = DType::f16}, "cache-type has no effect");
  EXPECT_NO_THROW(compile(specialize(module, import_options(bounded)), bounded));
}

TEST(Options, WhatIsRecordedReadsBackTheSame) {
  for (const CompileOptions& options : variations()) {
    CompileOptions read;
    apply_json(option_table(read), to_json(options));
    EXPECT_EQ(to_json(read), to_json(options));
  }
}

TEST(Options, TheHelpGivesTheDefaultThatIsUsed) {
  CompileOptions options;
  const std::string defaults = to_json(options);
  int count = 0;
  for (const Option& option : option_table(options)) {
    constexpr std::string_view lead = "(default: ";
    const size_t start = option.help.find(lead);
    if (start == std::string::npos) continue;
    option.set(option.help.substr(start + lead.size(), option.help.size() - start - lead.size() - 1));
    EXPECT_EQ(to_json(options), defaults) << option.name;
    ++count;
  }
  EXPECT_GT(count, 10);
}

}  // namespace
}  // namespace kiln
