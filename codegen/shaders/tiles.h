// How products and attention bring their operands into shared memory, and multiply them from there.
#pragma once

#include "kiln/codegen/shaders/shader.h"

namespace kiln::emit {

/// One side of a product, as `lines` that each run down the `depth`: the rows of the first operand, or the
/// columns of the second. It is read in *pieces* of neighbours in memory.
struct Operand {
  /// Gives `lanes` numbers from one depth of a line on: down the depth, or else across the lines.
  using Line = std::function<Expr(Expr depth, int lanes)>;

  /// A plain matrix that an expression of the body gives. `index` has its batch.
  static Operand of(const Shader& shader, const Value* matrix, const Index& index, int64_t line_axis,
                    int64_t depth_axis, bool runs_down);

  /// Gives a function from a depth to the piece there, with zeros beyond the operand's edges. What depends
  /// only on the line is computed now, outside any loop over the depth.
  std::function<Expr(Expr depth)> pieces_of(Expr first_line) const;

  Dim lines, depth;
  DType dtype;
  std::function<Line(Expr line)> line;
  bool runs_down;         // a piece lies down the depth, and not across the lines
  bool has_whole_pieces;  // none crosses an edge, so each is one read
  int piece = quad;
  bool is_interleaved = false;  // the pieces of neighbouring lines lie side by side, although they run down
};

/// This invocation's share of moving tiles of an operand, `lines` by `depth`, through its registers.
class Staging {
 public:
  Staging(const Shader& shader, const Operand& operand, Expr first_line, int lines, int depth);

  /// Starts to read the tile at this depth.
  void fetch(Expr first_depth) const;
  /// Gives each four numbers that it has read, with the line and the depth of the first within the tile.
  void for_each_quad(const std::function<void(Expr line, Expr depth, Expr numbers)>& visit) const;

 private:
  struct Piece {
    Expr line, depth, exists;
    std::function<Expr(Expr)> read;
    Var numbers;
  };
  std::vector<Piece> pieces_;
};

/// The lines that one of `count` invocations has, `each` of them. They lie so that neighbours read
/// neighbouring banks of shared memory.
struct Share {
  Expr number;
  int count, each;
};

/// `lines` by `depth` numbers in shared memory, in quads that lie as the operand's pieces do.
class Tile {
 public:
  Tile(DType dtype, int lines, int depth, bool runs_down);

  bool runs_down() const { return runs_down_; }
  /// The line of the tile that is a share's number `which`.
  Expr line_of(const Share& share, Expr which) const;

  void store(Expr line, Expr depth, Expr numbers) const { quad_at(line, depth).store(numbers); }
  void store(const Staging& staging) const;
  /// For each of four depths, a vector of the share's lines.
  Exprs load(const Share& share, Expr first_depth) const;

 private:
  Pointer quad_at(Expr line, Expr depth) const;

  bool runs_down_;
  int pitch_;
  Pointer start_;
};

/// An invocation's sums: for each of its rows, a vector of its columns.
class Sums {
 public:
  Sums(DType dtype, int rows, int columns);

  const Var& operator[](size_t row) const { return rows_[row]; }
  int rows() const { return static_cast<int>(rows_.size()); }
  void clear() const;

  /// Adds the product of a number of a row with a vector of the columns'. Those of bytes are words of four.
  void add_product(int row, Expr number, Expr columns) const;
  /// Adds the product of two shares, over the first `depth` of their tiles.
  void add_product(const Tile& first, const Share& rows, const Tile& second, const Share& columns,
                   int depth) const;

  /// Emits `visit` only once, in a loop, so that a long epilogue is not copied for each row. Leaves the sums
  /// spoiled.
  void for_each_row(const std::function<void(Expr row, Expr sums)>& visit) const;

 private:
  std::vector<Var> rows_;
};

}  // namespace kiln::emit
