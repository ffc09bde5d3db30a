#include "version.h"

namespace server {

using kiln::runtime::Context;
using kiln::runtime::Executable;

Version::Version(const std::string& path, int number, int threads, MemoryLimit& memory)
    : name_(std::to_string(number)),
      threads_(threads),
      memory_(memory),
      executable_(Executable::load(path, {.threads = threads})),
      random_source_(executable_, threads) {
  if (!entry().streamed_inputs().empty() || !entry().streamed_outputs().empty())
    throw std::runtime_error(path + ": it has streamed inputs or outputs, which a request cannot carry");
}

Context Version::new_context() const {
  Context context(executable_, {.threads = threads_, .allocator = &memory_});
  context.share_random_counter(random_source_);
  return context;
}

Version::Lease::Lease(Version& version) : version_(version) {
  const std::scoped_lock lock(version.mutex_);
  if (version.idle_.empty()) version.idle_.push_back(version.new_context());
  held_.splice(held_.begin(), version.idle_, version.idle_.begin());
}

Version::Lease::~Lease() {
  // A context keeps the memory of its largest request, which others may need.
  if (version_.memory_.is_half_used()) return;
  const std::scoped_lock lock(version_.mutex_);
  version_.idle_.splice(version_.idle_.begin(), held_);
}

}  // namespace server
