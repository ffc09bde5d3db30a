#pragma once

#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "kiln/server/scheduling/job.h"

namespace kiln::server {

/// What a request says about its sequence.
struct SequencePart {
  std::string id;  ///< As JSON, so that 7 and "7" differ. Empty if the request belongs to none.
  bool starts = false;
  bool ends = false;
};

/// A job that runs an entry point once.
struct Inference : Job {
  struct Wanted {
    size_t index;
    Form form;
  };

  explicit Inference(Job job);

  /// Checks the request against its version, and works out from its shapes what it will need. Everything that
  /// can be refused without running is refused here.
  void bind();
  /// Whether one run can serve both. It is quick, since it takes equal hashes for equal inputs.
  bool can_join(const Inference& other) const {
    return rows && other.rows && entry == other.entry && likeness == other.likeness;
  }
  /// Sends the outcome.
  void finish();

  SequencePart sequence;

  // `bind` sets these, and puts the request's inputs in order.
  const EntryPoint* entry = nullptr;
  std::vector<Wanted> wanted;
  runtime::Prediction prediction;
  std::optional<int64_t> rows;   ///< Along the batch dimension, if it can be joined with others.
  std::vector<size_t> likeness;  ///< Its other sizes, and the hashes of the inputs that lack that dimension.

  std::variant<std::monostate, Response, Refusal> outcome;
};

}  // namespace kiln::server
