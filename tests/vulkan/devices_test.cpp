// Which device the loader takes, and what it says when one is missing or fails. A process looks at its
// devices only once, so each test runs in a new one.

#include <cstdlib>

#include "driver.h"
#include "kiln/compiler/verify/cross_check.h"
#include "kiln/fixtures/temporary_folder.h"
#include "kiln/ir/text.h"
#include "kiln/runtime/api/internal.h"
#include "kiln/runtime/failure.h"
#include "on_gpu.h"

namespace kiln {
namespace {

using testing::HasSubstr;

void in_a_new_process(const std::function<void()>& test) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto run = [&] {
    unsetenv("KILN_GPU");
    test();
    const testing::TestResult& result = *testing::UnitTest::GetInstance()->current_test_info()->result();
    for (int i = 0; i < result.total_part_count(); ++i) std::cerr << result.GetTestPartResult(i);
    _exit(result.Failed() ? 1 : 0);
  };
  EXPECT_EXIT(run(), testing::ExitedWithCode(0), "");
}

runtime::Executable load(const std::vector<std::string>& targets, const runtime::LoadOptions& options = {},
                         DType dtype = DType::f32) {
  const Module module = parse_module(
      fmt::format("graph(%x: {0}[n]) {{\n%y = div %x, %x\n%z = sqrt %x\nreturn %y, %z\n}}", dtype));
  return runtime::load_owned(exec_format::write_bytes(compile(clone(module), {.targets = targets})), options);
}

void expect_failure(kiln_status status, const std::string& words, const std::function<void()>& action) {
  try {
    action();
    ADD_FAILURE() << "nothing was thrown";
  } catch (const loader::Failure& failure) {
    EXPECT_THAT(std::pair(failure.status(), std::string(failure.what())),
                testing::Pair(status, HasSubstr(words)));
  } catch (const runtime::Error& error) {
    EXPECT_THAT(std::pair(error.status(), std::string(error.what())),
                testing::Pair(status, HasSubstr(words)));
  }
}

const std::vector<std::string> both{"host", "vulkan"};

TEST(Devices, SoftwareIsTakenOnlyOnRequestOrAsTheLastResort) {
  in_a_new_process([] {
    driver.device_type = VK_PHYSICAL_DEVICE_TYPE_CPU;
    EXPECT_EQ(load(both).gpu(), "");
    const std::string name = load({"vulkan"}).gpu();
    EXPECT_NE(name, "");
    EXPECT_EQ(load(both, {.target = "vulkan"}).gpu(), name);
    EXPECT_EQ(load(both, {.gpu = "0"}).gpu(), name);
    EXPECT_EQ(load(both, {.gpu = name.substr(1, 5)}).gpu(), name);
    expect_failure(KILN_NO_GPU, "device 0, " + name + ", has neither the number nor the name 'abacus'",
                   [] { load(both, {.gpu = "abacus"}); });
    expect_failure(KILN_UNSUPPORTED_CPU, "no code for vulkan", [] { load({"host"}, {.target = "vulkan"}); });
    expect_failure(KILN_INVALID_ARGUMENT, "no code for vulkan", [] { load({"host"}, {.gpu = "0"}); });
    setenv("KILN_TARGET", "vulkan", /*replace=*/1);
    EXPECT_EQ(load(both).gpu(), name);
  });
}

TEST(Devices, ARealGpuIsTakenIfItHasTheFeatures) {
  in_a_new_process([] {
    driver.device_type = VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU;
    driver.lacks_f64 = true;
    EXPECT_EQ(load(both).target(), "vulkan-1.3");
    EXPECT_EQ(load(both, {.target = "host"}).gpu(), "");
    EXPECT_EQ(load(both, {}, DType::f64).gpu(), "");
    expect_failure(KILN_NO_GPU, "lacks shaderFloat64", [] { load({"vulkan"}, {}, DType::f64); });

    // Such a device gets the steps that correct a quotient and a root.
    runtime::Context context(load(both));
    const std::vector<Array> results =
        run_once(context, {Array::of<double>(DType::f32, {5}, {9, 1681, 0, HUGE_VAL, -4})});
    EXPECT_THAT(results[0].values<double>(),
                testing::ElementsAre(1, 1, testing::IsNan(), testing::IsNan(), 1));
    EXPECT_THAT(results[1].values<double>(), testing::ElementsAre(3, 41, 0, HUGE_VAL, testing::IsNan()));
  });
}

TEST(Devices, OneThatCanKeepSubnormalsIsAskedTo) {
  in_a_new_process([] {
    // The layers know what the device really has.
    unsetenv("KILN_VULKAN_VALIDATION");
    driver.keeps_subnormals = true;
    load({"vulkan"});
    const fixtures::TemporaryFolder folder;
    const std::string path = folder.write(
        "shader.spv",
        {reinterpret_cast<const char*>(driver.latest_shader.data()), 4 * driver.latest_shader.size()});
    const std::string check = fmt::format(
        "spirv-val --target-env vulkan1.3 '{0}' && spirv-dis '{0}' | grep -q 'DenormPreserve 32'", path);
    // NOLINTNEXTLINE(bugprone-command-processor): the path is the test's own
    EXPECT_EQ(std::system(check.c_str()), 0);
  });
}

TEST(Devices, WithoutADriverOnlyTheCpuRuns) {
  in_a_new_process([] {
    setenv("VK_DRIVER_FILES", "/dev/null", /*replace=*/1);
    EXPECT_EQ(load(both).gpu(), "");
    expect_failure(KILN_NO_GPU, "no Vulkan driver", [] { load({"vulkan"}); });
  });
}

TEST(Devices, TooLittleMemoryFailsOnlyThatRun) {
  in_a_new_process([] {
    driver.heap_bytes = 8 << 20;
    runtime::Context context(load({"vulkan"}));
    expect_failure(KILN_OUT_OF_MEMORY, "at most 8388608 at once",
                   [&] { run_once(context, {noise(DType::f32, {3 << 20})}); });
    driver.free_bytes = 1 << 20;
    expect_failure(KILN_OUT_OF_MEMORY, "the GPU is out of memory",
                   [&] { run_once(context, {noise(DType::f32, {100000})}); });
    EXPECT_EQ(run_once(context, {noise(DType::f32, {10})})[0].values<double>()[9], 1);
  });
}

TEST(Devices, ALostDeviceIsOpenedAgainByTheNextLoad) {
  in_a_new_process([] {
    const std::vector<Array> inputs{noise(DType::f32, {10})};
    runtime::Context context(load({"vulkan"}));
    driver.loses_device = true;
    expect_failure(KILN_SYSTEM_ERROR, "the GPU has been lost", [&] { run_once(context, inputs); });
    driver.loses_device = false;
    expect_failure(KILN_SYSTEM_ERROR, "the GPU has been lost", [&] { run_once(context, inputs); });
    runtime::Context again(load({"vulkan"}));
    EXPECT_EQ(run_once(again, inputs)[0].values<double>()[9], 1);
  });
}

}  // namespace
}  // namespace kiln
