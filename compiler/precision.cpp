#include "kiln/compiler/precision.h"

#include <fnmatch.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <ranges>
#include <set>

#include "kiln/ir/analysis/walk.h"
#include "kiln/ir/primitives/products.h"
#include "kiln/ir/primitives/windows.h"
#include "kiln/passes/bodies.h"
#include "kiln/passes/formats/formats.h"
#include "kiln/passes/passes.h"
#include "kiln/passes/rewrite.h"
#include "kiln/support/spelling.h"

namespace kiln {
namespace {

bool matches(const std::string& pattern, const Node& node) {
  return pattern == node.source() || fnmatch(pattern.c_str(), node.source().c_str(), 0) == 0;
}

/// Options are JSON, from which a name must come back as it was.
std::string in_unicode(const std::string& name) {
  using nlohmann::json;
  return json::parse(json(name).dump(-1, ' ', false, json::error_handler_t::replace));
}

const Channels* channels_of(const Node& node, const PrecisionOptions& options) {
  const auto found = options.channels.find(node.source());
  if (found == options.channels.end() || !is_float_product(node)) return nullptr;
  const Dim wanted =
      part(node.operand(1)->shape(), -2).front() * (node.as<Conv>() ? node.as<Conv>()->groups : 1);
  if (wanted != std::ssize(found->second.centres))
    fail("channels: {} has {} channels, not {}; calibrate this model again", node.source(), wanted,
         found->second.centres.size());
  return &found->second;
}

Value* in_named_format(const Builder& build, const Node& node, DType format, const Channels* channels,
                       const Targets& targets) {
  // Where a GPU keeps f32, a CPU among the targets may still gain.
  const bool may_stay = format == DType::f32 || (format == DType::i16 && targets.has_gpus());
  Value* lowered = in_format(build, node, format, channels, targets);
  if (lowered || may_stay) return lowered;
  fail("format: {} cannot be {}{}", node.source(), format_name(format),
       format == DType::i8 && !channels
           ? ", which needs constant weights, and samples that give it finite inputs"
           : "");
}

}  // namespace

void check_exemptions(const Module& module, const PrecisionOptions& options) {
  if (!options.exempt.empty() && !options.lowers() && !options.max_error)
    fail("exempt has no effect without quantize, max-error, format or a precision other than f32");
  for (const std::string& pattern : options.exempt)
    if (!has_node(module, [&](const Node& node) { return matches(pattern, node); }))
      fail("exempt: no node's name matches '{}'; kiln verify lists the layers", pattern);
}

bool is_exempt(const Node& node, const PrecisionOptions& options) {
  return std::ranges::any_of(options.exempt,
                             [&](const std::string& pattern) { return matches(pattern, node); });
}

bool name_products(Module& module, const PrecisionOptions& options) {
  bool changed = false;
  for (Entry& entry : module.entries) {
    std::map<std::string, int> uses;
    const Rule rename = [&](const Builder& build, const Node& node) -> Value* {
      if (!is_float_product(node)) return nullptr;
      const std::string own =
          in_unicode((entry.name == "main" ? "" : entry.name + ": ") +
                     (node.source().empty() ? std::string(node.op().name()) : node.source()));
      std::string name = own;
      while (uses[name]++ > 0) name = fmt::format("{} #{}", own, uses[own]);
      if (name == node.source() || is_exempt(node, options)) return nullptr;
      return build.graph().add(node.op(), node.operands(), name, &node)->result();
    };
    changed |= apply_throughout(entry.graph, [&](Graph& graph) { return rewrite(graph, rename); });
  }
  return changed;
}

void check_product_names(const Module& module, const PrecisionOptions& options) {
  std::set<std::string> names;
  for_each_node(module, [&](const Node& node) {
    if (is_float_product(node)) names.insert(node.source());
  });
  const auto expect_known = [&](std::string_view option, const auto& by_name) {
    for (const std::string& name : by_name | std::views::keys)
      if (!names.contains(name))
        fail("{}: {}", option, unknown_name("product", name, {names.begin(), names.end()}));
  };
  expect_known("format", options.formats);
  expect_known("channels", options.channels);
}

Value* in_format(const Builder& build, const Node& node, DType format, const Channels* channels,
                 const Targets& targets) {
  switch (format) {
    case DType::f32: return nullptr;
    case DType::i16: return in_i16(build, node, targets);
    case DType::bf16: return in_bf16(build, node);
    case DType::i8: return channels ? in_int8(build, node, *channels, targets) : nullptr;
    default: return in_blocks(build, node, format, channels);
  }
}

bool lower_precision(Graph& graph, const PrecisionOptions& options, const Targets& targets) {
  const bool changed = rewrite(graph, [&](const Builder& build, const Node& node) -> Value* {
    if (is_exempt(node, options)) return nullptr;
    const Channels* channels = channels_of(node, options);
    if (is_float_product(node) && options.formats.contains(node.source()))
      return in_named_format(build, node, options.formats.at(node.source()), channels, targets);
    Value* blocks = options.quantize ? in_blocks(build, node, *options.quantize, channels) : nullptr;
    return blocks ? blocks : in_format(build, node, format_of(options.products), channels, targets);
  });
  // A format that turned out not to suit may have left nodes behind.
  remove_dead_code(graph);
  return changed;
}

}  // namespace kiln
