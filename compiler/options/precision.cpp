#include "kiln/compiler/options/precision.h"

#include "kiln/compiler/options/kinds.h"
#include "kiln/support/block_formats.h"
#include "kiln/support/parse_number.h"

namespace kiln {
namespace {

constexpr auto precision_names = std::to_array<std::string_view>({"f32", "bf16", "i16", "int8"});
constexpr std::array precision_formats{DType::f32, DType::bf16, DType::i16, DType::i8};

std::string ggml_format_names() {
  std::vector<std::string_view> names;
  for (int i = scalar_dtype_count; i < dtype_count; ++i)
    if (const BlockFormat& format = block_format(static_cast<DType>(i)); format.ggml_type >= 0)
      names.emplace_back(format.name);
  return comma_separated(names);
}

/// `others` starts the list in a refusal.
DType parse_blocks(const std::string& text, std::string_view others = "") {
  const std::optional<DType> format = parse_dtype(text);
  if (!format || !is_block(*format) || block_format(*format).ggml_type < 0)
    fail("expected one of {}{}, got '{}'", others, ggml_format_names(), text);
  return *format;
}

Option max_error_option(std::optional<double>& bound) {
  const auto set = [&bound](const std::string& text) {
    const auto value = parse_number<double>(text);
    if (!(value > 0 && value < 1)) fail("expected a share above 0 and below 1, such as 1e-2, got '{}'", text);
    bound = value;
  };
  return {.name = "max-error",
          .kind = Option::Kind::single,
          .value_name = "E",
          .help = "Choose the fastest formats that keep each output's error within this share of its size",
          .set = set,
          .get = [&bound] { return bound ? fmt::format("{}", *bound) : ""; }};
}

Option format_option(std::map<std::string, DType>& formats) {
  const auto set = [&formats](const std::string& text) {
    const auto [product, name] = split_assignment(text);
    const auto* const found = std::ranges::find(precision_names, name);
    formats[product] = found != precision_names.end()
                           ? precision_formats[found - precision_names.begin()]
                           : parse_blocks(name, comma_separated(precision_names) + ", ");
  };
  const auto get = [&formats] {
    std::map<std::string, std::string> names;
    for (const auto& [product, format] : formats) names[product] = format_name(format);
    return names;
  };
  return {.name = "format",
          .kind = Option::Kind::by_name,
          .value_name = "PRODUCT=FORMAT",
          .help = "Give one product a precision or a block format",
          .set = set,
          .get = get};
}

Option quantize_option(std::optional<DType>& format) {
  return {.name = "quantize",
          .kind = Option::Kind::single,
          .value_name = "FORMAT",
          .help = "Store weights in blocks: " + ggml_format_names(),
          .set = [&format](const std::string& text) { format = parse_blocks(text); },
          .get = [&format] { return std::string(format ? to_string(*format) : ""); }};
}

Option exempt_option(std::vector<std::string>& patterns) {
  return {.name = "exempt",
          .kind = Option::Kind::single,
          .value_name = "LIST",
          .help = "Nodes that keep their precision, as patterns such as '*/classifier/*'",
          .set = [&patterns](const std::string& text) { patterns = split_at_commas(text); },
          .get =
              [&patterns] {
                return joined_by(",", std::vector<std::string_view>(patterns.begin(), patterns.end()));
              }};
}

}  // namespace

DType format_of(Precision precision) { return precision_formats[static_cast<size_t>(precision)]; }

std::string_view format_name(DType format) { return format == DType::i8 ? "int8" : to_string(format); }

OptionTable option_table(PrecisionOptions& options) {
  auto& [products, quantize, exempt, max_error, calibration, formats, channels, measured] = options;
  OptionTable table{
      max_error_option(max_error),
      choice_option("precision", products, precision_names, "Round the operands of products to this"),
      quantize_option(quantize),
      format_option(formats),
      exempt_option(exempt),
      channels_option(channels),
      measured_option(measured)};
  for (Option& option : table) option.shapes_graph = true;
  return table;
}

}  // namespace kiln
