#include "kiln/python/native/stream.h"

#include <algorithm>

#include "kiln/os/forks.h"
#include "kiln/python/native/gil.h"

namespace kiln::python {

Stream::Stream(const Caller& caller, int depth, bool keep_last, bool low_latency)
    : caller_(caller), process_(this_process()) {
  context_.emplace(caller.contexts());
  {
    const GilReleased unlocked;
    (*context_)->select_entry(caller.entry_index());
    stream_.emplace(**context_, runtime::StreamOptions{depth, keep_last, low_latency});
  }
  // A context that is shared refuses other calls by itself, which is better than making them wait.
  if (caller.contexts().is_shared()) context_.reset();
}

template <class Action>
void Stream::use(const Action& action) {
  if (is_inherited())
    throw runtime::Error(KILN_CANCELLED, "the stream was opened before this process was forked");
  const GilReleased unlocked;
  const std::shared_lock lock(users_);
  if (!stream_) throw runtime::Error(KILN_CANCELLED, "the stream has been cancelled");
  action(*stream_);
}

void Stream::push(double timeout, const nb::args& by_position, const nb::kwargs& by_name) {
  const std::vector<BorrowedArray> arrays = caller_.bind(by_position, by_name);
  std::vector<runtime::TensorView> views(arrays.size());
  std::ranges::transform(arrays, views.begin(), &BorrowedArray::view);
  use([&](runtime::Stream& stream) { stream.push(views, timeout); });
}

void Stream::push_to(double timeout, const std::string& feed, nb::handle value) {
  const std::vector<kiln_tensor_info> feeds = caller_.entry().streamed_inputs();
  const auto found =
      std::ranges::find_if(feeds, [&](const kiln_tensor_info& info) { return info.name == feed; });
  const BorrowedArray array =
      found == feeds.end() ? BorrowedArray(value) : borrow_as("streamed input", *found, value);
  use([&](runtime::Stream& stream) { stream.push(feed, array.view(), timeout); });
}

nb::object Stream::pop(double timeout, const std::optional<std::string>& feed) {
  std::timed_mutex& one_at_a_time = pops_[feed];
  std::vector<OwnedArray> outputs;
  use([&](runtime::Stream& stream) {
    const std::unique_lock lock(one_at_a_time, std::chrono::duration<double>(timeout));
    if (!lock) throw runtime::Error(KILN_TIMED_OUT, "the time is up");
    std::vector<kiln_tensor> tensors(feed ? 1 : caller_.entry().outputs().size());
    runtime::detail::check(kiln_stream_pop(stream.get(), feed ? feed->c_str() : nullptr, tensors.data(),
                                           tensors.size(), timeout));
    for (const kiln_tensor& tensor : tensors)
      outputs.push_back(OwnedArray::copy_of(runtime::detail::from_c(tensor)));
  });
  return to_result(std::move(outputs));
}

void Stream::close() {
  use([](runtime::Stream& stream) { stream.close(); });
}

bool Stream::is_inherited() const { return process_ != this_process(); }

void Stream::cancel() {
  const GilReleased unlocked;
  const std::shared_lock lock(users_);
  if (stream_) stream_->cancel();
}

void Stream::destroy() {
  if (is_destroyed_ || is_inherited()) return;
  cancel();
  std::optional<ContextPool::Lease> turn;
  if (caller_.contexts().is_shared()) turn.emplace(caller_.contexts(), /*hears_signals=*/false);
  {
    // A custom op on one of its threads may need the GIL before it can end.
    const GilReleased unlocked;
    const std::scoped_lock lock(users_);
    stream_.reset();
  }
  context_.reset();
  is_destroyed_ = true;
}

}  // namespace kiln::python
