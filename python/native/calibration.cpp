#include "kiln/python/native/calibration.h"

#include <nanobind/stl/string.h>

#include "kiln/compiler/calibration/calibration.h"
#include "kiln/python/native/conversions.h"
#include "kiln/python/native/tracing.h"

namespace kiln::python {
namespace {

/// An iterable may fill the same array again for its next item.
struct Copies {
  std::vector<Array> arrays;
};

nb::dict signatures_of(const SharedModule& shared) {
  nb::dict signatures;
  for (const Entry& entry : shared.module->entries) {
    nb::dict dtypes;
    for (const Value* input : entry.graph.inputs())
      dtypes[to_python(entry.input_names[input->index()])] = to_python(input->dtype());
    nb::list frozen;
    for (const FrozenInput& input : entry.frozen_inputs) frozen.append(to_python(input.name));
    signatures[to_python(entry.name)] = nb::make_tuple(dtypes, frozen);
  }
  return signatures;
}

CompileOptions with_samples(CompileOptions options, const nb::list& samples,
                            const runtime::CustomOps& custom_ops) {
  Calibration calibration{.custom_ops = custom_ops};
  for (const nb::handle sample : samples)
    calibration.samples.push_back(
        {nb::cast<std::string>(sample[0]), nb::cast<Copies>(sample[2]).arrays, nb::cast<size_t>(sample[1])});
  options.precision.calibration = std::make_shared<Calibration>(std::move(calibration));
  return options;
}

}  // namespace

void define_calibration(nb::module_& module, nb::class_<CompileOptions>& options) {
  const nb::class_<Copies> copies(module, "Copies");
  module.attr("MOST_SAMPLES") = Calibration::most_samples;
  module.def("copies_of",
             [](const nb::list& arrays) { return Copies{from_python(arrays, As<std::vector<Array>>())}; });
  module.def("signatures_of", signatures_of);
  options.def("with_samples", with_samples);
}

}  // namespace kiln::python
