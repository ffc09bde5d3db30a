#include "kiln/runtime/state/state_use.h"

#include <algorithm>
#include <utility>

#include "kiln/exec_format/addresses.h"
#include "kiln/exec_format/expressions.h"
#include "kiln/exec_format/fields.h"
#include "kiln/support/state_names.h"

namespace kiln::loader {
namespace {

using exec_format::for_each_address;
using exec_format::or_empty;

/// Copying this much for each run shows in no model's time, and in no budget.
constexpr uint64_t most_kept_at_start = 64 << 10;

/// Goes through the steps in order. Where the compiler has placed no commit, the first things that are
/// written are kept whole while they are small, and the commit starts at the first that is not.
class Scan {
 public:
  Scan(const fb::Executable& executable, const fb::Entry& entry, StateUse& use)
      : executable_(executable),
        entry_(entry),
        use_(use),
        counter_(find_random_counter(executable)),
        variables_(or_empty(executable.variables()).size()),
        buffers_(or_empty(executable.remote_buffers()).size()) {
    for (const uint32_t variable : or_empty(entry.read_only_variables()))
      variables_[variable].is_settled = true;
    for (uint32_t i = 0; i < buffers_.size(); ++i)
      buffers_[i].is_settled = is_spill_buffer(executable.remote_buffers()->Get(i)->name()->c_str());
    for (uint32_t i = 0; i < variables_.size(); ++i) {
      variables_[i].variable = i;
      if (const int buffer = executable.variables()->Get(i)->remote_buffer(); buffer >= 0)
        buffers_[buffer] = variables_[i];
    }
  }

  void run() {
    for (uint32_t position = 0, next_outermost = 0; position < entry_.steps()->size(); ++position) {
      const fb::Step& step = *entry_.steps()->Get(position);
      if (position == next_outermost)
        next_outermost = (outermost_ = position) + 1 + exec_format::governed_steps(step);
      for_each_address(step, [&](const fb::Address& address, bool may_write) { note(address, may_write); });
    }
  }

 private:
  struct Seen {
    std::optional<uint32_t> variable;
    bool is_used = false;
    bool is_settled = false;  // a further write is no news
  };

  [[gnu::noinline]] void note(const fb::Address& address, bool may_write) {
    if (address.space() != fb::Space::Variable && address.space() != fb::Space::Remote) return;
    const Storage storage{address.space() == fb::Space::Remote, address.index()};
    Seen& seen = (storage.is_remote ? buffers_ : variables_)[storage.index];
    if (seen.variable && !std::exchange(seen.is_used, true)) use_.used_variables.push_back(*seen.variable);
    if (!may_write || std::exchange(seen.is_settled, true)) return;
    const bool is_counter = counter_ && seen.variable == counter_;
    use_.writes = true;
    use_.writes_model_state |= !is_counter;
    if (seen.variable && !is_counter) use_.written_variables.push_back(*seen.variable);
    if (!entry_.is_transactional() && !use_.commit_step) keep_or_commit(storage);
  }

  void keep_or_commit(Storage storage) {
    const uint64_t bytes = storage.is_remote ? executable_.remote_buffers()->Get(storage.index)->bytes()
                                             : *exec_format::stored_bytes(
                                                   executable_, *executable_.variables()->Get(storage.index));
    if (bytes > room_) {
      use_.commit_step = outermost_;
      return;
    }
    room_ -= bytes;
    use_.kept_at_start.push_back(storage);
  }

  const fb::Executable& executable_;
  const fb::Entry& entry_;
  StateUse& use_;
  const std::optional<uint32_t> counter_;
  std::vector<Seen> variables_, buffers_;
  uint32_t outermost_ = 0;  // the step that governs the present one, or else that one
  uint64_t room_ = most_kept_at_start;
};

}  // namespace

StateUse::StateUse(const fb::Executable& executable, const fb::Entry& entry) {
  if (entry.commit_step() >= 0) commit_step = entry.commit_step();
  if (executable.variables() || executable.remote_buffers()) Scan(executable, entry, *this).run();
}

std::optional<uint32_t> find_random_counter(const fb::Executable& executable) {
  for (uint32_t i = 0; i < or_empty(executable.variables()).size(); ++i)
    if (const fb::Variable& variable = *executable.variables()->Get(i);
        exec_format::text_of(variable.name()) == random_counter_name &&
        variable.type() == fb::ElementType::U64 && variable.shape()->size() == 0)
      return i;
  return std::nullopt;
}

}  // namespace kiln::loader
