#include "kiln/passes/weights/unfolding.h"

#include <utility>

#include "kiln/ir/primitives/indexing.h"
#include "kiln/passes/rewrite.h"

namespace kiln {
namespace {

/// Codes of two bits are stored four to a byte. Scales serve at least sixteen weights each.
constexpr int64_t most_codes_in_an_element = 4;

/// `base`, read through `map` and reshaped, where the reshape joins an axis with the repeats of its elements.
/// That is how each block of weights gets its scale.
Value* repeated_in_blocks(const Builder& build, Value* base, const IndexMap& map, const Shape& shape) {
  for (size_t repeats = 0; repeats < map.shape.size(); ++repeats)
    for (int64_t axis = 0; map.strides[repeats] == 0 && axis < std::ssize(shape); ++axis) {
      const Dim block = map.shape[repeats], blocks = floor_div(shape[axis], block);
      const Shape split = joined(joined(part(shape, 0, axis), {blocks, block}), part(shape, axis + 1));
      const auto apart = block != 1 && blocks * block == shape[axis] ? map.reshaped(split) : std::nullopt;
      if (!apart || apart->strides[axis + 1] != 0) continue;
      Shape along_axis(shape.size());
      along_axis[axis] = 1;
      Value* positions = build.add_unfolded(Iota{shape, along_axis, 0}, {});
      Value* indices = build.add_unfolded(Elementwise{Fn::div},
                                          {positions, build.filled(positions->type(), block.constant())});
      const Shape strides =
          joined(joined(part(apart->strides, 0, axis), {0}), part(apart->strides, axis + 2));
      return build.add_unfolded(
          Gather{{shape, strides, map.offset}, apart->strides[axis], blocks, false, true}, {base, indices});
    }
  return nullptr;
}

class Unfolding {
 public:
  Unfolding(const Builder& build, const TensorType& whole, const Leaves& leaves)
      : build_(build), whole_(whole), leaves_(leaves) {}

  /// `literal`, seen through `views` in turn.
  Value* expression(const Literal& literal, const std::vector<Op>& views) {
    const bool is_bulk = literal.source_elements() * most_codes_in_an_element >= whole_.elements().constant();
    if (is_bulk && size_of(literal.type().dtype) < size_of(whole_.dtype)) return codes(literal, views);
    const Op* op = literal.op();
    if (op && is_view(*op)) return expression(literal.operands().front(), joined({*op}, views));
    if (!op || !is_pointwise(*op)) return is_bulk ? nullptr : parameter(literal, views);
    Values operands;
    for (const Literal& operand : literal.operands())
      if (!operands.emplace_back(expression(operand, views))) return nullptr;
    return build_.add_unfolded(*op, operands);
  }

  bool has_codes() const { return has_codes_; }

 private:
  Value* codes(const Literal& literal, const std::vector<Op>& views) {
    if (std::exchange(has_codes_, true)) return nullptr;
    Value* value = build_.constant(literal);
    for (const Op& view : views) value = build_.add(view, {value});
    return value->made_by<Constant>() ? leaves_.codes(value) : nullptr;
  }

  Value* parameter(const Literal& literal, const std::vector<Op>& views) const {
    Value* base = build_.constant(literal);
    IndexMap map = IndexMap::dense(base->shape());
    for (const Op& view : views) {
      if (const auto next = map_through(view, map)) {
        map = *next;
        continue;
      }
      const auto* reshape = view.as<Reshape>();
      base = reshape && base->made_by<Constant>() ? repeated_in_blocks(build_, base, map, reshape->shape)
                                                  : nullptr;
      if (!base) return nullptr;
      map = IndexMap::dense(base->shape());
    }
    return leaves_.parameter(build_.add_unfolded(View{map}, {base}));
  }

  const Builder& build_;
  const TensorType& whole_;
  const Leaves& leaves_;
  bool has_codes_ = false;
};

}  // namespace

Value* unfold(const Builder& build, const Literal& constant, const Leaves& leaves) {
  const DType dtype = constant.type().dtype;
  if (dtype != DType::f32 && !is_half(dtype)) return nullptr;
  Unfolding unfolding(build, constant.type(), leaves);
  Value* expression = unfolding.expression(constant, {});
  return unfolding.has_codes() ? expression : nullptr;
}

}  // namespace kiln
