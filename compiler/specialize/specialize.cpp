#include <algorithm>
#include <set>

#include "kiln/compiler/load_model.h"
#include "kiln/compiler/specialize/frozen_inputs.h"
#include "kiln/ir/primitives/generators.h"
#include "kiln/support/concat.h"
#include "kiln/support/dimension_names.h"

namespace kiln {
namespace {

using Replacements = std::map<std::string, Dim>;

template <class Given>
void expect_known(const Given& given, const std::set<std::string>& known, std::string_view what) {
  for (const auto& entry : given)
    if (!known.contains(entry.first))
      fail("the model has no {} '{}'; it has {}", what, entry.first,
           known.empty() ? "none" : comma_separated(known));
}

Replacements new_dimensions(const Entry& entry, const ImportOptions& options) {
  Replacements replacements;
  const auto narrow = [&](Dim symbol, Bounds wanted) {
    const std::string name = *symbol.symbol_name();
    const Bounds allowed = replacements.try_emplace(name, symbol).first->second.bounds();
    if (wanted.max < allowed.min || wanted.min > allowed.max)
      fail("dimension '{}' must be from {} to {}, got {}", name, allowed.min, allowed.max,
           wanted.max < allowed.min ? wanted.max : wanted.min);
    replacements[name] =
        Dim::symbol(name, {std::max(wanted.min, allowed.min), std::min(wanted.max, allowed.max)});
  };
  for (const Dim symbol : input_symbols(entry.graph))
    if (const auto found = options.dims.find(std::string(declared_name(*symbol.symbol_name())));
        found != options.dims.end())
      narrow(symbol, found->second);
  for (const Value* input : entry.graph.inputs()) {
    const auto found = options.constants.find(entry.input_names[input->index()]);
    if (found == options.constants.end() || std::ssize(found->second.shape()) != input->rank()) continue;
    for (int64_t axis = 0; axis < input->rank(); ++axis)
      if (const int64_t size = found->second.shape()[axis]; input->shape()[axis].symbol_name())
        narrow(input->shape()[axis], {size, size});
  }
  return replacements;
}

Entry specialize(const Entry& entry, const ImportOptions& options) {
  const Replacements replacements = new_dimensions(entry, options);
  Entry result{entry.name, {}, entry.output_names, {}, entry.frozen_inputs};
  Values arguments;
  for (const Value* input : entry.graph.inputs()) {
    const std::string& name = entry.input_names[input->index()];
    TensorType type = input->type();
    for (Dim& size : type.shape) size = size.substitute(replacements);
    const auto frozen = options.constants.find(name);
    if (frozen == options.constants.end()) {
      result.input_names.push_back(name);
      arguments.push_back(result.graph.add_input(type));
      continue;
    }
    if (frozen->second.type() != type)
      fail("input '{}': expected {}, got {}", name, type, frozen->second.type());
    arguments.push_back(result.graph.add(Constant{frozen->second}, {}, name)->result());
    note_frozen(result, name, frozen->second);
  }
  result.graph.set_outputs(copy_into(result.graph, entry.graph, arguments, replacements));
  return result;
}

}  // namespace

Module specialize(const Module& module, const ImportOptions& options) {
  expect_no_generation(options);
  std::set<std::string> inputs, dimensions;
  for (const Entry& entry : module.entries) {
    inputs.insert(entry.input_names.begin(), entry.input_names.end());
    for (const Dim symbol : input_symbols(entry.graph))
      dimensions.emplace(declared_name(*symbol.symbol_name()));
  }
  expect_known(options.dims, dimensions, "free dimension");
  expect_known(options.constants, inputs, "input");
  Module result{{}, module.variables, module.metadata};
  for (const Entry& entry : module.entries) result.entries.push_back(specialize(entry, options));
  expect_kept(result, options.kept_inputs);
  verify(result);
  return result;
}

void expect_applied(const Module& module, const ImportOptions& options) {
  if (!module.metadata.contains("generation.context")) expect_no_generation(options);
  constexpr std::string_view advice = "give the options to load_model or specialize first";
  for (const Entry& entry : module.entries) {
    for (const Dim symbol : input_symbols(entry.graph)) {
      const auto wanted = options.dims.find(std::string(declared_name(*symbol.symbol_name())));
      if (wanted != options.dims.end() && symbol.bounds().max > wanted->second.max)
        fail("dims has not been applied to '{}'; {}", wanted->first, advice);
    }
    for (const std::string& input : entry.input_names)
      if (options.constants.contains(input))
        fail("constants has not been applied to '{}'; {}", input, advice);
  }
}

}  // namespace kiln
