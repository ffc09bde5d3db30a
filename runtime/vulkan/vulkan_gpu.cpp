// The entry to libkiln_vulkan.so.

#include "kiln/runtime/vulkan/device_choice.h"
#include "kiln/runtime/vulkan/queue.h"

namespace kiln::vulkan {
namespace {

class VulkanGpu final : public loader::Gpu {
 public:
  VulkanGpu(const fb::Executable& program, const DeviceChoice& choice)
      : program_(program), device_(Device::open(choice.device)) {
    device_name = choice.device.name();
    image_index = choice.image;
  }

  void load(std::span<const std::span<const std::byte>> segments) override {
    const fb::Image& image = *program_.images()->Get(image_index);
    pipelines_.emplace(*device_, image, segments[image.segment()]);
    weights_.resize(segments.size());
    const std::unique_ptr<loader::GpuQueue> queue = make_queue(nullptr);
    for (uint32_t i = 0; i < segments.size(); ++i) {
      if (!holds_resident_weights(program_, i)) continue;
      weights_[i] = allocate(segments[i].size());
      queue->upload(segments[i], {weights_[i].get(), 0, segments[i].size()});
    }
    queue->wait();
  }

  const loader::GpuMemory& segment(size_t index) const override {
    if (!weights_[index]) throw Failure(KILN_BAD_FILE, {"invalid executable: a step takes code for weights"});
    return *weights_[index];
  }

  std::unique_ptr<loader::GpuMemory> allocate(uint64_t bytes) const override {
    return std::make_unique<Buffer>(*device_, bytes, Placement::device);
  }

  std::unique_ptr<loader::GpuQueue> make_queue(void (*while_waiting)()) const override {
    return std::make_unique<Queue>(*device_, program_, image_index, *pipelines_, while_waiting);
  }

 private:
  const fb::Executable& program_;
  const std::shared_ptr<Device> device_;
  std::optional<Pipelines> pipelines_;
  std::vector<std::unique_ptr<loader::GpuMemory>> weights_;  // for each segment
};

}  // namespace
}  // namespace kiln::vulkan

extern "C" [[gnu::visibility("default")]] kiln::loader::Gpu* kiln_open_vulkan(
    const kiln::loader::GpuRequest& request) {
  using namespace kiln::vulkan;
  if (std::string_view(request.loader_version) != KILN_VERSION)
    throw Failure(KILN_NO_GPU, {"libkiln_vulkan.so is of Kiln " KILN_VERSION ", and the loader of ",
                                request.loader_version});
  return new VulkanGpu(request.program, choose_device(request));
}
