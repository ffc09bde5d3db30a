// Each recipe adds one primitive, or a pattern that some pass looks for, and returns its result.

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>

#include "kiln/ir/primitives/bitcast.h"
#include "kiln/ir/primitives/forest.h"
#include "kiln/ir/primitives/fourier.h"
#include "kiln/ir/primitives/generators.h"
#include "kiln/ir/primitives/gradients.h"
#include "kiln/ir/primitives/indexing.h"
#include "kiln/ir/primitives/movement.h"
#include "kiln/ir/primitives/ordered.h"
#include "kiln/ir/primitives/packing.h"
#include "kiln/ir/primitives/products.h"
#include "kiln/ir/primitives/scatter.h"
#include "kiln/ir/primitives/suppress.h"
#include "kiln/ir/primitives/tabulated.h"
#include "kiln/ir/primitives/windows.h"
#include "kiln/ir/primitives/winograd.h"
#include "kiln/random/sampler.h"

namespace kiln::random {
namespace {

bool has_axes(const Value* x) { return x->rank() > 0; }
bool has_float_rows(const Value* x) { return has_axes(x) && is_float(x->dtype()); }
bool is_numeric(const Value* x) { return x->dtype() != DType::boolean; }
int64_t some_axis(Sampler& s, const Value* x) { return s.between(0, x->rank() - 1); }

Ints some_axes(Sampler& s, const Value* x) {
  if (s.percent(40)) return {x->rank() - 1};
  Ints axes = part(s.permutation(x->rank()), 0, s.between(1, x->rank()));
  std::ranges::sort(axes);
  return axes;
}

Value* fresh(Sampler& s, const TensorType& type, double spread = 2) {
  return is_static(type.shape) && s.percent(45) ? s.constant(type, spread) : s.input(type, spread);
}

/// An exact or inexact tensor of this type: an earlier result, or something new behind a view.
Value* operand(Sampler& s, const TensorType& type, bool exact = false) {
  const auto fits = [&](const Value* x) { return x->type() == type && (!exact || s.is_exact(x)); };
  if (Value* earlier = s.percent(50) ? s.find(fits) : nullptr) return earlier;
  Shape shape = type.shape;
  if (s.percent(35)) {
    const auto symbols = s.stretching_symbols();
    for (Dim& size : shape)
      if (s.percent(55)) size = symbols && size == symbols->second && s.percent(50) ? symbols->first : 1;
    return s.add(Broadcast{type.shape}, {fresh(s, {type.dtype, shape})});
  }
  if (s.percent(20)) {
    const Ints order = s.permutation(type.rank());
    return s.add(Transpose{inverse_permutation(order)}, {fresh(s, {type.dtype, pick(shape, order)})});
  }
  if (s.percent(12) && type.rank() > 0) {
    Slice slice{Shape(type.rank()), Ints(type.rank(), 1), type.shape};
    const int64_t axis = s.between(0, type.rank() - 1);
    slice.starts[axis] = 1;
    slice.steps[axis] = s.between(1, 2);
    shape[axis] = shape[axis] * slice.steps[axis] + 2;
    return s.add(slice, {fresh(s, {type.dtype, shape})});
  }
  return fresh(s, type);
}

Value* with_number(Sampler& s, Fn fn, Value* x, double number) {
  return s.add(fn, {x, s.filled(x->type(), number)});
}

Value* positive(Sampler& s, Value* x) { return with_number(s, Fn::add, s.add(Fn::abs, {x}), 0.5); }

Value* pointwise(Sampler& s) {
  const Fn fn =
      s.percent(30) ? s.one_of<Fn>({Fn::add, Fn::mul, Fn::max}) : static_cast<Fn>(s.between(0, fn_count - 1));
  const bool jumps =
      info(fn).gives_bool || fn == Fn::floor || fn == Fn::ceil || fn == Fn::round || fn == Fn::rem;
  Value* x = s.any([&](const Value* x) { return info(fn).accepts(x->dtype()) && (!jumps || s.is_exact(x)); });
  const bool floats = is_float(x->dtype());
  if (floats && (fn == Fn::log || fn == Fn::sqrt || fn == Fn::pow)) x = positive(s, x);
  if (info(fn).arity == 1) return s.add(fn, {x});
  Value* y = s.percent(20) ? s.filled(x->type(), s.one_of<double>({-1, 0, 1, 2, 3, 0.5}))
                           : operand(s, x->type(), jumps);
  if (fn == Fn::select) return s.add(fn, {operand(s, {DType::boolean, x->shape()}), x, y});
  if (floats && fn == Fn::div) return s.add(fn, {x, positive(s, y)});
  if (!floats && (fn == Fn::div || fn == Fn::rem)) {
    Value* is_zero = s.add(Fn::equal, {y, s.filled(y->type(), 0)});
    return s.add(fn, {x, s.add(Fn::select, {is_zero, s.filled(y->type(), 1), y})});
  }
  return s.add(fn, s.percent(70) ? Values{x, y} : Values{y, x});
}

Value* cast(Sampler& s) {
  const auto to = static_cast<DType>(s.between(0, arithmetic_dtype_count - 1));
  return s.add(Cast{to}, {s.any([&](const Value* x) { return is_float(to) || s.is_exact(x); })});
}

Value* reshape(Sampler& s) {
  Value* x = s.any();
  Shape factors;
  for (const Dim size : x->shape()) {
    const int64_t divisor = s.between(1, 4);
    const bool splits = size.is_constant() && size.constant() % divisor == 0 && s.percent(50);
    factors = joined(factors, splits ? Shape{divisor, size.constant() / divisor} : Shape{size});
  }
  if (s.percent(20)) factors = pick(factors, s.permutation(std::ssize(factors)));
  Shape shape(s.percent(15), 1);
  for (const Dim factor : factors)
    if (shape.size() == 5 || (!shape.empty() && s.percent(35)))
      shape.back() *= factor;
    else
      shape.push_back(factor);
  return s.add(Reshape{shape}, {x});
}

Value* transpose(Sampler& s) {
  Value* x = s.any([](const Value* x) { return x->rank() > 1; });
  return s.add(Transpose{s.permutation(x->rank())}, {x});
}

Value* broadcast(Sampler& s) {
  Value* x = s.any([](const Value* x) { return x->rank() < 5; });
  Shape shape = x->shape();
  shape.insert(shape.begin() + s.between(0, x->rank()), 1);
  x = s.add(Reshape{shape}, {x});
  for (Dim& size : shape)
    if (size == 1 && s.percent(80)) size = s.size(9);
  return s.add(Broadcast{shape}, {x});
}

Slice some_slice(Sampler& s, const Shape& shape) {
  Slice slice{Shape(shape.size()), Ints(shape.size(), 1), shape};
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (s.percent(45)) continue;
    const int64_t step = slice.steps[axis] = s.one_of<int64_t>({1, 1, 1, 2, 3, -1, -2});
    const int64_t skipped = shape[axis] == 1 ? 0 : s.between(0, 2);
    slice.starts[axis] = step > 0 ? Dim(skipped) : shape[axis] - 1 - skipped;
    slice.shape[axis] = ceil_div(max(shape[axis] - skipped, 0), std::abs(step));
    if (s.percent(25)) slice.shape[axis] = min(slice.shape[axis], s.between(1, 8));
  }
  return slice;
}

Value* slice(Sampler& s) {
  Value* x = s.any(has_axes);
  return s.add(some_slice(s, x->shape()), {x});
}

Value* slice_one_axis(Sampler& s) {
  Value* x = s.any(has_axes);
  const int64_t axis = some_axis(s, x);
  Slice slice{Shape(x->rank()), Ints(x->rank(), 1), x->shape()};
  slice.shape[axis] = s.between(1, 2);
  slice.starts[axis] = s.percent(50) ? s.between(0, 1) : x->shape()[axis] - slice.shape[axis];
  return s.add(slice, {x});
}

IndexMap some_block(Sampler& s, const Value* x) {
  const IndexMap block = *map_through(some_slice(s, x->shape()), IndexMap::dense(x->shape()));
  return s.percent(30) ? block.transposed(s.permutation(x->rank())) : block;
}

Value* view(Sampler& s) {
  Value* x = s.any();
  if (s.percent(50)) return s.add(View{some_block(s, x)}, {x});
  // Overlapping windows.
  return s.add(View{{{floor_div(max(x->type().elements() - 1, 0), 2), 3}, {2, 1}, 0}}, {x});
}

Value* update(Sampler& s) {
  Value* x = s.any();
  const IndexMap block = some_block(s, x);
  Value* values = s.percent(30)
                      ? s.add(Fn::max, {s.add(View{block}, {x}), operand(s, {x->dtype(), block.shape})})
                      : operand(s, {x->dtype(), block.shape});
  return s.add(Update{block}, {x, values});
}

Value* concat(Sampler& s) {
  Values pieces{s.any(has_axes)};
  const int64_t axis = some_axis(s, pieces[0]);
  for (int64_t more = s.between(0, 3); more > 0; --more) {
    TensorType type = pieces[0]->type();
    if (s.percent(60)) type.shape[axis] = s.size(20);
    pieces.insert(pieces.begin() + s.between(0, std::ssize(pieces)), operand(s, type));
  }
  return s.add(Concat{axis}, pieces);
}

Value* pad(Sampler& s) {
  Value* x = s.any(has_axes);
  Pad pad;
  for (Shape* side : {&pad.before, &pad.after})
    for (int64_t axis = 0; axis < x->rank(); ++axis) side->push_back(s.percent(60) ? 0 : s.size(3));
  return s.add(pad, {x, fresh(s, {x->dtype(), {}})});
}

/// A take where the indices are broadcast, and a gather of elements where they are not.
Value* gather(Sampler& s) {
  Value* x = s.any(has_axes);
  const int64_t axis = some_axis(s, x);
  Gather gather{IndexMap::dense(x->shape()), 0, x->shape()[axis], s.percent(50)};
  std::swap(gather.stride, gather.map.strides[axis]);
  gather.map.shape[axis] = s.size(20);
  Shape distinct = gather.map.shape;
  for (Dim& size : distinct)
    if (s.percent(50)) size = 1;
  Value* indices = s.indices(distinct, gather.wraps ? -gather.limit : 0, gather.limit);
  if (s.percent(25)) {
    gather.map.shape[axis] = 1;
    return s.add(gather, {x, s.filled({DType::i64, gather.map.shape}, gather.wraps ? -1 : 0)});
  }
  return s.add(gather, {x, s.add(Broadcast{gather.map.shape}, {indices})});
}

Value* iota(Sampler& s) {
  Value* x = s.any(is_numeric);
  Iota iota{x->shape(), {}, s.size(5)};
  for (int64_t axis = 0; axis < x->rank(); ++axis) iota.strides.push_back(s.between(-1, 2));
  return s.add(Fn::min, {x, s.add(Cast{x->dtype()}, {s.add(iota)})});
}

Value* dims(Sampler& s) {
  return s.add(Dims{s.one_of<DType>({DType::i32, DType::i64}), {3}, {s.size(9), s.size(9) * 2 - 5, 7}});
}

Reduction some_reduction(Sampler& s) { return static_cast<Reduction>(s.between(0, 3)); }

Value* reduce(Sampler& s) {
  Value* x = s.any(has_axes);
  return s.add(Reduce{some_reduction(s), some_axes(s, x)}, {x});
}

Value* scatter(Sampler& s) {
  Value* x = s.any(has_axes);
  const int64_t axis = some_axis(s, x);
  Scatter scatter{
      IndexMap::dense(x->shape()), 0, x->shape()[axis], s.percent(50), s.percent(70), some_reduction(s)};
  std::swap(scatter.stride, scatter.map.strides[axis]);
  scatter.map.shape[axis] = s.size(20);
  Shape distinct = scatter.map.shape;
  for (Dim& size : distinct)
    if (s.percent(50)) size = 1;
  Value* indices = s.indices(distinct, scatter.wraps ? -scatter.limit : 0, scatter.limit);
  return s.add(scatter, {x, s.add(Broadcast{scatter.map.shape}, {indices}),
                         operand(s, {x->dtype(), scatter.map.shape})});
}

Value* accumulate(Sampler& s) {
  Value* x = s.any(has_axes);
  const bool log = is_float(x->dtype()) && s.percent(20);
  return s.add(Accumulate{log ? Reduction::sum : some_reduction(s), {some_axis(s, x)}, log}, {x});
}

Value* argsort(Sampler& s) {
  Value* x = s.any([&](const Value* x) { return has_axes(x) && s.is_exact(x); });
  const int64_t axis = some_axis(s, x);
  const Dim length = x->shape()[axis];
  return s.add(Argsort{{axis}, s.percent(50) ? length : min(length, s.size(5)), s.percent(50)}, {x});
}

/// The corners come in any order, so some areas are negative.
Value* suppress(Sampler& s) {
  const DType floats = s.one_of<DType>({DType::f32, DType::f64});
  const Dim rows = s.size(3), count = s.size(70);
  return s.add(Suppress{}, {s.input({floats, {rows, count, 4}}), s.indices({rows}, 0, count + 2),
                            s.add(Reshape{}, {s.indices({1}, 0, count + 2)}),
                            s.filled({floats, {}}, s.between(0, 4) / 8.0)});
}

Value* fourier(Sampler& s) {
  const int64_t length = s.one_of<int64_t>({1, 2, 7, 12, 16, 26, 45}), parts = s.between(1, 2);
  const DType floats = s.one_of<DType>({DType::f32, DType::f64});
  return s.add(Fourier{parts == 2 && s.percent(50)}, {s.input({floats, {s.size(20), length, parts}})});
}

/// The leaves are whole numbers, so that their sums are exact.
Value* forest(Sampler& s) {
  const DType floats = s.one_of<DType>({DType::f32, DType::f64});
  const int64_t columns = s.between(1, 20), leaves = s.between(1, 9), width = s.one_of<int64_t>({1, 3, 17});
  const int64_t groups = s.between(1, 3), count = s.between(1, 18);
  Ints nodes, trees, weights;
  for (int64_t leaf = -leaves; leaf < 0; ++leaf) nodes.insert(nodes.end(), {0, 0, leaf, leaf});
  for (int64_t tree = 0, next = 0; tree < groups * count; ++tree) {
    const int64_t end = next + s.between(0, 7), lone_leaf = s.between(-leaves, -1);
    trees.insert(trees.end(), {next < end ? next : lone_leaf, next < end ? end : lone_leaf});
    for (; next < end; ++next) {
      const auto child = [&] {
        return next + 1 < end && s.percent(60) ? s.between(next + 1, end - 1) : s.between(-leaves, -1);
      };
      const double limit = s.between(-4, 4) / 4.0;
      const int64_t bits = floats == DType::f64 ? std::bit_cast<int64_t>(limit)
                                                : std::bit_cast<int32_t>(static_cast<float>(limit));
      nodes.insert(nodes.end(), {bits, s.between(0, columns - 1), child(), child()});
    }
  }
  while (std::ssize(weights) < leaves * width) weights.push_back(s.between(-9, 9));
  const auto table = [&](DType dtype, const Ints& shape, const Ints& values) {
    return s.add(Constant{Array::of(dtype, shape, values)});
  };
  return s.add(Forest{s.one_of<Reduction>({Reduction::sum, Reduction::min, Reduction::max})},
               {s.input({floats, {s.size(130), columns}}),
                table(Forest::word_for(floats), {std::ssize(nodes) / 4, 4}, nodes),
                table(floats, {leaves, width}, weights), table(DType::i32, {groups, count, 2}, trees)});
}

Value* tabulated(Sampler& s) {
  Value* x = s.input({s.one_of<DType>({DType::u8, DType::i8}), s.shape(s.between(0, 3))});
  if (!is_byte(x->dtype())) throw Unfit{};
  Tabulated function{s.one_of<DType>({DType::u8, DType::i8}), Ints(Tabulated::entries)};
  for (int64_t& entry : function.table) entry = s.between(0, UINT8_MAX);
  return s.add(function, {x});
}

/// Only integers come out, since arbitrary bits make floats that cannot be compared.
Value* bitcast(Sampler& s) {
  Value* x = s.input({s.dtype(), s.shape(s.between(0, 3))});
  const DType to = s.one_of<DType>({DType::i8, DType::u16, DType::i32, DType::u64});
  if (!is_numeric(x) || size_of(to) != size_of(x->dtype())) throw Unfit{};
  return s.add(Bitcast{to}, {x});
}

Value* softmax(Sampler& s) {
  Value* x = s.any(has_float_rows);
  return s.add(Softmax{some_axes(s, x), s.percent(30)}, {x});
}

Value* normalize(Sampler& s) {
  Value* x = s.any(has_float_rows);
  return s.add(Normalize{some_axes(s, x), 1e-3, s.percent(60)}, {x});
}

/// A bias, a batch norm or nothing.
Value* with_channel_terms(Sampler& s, Value* x) {
  if (!x->shape().back().is_constant()) return x;
  const TensorType channels{x->dtype(), joined(Shape(x->rank() - 1, 1), {x->shape().back()})};
  for (const Fn fn : {Fn::add, Fn::mul, Fn::add})
    if (s.percent(30)) x = s.add(fn, {x, s.add(Broadcast{x->shape()}, {s.constant(channels)})});
  return x;
}

Value* matmul(Sampler& s) {
  Value* x = s.any([](const Value* x) { return x->rank() >= 2 && is_numeric(x); });
  const Shape batch = part(x->shape(), 0, -2), matrix = part(x->shape(), -2);
  if (s.percent(20))
    return s.add(Matmul{}, {operand(s, {x->dtype(), joined(batch, {s.size(40), matrix[0]})}), x});
  const Shape columns{matrix[1], s.size(140)};
  Value* weights = s.percent(50)
                       ? operand(s, {x->dtype(), joined(batch, columns)})
                       : s.add(Broadcast{joined(batch, columns)},
                               {fresh(s, {x->dtype(), joined(Shape(batch.size(), 1), columns)}, 0.5)});
  return with_channel_terms(s, s.add(Matmul{}, {x, weights}));
}

Window some_window(Sampler& s, int64_t rank) {
  Window window;
  const bool is_padded = s.percent(65);
  for (int64_t axis = 0; axis < rank; ++axis) {
    window.size.push_back(s.between(1, rank == 1 || s.percent(10) ? 9 : 3));
    window.strides.push_back(s.one_of<int64_t>({1, 1, 2, 3}));
    window.dilations.push_back(s.one_of<int64_t>({1, 1, 1, 2, 3}));
    for (Shape* side : {&window.pad_before, &window.pad_after})
      side->push_back(!is_padded ? 0 : s.percent(8) ? s.size(12) : s.between(0, 3));
  }
  return window;
}

/// [batch, spatial..., channels]: an earlier result, or something new with this many channels.
Value* image(Sampler& s, int64_t channels) {
  const auto fits = [](const Value* x) {
    return x->rank() >= 3 && x->shape().back().is_constant() && is_numeric(x);
  };
  if (Value* earlier = s.percent(55) ? s.find(fits) : nullptr) return earlier;
  Shape shape{s.percent(60) ? 1 : s.size(3)};
  const int64_t rank = s.between(1, 3);
  for (int64_t axis = 0; axis < rank; ++axis) shape.push_back(s.size(axis + 1 == rank ? 40 / rank : 7));
  return operand(s, {s.dtype(), joined(shape, {channels})});
}

Value* convolve(Sampler& s, Value* x, const Conv& conv, int64_t outputs) {
  const Ints filter = joined(conv.window.size, {x->shape().back().constant() / conv.groups, outputs});
  Value* weights = s.percent(75) ? s.constant({x->dtype(), to_shape(filter)}, 0.25)
                                 : operand(s, {x->dtype(), to_shape(filter)});
  Value* y = with_channel_terms(s, s.add(conv, {x, weights}));
  // Importers put the channels first again.
  const Ints channels_first = joined({0, y->rank() - 1}, part(first_axes(y->rank()), 1, -1));
  return s.percent(20) ? s.add(Transpose{channels_first}, {y}) : y;
}

Value* conv(Sampler& s) {
  int64_t groups = s.one_of<int64_t>({1, 1, 1, 2, 3});
  Value* x = image(s, groups * s.fixed_size(24));
  if (x->shape().back().constant() % groups != 0) groups = 1;
  return convolve(s, x, {some_window(s, x->rank() - 2), groups}, groups * s.fixed_size(40));
}

Value* depthwise_conv(Sampler& s) {
  Value* x = image(s, s.fixed_size(40));
  const int64_t channels = x->shape().back().constant();
  if (channels == 0) throw Unfit();
  return convolve(s, x, {some_window(s, x->rank() - 2), channels}, channels * (s.percent(85) ? 1 : 2));
}

Value* winograd_conv(Sampler& s) {
  const auto is_thick = [](const Value* x) {
    return x->rank() == 4 && x->dtype() == DType::f32 && x->shape()[3].is_constant() &&
           x->shape()[3].constant() > 30;
  };
  Value* x = s.find(is_thick);
  const auto side = [&] { return s.percent(40) ? s.size(14) : s.between(5, 14); };
  if (!x) x = operand(s, {DType::f32, {s.between(1, 2), side(), side(), s.between(40, 56)}});
  const auto padding = [&] { return s.percent(70) ? Shape{1, 1} : Shape{s.between(0, 2), s.between(0, 2)}; };
  return convolve(s, x, {{{3, 3}, {1, 1}, {1, 1}, padding(), padding()}}, s.between(40, 56));
}

Value* winograd_product(Sampler& s) {
  const auto weight = s.one_of<DType>({DType::f32, DType::f16, DType::i8});
  const Ints tile = is_float(weight) ? Ints{s.between(2, 4), s.between(2, 4)} : Ints{4, 4};
  const int64_t inputs = s.between(1, is_float(weight) ? 80 : 160), columns = s.between(1, 40);
  const TensorType filter{weight, {ceil_div(Dim(columns), panel_width), inputs, 3, 3, panel_width}};
  const TensorType patches{is_float(weight) ? DType::f32 : DType::i16,
                           {s.size(60), winograd_points(tile), inputs}};
  return s.add(WinogradProduct{tile, columns}, {s.input(patches), fresh(s, filter)});
}

Value* pool(Sampler& s) {
  Value* x =
      s.percent(30) ? s.any([](const Value* x) { return x->rank() >= 3; }) : image(s, s.fixed_size(40));
  return s.add(Pool{some_reduction(s), some_window(s, x->rank() - 2)}, {x});
}

/// Zero for the keys that a query may see.
Value* mask(Sampler& s, const TensorType& type) {
  return s.add(Fn::select,
               {operand(s, {DType::boolean, type.shape}), s.filled(type, 0), s.filled(type, -INFINITY)});
}

Value* attention(Sampler& s) {
  Value* queries = s.any([](const Value* x) { return x->rank() >= 2 && is_float(x->dtype()); });
  const Shape batch = part(queries->shape(), 0, -2), matrix = part(queries->shape(), -2);
  const Dim keys = s.size(s.percent(25) ? 250 : 40);
  // Grouped heads: neighbouring heads share their keys and values.
  const bool is_grouped = !batch.empty() && floor_div(batch.back(), 2) * 2 == batch.back() && s.percent(60);
  const auto per_key = [&](Dim width) {
    if (!is_grouped) return operand(s, {queries->dtype(), joined(batch, {keys, width})});
    const Shape groups = joined(part(batch, 0, -1), {floor_div(batch.back(), 2)});
    Value* distinct = operand(s, {queries->dtype(), joined(groups, {1, keys, width})});
    return s.add(Reshape{joined(batch, {keys, width})},
                 {s.add(Broadcast{joined(groups, {2, keys, width})}, {distinct})});
  };
  Values operands{queries, per_key(matrix[1]), per_key(s.size(36))};
  const TensorType scores{queries->dtype(), joined(batch, {matrix[0], keys})};
  if (s.percent(55)) operands.push_back(s.percent(50) ? operand(s, scores) : mask(s, scores));
  if (s.percent(70)) {
    Attention op{0.25, s.percent(45), s.percent(50) ? keys - matrix[0] : s.between(-2, 3),
                 static_cast<UndefinedRows>(s.between(0, 2))};
    op.window = op.causal && s.percent(40) ? s.one_of<int64_t>({1, 3, 17, 70}) : 0;
    op.softcap = s.percent(20) ? 1.5 : 0;
    op.has_sinks = s.percent(20);
    op.is_ragged = s.percent(25);
    if (op.has_sinks) operands.push_back(operand(s, {queries->dtype(), joined(batch, {matrix[0], 1})}));
    if (op.is_ragged) {
      operands.push_back(s.indices(joined(batch, {1, 1}), -1, floor_div(keys, 2) + 1));
      operands.push_back(s.indices(joined(batch, {1, 1}), 0, keys + 2));
    }
    return s.add(op, operands);
  }

  const int64_t last = queries->rank() - 1;
  Value* turned = s.add(Transpose{joined(first_axes(last - 1), {last, last - 1})}, {operands[1]});
  Value* weights = with_number(s, Fn::mul, s.add(Matmul{}, {queries, turned}), 0.25);
  if (operands.size() == 4) weights = s.add(Fn::add, {weights, operands[3]});
  return s.add(Matmul{}, {s.add(Softmax{{last}}, {weights}), operands[2]});
}

Value* written_out_norm(Sampler& s) {
  Value* x = s.any([](const Value* x) { return has_float_rows(x) && is_static(x->shape()); });
  const Ints axes = some_axes(s, x);
  const auto mean = [&](Value* of) {
    return with_number(s, Fn::div, s.add(Reduce{Reduction::sum, axes}, {of}),
                       product(pick(x->shape(), axes)).constant());
  };
  const Broadcast back{x->shape()};
  Value* d = s.percent(60) ? s.add(Fn::sub, {x, s.add(back, {mean(x)})}) : x;
  Value* root = s.add(Fn::sqrt, {with_number(s, Fn::add, mean(s.add(Fn::mul, {d, d})), 1e-3)});
  return s.add(Fn::div, {d, s.add(back, {root})});
}

Value* variable(Sampler& s) {
  return s.exchange_with_variable(s.any([](const Value* x) { return is_static(x->shape()); }));
}

Value* gradient_mark(Sampler& s) {
  Value* x = s.any([](const Value*) { return true; });
  if (s.percent(50)) return s.add(Detach{}, {x});
  Graph rule;
  rule.set_outputs({rule.add_input(x->type())});
  rule.add_input(x->type());
  return s.add(WithGradient{1, std::make_shared<Graph>(std::move(rule))}, {x, x});
}

struct Recipe {
  Value* (*add)(Sampler&);
  int weight;
};

constexpr auto recipes = std::to_array<Recipe>({
    {pointwise, 22},    {cast, 6},           {reshape, 7},        {transpose, 7},     {broadcast, 3},
    {slice, 5},         {slice_one_axis, 3}, {view, 2},           {update, 2},        {concat, 4},
    {pad, 3},           {gather, 4},         {iota, 1},           {dims, 1},          {reduce, 5},
    {softmax, 3},       {normalize, 3},      {matmul, 7},         {conv, 6},          {pool, 4},
    {variable, 3},      {attention, 6},      {depthwise_conv, 3}, {winograd_conv, 1}, {written_out_norm, 1},
    {scatter, 4},       {accumulate, 3},     {argsort, 3},        {bitcast, 4},       {tabulated, 2},
    {gradient_mark, 1}, {forest, 2},         {suppress, 2},       {fourier, 2},       {winograd_product, 1},
});

}  // namespace

Sample make_sample(uint64_t seed) {
  Sampler sampler(seed);
  // A graph that draws on only a few recipes combines them in ways that a full menu seldom does.
  const int share = sampler.one_of<int>({20, 35, 100});
  std::vector<Recipe> lots(4, recipes.front());
  for (const Recipe& recipe : recipes)
    if (sampler.percent(share)) lots.insert(lots.end(), recipe.weight, recipe);
  for (int64_t steps = sampler.between(2, 14); steps > 0;) {
    try {
      sampler.keep(sampler.one_of(lots).add(sampler));
      --steps;
    } catch (const Unfit&) {
      continue;
    }
  }
  return std::move(sampler).finish();
}

}  // namespace kiln::random
