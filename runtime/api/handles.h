// What the C API's opaque types are. `kiln_entry` is in signature.h.
#pragma once

#include <memory>

#include "kiln/runtime/execute/context.h"
#include "kiln/runtime/load/executable.h"

struct kiln_options : kiln::loader::LoadOptions {};

struct kiln_executable {
  std::shared_ptr<const kiln::loader::Executable> shared;  ///< With its contexts.
};

struct kiln_context : kiln::loader::Context {
  using Context::Context;
  std::shared_ptr<kiln_context> self;  ///< The application's share. A stream has another.
};

struct kiln_stream {
  std::shared_ptr<kiln_context> context;
  kiln::loader::Stream* stream = nullptr;
};
