// Where a PyTorch model's result depends on the strides of its inputs, which an executable never sees.
#pragma once

#include <map>
#include <memory>
#include <set>

#include "kiln/ir/shape/index_map.h"

namespace kiln::torch {

using InputNames = std::set<std::string>;

/// Operators such as reshape give a view or a copy, as strides allow. Tensors that they connect are one
/// family, in which each such result starts a new branch. The choice shows only if the model writes on one
/// branch and then reads on another.
class Kinship {
 public:
  struct Family {
    int writes = 0;
    /// Those whose strides had a say in the choices.
    InputNames inputs;
    /// The sizes of what was copied. With a 1 among them, it might have been a view.
    Shape copied_sizes;
  };

  Kinship branch(const InputNames& inputs, const Shape& copied_sizes) const;
  void note_write();
  /// The family, if another of its branches has been written since this one started.
  const Family* changed_elsewhere() const;

 private:
  std::shared_ptr<Family> family_ = std::make_shared<Family>();
  std::shared_ptr<int> writes_seen_ = std::make_shared<int>();
};

/// The axes from the outermost in memory to the innermost, less those of size 1. Nothing if the elements have
/// gaps between them, or overlap.
std::optional<Ints> memory_order(const IndexMap& layout);

/// If not, the result is a view whatever the strides.
bool reshaping_joins_axes(const Shape& from, const Shape& to);

}  // namespace kiln::torch
