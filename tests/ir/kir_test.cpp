#include "kiln/ir/kir.h"

#include <xxhash.h>

#include <cstring>

#include "helpers.h"
#include "kiln/fixtures/temporary_folder.h"
#include "kiln/ir/primitives/fused.h"
#include "kiln/ir/primitives/generators.h"
#include "kiln/ir/primitives/rows.h"
#include "kiln/support/limits.h"

namespace kiln {
namespace {

using testing::HasSubstr;

/// Softmax as a release would have saved it before `log` existed.
struct OlderSoftmax : Softmax {
  // NOLINTNEXTLINE(bugprone-derived-method-shadowing-base-method): Op finds it by name
  Attributes attributes() { return {{"axes", &axes}}; }
};

}  // namespace

template <>
size_t position_in_list<OlderSoftmax>() {
  return position_in_list<Softmax>();
}

namespace {

class Kir : public testing::Test {
 protected:
  std::string saved(const Module& module) const {
    save_kir(module, path);
    return folder.read("model.kir");
  }

  std::string error_loading(const std::string& bytes) const {
    folder.write("model.kir", bytes);
    return error_of([&] { load_kir(path); });
  }

  static std::string with_new_checksum(std::string bytes) {
    const uint64_t checksum = XXH3_64bits(bytes.data(), bytes.size() - sizeof checksum);
    std::memcpy(&bytes[bytes.size() - sizeof checksum], &checksum, sizeof checksum);
    return bytes;
  }

  static Module returning(const Op& op, size_t operands = 0) {
    Module module = parse_module("graph(%x: f32[2]) { return %x }");
    Graph& graph = module.entries[0].graph;
    graph.set_outputs(graph.add(op, Values(operands, graph.inputs()[0]), "")->results());
    return module;
  }

  fixtures::TemporaryFolder folder;
  std::string path = folder / "model.kir";
};

TEST_F(Kir, RoundTripsAVariedModuleToTheSameBytes) {
  const std::string bytes = saved(varied_module());
  EXPECT_TRUE(is_kir(std::as_bytes(std::span(bytes))));
  EXPECT_EQ(to_text(load_kir(path)), to_text(varied_module()));
  EXPECT_EQ(saved(load_kir(path)), bytes);
}

TEST_F(Kir, RoundTripsRandomDimensions) {
  Random random(1);
  Module module = parse_module("dim k in -3:3 graph(%x: f32[n,k]) { return }");
  Graph& graph = module.entries[0].graph;
  for (int i = 0; i < 2000; ++i) graph.add(Iota{{}, {}, random.dim(graph.inputs()[0]->shape(), 4)}, {}, "");
  save_kir(module, path);
  EXPECT_TRUE(same_computation(load_kir(path).entries[0].graph, graph));
}

TEST_F(Kir, ConstantsAreAlignedSharedAndOutliveTheFile) {
  const Array weights = Random(2).bits(DType::f16, {50001});
  Module module = returning(Constant{weights});
  module.variables = {{"odd", Array(DType::u8, {3})},
                      {"tied", module.entries[0].graph.outputs()[0]->made_by<Constant>()->value}};
  EXPECT_LT(saved(module).size(), 2 * weights.bytes().size());
  const Array loaded = load_kir(path).variables[1].initial.array();
  save_kir(varied_module(), path);
  EXPECT_TRUE(loaded == weights);
  EXPECT_EQ(reinterpret_cast<uintptr_t>(loaded.bytes().data()) % 64, 0);
}

TEST_F(Kir, AFailedSaveLeavesTheEarlierFile) {
  save_kir(varied_module(), path);
  const Literal broken({DType::f32, {1}}, []() -> Array { fail("no weights"); }, 1);
  EXPECT_EQ(error_of([&] { save_kir(returning(Constant{broken}), path); }), "no weights");
  EXPECT_EQ(load_kir(path).entries.size(), 2);
}

TEST_F(Kir, AMissingAttributeTakesItsDefault) {
  save_kir(returning(OlderSoftmax{{.axes = {0}}}, 1), path);
  EXPECT_THAT(to_text(load_kir(path)), HasSubstr("softmax %x axes=[0]\n"));
}

TEST_F(Kir, WhatALaterReleaseAddedIsRefusedByName) {
  const auto error_renaming = [&](std::string_view from, std::string_view to) {
    std::string bytes = saved(varied_module());
    return error_loading(with_new_checksum(bytes.replace(bytes.find(from), from.size(), to)));
  };
  EXPECT_EQ(error_renaming("reduce", "deduce"), path + ": this version of Kiln has no primitive \"deduce\"");
  EXPECT_THAT(error_renaming("causal", "casual"), HasSubstr("attention has no attribute \"casual\""));
  EXPECT_THAT(error_renaming("zero", "hero"), HasSubstr("has no undefined_rows \"hero\""));
  EXPECT_THAT(error_renaming("bf16", "bf17"), HasSubstr("has no element type \"bf17\""));
  EXPECT_THAT(error_renaming("\x1a\n\x01", "\x1a\n\x02"), HasSubstr("format version 2"));
}

TEST_F(Kir, DeepNestingIsRefused) {
  Module module = parse_module("graph(%x: f32[2]) { return %x }");
  for (int depth = 0; depth <= deepest_body; ++depth)
    module = returning(Fused{std::make_shared<Graph>(std::move(module.entries[0].graph))}, 1);
  EXPECT_THAT(error_loading(saved(module)), HasSubstr("nested more than 32 deep"));
}

TEST_F(Kir, EveryTruncationAndChangedByteIsRefused) {
  const std::string whole = saved(varied_module());
  for (size_t position = 0; position < whole.size(); ++position) {
    ASSERT_THAT(error_loading(whole.substr(0, position)), testing::StartsWith(path));
    std::string changed = whole;
    changed[position] ^= 0x10;
    ASSERT_THAT(error_loading(changed), testing::StartsWith(path));
  }
}

TEST_F(Kir, AMalformedFileWithAGoodChecksumNeverCrashes) {
  const std::string whole = saved(varied_module());
  Random random(3);
  int refused = 0;
  for (size_t trial = 0; trial < 2 * whole.size(); ++trial) {
    std::string changed = whole;
    changed[trial / 2] = trial % 2 == 0 ? random.between(0, 12) : random.between(0, 255);
    const std::string error = error_loading(with_new_checksum(changed));
    ASSERT_THAT(error, testing::AnyOf(testing::StartsWith(path), "nothing was thrown"));
    refused += error.starts_with(path);
  }
  EXPECT_GT(refused, whole.size() / 2);
}

}  // namespace
}  // namespace kiln
