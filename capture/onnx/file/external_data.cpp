#include "kiln/capture/onnx/file/external_data.h"

#include <algorithm>

#include "kiln/support/fail.h"

namespace kiln::onnx {
namespace {

namespace fs = std::filesystem;

bool lies_within(const fs::path& path, const fs::path& folder) {
  return std::ranges::mismatch(folder, path).in1 == folder.end();
}

/// Where a link points, with the links among the folders resolved, but no further link at the end.
fs::path first_hop(const fs::path& link) {
  const fs::path target = link.parent_path() / fs::read_symlink(link);
  return fs::canonical(target.parent_path()) / target.filename();
}

/// In Hugging Face's cache, each file of a snapshot links into CACHE/REPOSITORY/blobs. A blob is the file
/// itself, or links on to CACHE/blobs/XX/HASH, which all repositories share.
bool is_blob_of_same_repository(const fs::path& model, const fs::path& data) {
  if (!fs::is_symlink(model) || !fs::is_symlink(data)) return false;
  const fs::path blobs = first_hop(model).parent_path(), target = fs::canonical(data);
  if (blobs.filename() != "blobs" || first_hop(data).parent_path() != blobs) return false;
  const fs::path store = blobs.parent_path().parent_path() / "blobs";
  return target.parent_path() == blobs ||
         (target.parent_path().parent_path() == store && fs::exists(store / ".huggingface-shared-blobs"));
}

}  // namespace

fs::path find_external_data(const fs::path& model, std::string_view location) {
  if (model.empty())
    fail("its external data '{}' cannot be found for a model that is given as bytes; give its path",
         location);
  const fs::path relative = fs::path(location).lexically_normal();
  try {
    const fs::path own = fs::absolute(model), data = own.parent_path() / relative;
    // The model itself may be a link to where it and its data really are.
    if (!relative.is_absolute() && !lies_within(relative, "..") &&
        (lies_within(fs::canonical(data), fs::canonical(own.parent_path())) ||
         lies_within(fs::canonical(data), fs::canonical(own).parent_path()) ||
         is_blob_of_same_repository(own, data)))
      return fs::canonical(data);
  } catch (const fs::filesystem_error& error) {
    fail("cannot read its external data {}: {}", (model.parent_path() / relative).string(),
         error.code().message());
  }
  fail("its external data '{}' lies outside the model's folder", location);
}

}  // namespace kiln::onnx
