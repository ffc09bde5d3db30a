#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <utility>

#include "kiln/runtime/vulkan/instance.h"

namespace kiln::vulkan {

/// An opened device, with its one queue. All of a process's executables share it until it is lost.
class Device {
 public:
  static std::shared_ptr<Device> open(const PhysicalDevice& physical);
  Device(const Device&) = delete;
  Device& operator=(const Device&) = delete;
  ~Device();

  VkDevice handle() const { return handle_; }
  const PhysicalDevice& physical() const { return physical_; }
  /// Every shader has the same: push constants, and no descriptors.
  VkPipelineLayout layout() const { return layout_; }

  /// A forked child must leave the driver alone, even to clean up.
  bool is_of_this_process() const { return instance_.is_of_this_process(); }
  /// Throws in a forked child, and once the device has been lost.
  void expect_usable() const;
  /// From now on it counts as lost.
  void give_up() const { is_lost_ = true; }
  /// As the function of this name, and remembers a loss.
  void check(VkResult result, const char* action) const;

  /// Any thread may call this.
  void submit(VkCommandBuffer commands, VkFence done) const;

 private:
  explicit Device(const PhysicalDevice& physical);

  const Instance& instance_ = Instance::get();
  const PhysicalDevice& physical_;
  VkDevice handle_ = VK_NULL_HANDLE;
  VkQueue queue_ = VK_NULL_HANDLE;
  VkPipelineLayout layout_ = VK_NULL_HANDLE;
  mutable std::mutex queue_mutex_;
  mutable std::atomic<bool> is_lost_ = false;
};

/// One of a device's objects, which must not outlive it.
template <class Handle, auto destroy>
class Owned {
 public:
  Owned() = default;
  /// `create` is the vkCreate or vkAllocate function that takes `info`.
  template <class Create, class Info>
  Owned(const Device& device, Create create, const Info& info, const char* action) : device_(&device) {
    device.check(create(device.handle(), &info, nullptr, &handle_), action);
  }
  Owned(Owned&& other) noexcept { *this = std::move(other); }
  Owned& operator=(Owned&& other) noexcept {
    std::swap(device_, other.device_);
    std::swap(handle_, other.handle_);
    return *this;
  }
  ~Owned() {
    if (handle_ && device_->is_of_this_process()) destroy(device_->handle(), handle_, nullptr);
  }

  operator Handle() const { return handle_; }

 private:
  const Device* device_ = nullptr;
  Handle handle_ = VK_NULL_HANDLE;
};

}  // namespace kiln::vulkan
