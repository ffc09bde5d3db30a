#pragma once

#include <array>
#include <exception>

#include "kiln/runtime/vulkan/batch.h"
#include "kiln/runtime/vulkan/pipelines.h"

namespace kiln::vulkan {

/// Fills one batch while the device works on the others. After a wait it starts from the first again, so a
/// run with the same sizes makes the same batches, which are then replayed.
class Queue final : public loader::GpuQueue {
 public:
  Queue(const Device& device, const fb::Executable& program, uint32_t image, const Pipelines& pipelines,
        void (*while_waiting)())
      : device_(device),
        program_(program),
        image_(image),
        pipelines_(pipelines),
        while_waiting_(while_waiting) {}

  void upload(std::span<const std::byte> from, loader::GpuSpan to) override;
  void download(loader::GpuSpan from, std::byte* to) override;
  void copy(loader::GpuSpan from, loader::GpuSpan to) override;
  void launch(const loader::GpuLaunch& launch) override;
  void submit() override;
  void wait() override;

 private:
  Batch& batch_with_room_for(size_t words = 0);
  void expect_within_limits(const loader::GpuLaunch& launch, int64_t workgroups) const;
  /// These keep the first failure for `wait`, so that every batch is finished whatever happens.
  void finish(size_t batch);
  void note_failure() noexcept;
  [[noreturn]] void report(const Fault& fault) const;

  const Device& device_;
  const fb::Executable& program_;
  const uint32_t image_;
  const Pipelines& pipelines_;
  void (*const while_waiting_)();
  // They are made when they are first needed.
  std::array<std::optional<Batch>, exec_format::batches_in_flight> batches_;
  size_t current_ = 0;
  std::exception_ptr failure_;
};

}  // namespace kiln::vulkan
