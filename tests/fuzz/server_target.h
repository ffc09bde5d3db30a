// What the server's fuzz targets share.
#pragma once

#include <cstdlib>
#include <utility>

#include "kiln/server/calls/messages.h"

inline constexpr size_t memory_for_a_request = 1 << 24;

/// Reading may end in a Refusal, and in nothing else.
template <class Read>
void read_or_refuse(const Read& read) {
  kiln::server::MemoryLimit memory(memory_for_a_request);
  try {
    read(memory);
  } catch (const kiln::server::Refusal& refusal) {
    if (*refusal.what() == '\0') std::abort();
  }
  if (memory.used() != 0) std::abort();
}

/// A response that sends the inputs back. Each must be as long as its shape says, since a model reads that
/// much.
inline kiln::server::Response echo_of(kiln::server::Request request, kiln::server::MemoryLimit& memory) {
  using kiln::server::Form;
  kiln::server::Response response(memory);
  for (kiln::server::Tensor& input : request.inputs) {
    if (input.data.size() != input.view().byte_count()) std::abort();
    const Form form = kiln::server::is_plain(input.dtype) ? request.form : Form::bytes;
    response.outputs.push_back({std::move(input), form});
  }
  return response;
}
