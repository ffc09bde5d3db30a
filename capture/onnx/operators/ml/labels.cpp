// Encoders and labels. A string is its position in a list that is fixed, and such lists are matched while
// importing.

#include <set>

#include "kiln/capture/onnx/operators.h"
#include "kiln/capture/onnx/operators/ml/models.h"
#include "kiln/capture/onnx/scope.h"
#include "kiln/capture/ops.h"
#include "kiln/capture/ops/emit.h"

namespace kiln::onnx {
namespace {

using namespace ops;

/// The keys or the values of a table.
using Column = std::variant<Strings, Array>;

int64_t length_of(const Column& column) {
  return std::visit([](const auto& items) { return static_cast<int64_t>(items.size()); }, column);
}

Column column_of(const Names& texts) { return Strings(texts.begin(), texts.end()); }
Column column_of(const Ints& values) { return Array::of(DType::i64, {std::ssize(values)}, values); }
Column column_of(const Numbers& values) { return Array::of(DType::f32, {std::ssize(values)}, values); }

Column column_of(Call& node, const TensorProto& tensor) {
  if (tensor.data_type == string_type) return column_of(tensor.strings);
  const Array values = node.scope().file().load(tensor);
  return values.reshaped({values.size()});
}

const Strings& texts_of(const Labelled& labelled) {
  if (labelled.labels->role != Labels::Role::elements) fail("maps can only be outputs of the model");
  return std::get<Strings>(labelled.labels->list);
}

/// The position of each element's first match among the keys, or else their number. A NaN matches a NaN.
Tensor positions_among(const Column& keys, const Datum& input) {
  const int64_t count = length_of(keys);
  const auto* labelled = std::get_if<Labelled>(&input);
  if ((labelled != nullptr) != std::holds_alternative<Strings>(keys))
    fail("the keys and the input must both be strings, or both numbers");
  if (labelled) {
    std::map<std::string_view, int64_t> known;
    for (int64_t i = 0; i < count; ++i) known.emplace(std::get<Strings>(keys)[i], i);
    Ints positions;
    for (const std::string& text : texts_of(*labelled))
      positions.push_back(known.contains(text) ? known.at(text) : count);
    return take(vector_of(positions), labelled->tensor);
  }
  const Tensor x = tensors_in({input})[0];
  if (count == 0) return zeros(x.shape(), DType::i64);
  const Tensor unsorted = cast(constant(std::get<Array>(keys)), x.dtype()), order = argsort(unsorted),
               sorted = take(unsorted, order);
  const Tensor place = minimum(searchsorted(sorted, x), count - 1), found = take(sorted, place);
  return where((found == x) | (isnan(found) & isnan(x)), take(order, place), count);
}

/// `otherwise` has one element.
Datum look_up(const Datum& input, const Column& keys, const Column& values, const Column& otherwise) {
  if (length_of(keys) != length_of(values))
    fail("expected {} values, got {}", length_of(keys), length_of(values));
  if (values.index() != otherwise.index() || length_of(otherwise) != 1)
    fail("expected one default of the values' type");
  const Tensor positions = positions_among(keys, input);
  if (const auto* texts = std::get_if<Strings>(&values))
    return Labelled{positions,
                    std::make_shared<Labels>(Labels{.list = joined(*texts, std::get<Strings>(otherwise))})};
  const Tensor known = constant(std::get<Array>(values));
  return take(concat({known, cast(constant(std::get<Array>(otherwise)), known.dtype())}), positions);
}

Column default_string(Call& node) {
  const auto* text = node.find<std::string_view>("default_string");
  return Strings{std::string(text ? *text : "_Unused")};
}

/// From strings to integers or back, whichever the input is.
Results map_both_ways(Call& node, const Column& texts, const Column& integers) {
  const Datum input = node.datum(0);
  const Column no_integer = column_of(Ints{node.integer("default_int64", -1)}),
               no_text = default_string(node);
  return std::holds_alternative<Labelled>(input) ? look_up(input, texts, integers, no_integer)
                                                 : look_up(input, integers, texts, no_text);
}

Results map_categories(Call& node) {
  return map_both_ways(node, column_of(node.required<Names>("cats_strings")),
                       column_of(node.required<Ints>("cats_int64s")));
}

Results number_classes(Call& node) {
  const Names& classes = node.required<Names>("classes_strings");
  return map_both_ways(node, column_of(classes), column_of(first_axes(std::ssize(classes))));
}

Column find_column(Call& node, const std::string& stem) {
  std::optional<Column> found;
  const auto offer = [&](Column column) {
    if (!found || length_of(column) > 0) found = std::move(column);
  };
  if (const auto* texts = node.find<Names>(stem + "_strings")) offer(column_of(*texts));
  if (const auto* integers = node.find<Ints>(stem + "_int64s")) offer(column_of(*integers));
  if (const auto* floats = node.find<Numbers>(stem + "_floats")) offer(column_of(*floats));
  if (const auto* tensor = node.find<TensorProto>(stem + "_tensor")) offer(column_of(node, *tensor));
  if (!found) fail("the encoder has no {}", stem);
  return *found;
}

Results encode_labels(Call& node) {
  const Column values = find_column(node, "values"), no_text = default_string(node);
  const Column no_integer = column_of(Ints{node.integer("default_int64", -1)}),
               no_float = column_of(Numbers{node.number("default_float", -0.0)});
  const auto* numbers = std::get_if<Array>(&values);
  const auto* stated = node.find<TensorProto>("default_tensor");
  const Column otherwise = stated                       ? column_of(node, *stated)
                           : !numbers                   ? no_text
                           : is_float(numbers->dtype()) ? no_float
                                                        : no_integer;
  return look_up(node.datum(0), find_column(node, "keys"), values, otherwise);
}

Results encode_one_hot(Call& node) {
  const Column keys = find_column(node, "cats");
  const Datum input = node.datum(0);
  const Tensor positions =
      positions_among(keys, std::holds_alternative<Labelled>(input) ? input : cast(node[0], DType::i64));
  if (!node.flag("zeros", true))
    require_true(all(positions < length_of(keys)), "a value is in none of the categories");
  return cast(unsqueeze(positions, {-1}) == arange(length_of(keys)), DType::f32);
}

Results zip_map(Call& node) {
  const Classes classes(node, "classlabels_int64s");
  const Tensor scores = feature_rows(node);
  require_equal(scores.size(1), classes.count(), "there must be a label for each column");
  return Labelled{scores, std::make_shared<Labels>(Labels{Labels::Role::keys, classes.labels().list})};
}

/// Joins the lists too.
Results concatenate_strings(const Operator& row, Call& node) {
  Strings all;
  for (size_t input = 0; input < node.input_count(); ++input) {
    const Datum piece = node.datum(input);
    if (!std::holds_alternative<Labelled>(piece)) fail("strings cannot be joined with numbers");
    node.replace(input, std::get<Labelled>(piece).tensor + std::ssize(all));
    all = joined(std::move(all), texts_of(std::get<Labelled>(piece)));
  }
  return Labelled{row.convert(node).first(), std::make_shared<Labels>(Labels{.list = std::move(all)})};
}

}  // namespace

Results convert_with_labels(const Operator& row, Call& node) {
  static const std::set<std::string_view> movers{"Cast",
                                                 "Concat",
                                                 "Expand",
                                                 "Flatten",
                                                 "Gather",
                                                 "GatherElements",
                                                 "Reshape",
                                                 "Slice",
                                                 "Squeeze",
                                                 "Tile",
                                                 "Transpose",
                                                 "Unsqueeze",
                                                 "ai.onnx.ml.ArrayFeatureExtractor"};
  const Datum first = movers.contains(row.name) ? node.datum(0) : Absent{};
  const auto* strings = std::get_if<Labelled>(&first);
  if (strings == nullptr || strings->labels->role != Labels::Role::elements) return row.convert(node);
  if (row.name == "Concat") return concatenate_strings(row, node);
  if (row.name == "Cast" && node.integer("to", 0) == string_type) return *strings;
  if (row.name == "Cast") fail("strings cannot be cast to numbers");
  node.replace(0, strings->tensor);
  return Labelled{row.convert(node).first(), strings->labels};
}

Operators ml_label_operators() {
  return {
      {"ai.onnx.ml.CategoryMapper", map_categories},
      {"ai.onnx.ml.LabelEncoder", number_classes, 2},
      {"ai.onnx.ml.LabelEncoder", encode_labels},
      {"ai.onnx.ml.OneHotEncoder", encode_one_hot},
      {"ai.onnx.ml.ZipMap", zip_map},
  };
}

}  // namespace kiln::onnx
