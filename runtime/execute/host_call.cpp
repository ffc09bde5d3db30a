#include "kiln/runtime/execute/host_call.h"

#include <algorithm>

#include "kiln/exec_format/fields.h"
#include "kiln/runtime/failure.h"

namespace kiln::loader {

HostCall::HostCall(const fb::HostCall& description, const Executable& executable)
    : description_(description),
      op_(executable.custom_op(description.function())),
      inputs_(description.inputs()->size()),
      outputs_(description.outputs()->size()) {
  size_t axes = 0;
  for (const auto* tensors : {description.inputs(), description.outputs()})
    for (const fb::HostTensor* tensor : *tensors) axes += tensor->shape()->size();
  sizes_.resize(axes);
  const auto& scalars = exec_format::or_empty(description.scalars());
  scalars_.resize(scalars.size());
  std::copy_n(scalars.Data(), scalars.size() * sizeof(double), reinterpret_cast<uint8_t*>(scalars_.data()));
}

void HostCall::run(const Memory& memory, const Frame* frame) {
  int64_t* next_size = sizes_.data();
  const auto resolve = [&](const fb::HostTensor& tensor) -> kiln_mutable_tensor {
    const int64_t* shape = next_size;
    for (const uint32_t size : *tensor.shape()) *next_size++ = static_cast<int64_t>(memory.size(size));
    return {static_cast<kiln_dtype>(tensor.type()), tensor.shape()->size(), shape,
            memory.locate(*tensor.address(), 0, frame)};
  };
  if (GpuQueue* queue = memory.queue()) {
    for (const fb::HostTensor* input : *description_.inputs())
      memory.fetch(*input->address(), memory.tensor_bytes(input->type(), *input->shape()), frame);
    // The function may have effects, which must not follow a kernel that has failed.
    queue->wait();
  }
  for (size_t i = 0; i < inputs_.size(); ++i) {
    const auto [dtype, rank, shape, data] = resolve(*description_.inputs()->Get(i));
    inputs_[i] = {dtype, rank, shape, data};
  }
  for (size_t i = 0; i < outputs_.size(); ++i) outputs_[i] = resolve(*description_.outputs()->Get(i));

  const kiln_custom_call call{inputs_.data(),
                              inputs_.size(),
                              outputs_.data(),
                              outputs_.size(),
                              scalars_.data(),
                              scalars_.size(),
                              description_.text()->c_str(),
                              description_.source()->c_str()};
  if (const char* problem = op_.function(&call, op_.user_data.get()))
    throw Failure(KILN_RUN_FAILED, {call.source, ": ", op_.name, ": ", problem});
  for (const fb::HostTensor* output : *description_.outputs())
    memory.publish(*output->address(), memory.tensor_bytes(output->type(), *output->shape()), frame);
}

}  // namespace kiln::loader
