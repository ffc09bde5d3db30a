#pragma once

#include <mutex>
#include <vector>

#include "kiln/runtime/memory/memory.h"
#include "kiln/runtime/threads/team.h"

namespace kiln::loader {

/// The other ranges still run after a fault, so the one that is reported does not depend on timing.
struct LowestFault {
  void record(int32_t new_status, const kiln_kernel_fault& fault);

  std::mutex mutex;
  int32_t status = KILN_KERNEL_OK;
  kiln_kernel_fault details{};
};

/// A kernel with its arguments worked out, so that running it reads no FlatBuffer.
class Launch {
 public:
  Launch(const fb::Launch& description, const Executable& executable, Workspace& workspace,
         LowestFault& lowest);

  /// Whether its sizes or addresses can change in the course of a run.
  bool is_late(const Memory& memory) const;
  void set_sizes(const Memory& memory);
  void set_addresses(const Memory& memory, const Frame* frame);
  size_t scratch_bytes() const { return scratch_bytes_; }

  /// A long launch runs in parts, between which a cancel can take effect.
  int64_t part_count() const { return parts_; }
  int64_t cycles_per_part() const { return cycles_per_part_; }
  void run(int64_t part, Team::Lease& lease);
  void operator()(int64_t begin, int64_t end, int worker) const;

 private:
  const fb::Work& work() const { return *description_.work()->Get(executable_.image_index()); }
  [[noreturn]] void report(int32_t status, const kiln_kernel_fault& fault) const;

  const fb::Launch& description_;
  const Executable& executable_;
  Workspace& workspace_;
  LowestFault& lowest_;
  bool is_in_overlay_;
  kiln_kernel kernel_;
  std::vector<void*> buffers_;
  std::vector<int64_t> dims_;
  int64_t items_ = 0;
  int64_t grain_ = 1;
  int64_t parts_ = 0;
  int64_t cycles_per_part_ = 0;
  int64_t first_item_ = 0;  // of the part that is running
  size_t scratch_bytes_ = 0;
  int workers_ = 1;
};

}  // namespace kiln::loader
