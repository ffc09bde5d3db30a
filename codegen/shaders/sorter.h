#pragma once

#include "kiln/codegen/shaders/shader.h"

namespace kiln::emit {

/// The keys and positions of a Sorting, in the scratch.
class Sorter {
 public:
  using KeyAt = std::function<Expr(Expr row, Expr position)>;

  Sorter(const Shader& shader, const Sorting& sorting) : shader_(shader), sorting_(sorting) {}

  /// Emits a stage, unless it is the last, which is the caller's. Says whether it did.
  bool emit(SortShader::Stage stage, const KeyAt& key_at) const;

  /// For the last stage.
  Expr key(Expr row, Expr rank) const { return keys(final_half(), row).gather(rank, {}); }
  Expr position(Expr row, Expr rank) const { return positions(final_half(), row).gather(rank, {}); }

 private:
  void rank_runs(const KeyAt& key_at) const;
  void merge_runs() const;
  Expr final_half() const;
  Expr start_of(Expr half, Expr row) const { return (half * sorting_.rows + row) * sorting_.length; }
  Pointer keys(Expr half, Expr row) const { return shader_.scratch(sorting_.key) + start_of(half, row); }
  Pointer positions(Expr half, Expr row) const { return keys(2, 0).as(DType::i32) + start_of(half, row); }

  const Shader& shader_;
  const Sorting& sorting_;
};

}  // namespace kiln::emit
