#include "kiln/runtime/state/journal.h"

#include <algorithm>
#include <array>

#include "kiln/exec_format/container.h"
#include "kiln/os/forks.h"
#include "kiln/runtime/failure.h"

namespace kiln::loader {
namespace {

using exec_format::journal_chunk_bytes;

constexpr uint64_t all_of_it = UINT64_MAX;

}  // namespace

uint64_t& Journal::kept_of(Storage storage) {
  kept_.resize(variables_.count() + variables_.spill_file().buffer_count());
  return kept_[(storage.is_remote ? variables_.count() : 0) + storage.index];
}

bool Journal::keep(Storage storage, uint64_t offset, uint64_t bytes) {
  static_assert(sizeof(Record) == exec_format::journal_record_bytes);
  if (is_sealed_) return false;
  uint64_t& kept = kept_of(storage);
  if (kept == all_of_it) return false;
  const uint64_t size = variables_.bytes(storage);
  if (!exec_format::fits(offset, bytes, size))
    throw Failure(KILN_BAD_FILE, {"invalid executable: a window reaches outside its variable"});
  // A loop may write windows without end.
  const bool takes_all = kept + bytes + sizeof(Record) >= size;
  append(takes_all ? Record{storage, 0, size} : Record{storage, offset, bytes});
  kept = takes_all ? all_of_it : kept + bytes + sizeof(Record);
  return !takes_all;
}

/// All that can fail comes before either stack grows.
void Journal::append(const Record& record) {
  const uint64_t in_memory = record.storage.is_remote || queue_ ? 0 : record.bytes;
  while (chunks_.size() * journal_chunk_bytes < top_ + in_memory + sizeof record) {
    Buffer chunk(variables_.allocator());
    chunk.resize(journal_chunk_bytes);
    chunks_.push_back(std::move(chunk));
  }
  if (record.storage.is_remote) {
    // A forked child would otherwise write to its parent's file.
    if (file_top_ == 0 && (!file_ || forks_ != fork_count())) {
      file_ = make_spill_file(0);
      forks_ = fork_count();
    }
    copy_remote(record, file_top_, /*is_push=*/true);
    file_top_ += record.bytes;
  } else if (queue_) {
    gpu_stack_.push(on_gpu(record), *variables_.gpu(), *queue_);
  } else {
    copy(top_, variables_.storage(record.storage.index).subspan(record.offset, in_memory), /*is_push=*/true);
  }
  Record pushed = record;
  copy(top_ + in_memory, std::as_writable_bytes(std::span(&pushed, 1)), /*is_push=*/true);
  top_ += in_memory + sizeof record;
}

bool Journal::undo() try {
  const bool has_gpu_work = queue_ && top_ > 0;
  while (top_ > 0 && !is_sealed_) undo_last();
  if (has_gpu_work) queue_->wait();
  forget();
  return !is_sealed_;
} catch (const std::exception&) {
  return false;
}

void Journal::undo_last() {
  Record record{};
  copy(top_ -= sizeof record, std::as_writable_bytes(std::span(&record, 1)), /*is_push=*/false);
  if (record.storage.is_remote) return copy_remote(record, file_top_ -= record.bytes, /*is_push=*/false);
  if (queue_) return gpu_stack_.pop(on_gpu(record), *queue_);
  copy(top_ -= record.bytes, variables_.storage(record.storage.index).subspan(record.offset, record.bytes),
       /*is_push=*/false);
}

void Journal::forget() {
  std::ranges::fill(kept_, 0);
  top_ = file_top_ = 0;
  gpu_stack_.clear();
}

void Journal::copy(uint64_t position, std::span<std::byte> bytes, bool is_push) {
  while (!bytes.empty()) {
    const auto chunk =
        chunks_[position / journal_chunk_bytes].bytes().subspan(position % journal_chunk_bytes);
    const size_t count = std::min(chunk.size(), bytes.size());
    std::copy_n((is_push ? bytes : chunk).data(), count, (is_push ? chunk : bytes).data());
    position += count;
    bytes = bytes.subspan(count);
  }
}

void Journal::copy_remote(const Record& record, uint64_t position, bool is_push) {
  const SpillFile& spill_file = variables_.spill_file();
  std::array<std::byte, exec_format::remote_block_bytes> block;
  for (uint64_t done = 0; done < record.bytes; done += block.size()) {
    const std::span<std::byte> part = std::span(block).first(std::min(block.size(), record.bytes - done));
    if (is_push) {
      spill_file.read(record.storage.index, record.offset + done, part);
      file_->write_at(position + done, part);
    } else {
      file_->read_at(position + done, part);
      spill_file.write(record.storage.index, record.offset + done, part);
    }
  }
}

}  // namespace kiln::loader
