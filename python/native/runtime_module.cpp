// kiln._runtime: loads and runs executables. _runtime.pyi describes it.
#include <nanobind/stl/optional.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string.h>

#include "kiln/exec_format/container.h"
#include "kiln/exec_format/reader.h"
#include "kiln/python/native/caller.h"
#include "kiln/python/native/custom_ops.h"
#include "kiln/python/native/gil.h"
#include "kiln/python/native/path.h"
#include "kiln/python/native/stream.h"
#include "kiln/runtime/api/internal.h"
#include "kiln/support/dimension_names.h"
#include "kiln/support/dtype.h"
#include "kiln/support/error.h"

namespace kiln::python {
namespace {

using runtime::Context;
using runtime::Executable;

nb::object exception_class(kiln_status status) {
  const nb::module_ errors = nb::module_::import_("kiln._errors");
  switch (status) {
    case KILN_INVALID_ARGUMENT: return errors.attr("InputError");
    case KILN_RUN_FAILED: return errors.attr("RunError");
    case KILN_TIMED_OUT: return nb::borrow(PyExc_TimeoutError);
    case KILN_END_OF_STREAM: return errors.attr("EndOfStreamError");
    case KILN_CANCELLED: return errors.attr("CancelledError");
    case KILN_OUT_OF_MEMORY: return nb::borrow(PyExc_MemoryError);
    case KILN_SYSTEM_ERROR: return errors.attr("Error");
    default: return errors.attr("LoadError");
  }
}

void translate(const std::exception_ptr& exception, void* /*payload*/) {
  try {
    std::rethrow_exception(exception);
  } catch (const runtime::Error& error) {
    PyErr_Format(exception_class(error.status()).ptr(), "%s", error.what());
  }
}

nb::list describe(const std::vector<kiln_tensor_info>& tensors) {
  nb::list described;
  for (const kiln_tensor_info& info : tensors) {
    nb::list shape;
    for (size_t axis = 0; axis < info.rank; ++axis)
      shape.append(info.shape[axis] < 0 ? nb::cast(info.shape_text[axis]) : nb::cast(info.shape[axis]));
    described.append(nb::make_tuple(info.name, numpy_name(info.dtype), shape));
  }
  return described;
}

nb::dict describe(const std::vector<kiln_dim_info>& symbols) {
  nb::dict described;
  for (const auto& symbol : symbols)
    described[std::string(declared_name(symbol.name)).c_str()] =
        nb::make_tuple(symbol.min, symbol.max == INT64_MAX ? nb::none() : nb::cast(symbol.max));
  return described;
}

/// As bytes, since nothing says that they are text.
nb::dict metadata_of(const Executable& executable) {
  nb::dict items;
  for (const auto& [key, value] : executable.metadata())
    items[nb::bytes(key.data(), key.size())] = nb::bytes(value.data(), value.size());
  return items;
}

void save(const Executable& executable, const Path& path) try {
  runtime::save(executable, path);
} catch (const Error& error) {
  throw runtime::Error(KILN_SYSTEM_ERROR, error.what());
}

nb::object get_variable(ContextPool& contexts, size_t index) {
  return contexts.use([&](Context& context) { return OwnedArray::copy_of(context.variable(index)); })
      .to_numpy();
}

void set_variable(ContextPool& contexts, size_t index, nb::handle value) {
  const BorrowedArray array = borrow_as("variable", contexts.executable().variables().at(index), value);
  contexts.use([&](Context& context) { context.set_variable(index, array.view()); });
}

void define(nb::module_& module) {
  nb::register_exception_translator(translate);
  module.def("version", kiln_version);
  const nb::class_<runtime::CustomOps> custom_ops(module, "CustomOps");
  module.def("to_custom_ops", to_custom_ops);
  module.def(
      "load",
      [](const Path& path, int threads, const std::string& target, const std::string& gpu,
         const runtime::CustomOps& custom_ops) {
        return Executable::load(path,
                                {.threads = threads, .target = target, .custom_ops = custom_ops, .gpu = gpu});
      },
      WithoutGil());

  nb::class_<Executable>(module, "Loaded")
      .def("target", &Executable::target)
      .def("gpu", &Executable::gpu)
      .def("metadata", metadata_of)
      .def("options", [](const Executable& self) { return description(self).options()->str(); })
      .def("entry_count", [](const Executable& self) { return self.entries().size(); })
      .def("variables", [](const Executable& self) { return describe(self.variables()); })
      .def("save", save, WithoutGil());

  nb::class_<ContextPool>(module, "ContextPool")
      .def(nb::init<std::shared_ptr<const Executable>, int, bool>())
      .def("rank", [](ContextPool& self) { return ContextPool::Lease(self)->mpi_rank(); })
      .def("get_variable", get_variable)
      .def("set_variable", set_variable, nb::arg("index"), nb::arg("value").none())
      .def("save_variables",
           [](ContextPool& self, const Path& path) {
             self.use([&](Context& context) { context.save_variables(path); });
           })
      .def("load_variables",
           [](ContextPool& self, const Path& path) {
             self.use([&](Context& context) { context.load_variables(path); });
           })
      .def("reset_variable", [](ContextPool& self, size_t index) {
        self.use([&](Context& context) { context.reset_variable(index); });
      });

  nb::class_<StopFlag>(module, "StopFlag")
      .def(nb::init<>())
      .def_prop_rw(
          "is_set", [](const StopFlag& self) { return self.is_set.load(); },
          [](StopFlag& self, bool value) { self.is_set = value; });

  nb::class_<Caller>(module, "Caller")
      .def(nb::init<std::shared_ptr<ContextPool>, size_t>())
      .def("__call__", &Caller::call)
      .def("_call_until", &Caller::call_until, nb::arg("stop").none(), nb::arg("inputs"))
      .def("_name", [](const Caller& self) { return self.entry().name(); })
      .def("_inputs", [](const Caller& self) { return describe(self.entry().inputs()); })
      .def("_outputs", [](const Caller& self) { return describe(self.entry().outputs()); })
      .def("_dims", [](const Caller& self) { return describe(self.entry().dims()); })
      .def("_batch_dim",
           [](const Caller& self) {
             const kiln_dim_info* dim = self.entry().batch_dim();
             return dim ? std::optional(std::string(declared_name(dim->name))) : std::nullopt;
           })
      .def("_streamed_inputs", [](const Caller& self) { return describe(self.entry().streamed_inputs()); })
      .def("_streamed_outputs", [](const Caller& self) { return describe(self.entry().streamed_outputs()); })
      .def("_can_stall", [](const Caller& self) { return self.entry().can_stall(); });

  nb::class_<Stream>(module, "Stream")
      .def(nb::init<const Caller&, int, bool, bool>())
      .def("push", &Stream::push)
      .def("push_to", &Stream::push_to, nb::arg("timeout"), nb::arg("feed"), nb::arg("value").none())
      .def("pop", &Stream::pop, nb::arg("timeout"), nb::arg("feed").none())
      .def("close", &Stream::close)

      .def("destroy", &Stream::destroy);
}

}  // namespace
}  // namespace kiln::python

NB_MODULE(_runtime, module) {
  nanobind::dict block_bytes;
  for (int i = kiln::scalar_dtype_count; i < kiln::dtype_count; ++i)
    block_bytes[kiln_dtype_name(static_cast<kiln_dtype>(i))] = kiln_dtype_size(static_cast<kiln_dtype>(i));
  module.attr("FILE_MAGIC") =
      nanobind::bytes(kiln::exec_format::file_magic.data(), kiln::exec_format::file_magic.size());
  module.attr("BLOCK_BYTES") = block_bytes;
  // Executables in global variables are still alive when Python exits.
  nanobind::set_leak_warnings(false);
  kiln::python::define(module);
}
