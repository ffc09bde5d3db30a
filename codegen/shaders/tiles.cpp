#include "kiln/codegen/shaders/tiles.h"

#include "kiln/codegen/emit/vectors.h"

namespace kiln::emit {

Operand Operand::of(const Shader& shader, const Value* matrix, const Index& index, int64_t line_axis,
                    int64_t depth_axis, bool runs_down) {
  const int64_t along = runs_down ? depth_axis : line_axis;
  const auto line = [=, &shader](Expr number) -> Line {
    return [=, &shader](Expr depth, int lanes) {
      Position at{index, along, {lanes}};
      at.index[line_axis] = number;
      at.index[depth_axis] = depth;
      return shader.evaluate(matrix, at);
    };
  };
  const Shape& shape = matrix->shape();
  return {shape[line_axis],
          shape[depth_axis],
          compute_type(matrix->dtype()),
          line,
          runs_down,
          is_multiple(shape[along], quad)};
}

std::function<Expr(Expr)> Operand::pieces_of(Expr first_line) const {
  const int lanes = has_whole_pieces ? piece : 1;
  std::vector<std::pair<Expr, Line>> parts;
  for (int i = 0; i < piece; i += lanes) {
    const Expr number = runs_down ? first_line : first_line + i;
    parts.push_back(runs_down && i > 0 ? parts.front() : std::pair(number < lines, line(number)));
  }
  return [*this, lanes, parts](Expr first_depth) {
    Exprs numbers;
    for (size_t i = 0; i < parts.size(); ++i) {
      const Expr at = runs_down ? first_depth + i : first_depth;
      numbers.push_back(computed_if(
          parts[i].first & (at < depth), [&] { return convert(parts[i].second(at, lanes), dtype); },
          filled(dtype, lanes, 0)));
    }
    return vector_of(numbers);
  };
}

Staging::Staging(const Shader& shader, const Operand& operand, Expr first_line, int lines, int depth) {
  const int piece = operand.piece, count = lines * depth / piece;
  for (int first = 0; first < count; first += invocation_count()) {
    const Expr number = shader.invocation() + first;
    const int across = operand.runs_down ? lines : lines / piece;
    auto [line, down] = split_index(number, count / across);
    if (!operand.runs_down || operand.is_interleaved) std::tie(down, line) = split_index(number, across);
    Expr& along = operand.runs_down ? down : line;
    along = along * piece;
    const Expr exists = first + invocation_count() <= count ? Expr(1) : number < count;
    pieces_.push_back(
        {line, down, exists, operand.pieces_of(first_line + line), Var(filled(operand.dtype, piece, 0))});
  }
}

void Staging::fetch(Expr first_depth) const {
  for (const Piece& piece : pieces_)
    when(piece.exists, [&] { piece.numbers.set(piece.read(first_depth + piece.depth)); });
}

void Staging::for_each_quad(const std::function<void(Expr, Expr, Expr)>& visit) const {
  for (const Piece& piece : pieces_)
    when(piece.exists, [&] {
      const Expr numbers = piece.numbers;
      for (int first = 0; first < numbers.lanes(); first += quad)
        visit(piece.line, piece.depth + first, some_lanes(numbers, first, quad));
    });
}

// An odd number of quads in a line puts those of neighbouring lines in different banks.
Tile::Tile(DType dtype, int lines, int depth, bool runs_down)
    : runs_down_(runs_down),
      pitch_(runs_down ? depth | quad : lines),
      start_(shared_array(dtype, (runs_down ? lines : depth) * pitch_, quad)) {}

Pointer Tile::quad_at(Expr line, Expr depth) const {
  return start_ + (runs_down_ ? line * pitch_ + depth : depth * pitch_ + line);
}

Expr Tile::line_of(const Share& share, Expr which) const {
  if (runs_down_) return which * share.count + share.number;
  const auto [number, within] = split_index(which, quad);
  return (number * share.count + share.number) * quad + within;
}

void Tile::store(const Staging& staging) const {
  staging.for_each_quad([&](Expr line, Expr depth, Expr numbers) { store(line, depth, numbers); });
}

Exprs Tile::load(const Share& share, Expr first_depth) const {
  std::vector<Exprs> by_depth(quad);
  for (int which = 0; which < share.each; which += runs_down_ ? 1 : quad)
    for (int step = 0; step < (runs_down_ ? 1 : quad); ++step) {
      const Expr numbers = quad_at(line_of(share, which), first_depth + step).load({quad});
      for (int i = 0; i < quad; ++i) by_depth[runs_down_ ? i : step].push_back(lane(numbers, i));
    }
  Exprs vectors;
  for (const Exprs& numbers : by_depth) vectors.push_back(vector_of(numbers));
  return vectors;
}

Sums::Sums(DType dtype, int rows, int columns) {
  while (std::ssize(rows_) < rows) rows_.emplace_back(filled(dtype, columns, 0));
}

void Sums::clear() const {
  for (const Var& row : rows_) row.set(0);
}

void Sums::add_product(int row, Expr number, Expr columns) const {
  const Expr sums = rows_[row];
  rows_[row].set(number.dtype() == sums.dtype() ? multiply_add(number, columns, sums)
                                                : add_byte_products(sums, number, columns));
}

void Sums::add_product(const Tile& first, const Share& rows, const Tile& second, const Share& columns,
                       int depth) const {
  loop(0, depth / quad, [&](Expr trip) {
    const Exprs of_rows = first.load(rows, trip * quad), of_columns = second.load(columns, trip * quad);
    for (int step = 0; step < quad; ++step)
      for (int row = 0; row < rows.each; ++row) add_product(row, lane(of_rows[step], row), of_columns[step]);
  });
}

void Sums::for_each_row(const std::function<void(Expr, Expr)>& visit) const {
  // Registers cannot be indexed, so the rows move up by one in each trip.
  loop(0, rows(), [&](Expr row) {
    visit(row, rows_.front());
    for (size_t i = 1; i < rows_.size(); ++i) rows_[i - 1].set(rows_[i]);
  });
}

}  // namespace kiln::emit
