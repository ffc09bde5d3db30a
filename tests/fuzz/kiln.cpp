// Inspects, loads and runs a .kiln file, with kernels that do nothing: its own code is trusted, and changed
// code is not.
#include <algorithm>
#include <cstring>
#include <future>

#include "kiln/exec_format/container.h"
#include "kiln/exec_format/fields.h"
#include "kiln/exec_format/reader.h"
#include "kiln/fixtures/released.h"
#include "kiln/runtime/api/internal.h"
#include "kiln/tools/inspect/inspect.h"
#include "target.h"

namespace {

using namespace kiln;
using namespace std::chrono_literals;
using exec_format::or_empty;

constexpr size_t most_bytes = 1 << 20;

/// A file of this description and of segments of zeros, with every checksum right.
std::string file_around(std::string_view description) {
  exec_format::Header header{.description_bytes = description.size()};
  header.data_offset =
      exec_format::align_up(sizeof header + description.size(), exec_format::segment_alignment);
  header.file_bytes = header.data_offset + 12 * exec_format::segment_alignment;
  std::string file(header.file_bytes, '\0');
  description.copy(&file[sizeof header], description.size());
  const auto seal = [&] {
    header.description_checksum =
        exec_format::checksum(bytes_of(file).subspan(sizeof header, description.size()));
    header.header_checksum = checksum(header);
    std::memcpy(file.data(), &header, sizeof header);
  };
  seal();
  const exec_format::Reader reader(bytes_of(file), "");
  std::vector<std::pair<size_t, uint64_t>> sums;
  const std::vector<exec_format::Reader::Block> blocks = reader.blocks();
  for (const fb::Segment* segment : *reader.description().segments())
    for (size_t i = 0; i < segment->checksums()->size(); ++i)
      sums.emplace_back(reinterpret_cast<const char*>(segment->checksums()->Data()) - file.data() + 8 * i,
                        exec_format::checksum(blocks[sums.size()].bytes));
  for (const auto& [offset, sum] : sums) std::memcpy(&file[offset], &sum, sizeof sum);
  seal();
  return file;
}

runtime::LoadOptions harmless_options(const fb::Executable& description) {
  runtime::LoadOptions options{.threads = 1};
  options.kernels.assign(description.kernel_names()->size(),
                         [](auto...) -> int32_t { return KILN_KERNEL_OK; });
  for (const flatbuffers::String* name : or_empty(description.functions()))
    options.custom_ops.push_back(
        {name->str(), [](const kiln_custom_call*, void*) -> const char* { return nullptr; }});
  options.allocator = {[](size_t bytes, size_t alignment, void*) {
                         return bytes > most_bytes ? nullptr : std::aligned_alloc(alignment, bytes);
                       },
                       [](void* memory, size_t, void*) { std::free(memory); }};
  return options;
}

/// A valid file may ask for any amount of threads, memory and disk.
bool is_modest(const runtime::Executable& executable) {
  const auto is_small = [](const kiln_tensor_info& info) {
    double count = 1;
    for (const int64_t size : std::span(info.shape, info.rank)) count *= size < 0 ? 3 : size;
    return count <= 4096 && kiln_dtype_size(info.dtype) <= 8;
  };
  const auto is_small_entry = [&](const runtime::Entry& entry) {
    return std::ranges::all_of(entry.inputs(), is_small) &&
           std::ranges::all_of(entry.streamed_inputs(), is_small) &&
           entry.streamed_inputs().empty() == entry.streamed_outputs().empty();
  };
  const fb::Executable& file = description(executable);
  for (const fb::RemoteBuffer* buffer : or_empty(file.remote_buffers()))
    if (buffer->bytes() > most_bytes) return false;
  return file.replicas() <= 2 && std::ranges::all_of(executable.entries(), is_small_entry);
}

void run(const runtime::Executable& executable) {
  runtime::Context context(executable, 1);
  std::promise<void> end;
  const auto watchdog = std::async(std::launch::async, [&context, has_ended = end.get_future()] {
    if (has_ended.wait_for(20ms) == std::future_status::timeout) context.cancel();
  });
  fixtures::Exercise(executable.get(), /*timeout=*/0.02).run(context.get());
  end.set_value();
  watchdog.wait();
}

}  // namespace

void read_input(std::string_view input) try {
  const std::string file = input.starts_with("\x89KILN") ? std::string(input) : file_around(input);
  const exec_format::Reader reader(bytes_of(file), "");
  const auto bytes = reader.bytes();
  const runtime::Executable executable =
      runtime::load_owned({bytes.begin(), bytes.end()}, harmless_options(reader.description()));
  if (is_modest(executable)) run(executable);
  tools::inspect({.file = as_file(file), .html_file = scratch_folder() / "page.html"});
} catch (const runtime::Error&) {
  return;
}
