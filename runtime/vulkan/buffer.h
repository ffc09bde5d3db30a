#pragma once

#include "kiln/runtime/gpu/gpu.h"
#include "kiln/runtime/vulkan/device.h"

namespace kiln::vulkan {

enum class Placement : uint8_t { device, for_uploads, for_downloads };

/// A buffer with an allocation of its own.
class Buffer final : public loader::GpuMemory {
 public:
  Buffer(const Device& device, uint64_t size, Placement placement);

  VkBuffer handle() const { return buffer_; }
  VkDeviceAddress address() const { return address_; }
  /// Null in device memory.
  std::byte* mapped() const { return mapped_; }
  /// Unlike a handle or an address, no later buffer has the same.
  uint64_t serial() const { return serial_; }

 private:
  uint64_t serial_;
  Owned<VkDeviceMemory, vkFreeMemory> memory_;
  Owned<VkBuffer, vkDestroyBuffer> buffer_;
  VkDeviceAddress address_ = 0;
  std::byte* mapped_ = nullptr;
};

inline const Buffer& buffer_of(const loader::GpuSpan& span) {
  return static_cast<const Buffer&>(*span.memory);
}

/// Host memory that the device can copy to or from. It is handed out in pieces, and taken back all at once.
class StagingArea {
 public:
  StagingArea(const Device& device, Placement placement) : device_(device), placement_(placement) {}

  loader::GpuSpan take(uint64_t bytes);
  /// The same requests will then get the same pieces, which lets their commands be replayed.
  void take_back() { current_ = used_ = 0; }

 private:
  const Device& device_;
  Placement placement_;
  std::vector<std::unique_ptr<Buffer>> buffers_;
  size_t current_ = 0;
  uint64_t used_ = 0;  // of that one
};

}  // namespace kiln::vulkan
