#include "kiln/python/native/pytorch.h"

#include <nanobind/stl/string.h>

#include "kiln/capture/torch/import.h"
#include "kiln/compiler/options/options.h"
#include "kiln/compiler/specialize/frozen_inputs.h"
#include "kiln/compiler/specialize/size_cases.h"
#include "kiln/python/native/interruptible.h"
#include "kiln/python/native/path.h"
#include "kiln/python/native/tracing.h"

namespace kiln::python {
namespace {

namespace nb = nanobind;

ImportedProgram load_program(const Path& path, const ImportOptions& options) {
  ImportedProgram imported = import_program(path, options);
  for (const auto& [input, value] : options.constants)
    note_frozen(imported.module.entries.front(), input, value);
  expect_kept(imported.module, options.kept_inputs);
  return imported;
}

nb::tuple load_with_memory_orders(const Path& path, const CompileOptions& options) {
  ImportedProgram imported =
      interruptibly([path, importing = import_options(options)] { return load_program(path, importing); });
  nb::dict orders;
  for (const auto& [input, order] : imported.memory_orders) {
    nb::list axes;
    for (const int64_t axis : order) axes.append(axis);
    orders[input.c_str()] = axes;
  }
  return nb::make_tuple(SharedModule(std::move(imported.module)), orders);
}

}  // namespace

void define_pytorch(nb::module_& module) {
  module.def("load_program", load_with_memory_orders);
  module.def("has_torch_operator", has_torch_operator);
  module.def("stages_of",
             [](const CompileOptions& options) { return options.distribution.stages.value_or(1); });
  module.def("provably_agree", [](const SharedModule& first, const SharedModule& second) {
    return interruptibly([=] { return provably_agree(*first.module, *second.module); });
  });
  module.def("with_size_case", [](const SharedModule& general, const std::string& dimension, int64_t size,
                                  const SharedModule& special) {
    return SharedModule(
        interruptibly([=] { return with_size_case(*general.module, dimension, size, *special.module); }));
  });
  module.def("without_size", [](const SharedModule& general, const std::string& dimension, int64_t size,
                                const std::string& reason) {
    return SharedModule(without_size(*general.module, dimension, size, reason));
  });
}

}  // namespace kiln::python
