#include "kiln/runtime/state/variables.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "kiln/exec_format/container.h"
#include "kiln/runtime/failure.h"

namespace kiln::loader {

Variables::Variables(const Executable& executable, const Allocator& allocator)
    : executable_(executable), allocator_(allocator), spill_file_(executable.description()) {
  if (gpu() && !executable.variables().empty()) queue_ = gpu()->make_queue(nullptr);
  while (variables_.size() < executable.variables().size()) {
    const fb::Variable& description = *executable.description().variables()->Get(variables_.size());
    Variable& variable = variables_.emplace_back(Variable{Buffer(allocator)});
    variable.bytes = *exec_format::stored_bytes(executable.description(), description);
    variable.remote_buffer = description.remote_buffer();
    if (variable.remote_buffer < 0) variable.storage.resize(variable.bytes);
    if (variable.remote_buffer < 0 && gpu()) variable.on_gpu = gpu()->allocate(variable.bytes);
    // The spill file starts as zeros.
    if (variable.remote_buffer < 0 || description.initial_segment() >= 0) reset(variables_.size() - 1);
  }
}

std::span<const std::byte> Variables::get(size_t index) {
  require_unspoiled(index);
  const Variable& variable = variables_[index];
  if (variable.on_gpu) {
    queue_->download({variable.on_gpu.get(), 0, variable.bytes}, variable.storage.bytes().data());
    queue_->wait();
  }
  if (variable.remote_buffer < 0) return variable.storage.bytes();
  return spill_file_.view(variable.remote_buffer, variable.bytes);
}

void Variables::set(size_t index, std::span<const std::byte> bytes) {
  if (bytes.size() < variables_[index].bytes) reset(index);
  if (!bytes.empty()) write(index, 0, bytes);
  if (queue_) queue_->wait();
  variables_[index].spoiled_by = nullptr;
}

void Variables::reset(size_t index) {
  check_index("variable", index, variables_.size());
  const WeightReading reading = executable_.start_reading();
  try {
    write_initial_value(index);
    if (queue_) queue_->wait();
    executable_.confirm(reading);
    variables_[index].spoiled_by = nullptr;
  } catch (const std::exception&) {
    spoil(index, std::current_exception());
    throw;
  }
}

void Variables::write_initial_value(size_t index) {
  const fb::Variable& description = *executable_.description().variables()->Get(index);
  const size_t bytes = variables_[index].bytes;
  std::array<std::byte, exec_format::remote_block_bytes> block{};
  for (size_t offset = 0; offset < bytes; offset += block.size()) {
    const std::span<std::byte> part = std::span(block).first(std::min(block.size(), bytes - offset));
    if (description.initial_segment() >= 0)
      executable_.read(description.initial_segment(), description.initial_offset() + offset, part);
    write(index, offset, part);
  }
}

void Variables::write(size_t index, size_t offset, std::span<const std::byte> bytes) try {
  const Variable& variable = variables_[index];
  if (variable.on_gpu) return queue_->upload(bytes, {variable.on_gpu.get(), offset, bytes.size()});
  if (variable.remote_buffer < 0) {
    std::memmove(variable.storage.bytes().data() + offset, bytes.data(), bytes.size());
    return;
  }
  spill_file_.part_from_forks();
  spill_file_.write(variable.remote_buffer, offset, bytes);
} catch (const Error& error) {
  spoil(index, std::current_exception());
  throw Failure(KILN_SYSTEM_ERROR, {error.what()});
}

void Variables::require_unspoiled(size_t index) const {
  if (const std::exception_ptr& cause = variables_[index].spoiled_by)
    throw Failure(KILN_RUN_FAILED,
                  {"variable '", executable_.variables()[index].name,
                   "' must be set or reset, since a write to it was cut short: ", message_of(cause)});
}

}  // namespace kiln::loader
