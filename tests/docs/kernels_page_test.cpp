// The manual has a row for each kernel family, and the true figures of each block format.
#include <gmock/gmock.h>

#include "kiln/os/mapped_file.h"
#include "kiln/support/block_formats.h"
#include "kiln/target/gpu_schedule.h"
#include "kiln/target/schedule.h"

namespace kiln {
namespace {

using testing::HasSubstr;

std::string page(const std::string& name = "kernels") {
  const MappedFile file(KILN_DOCS "/" + name + ".md");
  return {reinterpret_cast<const char*>(file.bytes().data()), file.bytes().size()};
}

template <class... Families>
std::vector<std::string_view> names_of(const std::variant<Families...>& /*family*/) {
  return {Families::name...};
}

TEST(KernelsPage, HasEveryFamily) {
  for (const std::string_view name : names_of(KernelSchedule::Family()))
    EXPECT_THAT(page(), HasSubstr(fmt::format("\n| {} | ", name)));
  for (const std::string_view name : names_of(ShaderSchedule::Family()))
    EXPECT_THAT(page("gpu-kernels"), HasSubstr(fmt::format("\n| {} | ", name)));
}

TEST(KernelsPage, HasEveryBlockFormat) {
  for (int dtype = scalar_dtype_count; dtype < dtype_count; ++dtype) {
    const BlockFormat& format = block_format(static_cast<DType>(dtype));
    EXPECT_THAT(page(),
                HasSubstr(fmt::format("| `{}` | {} | {} | {} | {} | {} | {} |", format.name, format.numbers,
                                      format.bytes, 8.0 * format.bytes / format.numbers, format.group,
                                      format.m ? "yes" : "no",
                                      format.ggml_type < 0 ? "none" : std::to_string(format.ggml_type))));
  }
}

}  // namespace
}  // namespace kiln
