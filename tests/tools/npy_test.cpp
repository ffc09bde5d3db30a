#include "kiln/tools/npy/npy.h"

#include <gmock/gmock.h>

#include <cmath>

#include "kiln/fixtures/error_of.h"
#include "kiln/fixtures/temporary_folder.h"

namespace kiln::tools {
namespace {

using namespace std::string_literals;
using testing::ElementsAre;
using testing::ElementsAreArray;
using testing::HasSubstr;

class Npy : public testing::Test {
 protected:
  Array read(const std::string& contents) { return read_npy(folder.write("x.npy", contents)); }
  std::string error_reading(const std::string& contents) {
    return fixtures::error_of([&] { read(contents); });
  }

  static std::string npy(const std::string& header, const std::string& data, char version = 1) {
    std::string length(version == 1 ? 2 : 4, '\0');
    length[0] = static_cast<char>(header.size());
    return "\x93NUMPY"s + version + '\0' + length + header + data;
  }

  static std::string header(const std::string& type, const std::string& shape,
                            const std::string& fortran = "False") {
    return "{'descr': " + type + ", 'fortran_order': " + fortran + ", 'shape': " + shape + ", }\n";
  }

  fixtures::TemporaryFolder folder;
};

TEST_F(Npy, WritesWhatNumPyWrites) {
  const std::vector<int16_t> values{1, 258};
  write_npy(folder / "x.npy", runtime::TensorView::of(values.data(), std::array<int64_t, 1>{2}));
  std::string text = "{'descr': '<i2', 'fortran_order': False, 'shape': (2,), }";
  text.resize(117, ' ');
  EXPECT_EQ(folder.read("x.npy"), npy(text + "\n", "\1\0\2\1"s));
}

TEST_F(Npy, EveryTypeAndRankComesBack) {
  for (int type = 0; type < arithmetic_dtype_count; ++type) {
    if (static_cast<DType>(type) == DType::bf16) continue;
    for (const std::vector<int64_t>& shape : {std::vector<int64_t>{}, {0}, {3}, {2, 0, 4}, {2, 3, 1}}) {
      const Array array(static_cast<DType>(type), shape);
      for (size_t i = 0; i < array.bytes().size(); i += 3) array.bytes()[i] = std::byte{1};
      write_npy(folder / "x.npy", array.view());
      const Array copy = read_npy(folder / "x.npy");
      EXPECT_EQ(copy.dtype(), array.dtype());
      EXPECT_EQ(copy.shape(), shape);
      EXPECT_TRUE(std::ranges::equal(copy.bytes(), array.bytes()));
    }
  }
}

TEST_F(Npy, Bf16TravelsAsF32) {
  const std::vector<float> values{1 + 0x1p-8F, 1 + 0x3p-8F, -2, NAN};
  write_npy(folder / "x.npy",
            f32_to_bf16(runtime::TensorView::of(values.data(), std::array<int64_t, 1>{4})).view());
  EXPECT_THAT(read_npy(folder / "x.npy").view().as<float>(),
              ElementsAre(1, 1 + 0x1p-6F, -2, testing::IsNan()));
}

TEST_F(Npy, ReadsFortranOrder) {
  const Array array = read(npy(header("'|u1'", "(2, 3, 2)", "True"), "\0\1\2\3\4\5\6\7\10\11\12\13"s));
  EXPECT_THAT(array.view().as<uint8_t>(), ElementsAreArray({0, 6, 2, 8, 4, 10, 1, 7, 3, 9, 5, 11}));
}

TEST_F(Npy, ReadsBigEndianInEachVersion) {
  for (const char version : {1, 2, 3})
    EXPECT_THAT(read(npy(header("'>i4'", "(2,)"), "\0\0\1\2\xff\xff\xff\xfe"s, version)).view().as<int32_t>(),
                ElementsAre(258, -2));
}

TEST_F(Npy, ReadsOtherWritersSpellings) {
  const Array array = read(npy(R"({"shape":(2L,),"fortran_order":False,"descr":"b1"})", "\0\7"s));
  EXPECT_THAT(array.elements<uint8_t>(), ElementsAre(0, 1));
}

TEST_F(Npy, RefusesEveryTruncation) {
  const std::string whole = npy(header("'<f4'", "(2,)"), "12345678");
  for (size_t size = 0; size < whole.size(); ++size)
    EXPECT_THAT(error_reading(whole.substr(0, size)),
                HasSubstr(size < 6 ? "x.npy: not a .npy file" : "x.npy: truncated"));
}

TEST_F(Npy, NamesWhatItCannotRead) {
  EXPECT_THAT(error_reading("PK\3\4"), HasSubstr(".npz"));
  EXPECT_THAT(error_reading(npy("", "", 4)), HasSubstr("version 1 to 3, found 4"));
  EXPECT_THAT(error_reading(npy(header("'<c8'", "()"), "")), HasSubstr("the NumPy type '<c8'"));
  EXPECT_THAT(error_reading(npy(header("''", "()"), "")), HasSubstr("the NumPy type ''"));
  EXPECT_THAT(error_reading(npy(header("[('a', '<f4')]", "()"), "")), HasSubstr("structured array"));
  EXPECT_THAT(error_reading(npy(header("'<f4'", "(-1,)"), "")), HasSubstr("no array has the shape (-1)"));
  EXPECT_THAT(error_reading(npy(header("'<f4'", "(4294967296, 4294967296)"), "")), HasSubstr("no array has"));
  EXPECT_THAT(error_reading(npy(header("'<f4'", "(0, 4294967296, 4294967296)"), "")),
              HasSubstr("no array has"));
  EXPECT_THAT(error_reading(npy(header("'<f4'", "(x,)"), "")), HasSubstr("expected a dimension"));
  EXPECT_THAT(error_reading(npy("{'descr': '<f4'}", "")), HasSubstr("expected the keys"));
}

}  // namespace
}  // namespace kiln::tools
