#include "kiln/runtime/execute/call.h"

#include <functional>
#include <utility>

#include "kiln/runtime/failure.h"

namespace kiln::loader {
namespace {

bool overlap(std::span<const std::byte> a, std::span<const std::byte> b) {
  const std::less<> before;
  return !a.empty() && !b.empty() && before(a.data(), b.data() + b.size()) &&
         before(b.data(), a.data() + a.size());
}

}  // namespace

Call::Call(const Executable& executable, const Signature& signature, Workspace& workspace, Ports* ports)
    : signature_(signature),
      workspace_(workspace),
      has_guard_pages_(workspace.allocator().has_guard_pages),
      inputs_(signature.inputs.size()),
      dimensions_(signature),
      program_(executable, signature.description, dimensions_, workspace, *this, ports) {
  for (size_t i = 0; i < signature.outputs.size(); ++i) outputs_.push_back({Buffer(workspace.allocator())});
  input_bytes.resize(inputs_.size());
  output_bytes.resize(outputs_.size());
}

void Call::set_input(size_t index, const kiln_tensor& tensor) {
  check_index("input", index, inputs_.size());
  signature_.inputs[index].check("input", tensor);
  if (dimensions_.set_input_shape(index, {tensor.shape, tensor.rank})) mark(Stale::sizes);
  if (inputs_[index].data != tensor.data) mark(Stale::addresses);
  inputs_[index].data = tensor.data;
}

void Call::set_output_buffer(size_t index, std::span<std::byte> buffer) {
  check_index("output", index, outputs_.size());
  const TensorInfo& info = signature_.outputs[index];
  if (reinterpret_cast<uintptr_t>(buffer.data()) % alignment_of(info.element_type()) != 0)
    refuse({"output '", info.name, "': its buffer is not aligned to ", alignment_of(info.element_type()),
            " bytes"});
  std::span<std::byte>& callers = outputs_[index].callers;
  if (callers.data() != buffer.data() || callers.size() != buffer.size()) mark(Stale::addresses);
  callers = buffer;
}

kiln_tensor Call::predict_output(size_t index) {
  check_index("output", index, outputs_.size());
  solve_dimensions();
  const TensorInfo& info = signature_.outputs[index];
  return {info.dtype, info.rank, dimensions_.output(index).shape.data(), nullptr};
}

kiln_tensor Call::get_output(size_t index) const {
  check_index("output", index, outputs_.size());
  const TensorInfo& info = signature_.outputs[index];
  if (failure_) std::rethrow_exception(failure_);
  if (!has_run_) refuse({"output '", info.name, "' has no value before the first run"});
  return {info.dtype, info.rank, outputs_[index].shape.data(), output_bytes[index].data()};
}

void Call::run(Team& team, Journal& journal, std::span<StepTime> times) {
  attempt([&] {
    // With guard pages, that copies the inputs and refills the arena with NaNs.
    if (workspace_.hand_to(this) || has_guard_pages_) mark(Stale::sizes);
    if (stale_ != Stale::nothing) prepare();
    program_.run(team, journal, times);
    note_late_shapes();
  });
}

kiln_tensor Call::input(size_t index) const {
  const TensorInfo& info = signature_.inputs[index];
  return {info.dtype, info.rank, dimensions_.input(index).shape.data(), input_bytes[index].data()};
}

void Call::deliver(size_t output, const kiln_tensor& tensor) {
  const size_t bytes = byte_count(tensor);
  if (dimensions_.output(output).is_late) reserve_output(output, bytes);
  if (bytes > output_bytes[output].size())
    throw Failure(KILN_BAD_FILE, {"invalid executable: a stage gives too large an output"});
  std::copy_n(tensor.shape, tensor.rank, outputs_[output].shape.begin());
  std::copy_n(static_cast<const std::byte*>(tensor.data), bytes, output_bytes[output].data());
}

void Call::prepare() {
  if (stale_ == Stale::sizes) {
    solve_dimensions();
    program_.set_sizes();
  }
  place_inputs();
  place_outputs();
  program_.set_addresses();
  stale_ = Stale::nothing;
}

void Call::solve_dimensions() {
  for (size_t i = 0; i < inputs_.size(); ++i)
    if (!inputs_[i].data)
      refuse({"input '", signature_.inputs[i].name, "': expected ", type_text(signature_.inputs[i]),
              ", got nothing"});
  dimensions_.solve();
}

void Call::place_inputs() {
  for (size_t i = 0; i < inputs_.size(); ++i) {
    const TensorInfo& info = signature_.inputs[i];
    const auto* data = static_cast<const std::byte*>(*inputs_[i].data);
    const size_t bytes = dimensions_.input(i).bytes;
    if (!data && bytes > 0) refuse({"input '", info.name, "': its data is NULL"});
    input_bytes[i] = {data, bytes};
    if (has_guard_pages_) {
      inputs_[i].guarded_copy.assign(input_bytes[i], alignment_of(info.element_type()));
      input_bytes[i] = inputs_[i].guarded_copy.bytes();
    }
  }
}

void Call::place_outputs() {
  for (size_t i = 0; i < outputs_.size(); ++i) {
    const TensorInfo& info = signature_.outputs[i];
    const auto& [shape, bytes, is_late] = dimensions_.output(i);
    Output& output = outputs_[i];
    if (output.callers.data()) {
      if (output.callers.size() < bytes)
        refuse({"output '", info.name, "': ", type_text(info.dtype, shape), " needs ", bytes,
                " bytes, but its buffer has ", output.callers.size()});
      output_bytes[i] = is_late ? output.callers : output.callers.first(bytes);
      require_clear_of_inputs(i, output_bytes[i]);
    } else {
      // Before resizing, which could free an input that is the previous result.
      require_clear_of_inputs(i, output.own.bytes());
      output.own.resize(bytes, alignment_of(info.element_type()));
      output_bytes[i] = output.own.bytes();
    }
    output.shape = shape;
    for (size_t other = 0; other < i; ++other)
      if (overlap(output_bytes[i], output_bytes[other]))
        refuse({"output '", info.name, "' overlaps output '", signature_.outputs[other].name, "'"});
  }
}

void Call::reserve_output(size_t index, size_t bytes) {
  const TensorInfo& info = signature_.outputs[index];
  Output& output = outputs_[index];
  if (!output.callers.data() && room_) {
    output_bytes[index] = room_->room_for(index, bytes).first(bytes);
    mark(Stale::addresses);
  } else if (!output.callers.data()) {
    output.own.grow(bytes, alignment_of(info.element_type()));
    output_bytes[index] = output.own.bytes();
  } else if (output.callers.size() < bytes) {
    throw Failure(KILN_RUN_FAILED, {"output '", info.name, "' needs ", bytes, " bytes, but its buffer has ",
                                    output.callers.size()});
  }
}

void Call::note_late_shapes() {
  for (size_t i = 0; i < outputs_.size(); ++i) {
    if (!dimensions_.output(i).is_late) continue;
    auto size = outputs_[i].shape.begin();
    for (const uint32_t axis : *signature_.description.outputs()->Get(i)->shape()) *size++ = values()[axis];
  }
}

void Call::require_clear_of_inputs(size_t output, std::span<const std::byte> bytes) const {
  const int passed = signature_.description.outputs()->Get(output)->passed_input();
  for (size_t i = 0; i < inputs_.size(); ++i) {
    const bool is_that_input =
        std::cmp_equal(i, passed) && bytes.data() == input_bytes[i].data() && outputs_[output].callers.data();
    if (!is_that_input && overlap(bytes, input_bytes[i]))
      refuse({"output '", signature_.outputs[output].name, "' overlaps input '", signature_.inputs[i].name,
              "'; give the output another buffer"});
  }
}

}  // namespace kiln::loader
