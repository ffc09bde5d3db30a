#pragma once

#include <nanobind/nanobind.h>

#include "kiln/compiler/options/options.h"

namespace kiln::python {

/// What kiln/_calibration.py needs to give the compiler its samples.
void define_calibration(nanobind::module_& module, nanobind::class_<CompileOptions>& options);

}  // namespace kiln::python
