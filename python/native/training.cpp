#include "kiln/python/native/training.h"

#include <nanobind/stl/string.h>

#include <algorithm>

#include "kiln/capture/inclusion.h"
#include "kiln/capture/training/training.h"
#include "kiln/compiler/load_model.h"
#include "kiln/compiler/options/options.h"
#include "kiln/python/native/op_table.h"
#include "kiln/python/native/path.h"
#include "kiln/python/native/tracing.h"

namespace kiln::python {
namespace {

using Names = std::vector<std::string>;

optim::Optimizer to_optimizer(const std::string& kind, const nb::dict& fields) {
  const Arguments given(kind, fields);
  const auto lr = given.get<double>("lr"), decay = given.get<double>("weight_decay");
  if (kind == "SGD") return optim::SGD{lr, given.get<double>("momentum"), decay, given.get<bool>("nesterov")};
  const auto betas = given.get<std::vector<double>>("betas");
  if (betas.size() != 2) fail("expected two betas, got {}", betas.size());
  const optim::Moments moments{betas[0], betas[1], given.get<double>("eps")};
  if (kind == "Adam") return optim::Adam{lr, moments, decay};
  if (kind == "AdamW") return optim::AdamW{lr, moments, decay};
  if (kind == "Adamax") return optim::Adamax{lr, moments, decay};
  return optim::LAMB{lr, moments, decay, given.get<std::optional<double>>("max_weight_norm")};
}

StochasticRounding to_rounding(const std::string& name) {
  if (name == "off") return StochasticRounding::off;
  if (name == "on") return StochasticRounding::on;
  if (name == "replica-identical-only") return StochasticRounding::replica_identical_only;
  fail("stochastic_rounding: expected off, on or replica-identical-only, got '{}'", name);
}

uint32_t to_seed(int64_t seed) {
  if (seed < 0 || seed > UINT32_MAX) fail("the seed must be from 0 to {}, not {}", UINT32_MAX, seed);
  return seed;
}

SharedModule training_step(const SharedModule& model, const std::string& optimizer, const nb::dict& fields,
                           const nb::dict& settings) {
  const Arguments given("compile_training", settings);
  return SharedModule(make_training_step(
      *model.module,
      {to_optimizer(optimizer, fields), given.get<Names>("frozen"), given.get<int64_t>("accumulate"),
       given.get<std::optional<DType>>("partials"),
       to_rounding(given.get<std::string>("stochastic_rounding")), to_seed(given.get<int64_t>("seed")),
       given.get<int64_t>("replicas"), given.get<bool>("partition_optimizer_state")}));
}

/// Variables of one name become one.
SharedModule with_entry(const SharedModule& first, const std::string& name, const SharedModule& second) {
  Module module = clone(*first.module);
  module.entries.push_back(std::move(clone(*second.module).entries.front()));
  module.entries.back().name = name;
  for (const Variable& variable : second.module->variables)
    if (std::ranges::count(module.variables, variable.name, &Variable::name) == 0)
      module.variables.push_back(variable);
  verify(module);
  return SharedModule(std::move(module));
}

ImportOptions training_options(const CompileOptions& options, int64_t seed, bool shares_statistics,
                               nb::handle variables) {
  const Names names = from_python(variables, As<Names>());
  ImportOptions importing = import_options(options);
  importing.training = TrainingMode{to_seed(seed), shares_statistics, {names.begin(), names.end()}};
  return importing;
}

}  // namespace

void define_training(nb::module_& module) {
  module.def("load_for_training", [](const Path& path, const CompileOptions& options, int64_t seed,
                                     bool shares_statistics, nb::handle variables) {
    return SharedModule(load_model(path, training_options(options, seed, shares_statistics, variables)));
  });
  module.def("load_for_training", [](const nb::bytes& onnx, const CompileOptions& options, int64_t seed,
                                     bool shares_statistics, nb::handle variables) {
    return SharedModule(load_onnx(std::make_shared<std::string>(onnx.c_str(), onnx.size()), "",
                                  training_options(options, seed, shares_statistics, variables)));
  });
  module.def("is_graphir_file", [](const Path& path) { return is_graphir_file(path); });
  module.def("declare_inputs", [](Capture& capture, const SharedModule& model) {
    return to_python(declare_inputs(capture, *model.module));
  });
  module.def("declare_variables",
             [](Capture& capture, const SharedModule& model) { declare_variables(capture, *model.module); });
  module.def("apply_model", [](const SharedModule& model, nb::handle inputs) {
    return to_python(apply_model(*model.module, from_python(inputs, As<Tensors>())));
  });
  module.def("variable_names", [](const SharedModule& model) {
    nb::list names;
    for (const Variable& variable : model.module->variables) names.append(variable.name);
    return names;
  });
  module.def("input_bounds", [](const SharedModule& model) {
    nb::dict bounds;
    for (const Dim symbol : input_symbols(model.module->entries.front().graph))
      bounds[symbol.symbol_name()->c_str()] = nb::make_tuple(symbol.bounds().min, symbol.bounds().max);
    return bounds;
  });
  module.def("leading_dims", [](const SharedModule& model) {
    nb::list names;
    for (const Value* input : model.module->entries.front().graph.inputs())
      if (input->rank() > 0 && input->shape()[0].symbol_name())
        names.append(*input->shape()[0].symbol_name());
    return names;
  });
  module.def("replicas_of", [](const CompileOptions& options) { return options.distribution.replicas; });
  module.def("with_entry", with_entry);
  module.def("training_step", training_step);
}

}  // namespace kiln::python
