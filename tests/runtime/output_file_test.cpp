#include "kiln/os/output_file.h"

#include <gmock/gmock.h>
#include <sys/stat.h>
#include <unistd.h>

#include <filesystem>

#include "kiln/fixtures/error_of.h"
#include "kiln/fixtures/temporary_folder.h"

namespace kiln {
namespace {

namespace fs = std::filesystem;
using fixtures::error_of;
using testing::ElementsAre;
using testing::HasSubstr;

struct stat status_of(const std::string& path) {
  struct stat status{};
  EXPECT_EQ(stat(path.c_str(), &status), 0) << path;
  return status;
}

mode_t mode_of(const std::string& path) { return status_of(path).st_mode & ALLPERMS; }

class Saving : public testing::Test {
 protected:
  ~Saving() override { umask(earlier_umask_); }

  const fixtures::TemporaryFolder folder;

 private:
  const mode_t earlier_umask_ = umask(022);
};

TEST_F(Saving, ANewFileFollowsTheUmask) {
  write_text(folder / "file", "new");
  EXPECT_EQ(mode_of(folder / "file"), 0644);
}

TEST_F(Saving, TheModeHoldsBeforeAnythingIsWritten) {
  const std::string path = folder.write("file", "old");
  for (const mode_t mode : {0600, 0640, 0666, 0755, 0400}) {
    ASSERT_EQ(chmod(path.c_str(), mode), 0);
    OutputFile file(path);
    EXPECT_EQ(mode_of(folder / folder.list().front()), mode);
    file.commit();
    EXPECT_EQ(mode_of(path), mode);
  }
}

TEST_F(Saving, AChainOfLinksLeadsToTheFileThatIsReplaced) {
  folder.write("store/file", "old");
  fs::create_symlink("file", folder / "store/latest");
  fs::create_symlink(folder / "store/latest", folder / "absolute");
  fs::create_symlink("store/../absolute", folder / "relative");
  OutputFile file(folder / "relative");
  file.write_at(0, std::as_bytes(std::span(std::string_view("new"))));
  EXPECT_EQ(folder.read("store/file"), "old");
  EXPECT_THAT(folder.list(), ElementsAre("absolute", "relative", "store"));
  file.commit();
  EXPECT_EQ(folder.read("store/file"), "new");
  for (const char* link : {"relative", "absolute", "store/latest"})
    EXPECT_TRUE(fs::is_symlink(folder / link));
}

TEST_F(Saving, ADanglingLinkGetsItsFile) {
  fs::create_symlink("file", folder / "link");
  write_text(folder / "link", "new");
  EXPECT_EQ(folder.read("file"), "new");
  EXPECT_TRUE(fs::is_symlink(folder / "link"));
}

TEST_F(Saving, ALinkThatLeadsNowhereIsRefusedAndStays) {
  fs::create_symlink("loop", folder / "loop");
  fs::create_symlink("missing/file", folder / "lost");
  EXPECT_THAT(error_of([&] { write_text(folder / "loop", "new"); }), HasSubstr("loop: Too many levels"));
  EXPECT_THAT(error_of([&] { write_text(folder / "lost", "new"); }), HasSubstr("lost: No such file"));
  EXPECT_TRUE(fs::is_symlink(folder / "loop") && fs::is_symlink(folder / "lost"));
}

}  // namespace
}  // namespace kiln
