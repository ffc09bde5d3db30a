// A tensor's elements as JSON text. A JSON library's tree of them takes ten times the time and the memory,
// and has no place for the bare words NaN, Infinity and -Infinity, which Triton and its clients write.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "kiln/server/base/json.h"
#include "kiln/server/base/memory_limit.h"
#include "kiln/server/calls/tensor.h"

namespace kiln::server {

/// A request's JSON without its long lists.
class Outline {
 public:
  /// Sets aside each list that is a field of an object at this depth, where the whole request is at 1.
  /// `text` must outlive it.
  Outline(std::string_view text, int depth, Claim& memory);

  json& tree() { return tree_; }
  /// The text of the list that a field of the tree stands for.
  std::string_view list_for(const json& placeholder) const { return lists_.at(placeholder.at(0)); }

 private:
  std::vector<std::string_view> lists_;
  json tree_;
};

/// Fills the data of a tensor that has its type and shape, from a flat list or from lists nested as the shape
/// is.
void read_elements(std::string_view list, Tensor& tensor, Claim& memory);
/// A flat list of any length, as a tensor of INT64.
Tensor read_integers(std::string_view list, Claim& memory);

/// Appends them as a flat list.
void write_elements(const Tensor& tensor, std::string& text);

}  // namespace kiln::server
