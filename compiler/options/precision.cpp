#include "kiln/compiler/options/precision.h"

#include "kiln/compiler/options/kinds.h"
#include "kiln/support/block_formats.h"

namespace kiln {
namespace {

constexpr auto precision_names = std::to_array<std::string_view>({"f32", "bf16"});

std::string ggml_format_names() {
  std::string names;
  for (int i = scalar_dtype_count; i < dtype_count; ++i)
    if (const BlockFormat& format = block_format(static_cast<DType>(i)); format.ggml_type >= 0)
      names += fmt::format("{}{}", names.empty() ? "" : ", ", format.name);
  return names;
}

DType parse_format(const std::string& text) {
  const std::optional<DType> format = parse_dtype(text);
  if (!format || !is_block(*format) || block_format(*format).ggml_type < 0)
    fail("expected one of {}, got '{}'", ggml_format_names(), text);
  return *format;
}

Option quantize_option(std::optional<DType>& format) {
  return {.name = "quantize",
          .kind = Option::Kind::single,
          .value_name = "FORMAT",
          .help = "Store weights in blocks: " + ggml_format_names(),
          .set = [&format](const std::string& text) { format = parse_format(text); },
          .get = [&format] { return std::string(format ? to_string(*format) : ""); }};
}

Option exempt_option(std::vector<std::string>& patterns) {
  return {.name = "exempt",
          .kind = Option::Kind::single,
          .value_name = "LIST",
          .help = "Nodes that those two leave alone, as patterns such as '*/classifier/*'",
          .set = [&patterns](const std::string& text) { patterns = split_at_commas(text); },
          .get =
              [&patterns] {
                return joined_by(",", std::vector<std::string_view>(patterns.begin(), patterns.end()));
              }};
}

}  // namespace

OptionTable option_table(PrecisionOptions& options) {
  auto& [products, quantize, exempt] = options;
  OptionTable table{choice_option("precision", products, precision_names,
                                  "Round the operands of matmuls and convolutions to this; sums stay f32"),
                    quantize_option(quantize), exempt_option(exempt)};
  for (Option& option : table) option.shapes_graph = true;
  return table;
}

}  // namespace kiln
