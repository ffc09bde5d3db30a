// kiln._compiler: captures, imports and compiles. _compiler.pyi describes it.
#include <nanobind/stl/string.h>

#include "kiln/capture/generation/decoder.h"
#include "kiln/capture/onnx/import.h"
#include "kiln/compiler/cache/cache.h"
#include "kiln/compiler/compile.h"
#include "kiln/compiler/load_model.h"
#include "kiln/ir/kir.h"
#include "kiln/ir/text.h"
#include "kiln/python/native/calibration.h"
#include "kiln/python/native/conversions.h"
#include "kiln/python/native/gil.h"
#include "kiln/python/native/interruptible.h"
#include "kiln/python/native/path.h"
#include "kiln/python/native/pytorch.h"
#include "kiln/python/native/tracing.h"
#include "kiln/python/native/training.h"

namespace kiln::python {
namespace {

void translate(const std::exception_ptr& exception, void* /*payload*/) {
  try {
    std::rethrow_exception(exception);
  } catch (const Error& error) {
    const char* name = dynamic_cast<const NeedsInputs*>(&error) ? "NeedsInputsError" : "CompileError";
    const nb::object type = nb::module_::import_("kiln._errors").attr(name);
    PyErr_Format(type.ptr(), "%s", error.what());
  }
}

CompileOptions parse_options(const std::string& json, const nb::dict& constants) {
  CompileOptions options;
  apply_json(option_table(options), json);
  for (const auto [name, value] : constants)
    options.constants[from_python(name, As<std::string>())] = from_python(value, As<Array>());
  return options;
}

nb::list describe_options() {
  CompileOptions unused;
  nb::list described;
  for (const Option& option : option_table(unused))
    if (option.kind != Option::Kind::record) described.append(nb::make_tuple(option.name, option.help));
  return described;
}

nb::dict bounds_of(const CompileOptions& options) {
  nb::dict bounds;
  for (const auto& [name, range] : options.dims) bounds[name.c_str()] = nb::make_tuple(range.min, range.max);
  return bounds;
}

/// `names[i][axis]` is the new name of that axis of input `i`, or None. Axes of one name become one symbol.
Module with_named_axes(const Module& module, const nb::list& names) {
  if (names.size() != module.entries.front().input_names.size())
    fail("the examples must hold their tensors in tuples, lists and dicts only");
  std::map<std::string, std::string> new_names;
  std::map<std::string, Bounds> bounds;
  for (const Value* input : module.entries.front().graph.inputs())
    for (int64_t axis = 0; axis < input->rank(); ++axis) {
      const auto name = from_python(names[input->index()][axis], As<std::optional<std::string>>());
      if (!name) continue;
      const Dim size = input->shape()[axis];
      if (!size.symbol_name())
        fail("dimension '{}' cannot be free: the model needs it to be {}", *name, size);
      const std::string& chosen = new_names.try_emplace(*size.symbol_name(), *name).first->second;
      if (chosen != *name)
        fail("the model needs dimensions '{}' and '{}' to be equal; use one name", chosen, *name);
      Bounds& common = bounds[*name];
      common = {std::max(common.min, size.bounds().min), std::min(common.max, size.bounds().max)};
    }
  std::map<std::string, Dim> replacements;
  for (const auto& [old_name, name] : new_names) replacements[old_name] = Dim::symbol(name, bounds[name]);
  return clone(module, replacements);
}

SharedModule specialized(const SharedModule& self, const CompileOptions& options, nb::handle applied) {
  ImportOptions remaining = import_options(options);
  for (const nb::handle name : applied) remaining.dims.erase(nb::cast<std::string>(name));
  return SharedModule(specialize(*self.module, remaining));
}

/// `parts` has each entry point of a decoder, as a module and the names of its inputs.
SharedModule language_model(const nb::dict& parts, const CompileOptions& options, const nb::dict& metadata) {
  Module decoder;
  for (const auto [name, part] : parts) {
    const Module& module = *nb::cast<const SharedModule&>(part[0]).module;
    if (!module.variables.empty())
      fail("the model keeps state in '{}', which all its sequences would share",
           module.variables.front().name);
    const Entry& entry = module.entries.front();
    decoder.entries.push_back({nb::cast<std::string>(name),
                               from_python(part[1], As<std::vector<std::string>>()), entry.output_names,
                               clone(entry.graph)});
  }
  for (const auto [key, text] : metadata)
    decoder.metadata[nb::cast<std::string>(key)] = nb::cast<std::string>(text);
  return SharedModule(generation::with_entry_points(decoder, import_options(options)));
}

void compile_file(const SharedModule& self, const CompileOptions& options, const Path& path,
                  bool uses_cache) {
  const CompileCache cache = uses_cache ? CompileCache::from_environment() : CompileCache();
  run_interruptibly(
      [=](Monitor& monitor) { cache.compile_to_file(clone(*self.module), options, path, monitor); },
      /*shows_progress=*/options.precision.calibration != nullptr);
}

runtime::Executable compile_in_memory(const SharedModule& self, const runtime::CustomOps& custom_ops) {
  return interruptibly([=] { return compile_just_in_time(clone(*self.module), {}, custom_ops); });
}

SharedModule load(const Path& path, const CompileOptions& options) {
  return interruptibly([=] { return SharedModule(load_model(path, import_options(options))); });
}

/// The bytes of an ONNX model, and the path beside which its external data lies.
struct OnnxModel {
  std::shared_ptr<const std::string> bytes;
  std::string path;
};

SharedModule load_as_it_is(const OnnxModel& model, const CompileOptions& options) {
  return interruptibly(
      [=] { return SharedModule(load_onnx(model.bytes, model.path, import_options(options))); });
}

/// The options' constants are a call's inputs. It takes only those values that the model cannot be imported
/// without, and likewise those shapes, unless it `fixes_shapes`.
SharedModule load_for_call(const OnnxModel& model, const CompileOptions& call, bool fixes_shapes) {
  return interruptibly([=] {
    ImportOptions options{.dims = call.dims};
    options.is_given = [&](const std::string& input) { return call.constants.contains(input); };
    options.freeze_on_demand = [&](const std::string& input) {
      return call.constants.contains(input) ? std::optional(call.constants.at(input)) : std::nullopt;
    };
    options.shape_on_demand = [&](const std::string& input) {
      return call.constants.contains(input) ? std::optional(call.constants.at(input).shape()) : std::nullopt;
    };
    for (const auto& [input, value] : call.constants)
      if (fixes_shapes) options.shapes[input] = value.shape();
    return SharedModule(load_onnx(model.bytes, model.path, options));
  });
}

nb::dict metadata_of(const OnnxModel& model) {
  nb::dict items;
  for (const auto& [key, value] : describe_onnx(model.bytes, model.path))
    items[nb::bytes(key.data(), key.size())] = nb::bytes(value.data(), value.size());
  return items;
}

void define(nb::module_& module) {
  nb::module_::import_("kiln._runtime");  // It defines the type that the JIT returns.
  nb::register_exception_translator(translate);
  define_tracing(module);
  define_training(module);
  define_pytorch(module);

  nb::class_<CompileOptions> options(module, "Options");
  define_calibration(module, options.def("bounds", bounds_of));
  module.def("parse_options", parse_options);
  module.def("describe_options", describe_options);

  nb::class_<SharedModule>(module, "Module")
      .def("text", [](const SharedModule& self) { return to_text(*self.module, {.large_constants = false}); })
      .def(
          "save", [](const SharedModule& self, const Path& path) { save_kir(*self.module, path); },
          WithoutGil())
      .def("with_named_axes",
           [](const SharedModule& self, const nb::list& names) {
             return SharedModule(with_named_axes(*self.module, names));
           })
      .def("specialized", specialized)
      .def("compile_to_file", compile_file)
      .def("compile_just_in_time", compile_in_memory);
  module.def("load_model", load);
  module.def("load_model", [](const nb::bytes& onnx, const CompileOptions& given) {
    return load_as_it_is({std::make_shared<std::string>(onnx.c_str(), onnx.size()), ""}, given);
  });
  module.def("language_model", language_model);

  nb::class_<OnnxModel>(module, "OnnxModel")
      .def("__init__",
           [](OnnxModel* self, const nb::bytes& bytes, const Path& path) {
             new (self) OnnxModel{std::make_shared<std::string>(bytes.c_str(), bytes.size()), path};
           })
      .def("metadata", metadata_of)
      .def("load", load_as_it_is)
      .def("load_for_call", load_for_call);
}

}  // namespace
}  // namespace kiln::python

NB_MODULE(_compiler, module) { kiln::python::define(module); }
