#pragma once

#include <nanobind/nanobind.h>

namespace kiln::python {

/// Adds what the package's PyTorch front end needs beyond `load_model`.
void define_pytorch(nanobind::module_& module);

}  // namespace kiln::python
