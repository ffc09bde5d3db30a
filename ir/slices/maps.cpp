#include "kiln/ir/slices/maps.h"

#include <numeric>

namespace kiln {
namespace {

std::optional<Dim> exact_quotient(Dim dividend, Dim divisor) {
  const Dim quotient = floor_div(dividend, divisor);
  return divisor != 0 && quotient * divisor == dividend ? std::optional(quotient) : std::nullopt;
}

int64_t whole_factor_of(Dim dim) {
  int64_t factor = dim.addend();
  for (const Term& term : dim.terms()) factor = std::gcd(factor, term.coefficient);
  return std::abs(factor);
}

}  // namespace

std::optional<Need> need_through_reshape(const Shape& from, const Cut& cut, const Shape& to) {
  const Dim outer = product(part(from, 0, cut.axis)) * cut.groups, rows = cut.rows_in(from);
  if (rows == 0) return std::nullopt;
  for (int64_t axis = 0; axis < std::ssize(to); ++axis) {
    const auto groups = exact_quotient(outer, product(part(to, 0, axis)));
    const auto length = groups ? exact_quotient(to[axis], *groups) : std::nullopt;
    if (!length || *length == 0 || (*length == 1 && rows != 1)) continue;
    // Fixed ratios count as rows, so that a window can slide over them.
    if (const auto ratio = exact_quotient(*length, rows)) {
      const int64_t stride = whole_factor_of(*ratio);
      return Need{.cut = {axis, *groups, floor_div(*ratio, stride)}, .stride = stride};
    }
    if (const auto ratio = exact_quotient(rows, *length); ratio && ratio->is_constant())
      return Need{.cut = {axis, *groups}, .divisor = ratio->constant()};
  }
  // A check may be all that says that the two lengths are equal.
  const bool keeps_axis = from.size() == to.size() && cut.is_plain() && provably_at_most(1, outer) &&
                          cut.with_rows(from, 1) == cut.with_rows(to, 1) &&
                          provably_at_most(1, product(part(to, cut.axis + 1)));
  return keeps_axis ? std::optional(Need{cut}) : std::nullopt;
}

std::optional<IndexMap> map_of_slice(const IndexMap& map, const Cut& cut, Rows rows) {
  if (cut.groups != 1 && map.strides[cut.axis] != 0) return std::nullopt;
  Shape starts(map.shape.size());
  starts[cut.axis] = rows.start * cut.span;
  return map.sliced(starts, Ints(starts.size(), 1), cut.with_rows(map.shape, rows.count));
}

Dim SharedAxis::shortened(Dim distance, Dim count) const {
  const auto outer = exact_quotient(distance, rows * stride);
  return outer ? *outer * count * stride : distance;
}

IndexMap SharedAxis::shortened(IndexMap map, Dim count) const {
  for (Dim& each : map.strides) each = shortened(each, count);
  map.offset = shortened(map.offset, count);
  map.shape[of_map] = count;
  map.strides[of_map] = stride;
  return map;
}

std::optional<SharedAxis> shared_axis(const IndexMap& map, int64_t axis, const Shape& tensor) {
  const Dim stride = map.strides[axis];
  int64_t found = 0;
  while (found < std::ssize(tensor) && (tensor[found] == 1 || product(part(tensor, found + 1)) != stride))
    ++found;
  if (found == std::ssize(tensor) || stride == 0 || map.shape[axis] == 1) return std::nullopt;
  const Dim rows = tensor[found];
  const SharedAxis shared{axis, found, rows, stride};
  // A map stays within its tensor. So it cannot pass the end of the outermost axis, and if it takes all of
  // that, nothing else can move along it.
  const bool is_outermost = product(part(tensor, 0, found)) == 1, takes_all = map.shape[axis] == rows;
  if (is_outermost == takes_all) return takes_all ? std::optional(shared) : std::nullopt;

  Dim reach = 0;
  const auto add = [&](Dim distance, Dim times) {
    if (exact_quotient(distance, rows * stride)) return true;
    reach += distance * times;
    return provably_at_most(0, distance);
  };
  bool moves_forward = add(map.offset, 1);
  for (int64_t other = 0; other < std::ssize(map.shape); ++other)
    moves_forward &= other == axis || add(map.strides[other], map.shape[other] - 1);
  return moves_forward && provably_at_most(reach + 1, stride) ? std::optional(shared) : std::nullopt;
}

}  // namespace kiln
