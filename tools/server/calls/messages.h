// Requests and responses, as they are once a protocol has read them and before it writes them.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "kiln/server/base/memory_limit.h"
#include "kiln/server/calls/parameters.h"
#include "kiln/server/calls/tensor.h"

namespace kiln::server {

/// How an output is to travel, which decides the memory that writing it takes.
enum class Form { bytes, text };

struct Request {
  struct Wanted {
    std::string name;
    Form form;
  };

  explicit Request(MemoryLimit& limit) : memory(limit) {}

  std::optional<std::string> id;
  Parameters parameters;
  std::vector<Tensor> inputs;
  std::vector<Wanted> outputs;  ///< If there are none, all are wanted, in the form below.
  Form form = Form::bytes;
  Claim memory;
};

struct Response {
  struct Output {
    Tensor tensor;
    Form form;
  };

  explicit Response(MemoryLimit& limit) : memory(limit) {}

  std::vector<Output> outputs;
  const char* finish_reason = nullptr;  ///< In the last response of a generation.
  bool is_last = true;
  Claim memory;
};

/// What an output takes, with its message.
inline double bytes_to_answer(const runtime::TensorView& output, Form form) {
  // A number has up to 25 characters, in a string that doubles as it grows.
  constexpr double for_each_number = 75, copies = 2;
  return form == Form::text ? output.byte_count() + for_each_number * output.element_count()
                            : copies * output.byte_count();
}

}  // namespace kiln::server
