// How the loader sees a GPU. libkiln_vulkan.so implements it, and its functions throw a Failure.
#pragma once

#include <memory>
#include <span>
#include <string>

#include "kiln/exec_format/reader.h"
#include "kiln/runtime/execute/step_time.h"

namespace kiln::loader {

/// A block of device memory. No command that uses it may be unfinished when it is destroyed.
class GpuMemory {
 public:
  virtual ~GpuMemory() = default;
  uint64_t bytes = 0;
};

struct GpuSpan {
  const GpuMemory* memory = nullptr;
  uint64_t offset = 0, bytes = 0;
};

struct GpuLaunch {
  const fb::Launch& step;
  /// The step's buffers, of which it writes only the last, and then the scratch.
  std::span<const GpuSpan> buffers;
  /// Of each of the entry point's expressions.
  std::span<const int64_t> values;
};

/// Commands take effect as if in order, at some time before the next `wait` returns. One thread uses a queue
/// at a time.
class GpuQueue {
 public:
  virtual ~GpuQueue() = default;

  /// Has read `from` when it returns.
  virtual void upload(std::span<const std::byte> from, GpuSpan to) = 0;
  virtual void download(GpuSpan from, std::byte* to) = 0;
  virtual void copy(GpuSpan from, GpuSpan to) = 0;
  virtual void launch(const GpuLaunch& launch) = 0;
  /// Lets the device start on the commands so far.
  virtual void submit() = 0;
  /// Throws the first fault that a launch has met since the last wait, once all commands have finished.
  virtual void wait() = 0;

  /// If this is set, the device's time for each new command is added to it.
  StepTime* charged = nullptr;
  /// Grows by the time that the caller spends waiting for the device.
  StepTime::Clock::duration waited{};
};

/// One file's program for a GPU, on the device that was chosen for it. Any thread may use it.
class Gpu {
 public:
  virtual ~Gpu() = default;

  /// Has the driver compile the shaders, and uploads the weights. `segments` holds the bytes of each.
  virtual void load(std::span<const std::span<const std::byte>> segments) = 0;
  virtual const GpuMemory& segment(size_t index) const = 0;

  virtual std::unique_ptr<GpuMemory> allocate(uint64_t bytes) const = 0;
  /// The queue calls `while_waiting` every few milliseconds of a long wait.
  virtual std::unique_ptr<GpuQueue> make_queue(void (*while_waiting)()) const = 0;

  std::string device_name;
  uint32_t image_index = 0;
};

struct GpuRequest {
  const char* loader_version;
  const fb::Executable& program;
  std::string_view image;   // `vulkan`, for the best that the device can run, or a level
  std::string_view device;  // a number, a part of a name, or empty
  bool takes_software;      // a driver that runs on the CPU will do
};

/// What libkiln_vulkan.so exports, as `kiln_open_vulkan`. Its Failure says why no device will do.
using OpenVulkan = Gpu*(const GpuRequest& request);

}  // namespace kiln::loader
