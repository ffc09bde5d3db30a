#include "kiln/runtime/streams/transports.h"

#include <algorithm>
#include <string>
#include <vector>

#include "kiln/os/optional_library.h"
#include "kiln/runtime/failure.h"
#include "kiln/runtime/streams/monitor.h"

namespace kiln::loader {
namespace {

class ThreadTransport final : public Transport {
 public:
  std::optional<std::string> exchange(int self, int64_t position, std::span<const Message> sends,
                                      std::span<const Message> receives) override {
    Monitor::Lock lock = monitor_.lock();
    const auto has_failed = [&] { return failed_at_ <= position; };
    if (has_failed()) return cause;
    // An empty message is never taken back, so once a whole group has posted, all of it succeeds.
    size_t unread = 0;
    posts_.reserve(posts_.size() + sends.size());
    for (const Message& message : sends) {
      posts_.push_back({self, message, message.bytes.empty() ? nullptr : &unread});
      unread += message.bytes.empty() ? 0 : 1;
    }
    monitor_.notify();
    const bool has_all = std::ranges::all_of(
        receives, [&](const Message& message) { return receive(self, position, message, lock); });
    monitor_.wait(lock, [&] { return unread == 0 || has_failed(); });
    const size_t taken_back = std::erase_if(posts_, [&](const Post& post) { return post.unread == &unread; });
    // Those that a receiver has begun to copy must outlast that.
    unread -= taken_back;
    monitor_.wait(lock, [&] { return unread == 0; });
    if (has_all && taken_back == 0) return std::nullopt;
    return cause;
  }

  void fail(int64_t position, const char* /*cause*/) override {
    const Monitor::Lock lock = monitor_.lock();
    failed_at_ = std::min(failed_at_, position);
    monitor_.notify();
  }

  /// Threads know of each other's failures already.
  std::optional<Setback> settle() override {
    const Monitor::Lock lock = monitor_.lock();
    failed_at_ = INT64_MAX;
    posts_.clear();
    return std::nullopt;
  }

 private:
  static constexpr const char* cause = "another replica has failed";

  struct Post {
    int sender;
    Message message;
    size_t* unread;
  };

  bool receive(int self, int64_t position, const Message& wanted, Monitor::Lock& lock) {
    const auto find = [&] {
      return std::ranges::find_if(posts_, [&](const Post& post) {
        return post.sender == wanted.peer && post.message.peer == self &&
               post.message.channel == wanted.channel;
      });
    };
    monitor_.wait(lock, [&] { return failed_at_ <= position || find() != posts_.end(); });
    if (find() == posts_.end()) return false;
    const Post post = *find();
    posts_.erase(find());
    if (!post.unread) return true;
    lock.unlock();
    std::copy_n(post.message.bytes.data(), std::min(post.message.bytes.size(), wanted.bytes.size()),
                wanted.bytes.data());
    lock.lock();
    --*post.unread;
    monitor_.notify();
    return true;
  }

  Monitor monitor_{/*spins=*/true};
  std::vector<Post> posts_;
  int64_t failed_at_ = INT64_MAX;
};

}  // namespace

std::unique_ptr<Transport> make_thread_transport() { return std::make_unique<ThreadTransport>(); }

std::unique_ptr<Transport> open_mpi_transport() {
  const LibraryFunction found = find_in_optional_library("libkiln_mpi.so", "kiln_open_mpi");
  if (!found.address)
    throw Failure(KILN_SYSTEM_ERROR,
                  {"cannot use MPI, which Kiln supports if it is there when Kiln is built: ", found.problem});
  auto* open = reinterpret_cast<OpenMpi*>(found.address);
  Transport* transport = nullptr;
  if (const char* problem = open(kiln_version(), &transport))
    throw Failure(KILN_SYSTEM_ERROR, {"cannot use MPI: ", problem});
  return std::unique_ptr<Transport>(transport);
}

}  // namespace kiln::loader
