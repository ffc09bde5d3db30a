#include "kiln/runtime/load/executable.h"

#include <algorithm>
#include <array>
#include <atomic>

#include "kiln/exec_format/container.h"
#include "kiln/exec_format/fields.h"
#include "kiln/os/output_file.h"
#include "kiln/runtime/load/custom_ops.h"
#include "kiln/runtime/load/program_choice.h"
#include "kiln/runtime/state/state_use.h"
#include "kiln/runtime/threads/team.h"
#include "kiln/support/concat.h"

namespace kiln::loader {
namespace {

using exec_format::or_empty;
using exec_format::Reader;

/// Hashing this much takes longer than starting and stopping a thread.
constexpr uint64_t bytes_per_hashing_thread = 4 << 20;

/// What is read at once is hashed while it is still in the cache.
constexpr size_t bytes_per_read = 256 << 10;

/// This also faults every page of the weights in, so the first run finds them mapped.
void verify_checksums(const Reader& file, int threads) {
  const std::vector<Reader::Block> blocks = file.blocks(/*with_remote=*/false);
  std::atomic<const Reader::Block*> damaged = nullptr;
  const auto hash = [&](int64_t begin, int64_t end, int /*worker*/) {
    for (int64_t i = begin; i < end; ++i)
      if (!blocks[i].is_intact()) damaged = &blocks[i];
  };

  uint64_t bytes = 0;
  for (const Reader::Block& block : blocks) bytes += block.bytes.size();
  const uint64_t useful_threads = std::max<uint64_t>(bytes / bytes_per_hashing_thread, 1);
  Team team(useful_threads > 1 ? threads : 1);
  const auto workers = static_cast<int>(std::min<uint64_t>(useful_threads, team.size()));
  Team::Lease(team).parallel_for(std::ssize(blocks), 1, workers, LoopBody::of(hash));
  if (damaged) file.check(*damaged);
}

}  // namespace

FileBytes FileBytes::map(const std::string& path) {
  const auto file = std::make_shared<LoadedFile>(path);
  return {file->bytes(), file, path, file.get()};
}

FileBytes FileBytes::copy(std::span<const std::byte> bytes, const Allocator& allocator) {
  const auto buffer = std::make_shared<Buffer>(allocator);
  buffer->assign(bytes);
  return {buffer->bytes(), buffer};
}

FileBytes FileBytes::borrow(std::span<const std::byte> bytes, const Allocator& allocator) {
  return reinterpret_cast<uintptr_t>(bytes.data()) % buffer_alignment == 0 ? FileBytes{bytes}
                                                                           : copy(bytes, allocator);
}

Executable::Executable(FileBytes file, LoadOptions options)
    : file_owner_(std::move(file.owner)),
      on_disk_(file.on_disk),
      kernel_owner_(std::move(options.kernel_owner)),
      reader_(file.bytes, std::move(file.name)),
      allocator_(options.allocator),
      kernels_(std::move(options.kernels)) {
  const bool has_own_code = kernels_.empty() && image().segment() >= 0;
  if (has_own_code) {
    ProgramChoice choice = choose_program(reader_, options);
    image_index_ = choice.image_index;
    gpu_ = std::move(choice.gpu);
  }
  custom_ops_ = bind_custom_ops(description(), reader_.name(), options.custom_ops);
  if (on_disk_) on_disk_->copy_or_watch(reader_);
  verify_checksums(reader_, options.threads);

  if (has_own_code && !gpu_) load_code();
  if (!gpu_ && kernels_.size() != description().kernel_names()->size())
    refuse({reader_.name(), ": expected code for ", description().kernel_names()->size(), " kernels, found ",
            kernels_.size()});

  for (const fb::Segment* segment : *description().segments()) segments_.push_back(load_data(*segment));
  if (gpu_) gpu_->load(segments_);
  for (const fb::Entry* entry : *description().entries()) entries_.emplace_back(*entry);
  for (const fb::Variable* variable : or_empty(description().variables())) variables_.emplace_back(*variable);
  if (on_disk_) on_disk_->confirm(reader_, {.is_shared = true});
}

std::span<const std::byte> Executable::load_data(const fb::Segment& segment) {
  if (segment.is_remote()) return reader_.stored(segment);
  if (segment.compression() != fb::Compression::None || allocator_.has_guard_pages)
    return unpack(segment, allocator_).bytes();
  watched_ = on_disk_;
  return reader_.stored(segment);
}

void Executable::load_code() {
  // A copy in anonymous memory runs even when the file lies on a noexec mount.
  Buffer& code = unpack(*description().segments()->Get(image().segment()), Allocator{});
  code.make_executable();
  for (const uint64_t offset : or_empty(image().kernel_offsets())) {
    const bool is_here = exec_format::overlay_of(description(), kernels_.size()) < 0;
    kernels_.push_back(is_here ? reinterpret_cast<kiln_kernel>(&code.bytes()[offset]) : nullptr);
  }
}

void Executable::save(const std::string& path) const {
  const WeightReading reading = on_disk_ ? on_disk_->start_reading(reader_) : WeightReading{};
  OutputFile copy(path);
  copy.write_at(0, file());
  reader_.check_all();
  if (on_disk_) on_disk_->confirm(reader_, reading);
  copy.commit();
}

bool Executable::has_state() const {
  for (const Signature& entry : entries_)
    for (const exec_format::Route::Stage& stage : entry.route.stages)
      if (StateUse(description(), stage.entry).writes_model_state) return true;
  return false;
}

void Executable::read(size_t index, uint64_t offset, std::span<std::byte> into) const {
  const fb::Segment& segment = *description().segments()->Get(index);
  if (!segment.is_remote()) {
    std::ranges::copy(segments_[index].subspan(offset, into.size()), into.begin());
    return;
  }
  const uint64_t block = segment.block_bytes();
  while (!into.empty()) {
    const uint64_t skipped = offset % block;
    size_t count = std::min(into.size(), bytes_per_read) / block * block;
    if (skipped == 0 && count > 0) {
      read_blocks(segment, offset, into.first(count));
    } else {
      std::array<std::byte, exec_format::remote_block_bytes> whole;
      read_blocks(segment, offset - skipped,
                  std::span(whole).first(std::min(block, segment.bytes() - offset + skipped)));
      count = std::min(into.size(), block - skipped);
      std::copy_n(whole.begin() + static_cast<ptrdiff_t>(skipped), count, into.begin());
    }
    offset += count;
    into = into.subspan(count);
  }
}

void Executable::read_blocks(const fb::Segment& segment, uint64_t offset, std::span<std::byte> into) const {
  const std::span<const std::byte> stored = reader_.stored(segment).subspan(offset, into.size());
  const uint64_t position = stored.data() - file().data(), block = segment.block_bytes();
  if (on_disk_)
    on_disk_->file().read_at(position, into);
  else
    std::ranges::copy(stored, into.begin());
  for (size_t at = 0; at < into.size(); at += block) {
    const Reader::Block read{into.subspan(at, std::min(block, into.size() - at)),
                             segment.checksums()->Get((offset + at) / block)};
    if (!read.is_intact()) reader_.refuse_block(position + at, read.bytes.size());
  }
}

Buffer& Executable::unpack(const fb::Segment& segment, const Allocator& allocator) {
  Buffer& buffer = unpacked_.emplace_back(allocator);
  buffer.resize(segment.bytes());
  reader_.unpack(segment, buffer.bytes());
  return buffer;
}

}  // namespace kiln::loader
