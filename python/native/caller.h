#pragma once

#include "kiln/python/native/arrays.h"
#include "kiln/python/native/context_pool.h"
#include "kiln/python/native/ctrl_c.h"

namespace kiln::python {

/// `value` as the input or the variable that `info` describes. An error names it.
BorrowedArray borrow_as(const char* role, const kiln_tensor_info& info, nb::handle value);

/// The only output, or a tuple of several, or None.
nb::object to_result(std::vector<OwnedArray> outputs);

/// An entry point as a Python function.
class Caller {
 public:
  Caller(std::shared_ptr<ContextPool> contexts, size_t entry_index);

  const runtime::Entry& entry() const { return entry_; }

  nb::object call(const nb::args& by_position, const nb::kwargs& by_name) const;
  nb::object call_until(const StopFlag* stop, const nb::args& inputs) const;

  /// Its inputs, in their order. A lone argument that is a mapping holds them by name.
  std::vector<BorrowedArray> bind(const nb::args& by_position, const nb::kwargs& by_name) const;
  ContextPool& contexts() const { return *contexts_; }
  size_t entry_index() const { return entry_index_; }

 private:
  std::vector<OwnedArray> run(const std::vector<BorrowedArray>& inputs, const StopFlag* stop) const;
  std::vector<OwnedArray> run_in(runtime::Context& context, const std::vector<BorrowedArray>& inputs) const;

  std::shared_ptr<ContextPool> contexts_;
  size_t entry_index_;
  runtime::Entry entry_;
  std::vector<kiln_tensor_info> inputs_;
  size_t output_count_;
  std::shared_ptr<OutputPool> pool_ = std::make_shared<OutputPool>();
};

}  // namespace kiln::python
