#include "kiln/runtime/vulkan/device_choice.h"

#include <algorithm>
#include <cctype>
#include <optional>

#include "kiln/exec_format/fields.h"

namespace kiln::vulkan {
namespace {

using exec_format::text_of;

int rank_of(const PhysicalDevice& device) {
  return device.properties.deviceType == VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU ? 0
         : device.is_software()                                               ? 2
                                                                              : 1;
}

bool is_named(const PhysicalDevice& device, size_t number, std::string_view wanted) {
  if (wanted.empty()) return true;
  if (wanted.size() <= 2 && wanted.find_first_not_of("0123456789") == std::string_view::npos)
    return wanted == std::to_string(number);
  const auto lower = [](unsigned char letter) { return std::tolower(letter); };
  const std::string name = device.name();
  return !std::ranges::search(name, wanted, {}, lower, lower).empty();
}

std::vector<std::string> missing_features(const PhysicalDevice& device, const fb::Image& image) {
  std::vector<std::string> missing = device.shortcomings;
  for (const flatbuffers::String* feature : *image.features())
    if (device.shortcomings.empty() && !device.features.contains(feature->str()))
      missing.push_back(feature->str());
  return missing;
}

uint64_t weight_bytes(const fb::Executable& program) {
  uint64_t bytes = 0;
  for (uint32_t i = 0; i < program.segments()->size(); ++i)
    if (holds_resident_weights(program, i)) bytes += program.segments()->Get(i)->bytes();
  return bytes;
}

std::vector<uint32_t> wanted_images(const loader::GpuRequest& request) {
  const auto& images = *request.program.images();
  std::vector<uint32_t> wanted;
  for (uint32_t i = 0; i < images.size(); ++i)
    if (request.image == exec_format::gpu_target || request.image == text_of(images[i]->target()))
      wanted.push_back(i);
  if (wanted.empty())
    throw Failure(KILN_NO_GPU,
                  {"the file has no code for ", request.image, ", only for ",
                   comma_separated(images, [](const fb::Image* image) { return image->target()->str(); })});
  return wanted;
}

}  // namespace

bool holds_resident_weights(const fb::Executable& program, uint32_t segment) {
  const auto is_its_code = [&](const fb::Image* image) { return std::cmp_equal(image->segment(), segment); };
  return !program.segments()->Get(segment)->is_remote() &&
         std::none_of(program.images()->begin(), program.images()->end(), is_its_code);
}

DeviceChoice choose_device(const loader::GpuRequest& request) {
  const std::vector<uint32_t> images = wanted_images(request);
  const std::vector<PhysicalDevice>& devices = Instance::get().devices();
  if (devices.empty()) throw Failure(KILN_NO_GPU, {"no Vulkan driver has found a device"});
  std::optional<DeviceChoice> best;
  std::string reasons;
  kiln_status status = KILN_NO_GPU;
  for (size_t number = 0; number < devices.size(); ++number) {
    const PhysicalDevice& device = devices[number];
    const auto pass_over = [&](Pieces why) {
      reasons +=
          concat({reasons.empty() ? "" : "; ", "device ", number, ", ", device.name(), ", ", concat(why)});
    };
    const auto lacks = [&](uint32_t image) {
      return missing_features(device, *request.program.images()->Get(image));
    };
    const auto image = std::ranges::find_if(images, [&](uint32_t each) { return lacks(each).empty(); });
    if (!is_named(device, number, request.device)) {
      pass_over({"has neither the number nor the name '", request.device, "'"});
    } else if (device.is_software() && !request.takes_software) {
      pass_over({"is software"});
    } else if (image == images.end()) {
      pass_over({"lacks ", comma_separated(lacks(images.back()))});
    } else if (weight_bytes(request.program) > device.memory_bytes()) {
      status = KILN_OUT_OF_MEMORY;
      pass_over({"has ", device.memory_bytes(), " bytes of memory for ", weight_bytes(request.program),
                 " of weights, which --memory-budget would stream"});
    } else if (!best || rank_of(device) < rank_of(best->device)) {
      best.emplace(DeviceChoice{device, *image});
    }
  }
  if (!best) throw Failure(status, {reasons});
  return *best;
}

}  // namespace kiln::vulkan
