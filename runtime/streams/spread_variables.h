#pragma once

#include "kiln/runtime/streams/devices.h"

namespace kiln::loader {

/// Variables as the application sees them: each is one tensor, whichever replicas and ranks hold it.
class SpreadVariables {
 public:
  SpreadVariables(const Executable& executable, Devices& devices)
      : executable_(executable), devices_(devices), gathered_(executable.variables().size()) {}

  /// Every rank calls this together.
  const std::byte* read(size_t index);
  void write(size_t index, std::span<const std::byte> bytes);
  /// Frees whatever reading took.
  void forget_copies();

 private:
  const fb::Variable& description(size_t index) const {
    return *executable_.description().variables()->Get(index);
  }
  const std::byte* own(size_t index) { return devices_.variables().front().get(index).data(); }
  void fetch_from_device(size_t index);
  const std::byte* gather_parts(size_t index);

  const Executable& executable_;
  Devices& devices_;
  std::vector<std::unique_ptr<Buffer>> gathered_;
};

}  // namespace kiln::loader
