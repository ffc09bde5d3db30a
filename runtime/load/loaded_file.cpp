#include "kiln/runtime/load/loaded_file.h"

#include <algorithm>
#include <cstring>
#include <functional>

#include "kiln/exec_format/container.h"
#include "kiln/os/pages.h"
#include "kiln/runtime/failure.h"
#include "kiln/runtime/memory/buffer.h"

namespace kiln::loader {
namespace {

using exec_format::Reader;

/// Asking the system about the file costs a run up to a microsecond, which is 2% of one that reads this much.
constexpr uint64_t largest_copied_file = 2 << 20;

/// Reads part of a mapped file into memory of its own, which can then take the mapping's place at one stroke.
class PrivatePages {
 public:
  PrivatePages(const OpenFile& file, std::span<const std::byte> mapping, std::span<const std::byte> part)
      : place_(pages_around(part)),
        copy_(map_pages(place_.size(), Residency::at_once), Unmap{place_.size()}) {
    if (!copy_) throw std::bad_alloc();
    const size_t offset = place_.data() - mapping.data();
    file.read_at(offset, {copy_.get(), std::min(place_.size(), mapping.size() - offset)});
  }

  std::span<const std::byte> copy_of(std::span<const std::byte> mapped) const {
    return {copy_.get() + (mapped.data() - place_.data()), mapped.size()};
  }
  bool holds(std::span<const std::byte> mapped) const {
    return place_.data() <= mapped.data() && std::to_address(mapped.end()) <= std::to_address(place_.end());
  }

  void take_place() {
    const std::span pages(copy_.get(), place_.size());
    protect_pages(pages, Access::read);
    if (!move_pages(pages, place_.data())) throw std::bad_alloc();
    [[maybe_unused]] const std::byte* moved = copy_.release();
  }

 private:
  struct Unmap {
    size_t size;
    void operator()(std::byte* start) const { unmap_pages({start, size}); }
  };

  std::span<std::byte> place_;
  std::unique_ptr<std::byte, Unmap> copy_;
};

}  // namespace

LoadedFile::LoadedFile(const std::string& path)
    : file_(OpenFile::for_reading(path)), loaded_(file_.stamp()), mapping_(file_), checked_(loaded_.changed) {
  if (bytes().empty()) return;
  exec_format::Header header;
  uint64_t head = bytes().size();
  if (head > sizeof header) {
    file_.read_at(0, std::as_writable_bytes(std::span(&header, 1)));
    head = header.header_checksum == checksum(header) ? header.data_offset : 0;
    head = std::clamp<uint64_t>(head, sizeof header, bytes().size());
  }
  PrivatePages(file_, bytes(), bytes().first(head)).take_place();
  shared_ = bytes().subspan(std::min(pages_around(bytes().first(head)).size(), bytes().size()));
}

void LoadedFile::copy_or_watch(const Reader& reader) {
  const auto& segments = *reader.description().segments();
  const bool saves_memory =
      reader.description().memory_budget() > 0 ||
      std::any_of(segments.begin(), segments.end(), std::mem_fn(&fb::Segment::is_remote));
  if (shared_.empty()) return;
  if (!saves_memory && bytes().size() <= largest_copied_file)
    return PrivatePages(file_, bytes(), shared_).take_place();
  guard_.emplace(bytes());
  prefer_huge_pages(bytes());
  if (saves_memory) keep_remote_parts_unmapped(reader);
  wait_for_tick_after(loaded_.changed);
}

/// A fault maps up to a huge page, but only within one area of the mapping. Giving what is resident another
/// flag than the rest parts the two.
void LoadedFile::keep_remote_parts_unmapped(const Reader& reader) const {
  advise(pages_around(reader.data()), Advice::not_in_core_dumps);
  for (const fb::Segment* segment : *reader.description().segments())
    if (!segment->is_remote()) advise(pages_around(reader.stored(*segment)), Advice::in_core_dumps);
}

WeightReading LoadedFile::start_reading(const Reader& reader) {
  if (!guard_) return {};
  const uint64_t faults = guard_->faults();
  if (faults == faults_at_copy_) return {false, faults};
  const OpenFile::Stamp now = file_.stamp();
  if (faults == 0 && is_as_loaded(reader, now)) return {true, faults};
  if (now.changed == refused_ || !copy_weights(reader)) {
    refused_ = now.changed;
    report_change();
  }
  faults_at_copy_ = faults;
  return {false, faults};
}

void LoadedFile::confirm(const Reader& reader, WeightReading reading) {
  if (!guard_) return;
  if (reading.is_shared && (faults_at_copy_ != never || !is_as_loaded(reader, file_.stamp())))
    report_change();
  if (guard_->faults() != reading.faults) report_change();
}

/// Renaming another file over this one changes it too, but so does `cp -p` of one of the same size and age.
bool LoadedFile::is_as_loaded(const Reader& reader, const OpenFile::Stamp& now) {
  if (now.size != loaded_.size || now.written != loaded_.written || refused_ != 0) return false;
  if (now.changed == checked_) return true;
  if (!std::ranges::all_of(reader.blocks(/*with_remote=*/false), &Reader::Block::is_intact)) return false;
  checked_ = now.changed;
  return true;
}

/// Only a file that is the same from its first byte on will do, since segments can share a large page.
bool LoadedFile::copy_weights(const Reader& reader) try {
  exec_format::Header header;
  file_.read_at(0, std::as_writable_bytes(std::span(&header, 1)));
  if (std::memcmp(&header, bytes().data(), sizeof header) != 0) return false;
  const std::vector<Reader::Block> blocks = reader.blocks(/*with_remote=*/false);
  std::vector<PrivatePages> copies;
  for (const fb::Segment* segment : *reader.description().segments()) {
    if (segment->is_remote() || segment->stored_bytes() == 0) continue;
    const PrivatePages& pages = copies.emplace_back(file_, bytes(), reader.stored(*segment));
    for (const Reader::Block& block : blocks)
      if (pages.holds(block.bytes) && !Reader::Block{pages.copy_of(block.bytes), block.checksum}.is_intact())
        return false;
  }
  for (PrivatePages& pages : copies) pages.take_place();
  return true;
} catch (const Error&) {
  return false;
}

void LoadedFile::report_change() const {
  throw Failure(KILN_BAD_FILE,
                {file_.name(), ": the file has been written into",
                 file_.stamp().size < loaded_.size ? " and cut short" : "",
                 " since it was loaded; load it again, and replace a file by renaming another over it"});
}

}  // namespace kiln::loader
