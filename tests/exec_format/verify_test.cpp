#include "kiln/exec_format/verify.h"

#include <gmock/gmock.h>

#include "kiln/exec_format/expressions.h"
#include "kiln/exec_format/reader.h"
#include "kiln/fixtures/error_of.h"
#include "kiln/fixtures/executable_builder.h"

namespace kiln::exec_format {
namespace {

using namespace fixtures;
using testing::HasSubstr;

/// A valid description, to be broken in one way.
struct Parts {
  Parts() {
    ExecutableBuilder builder = add_ten();
    builder.variable("state", {1, 2});
    const std::vector<std::byte> file = builder.bytes();
    Reader(file, "").description().UnPackTo(&all);
  }

  fb::EntryT& entry() { return *all.entries[0]; }
  fb::LaunchT& launch() { return *entry().steps[0]->action.AsLaunch(); }
  fb::CopyT& copy() { return *entry().steps[1]->action.AsCopy(); }

  template <class Action>
  void prepend(Action action) {
    (*entry().steps.insert(entry().steps.begin(), std::make_unique<fb::StepT>()))
        ->action.Set(std::move(action));
  }

  std::vector<std::byte> serialize() const {
    flatbuffers::FlatBufferBuilder builder;
    fb::FinishExecutableBuffer(builder, fb::Executable::Pack(builder, &all));
    const auto bytes = std::as_bytes(std::span(builder.GetBufferPointer(), builder.GetSize()));
    return {bytes.begin(), bytes.end()};
  }

  fb::ExecutableT all;
};

constexpr uint64_t data_bytes = 3 * 4096;

TEST(Verify, NamesEachKindOfFault) {
  using fb::Operator, fb::Space;
  const std::vector<std::pair<const char*, void (*)(Parts&)>> cases{
      {"nothing was thrown", [](Parts&) {}},
      {"no entry point", [](Parts& p) { p.all.entries.clear(); }},
      {"no code image", [](Parts& p) { p.all.images.clear(); }},
      {"outside the file", [](Parts& p) { p.all.segments[0]->offset = ~uint64_t{4095}; }},
      {"not aligned", [](Parts& p) { p.all.segments[0]->offset = 8; }},
      {"two sizes disagree", [](Parts& p) { p.all.segments[0]->bytes = 400; }},
      {"one checksum for each block", [](Parts& p) { p.all.segments[0]->block_bytes = 0; }},
      {"segment 9", [](Parts& p) { p.all.images[0]->segment = 9; }},
      {"outside its image", [](Parts& p) { p.all.images[0]->kernel_offsets = {1 << 20}; }},
      {"one offset for each kernel", [](Parts& p) { p.all.images[0]->kernel_offsets.clear(); }},
      {"impossible shape", [](Parts& p) { p.all.variables[0]->shape = {1LL << 40, 1LL << 40}; }},
      {"too many axes", [](Parts& p) { p.all.variables[0]->shape.resize(65, 1); }},
      {"at most 256 GiB",
       [](Parts& p) {
         p.all.segments[0]->compression = fb::Compression::Zstd;
         p.all.segments[0]->bytes = uint64_t{1} << 40;
       }},
      {"initial value lies outside", [](Parts& p) { p.all.variables[0]->initial_offset = 4; }},
      {"does not come before", [](Parts& p) { p.entry().expressions[2] = {Operator::Add, 1, 2}; }},
      {"symbol 1", [](Parts& p) { p.entry().expressions[2] = {Operator::Symbol, 1, 0}; }},
      {"unknown operator 77", [](Parts& p) { p.entry().expressions[2] = {Operator{77}, 0, 0}; }},
      {"unknown element type 99", [](Parts& p) { p.entry().inputs[0]->type = fb::ElementType{99}; }},
      {"one text for each axis", [](Parts& p) { p.entry().outputs[0]->shape_text.clear(); }},
      {"no input gives the dimension 'n'", [](Parts& p) { p.entry().inputs[0]->shape = {0}; }},
      {"impossible bounds", [](Parts& p) { p.entry().symbols[0]->max = -1; }},
      {"one value for each dimension", [](Parts& p) { p.entry().planned_symbols = {1, 2}; }},
      {"expression 50", [](Parts& p) { p.entry().arena_bytes = 50; }},
      {"expression 51", [](Parts& p) { p.launch().dims = {51}; }},
      {"expression 52", [](Parts& p) { p.entry().allocations[0]->offset = 52; }},
      {"kernel 1", [](Parts& p) { p.launch().kernel = 1; }},
      {"work for each image", [](Parts& p) { p.launch().work.clear(); }},
      {"input 1", [](Parts& p) { p.launch().buffers[0] = {Space::Input, 1, 0}; }},
      {"output 1", [](Parts& p) { p.launch().buffers[0] = {Space::Output, 1, 0}; }},
      {"variable 1", [](Parts& p) { p.launch().buffers[0] = {Space::Variable, 1, 0}; }},
      {"variable 2", [](Parts& p) { p.entry().read_only_variables = {2}; }},
      {"constant lies outside",
       [](Parts& p) { p.launch().buffers[0] = {Space::Segment, 0, p.launch().cycles}; }},
      {"writes to an input", [](Parts& p) { *p.copy().to = {Space::Input, 0, 0}; }},
      {"pool buffer 0", [](Parts& p) { *p.copy().to = {Space::Pool, 0, 0}; }},
      {"argument 0", [](Parts& p) { *p.copy().to = {Space::Argument, 0, 0}; }},
      {"not a late one", [](Parts& p) { p.prepend(fb::RepeatT{}); }},
      {"not a late one", [](Parts& p) { p.prepend(fb::SetSymbolsT{.first = 1, .values = {0}}); }},
      {"governs more steps", [](Parts& p) { p.prepend(fb::SubroutineT{.steps = 3}); }},
      {"custom op 0", [](Parts& p) { p.prepend(fb::HostCallT{}); }},
      {"no earlier subroutine",
       [](Parts& p) {
         p.prepend(fb::CallT{});
         p.prepend(fb::SubroutineT{.steps = 1});
       }},
      {"wrong number of arguments",
       [](Parts& p) {
         p.prepend(fb::CallT{});
         p.prepend(fb::SubroutineT{.arguments = 2});
       }},
  };
  for (const auto& [message, spoil] : cases) {
    Parts parts;
    spoil(parts);
    EXPECT_THAT(error_of([&] { verify(parts.serialize(), data_bytes); }), HasSubstr(message));
  }
}

// The checksum hides these from a reader of files, but a writer with a bug would checksum its mistakes.
TEST(Verify, AChangedDescriptionIsRefusedOrSafeToWalk) {
  const std::vector<std::byte> original = Parts().serialize();
  int refused = 0;
  for (size_t at = 0; at < original.size(); ++at) {
    for (const int mask : {0x01, 0x08, 0x80}) {
      std::vector<std::byte> changed = original;
      changed[at] ^= static_cast<std::byte>(mask);
      try {
        for (const fb::Entry* entry : *verify(changed, data_bytes).entries())
          evaluate(*entry, std::vector<int64_t>(entry->symbols()->size(), 3));
      } catch (const std::runtime_error&) {
        ++refused;
      }
    }
  }
  EXPECT_GT(refused, original.size());
}

}  // namespace
}  // namespace kiln::exec_format
