#include <gmock/gmock.h>

#include <cstdlib>

#include "kiln/fixtures/error_of.h"
#include "kiln/fixtures/executable_builder.h"
#include "kiln/fixtures/temporary_folder.h"
#include "kiln/os/cpu_features.h"
#include "kiln/runtime/memory/buffer.h"
#include "vectors.h"

namespace kiln::runtime {
namespace {

using namespace fixtures;
using testing::ElementsAre;
using testing::HasSubstr;

TEST(Load, FromAFileWhetherCompressedOrNot) {
  const TemporaryFolder folder;
  for (const bool compress : {false, true}) {
    ExecutableBuilder builder = add_ten();
    builder.contents.compress = compress;
    builder.write(folder / "m.kiln");
    EXPECT_THAT(run_on(Executable::load(folder / "m.kiln"), {1, 2}), ElementsAre(11, 12));
  }
}

TEST(Load, FromMemoryInPlaceIfItIsAligned) {
  const std::vector<std::byte> bytes = add_ten().bytes();
  for (const size_t offset : {0, 1}) {
    loader::Buffer memory;
    memory.resize(offset + bytes.size());
    const std::span<std::byte> file = memory.bytes().subspan(offset);
    std::ranges::copy(bytes, file.begin());
    const Executable executable = Executable::load_memory(file);
    std::ranges::fill(file.subspan(4096, 4), std::byte{0});  // The weight.
    EXPECT_THAT(run_on(executable, {1}), ElementsAre(offset == 0 ? 1 : 11));
  }
}

TEST(Load, AnExecutableOutlivesTheReplacementOfItsFile) {
  const TemporaryFolder folder;
  add_ten().write(folder / "m.kiln");
  const Executable executable = Executable::load(folder / "m.kiln");
  ExecutableBuilder().write(folder / "m.kiln");
  EXPECT_THAT(run_on(executable, {1}), ElementsAre(11));
}

TEST(Load, AContextKeepsTheExecutableAndItsKernelsAlive) {
  auto owner = std::make_shared<int>();
  const std::weak_ptr<int> watcher = owner;
  auto context = std::make_unique<Context>(add_ten().load({.kernel_owner = std::move(owner)}));
  EXPECT_THAT(run_on(*context, {1}), ElementsAre(11));
  EXPECT_FALSE(watcher.expired());
  context.reset();
  EXPECT_TRUE(watcher.expired());
}

TEST(Load, EveryChangedByteIsRefusedOrHarmless) {
  for (const bool compress : {false, true}) {
    ExecutableBuilder builder = add_ten();
    builder.contents.compress = compress;
    std::vector<std::byte> bytes = builder.bytes();
    int refused = 0;
    for (size_t at = 0; at < bytes.size(); ++at) {
      const auto flip = static_cast<std::byte>(1 << at % 8);
      bytes[at] ^= flip;
      try {
        ASSERT_THAT(run_on(Executable::load_memory(bytes), {1}), ElementsAre(11)) << at;
      } catch (const Error& error) {
        ASSERT_EQ(error.status(), KILN_BAD_FILE) << at << ": " << error.what();
        ++refused;
      }
      bytes[at] ^= flip;
    }
    EXPECT_GT(refused, 500);
  }
}

TEST(Load, ThreadsFindDamageAnywhereInLargeWeights) {
  ExecutableBuilder builder = add_ten();
  builder.segment(std::vector<std::byte>(16 << 20));
  std::vector<std::byte> bytes = builder.bytes();
  EXPECT_THAT(run_on(Executable::load_memory(bytes, {.threads = 3}), {1}), ElementsAre(11));
  for (const size_t from_end : {1, 7 << 20, 16 << 20}) {
    bytes[bytes.size() - from_end] ^= std::byte{1};
    EXPECT_THAT(error_of([&] { Executable::load_memory(bytes, {.threads = 3}); }), HasSubstr("damaged"));
    bytes[bytes.size() - from_end] ^= std::byte{1};
  }
}

TEST(Load, AFileForTheJitNeedsItsKernels) {
  ExecutableBuilder builder;
  builder.launch({.kernel = add_first});
  EXPECT_THAT(error_of([&] { load_owned(builder.bytes()); }),
              HasSubstr("expected code for 1 kernels, found 0"));
}

/// "future" needs what no CPU has, "baseline" adds and "lowest" subtracts.
ExecutableBuilder three_images() {
  ExecutableBuilder builder = add_ten();
  builder.native_image("future", {"teleport"});
  builder.native_image("lowest", {}, /*subtracts=*/true);
  std::swap(builder.contents.description.images[0], builder.contents.description.images[1]);
  return builder;
}

TEST(ImageChoice, TakesTheFirstThatCanRun) {
  unsetenv("KILN_TARGET");
  const Executable executable = three_images().load();
  EXPECT_EQ(executable.target(), "baseline");
  EXPECT_THAT(run_on(executable, {1}), ElementsAre(11));
}

TEST(ImageChoice, TheOptionOverridesTheEnvironment) {
  setenv("KILN_TARGET", "lowest", 1);
  EXPECT_THAT(run_on(three_images().load(), {1}), ElementsAre(-9));
  EXPECT_EQ(three_images().load({.target = "baseline"}).target(), "baseline");
  setenv("KILN_TARGET", "z80", 1);
  EXPECT_THAT(error_of([] { three_images().load(); }), HasSubstr("no code for KILN_TARGET=z80"));
  unsetenv("KILN_TARGET");
}

TEST(ImageChoice, SaysWhatTheCpuLacks) {
  EXPECT_THAT(error_of([] { three_images().load({.target = "future"}); }),
              HasSubstr("no code for future that this CPU can run; the file has future (needs teleport), "
                        "baseline, lowest"));
  ExecutableBuilder foreign = add_ten();
  foreign.contents.description.images[0]->architecture = "riscv64";
  EXPECT_THAT(error_of([&] { foreign.load(); }), HasSubstr("baseline (needs riscv64)"));
}

#ifdef __x86_64__
TEST(CpuFeatures, AgreeWithTheCompilersOwnDetection) {
#define EXPECT_AGREES(name) EXPECT_EQ(host_has_feature(name), __builtin_cpu_supports(name) != 0) << (name)
  EXPECT_AGREES("sse4.2");
  EXPECT_AGREES("popcnt");
  EXPECT_AGREES("avx2");
  EXPECT_AGREES("fma");
  EXPECT_AGREES("bmi2");
  EXPECT_AGREES("avx512f");
  EXPECT_AGREES("avx512vl");
  EXPECT_AGREES("avx512vnni");
  EXPECT_AGREES("avx512bf16");
}
#endif

}  // namespace
}  // namespace kiln::runtime
