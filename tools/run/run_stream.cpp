#include "kiln/tools/run/run_stream.h"

#include <algorithm>
#include <mutex>
#include <thread>

#include "kiln/runtime/load/signature.h"
#include "kiln/support/concat.h"

namespace kiln::tools {
namespace {

int64_t element_count(const Array& stacked, const kiln_tensor_info& info) {
  if (stacked.shape().size() != info.rank + 1)
    refuse({"input '", info.name, "': expected elements of ", loader::type_text(info),
            " along a first axis, got ", loader::type_text(stacked.view().dtype, stacked.shape())});
  return stacked.shape().front();
}

runtime::TensorView element_of(const Array& stacked, int64_t index) {
  runtime::TensorView view = stacked.view();
  view.shape = view.shape.subspan(1);
  view.data = stacked.bytes().data() + index * view.byte_count();
  return view;
}

/// Elements of one shape, along a new first axis.
class Stack {
 public:
  explicit Stack(const kiln_tensor_info& info) : info_(info), shape_(info.shape, info.shape + info.rank) {
    std::ranges::replace(shape_, loader::free_size, 0);
  }

  void add(const runtime::TensorView& element) {
    if (count_++ > 0 && !std::ranges::equal(element.shape, shape_))
      refuse({"output '", info_.name, "': cannot stack ", loader::type_text(info_.dtype, element.shape),
              " on ", loader::type_text(info_.dtype, shape_)});
    shape_.assign(element.shape.begin(), element.shape.end());
    bytes_.insert(bytes_.end(), element.bytes().begin(), element.bytes().end());
  }

  std::pair<std::string, Array> finish(bool keeps_axis) && {
    if (keeps_axis || count_ != 1) shape_.insert(shape_.begin(), count_);
    Array array(static_cast<DType>(info_.dtype), shape_);
    std::ranges::copy(bytes_, array.bytes().begin());
    return {info_.name, std::move(array)};
  }

 private:
  kiln_tensor_info info_;
  std::vector<int64_t> shape_;
  int64_t count_ = 0;
  std::vector<std::byte> bytes_;
};

}  // namespace

void drive(runtime::Stream& stream, const std::vector<std::function<void()>>& pushers,
           const std::vector<std::function<void()>>& poppers) {
  std::once_flag first;
  std::exception_ptr failure;
  const auto attempt = [&](const std::function<void()>& work) {
    try {
      work();
    } catch (const std::exception& error) {
      // A program may end before it has taken all that there is to push.
      const auto* known = dynamic_cast<const runtime::Error*>(&error);
      if (known && known->status() == KILN_END_OF_STREAM) return;
      std::call_once(first, [&] { failure = std::current_exception(); });
      stream.cancel();
    }
  };
  {
    std::vector<std::jthread> popping, pushing;
    for (const auto& popper : poppers) popping.emplace_back(attempt, popper);
    for (const auto& pusher : pushers) pushing.emplace_back(attempt, pusher);
    pushing.clear();
    stream.close();
  }
  if (failure) std::rethrow_exception(failure);
}

std::vector<std::pair<std::string, Array>> run_as_stream(runtime::Context& context,
                                                         const std::vector<Array>& inputs, bool are_stacked) {
  const runtime::Entry entry = context.entry();
  const std::vector<kiln_tensor_info> own = entry.inputs(), infeeds = entry.streamed_inputs(),
                                      outfeeds = entry.streamed_outputs();
  const bool runs_by_itself = own.empty() && !infeeds.empty();
  const int64_t runs = runs_by_itself                ? 0
                       : are_stacked && !own.empty() ? element_count(inputs[0], own[0])
                                                     : 1;
  for (size_t i = 0; i < own.size() && are_stacked; ++i)
    if (element_count(inputs[i], own[i]) != runs)
      refuse({"input '", own[i].name, "' has ", inputs[i].shape().front(), " elements, but '", own[0].name,
              "' has ", runs});

  runtime::Stream stream(context);
  std::vector<std::function<void()>> pushers{[&] {
    std::vector<runtime::TensorView> element(own.size());
    for (int64_t run = 0; run < runs; ++run) {
      for (size_t i = 0; i < own.size(); ++i)
        element[i] = are_stacked ? element_of(inputs[i], run) : inputs[i].view();
      stream.push(element);
    }
  }};
  for (size_t i = 0; i < infeeds.size(); ++i)
    pushers.emplace_back([&stream, &info = infeeds[i], &stacked = inputs[own.size() + i]] {
      for (int64_t index = 0; index < element_count(stacked, info); ++index)
        stream.push(info.name, element_of(stacked, index));
    });

  const std::vector<kiln_tensor_info> outputs = entry.outputs();
  std::vector<Stack> stacks(outputs.begin(), outputs.end()), streamed(outfeeds.begin(), outfeeds.end());
  std::vector<std::function<void()>> poppers{[&] {
    while (const auto element = stream.pop())
      for (size_t i = 0; i < stacks.size(); ++i) stacks[i].add((*element)[i]);
  }};
  for (size_t i = 0; i < outfeeds.size(); ++i)
    poppers.emplace_back([&, i] {
      while (const auto element = stream.pop(outfeeds[i].name)) streamed[i].add(*element);
    });
  drive(stream, pushers, poppers);

  std::vector<std::pair<std::string, Array>> results;
  results.reserve(stacks.size() + streamed.size());
  for (Stack& stack : stacks) results.push_back(std::move(stack).finish(are_stacked || runs_by_itself));
  for (Stack& stack : streamed) results.push_back(std::move(stack).finish(true));
  return results;
}

}  // namespace kiln::tools
