#include <gmock/gmock.h>

#include <thread>

#include "kiln/fixtures/executable_builder.h"
#include "kiln/fixtures/temporary_folder.h"
#include "kiln/runtime.h"

namespace {

using kiln::fixtures::TemporaryFolder;
using testing::HasSubstr;

TEST(CApi, LoadsAndRunsWithNoOptions) {
  const TemporaryFolder folder;
  kiln::fixtures::add_ten().write(folder / "m.kiln");
  kiln_executable* executable = nullptr;
  kiln_context* context = nullptr;
  ASSERT_EQ(kiln_executable_load((folder / "m.kiln").c_str(), nullptr, &executable), KILN_OK);
  ASSERT_EQ(kiln_context_create(executable, nullptr, &context), KILN_OK);
  EXPECT_EQ(kiln_executable_entry_count(executable), 1);
  EXPECT_EQ(kiln_executable_entry(executable, 1), nullptr);
  kiln_executable_destroy(executable);

  const float x = 1;
  const int64_t size = 1;
  kiln_tensor tensor{KILN_F64, 1, &size, &x};
  EXPECT_EQ(kiln_context_set_named_input(context, "x", &tensor), KILN_INVALID_ARGUMENT);
  tensor.dtype = KILN_F32;
  ASSERT_EQ(kiln_context_set_named_input(context, "x", &tensor), KILN_OK);
  ASSERT_EQ(kiln_context_run(context), KILN_OK);
  ASSERT_EQ(kiln_context_get_output(context, 0, &tensor), KILN_OK);
  EXPECT_EQ(*static_cast<const float*>(tensor.data), 11);
  kiln_context_destroy(context);
}

TEST(CApi, GivesMetadataByKey) {
  using namespace std::string_literals;
  const TemporaryFolder folder;
  auto builder = kiln::fixtures::add_ten();
  auto& item =
      *builder.contents.description.metadata.emplace_back(std::make_unique<kiln::fb::MetadataItemT>());
  item.key = "labels";
  item.value = "a\0b"s;
  builder.write(folder / "m.kiln");
  kiln_executable* executable = nullptr;
  ASSERT_EQ(kiln_executable_load((folder / "m.kiln").c_str(), nullptr, &executable), KILN_OK);
  EXPECT_EQ(kiln_executable_metadata_count(executable), 1);
  EXPECT_STREQ(kiln_executable_metadata_key(executable, 0), "labels");
  EXPECT_EQ(kiln_executable_metadata_key(executable, 1), nullptr);
  size_t size = 0;
  const char* value = kiln_executable_metadata(executable, "labels", &size);
  EXPECT_EQ(std::string(value, size), "a\0b"s);
  EXPECT_EQ(kiln_executable_metadata(executable, "label", nullptr), nullptr);
  kiln_executable_destroy(executable);
}

TEST(CApi, EachThreadHasItsOwnLastError) {
  const TemporaryFolder folder;
  kiln_executable* executable = nullptr;
  EXPECT_EQ(kiln_executable_load((folder / "missing.kiln").c_str(), nullptr, &executable), KILN_BAD_FILE);
  std::jthread([] {
    EXPECT_EQ(kiln_context_run(nullptr), KILN_INVALID_ARGUMENT);
    EXPECT_STREQ(kiln_last_error(), "a required argument is NULL");
  }).join();
  EXPECT_THAT(kiln_last_error(), HasSubstr("missing.kiln: No such file or directory"));
}

TEST(CApi, RefusesAnImpossibleThreadCount) {
  kiln_options* options = nullptr;
  ASSERT_EQ(kiln_options_create(&options), KILN_OK);
  EXPECT_EQ(kiln_options_set_threads(options, -1), KILN_INVALID_ARGUMENT);
  EXPECT_STREQ(kiln_last_error(), "expected 0 to 1024 threads, got -1");
  kiln_options_destroy(options);
}

TEST(CApi, NumbersElementTypesAsFilesDo) {
  EXPECT_STREQ(kiln_dtype_name(KILN_BOOL), "bool");
  EXPECT_STREQ(kiln_dtype_name(KILN_U8), "u8");
  EXPECT_STREQ(kiln_dtype_name(KILN_BF16), "bf16");
  EXPECT_EQ(kiln_dtype_size(KILN_F64), 8);
  EXPECT_EQ(static_cast<int>(kiln::fb::ElementType::F64), KILN_F64);
}

}  // namespace
