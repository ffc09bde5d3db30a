#include "kiln/compiler/options/options.h"

#include "kiln/compiler/options/kinds.h"
#include "kiln/support/concat.h"
#include "kiln/support/parse_number.h"
#include "kiln/target/targets.h"

namespace kiln {
namespace {

std::optional<int64_t> parse_size(std::string_view text) {
  const auto size = parse_number<int64_t>(text);
  return size >= 0 ? size : std::nullopt;
}

Bounds parse_bounds(std::string_view text) {
  const size_t colon = text.find(':');
  const auto min = parse_size(text.substr(0, colon));
  const auto max = colon == std::string_view::npos ? min
                   : colon + 1 == text.size()      ? unbounded
                                                   : parse_size(text.substr(colon + 1));
  if (!min || !max) fail("expected a size N or a range MIN:MAX, got '{}'", text);
  if (*min > *max) fail("in the range '{}', the first size is above the second", text);
  return {*min, *max};
}

Option dim_option(std::map<std::string, Bounds>& dims) {
  const auto set = [&dims](const std::string& text) {
    const auto [name, range] = split_assignment(text);
    dims[name] = parse_bounds(range);
  };
  const auto get = [&dims] {
    std::map<std::string, Ints> ranges;
    for (const auto& [name, bounds] : dims) ranges[name] = {bounds.min, bounds.max};
    return ranges;
  };
  return {.name = "dim",
          .kind = Option::Kind::by_name,
          .value_name = "NAME=N|NAME=MIN:MAX",
          .help = "Fix or bound a free dimension",
          .set = set,
          .get = get,
          .shapes_graph = true,
          .is_always_recorded = true};
}

Option keep_input_option(std::set<std::string>& names) {
  return {.name = "keep-input",
          .kind = Option::Kind::by_name,
          .value_name = "NAME",
          .help = "Keep an ONNX input that has an initializer, rather than freeze it",
          .set = [&names](const std::string& name) { names.insert(name); },
          .get = [&names] { return std::vector(names.begin(), names.end()); },
          .shapes_graph = true};
}

Option target_option(std::vector<std::string>& names) {
  const auto set = [&names](const std::string& text) {
    names = split_at_commas(text);
    [[maybe_unused]] const Targets checked(names);
  };
  return {.name = "target",
          .kind = Option::Kind::single,
          .value_name = "LIST",
          .help = with_default("What to compile for: " + comma_separated(Targets::known_names()),
                               comma_separated(names)),
          .set = set,
          .get = [&names] { return names; },
          .is_always_recorded = true};
}

Option cache_type_option(std::optional<DType>& type) {
  const auto set = [&type](const std::string& text) {
    type = parse_dtype(text);
    if (type != DType::f32 && type != DType::f16 && type != DType::q8_0)
      fail("expected f32|f16|q8_0, got '{}'", text);
  };
  return {.name = "cache-type",
          .kind = Option::Kind::single,
          .value_name = "f32|f16|q8_0",
          .help = "How a language model stores its keys and values",
          .set = set,
          .get = [&type] { return std::string(type ? to_string(*type) : ""); },
          .shapes_graph = true};
}

}  // namespace

ImportOptions import_options(const CompileOptions& options) {
  return {.dims = options.dims,
          .constants = options.constants,
          .kept_inputs = options.kept_inputs,
          .generation = options.generation,
          .cache_type = options.cache_type};
}

OptionTable option_table(CompileOptions& options) {
  // Each table names every member, so a new one cannot be overlooked.
  auto& [dims, constants, targets, compress, check_numerics, memory, distribution, precision, kept_inputs,
         generation, cache_type] = options;
  Option compression =
      flag_option("compress", compress, "Compress with zstd, for shipping; loading then unpacks the weights");
  compression.is_always_recorded = true;
  Option generating =
      flag_option("generation", generation,
                  "Make an ONNX decoder a language model, whose past and present are variables");
  generating.shapes_graph = true;
  const OptionTable own{dim_option(dims),
                        keep_input_option(kept_inputs),
                        generating,
                        cache_type_option(cache_type),
                        target_option(targets),
                        compression,
                        flag_option("check-numerics", check_numerics,
                                    "Fail a run at the first node that gives a NaN or an infinity; slow")};
  return joined(joined(joined(own, option_table(precision)), option_table(memory)),
                option_table(distribution));
}

std::string to_json(CompileOptions options) {
  CompileOptions defaults;
  return to_json(option_table(options), option_table(defaults));
}

}  // namespace kiln
