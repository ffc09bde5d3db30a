// Matmuls and convolutions of f16 or of bytes, on a device with cooperative matrices. A workgroup has a tile
// of the result, whose patches its subgroups share out. A patch is a few *fragments*, each one such matrix.
//
//   for each tile of the depth:
//     put the rows and the columns in shared memory, and start to read the next
//     for each fragment of the depth: a subgroup adds the products of its patch's fragments
//   for each fragment of a patch: pass it through shared memory, and apply the epilogue

#include "kiln/codegen/shaders/products/tile_place.h"

namespace kiln::emit {
namespace {

constexpr int patches = MatrixProductShader::patch_rows * MatrixProductShader::patch_columns;
/// The fewest that a workgroup can have, which is with the widest subgroups that Vulkan allows.
constexpr int fewest_subgroups = 2;

/// A tile of an operand as words in shared memory, from which fragments load.
class FragmentTile {
 public:
  FragmentTile(const MatrixShape& matrix, Fragment::Use use, const Operand& operand, int lines, int depth)
      : matrix_(matrix),
        use_(use),
        runs_down_(operand.runs_down),
        in_word_(is_of_bytes() ? 1 : 2),
        // The padding keeps each run aligned to 16 bytes, and starts it in other banks than the last.
        pitch_((is_by_lines() ? depth : lines) / in_word_ + quad),
        words_(shared_array(DType::u32, (is_by_lines() ? lines : depth) * pitch_)) {}

  void store(const Staging& staging) const {
    staging.for_each_quad([&](Expr line, Expr depth, Expr numbers) {
      // Devices multiply bytes of one sign, so the rows, which are u8, are made 128 less.
      const Expr words = !is_of_bytes()                 ? pack_halves(numbers)
                         : use_ == Fragment::Use::first ? numbers ^ 0x80808080
                                                        : numbers;
      const int stride = runs_down_ == is_by_lines() ? 1 : pitch_;
      for (int i = 0; i < words.lanes(); ++i) (word_at(line, depth) + i * stride).store(lane(words, i));
    });
  }

  Fragment load(Expr line, Expr depth) const {
    return Fragment::load(matrix_, use_, word_at(line, depth), pitch_,
                          is_by_lines() == (use_ == Fragment::Use::second));
  }

 private:
  bool is_of_bytes() const { return matrix_.operands == DType::i8; }
  /// A word of bytes lies down the depth, whichever way the words do.
  bool is_by_lines() const { return runs_down_ || is_of_bytes(); }
  Pointer word_at(Expr line, Expr depth) const {
    return words_ + (is_by_lines() ? line * pitch_ + split_index(depth, in_word_).first
                                   : depth * pitch_ + split_index(line, in_word_).first);
  }

  MatrixShape matrix_;
  Fragment::Use use_;
  bool runs_down_;
  int in_word_, pitch_;
  Pointer words_;
};

class Patch {
 public:
  Patch(const MatrixProductShader& tile, Expr number)
      : tile_(tile),
        down_(tile.rows / MatrixProductShader::patch_rows / tile.matrix.rows),
        across_(tile.columns / MatrixProductShader::patch_columns / tile.matrix.columns),
        number_(number) {
    while (std::ssize(sums_) < fragments()) sums_.emplace_back(tile.matrix);
    while (tile.shape.is_of_bytes && std::ssize(column_sums_) < across_)
      column_sums_.emplace_back(tile.matrix);
  }

  Expr number() const { return number_; }
  int fragments() const { return down_ * across_; }

  /// The row and the column within the tile at which a fragment of any patch starts.
  std::pair<Expr, Expr> corner_of(Expr patch, Expr fragment) const {
    const auto [y, x] = split_index(patch, MatrixProductShader::patch_columns);
    const auto [row, column] = split_index(fragment, across_);
    return {(y * down_ + row) * tile_.matrix.rows, (x * across_ + column) * tile_.matrix.columns};
  }

  void add_product(const FragmentTile& rows, const FragmentTile& columns) const {
    const MatrixShape& matrix = tile_.matrix;
    loop(0, tile_.depth, tile_.shape.is_of_bytes ? matrix.depth / quad : matrix.depth, [&](Expr depth) {
      std::vector<Fragment> of_columns;
      of_columns.reserve(across_);
      for (int x = 0; x < across_; ++x)
        of_columns.push_back(columns.load(corner_of(number_, x).second, depth));
      for (int y = 0; y < down_; ++y) {
        const Fragment of_rows = rows.load(corner_of(number_, y * across_).first, depth);
        for (int x = 0; x < across_; ++x) sums_[y * across_ + x].add_product(of_rows, of_columns[x]);
      }
      for (size_t x = 0; x < column_sums_.size(); ++x)
        column_sums_[x].add_product(Fragment::filled(matrix, Fragment::Use::first, half_of_offset),
                                    of_columns[x]);
    });
  }

  void store(Expr fragment, Pointer to) const {
    for (int i = 0; i < fragments(); ++i)
      when(equal(fragment, i), [&] {
        for (int half = 0; half < 2 && !column_sums_.empty(); ++half) sums_[i].add(column_sums_[i % across_]);
        sums_[i].store(to);
      });
  }

 private:
  /// An i8 cannot hold the 128 that the rows have lost.
  static constexpr int half_of_offset = 64;

  const MatrixProductShader& tile_;
  int down_, across_;
  Expr number_;
  std::vector<FragmentSums> sums_, column_sums_;
};

}  // namespace

template <>
void emit_shader(const Shader& shader, const MatrixProductShader& tile) {
  const ProductShape& shape = tile.shape;
  const TilePlace place(shader, shape, tile.rows, tile.columns);
  const Product product(shader, shape, place.product);
  const Operand rows = product.rows(), columns = product.columns();
  const std::array stagings{Staging(shader, rows, place.first_row, tile.rows, tile.depth),
                            Staging(shader, columns, place.first_column, tile.columns, tile.depth)};
  const FragmentTile row_tile(tile.matrix, Fragment::Use::first, rows, tile.rows, tile.depth);
  const FragmentTile column_tile(tile.matrix, Fragment::Use::second, columns, tile.columns, tile.depth);

  // Where subgroups are few, each takes several turns. The driver drops the turns that its own never need.
  const Expr subgroups = split_index(invocation_count(), subgroup_size()).first;
  std::vector<Patch> own;
  own.reserve(patches / fewest_subgroups);
  for (int turn = 0; turn < patches / fewest_subgroups; ++turn)
    own.emplace_back(tile, subgroup_number() + subgroups * turn);
  const auto for_each_patch = [&](const std::function<void(const Patch&)>& visit) {
    for (size_t turn = 0; turn < own.size(); ++turn)
      when(subgroups * turn < patches,
           [&] { when(own[turn].number() < patches, [&] { visit(own[turn]); }); });
  };
  for_each_tile(
      shader, place, shape.depth, tile.depth, stagings,
      [&] {
        row_tile.store(stagings[0]);
        column_tile.store(stagings[1]);
      },
      [&](Expr /*trip*/) {
        for_each_patch([&](const Patch& patch) { patch.add_product(row_tile, column_tile); });
      });

  const int area = tile.matrix.rows * tile.matrix.columns;
  const Pointer results = shared_array(shape.sums, patches * area);
  loop(0, own.front().fragments(), [&](Expr fragment) {
    for_each_patch([&](const Patch& patch) { patch.store(fragment, results + patch.number() * area); });
    barrier();
    loop(shader.invocation(), patches * area / quad, invocation_count(), [&](Expr number) {
      const auto [patch, within] = split_index(number * quad, area);
      const auto [top, left] = own.front().corner_of(patch, fragment);
      const auto [row, column] = split_index(within, tile.matrix.columns);
      product.deliver(place.first_row + top + row, place.first_column + left + column, place.part,
                      (results + number * quad).load({quad}));
    });
    barrier();
  });
}

}  // namespace kiln::emit
