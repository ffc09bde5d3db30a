#include "kiln/python/native/caller.h"

#include <algorithm>

#include "kiln/runtime/api/internal.h"
#include "kiln/runtime/load/signature.h"
#include "kiln/support/concat.h"

namespace kiln::python {
namespace {

/// The memory of one call's outputs.
class Results final : public loader::OutputRoom {
 public:
  Results(OutputPool& pool, size_t count) : pool_(pool), blocks_(count) {}

  std::span<std::byte> room_for(size_t output, size_t bytes) override {
    OutputPool::Block& block = blocks_[output];
    // An output that a loop makes anew on each trip may go on growing.
    if (!block || capacity(block) < bytes)
      block = pool_.take(block ? std::max(bytes, 2 * capacity(block)) : bytes);
    return {block.get(), capacity(block)};
  }

  OwnedArray take(size_t output, const runtime::TensorView& view) {
    OutputPool::Block& block = blocks_[output];
    constexpr size_t most_unused = 4096;
    if (!block || block.get() != view.data || capacity(block) > 2 * view.byte_count() + most_unused)
      return OwnedArray::copy_of(view);
    return {view.dtype, view.shape, std::move(block)};
  }

 private:
  static size_t capacity(const OutputPool::Block& block) { return block.get_deleter().capacity; }

  OutputPool& pool_;
  std::vector<OutputPool::Block> blocks_;
};

/// Most arguments are arrays, which the cheap test in the middle rules out.
bool is_mapping(nb::handle value) {
  return nb::isinstance<nb::dict>(value) ||
         (nb::hasattr(value, "keys") &&
          nb::isinstance(value, nb::module_::import_("collections.abc").attr("Mapping")));
}

}  // namespace
namespace {

[[noreturn]] void refuse_argument(Pieces message) {
  throw runtime::Error(KILN_INVALID_ARGUMENT, concat(message));
}

}  // namespace

BorrowedArray borrow_as(const char* role, const kiln_tensor_info& info, nb::handle value) {
  if (!value)
    refuse_argument({role, " '", info.name, "': expected ", loader::type_text(info), ", got nothing"});
  try {
    return BorrowedArray(value, info.dtype);
  } catch (const nb::builtin_exception& error) {
    refuse_argument({role, " '", info.name, "' of ", loader::type_text(info), ": ", error.what()});
  }
}

Caller::Caller(std::shared_ptr<ContextPool> contexts, size_t entry_index)
    : contexts_(std::move(contexts)),
      entry_index_(entry_index),
      entry_(contexts_->executable().entries().at(entry_index)),
      inputs_(entry_.inputs()),
      output_count_(entry_.outputs().size()) {}

nb::object Caller::call(const nb::args& by_position, const nb::kwargs& by_name) const {
  return to_result(run(bind(by_position, by_name), nullptr));
}

nb::object Caller::call_until(const StopFlag* stop, const nb::args& inputs) const {
  return to_result(run(bind(inputs, nb::kwargs()), stop));
}

nb::object to_result(std::vector<OwnedArray> outputs) {
  if (outputs.empty()) return nb::none();
  if (outputs.size() == 1) return std::move(outputs.front()).to_numpy();
  nb::list arrays;
  for (OwnedArray& output : outputs) arrays.append(std::move(output).to_numpy());
  return nb::tuple(arrays);
}

std::vector<BorrowedArray> Caller::bind(const nb::args& by_position, const nb::kwargs& by_name) const {
  if (by_position.size() == 1 && is_mapping(by_position[0])) {
    nb::kwargs all;
    all.update(by_position[0]);
    for (const auto [name, value] : by_name) {
      if (all.contains(name)) refuse_argument({"input '", nb::str(name).c_str(), "' is given twice"});
      all[name] = value;
    }
    return bind(nb::borrow<nb::args>(nb::tuple()), all);
  }
  if (by_position.size() > inputs_.size()) {
    const std::string names =
        comma_separated(inputs_, [](const kiln_tensor_info& info) { return info.name; });
    refuse_argument({"expected the inputs (", names, "), got ", by_position.size(), " arguments"});
  }
  std::vector<nb::handle> values(inputs_.size());
  for (size_t i = 0; const nb::handle value : by_position) values[i++] = value;
  for (const auto [name, value] : by_name) {
    const size_t i = entry_.find_input(nb::str(name).c_str());
    if (values[i]) refuse_argument({"input '", inputs_[i].name, "' is given twice"});
    values[i] = value;
  }
  std::vector<BorrowedArray> arrays;
  arrays.reserve(values.size());
  for (size_t i = 0; i < values.size(); ++i) arrays.push_back(borrow_as("input", inputs_[i], values[i]));
  return arrays;
}

/// A cancelled run has changed nothing, so it starts again if the handler of SIGINT raises nothing.
std::vector<OwnedArray> Caller::run(const std::vector<BorrowedArray>& inputs, const StopFlag* stop) const {
  while (true) {
    bool was_interrupted = false;
    try {
      std::vector<OwnedArray> outputs = contexts_->use([&](runtime::Context& context) {
        const CtrlCWatch watch(context, contexts_->can_repeat_runs(), was_interrupted, stop);
        return run_in(context, inputs);
      });
      if (was_interrupted) handle_ctrl_c();
      return outputs;
    } catch (const runtime::Error& error) {
      if (was_interrupted) handle_ctrl_c();
      if (PyErr_CheckSignals() != 0) throw nb::python_error();
      if (!was_interrupted || error.status() != KILN_CANCELLED) throw;
    }
  }
}

std::vector<OwnedArray> Caller::run_in(runtime::Context& context,
                                       const std::vector<BorrowedArray>& inputs) const {
  context.select_entry(entry_index_);
  for (size_t i = 0; i < inputs.size(); ++i) context.set_input(i, inputs[i].view());
  Results results(*pool_, output_count_);
  for (size_t i = 0; i < output_count_; ++i) {
    const runtime::TensorView predicted = context.predict_output(i);
    const bool is_late = std::ranges::count(predicted.shape, loader::free_size) > 0;
    context.set_output_buffer(i,
                              is_late ? std::span<std::byte>() : results.room_for(i, predicted.byte_count()));
  }
  run_into(context, results);
  std::vector<OwnedArray> outputs;
  outputs.reserve(output_count_);
  size_t bytes = 0;
  for (size_t i = 0; i < output_count_; ++i)
    bytes += outputs.emplace_back(results.take(i, context.output(i))).bytes().size();
  pool_->set_limit(bytes);
  return outputs;
}

}  // namespace kiln::python
