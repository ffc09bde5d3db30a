#include "kiln/tools/npy/file_names.h"

#include <gtest/gtest.h>

namespace kiln::tools {
namespace {

TEST(FileNames, OrdinaryNamesStayAsTheyAre) {
  EXPECT_EQ(npy_file_name("input_ids"), "input_ids.npy");
  EXPECT_EQ(npy_file_name("past.0.key:0 größe"), "past.0.key:0 größe.npy");
}

TEST(FileNames, NeverLeaveTheFolderOrCollide) {
  EXPECT_EQ(npy_file_name("a/b:0"), "a%2Fb:0.npy");
  EXPECT_EQ(npy_file_name("a%2Fb:0"), "a%252Fb:0.npy");
  EXPECT_EQ(npy_file_name("../x"), "%2E.%2Fx.npy");
  EXPECT_EQ(npy_file_name("a\n"), "a%0A.npy");
}

TEST(FileNames, LongNamesFitAndStayDistinct) {
  const std::string stem(300, 'x');
  EXPECT_EQ(npy_file_name(stem + "a").size(), 255);
  EXPECT_NE(npy_file_name(stem + "a"), npy_file_name(stem + "b"));
}

}  // namespace
}  // namespace kiln::tools
