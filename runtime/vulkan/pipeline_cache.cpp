#include "kiln/runtime/vulkan/pipeline_cache.h"

#include <algorithm>
#include <cstring>
#include <filesystem>

#include "kiln/exec_format/container.h"
#include "kiln/os/cache_folder.h"
#include "kiln/os/output_file.h"

namespace kiln::vulkan {
namespace {

namespace fs = std::filesystem;
using exec_format::checksum;

constexpr std::string_view extension = ".kiln-pipelines";
constexpr size_t most_files = 256;

std::string path_for(const PhysicalDevice& device, std::span<const std::byte> image) {
  const std::string folder = cache_folder("pipelines");
  if (folder.empty() || !prepare_private_folder(folder)) return {};
  const uint64_t driver =
      checksum(std::as_bytes(std::span(device.properties.pipelineCacheUUID))) ^ device.properties.deviceID;
  return concat({folder, "/", std::to_string(driver), "-", std::to_string(checksum(image)), extension});
}

/// The file starts with a checksum, since drivers trust what they are given. Empty if it is missing or
/// damaged.
std::vector<std::byte> read_intact(const std::string& path) try {
  const OpenFile file = OpenFile::for_reading(path);
  uint64_t expected = 0;
  if (!is_users_alone(file) || file.size() < sizeof expected) return {};
  std::vector<std::byte> data(file.size() - sizeof expected);
  file.read_at(0, std::as_writable_bytes(std::span(&expected, 1)));
  file.read_at(sizeof expected, data);
  std::error_code ignored;
  fs::last_write_time(path, fs::file_time_type::clock::now(), ignored);
  return checksum(data) == expected ? data : std::vector<std::byte>();
} catch (const Error&) {
  return {};
}

void remove_the_oldest(const fs::path& folder) {
  std::error_code gone;  // Other processes remove them too.
  std::vector<std::pair<fs::file_time_type, fs::path>> files;
  for (const fs::directory_entry& file : fs::directory_iterator(folder, gone))
    if (file.path().extension() == extension) files.emplace_back(file.last_write_time(gone), file);
  std::ranges::sort(files, std::greater());
  for (size_t i = most_files; i < files.size(); ++i) fs::remove(files[i].second, gone);
}

}  // namespace

PipelineCache::PipelineCache(const Device& device, std::span<const std::byte> image)
    : device_(device), path_(path_for(device.physical(), image)) {
  const std::vector<std::byte> data = read_intact(path_);
  saved_bytes_ = data.size();
  const VkPipelineCacheCreateInfo info{.sType = VK_STRUCTURE_TYPE_PIPELINE_CACHE_CREATE_INFO,
                                       .initialDataSize = data.size(),
                                       .pInitialData = data.data()};
  cache_ = {device, vkCreatePipelineCache, info, "make a pipeline cache"};
}

void PipelineCache::save() const try {
  size_t bytes = 0;
  if (path_.empty() || vkGetPipelineCacheData(device_.handle(), cache_, &bytes, nullptr) != VK_SUCCESS ||
      bytes <= saved_bytes_)
    return;
  std::vector<std::byte> data(bytes);
  if (vkGetPipelineCacheData(device_.handle(), cache_, &bytes, data.data()) != VK_SUCCESS) return;
  data.resize(bytes);
  const uint64_t sum = checksum(data);
  OutputFile file(path_);
  file.write_at(0, std::as_bytes(std::span(&sum, 1)));
  file.write_at(sizeof sum, data);
  file.commit();
  std::error_code gone;
  fs::permissions(path_, fs::perms::owner_read | fs::perms::owner_write, gone);
  remove_the_oldest(fs::path(path_).parent_path());
} catch (const Error&) {  // NOLINT(bugprone-empty-catch): the next process compiles again
}

}  // namespace kiln::vulkan
