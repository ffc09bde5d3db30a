#include "kiln/python/native/tracing.h"

#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <algorithm>

#include "kiln/capture/capture.h"
#include "kiln/capture/custom_op.h"
#include "kiln/capture/mutable_tensor.h"
#include "kiln/capture/ops/emit.h"
#include "kiln/python/native/op_table.h"

namespace kiln::python {
namespace {

Dim dim(nb::handle size) { return from_python(size, As<Dim>()); }

Dim checked_quotient(Dim a, Dim b) {
  if (!provably_different(b, 0)) ops::require_at_most(1, max(b, -b), "integer division by zero");
  return floor_div(a, b);
}

void define_sizes(nb::module_& module) {
  nb::class_<Dim>(module, "Dim").def(nb::init<const Dim&>()).def("__str__", [](Dim self) {
    return to_string(self);
  });
  module.def("symbol", [](const std::string& name, int64_t min, int64_t max) {
    return to_python(Dim::symbol(name, {min, max}));
  });
  module.def("add", [](nb::handle a, nb::handle b) { return to_python(dim(a) + dim(b)); });
  module.def("multiply", [](nb::handle a, nb::handle b) { return to_python(dim(a) * dim(b)); });
  module.def("floor_divide",
             [](nb::handle a, nb::handle b) { return to_python(checked_quotient(dim(a), dim(b))); });
  module.def("provably_at_most", [](nb::handle a, nb::handle b) { return provably_at_most(dim(a), dim(b)); });
  module.attr("UNBOUNDED") = unbounded;
}

nb::object call_op(const std::string& name, int overload, nb::dict arguments) {
  const auto table = op_table();
  const auto op = std::ranges::find_if(table, [&](const BoundOp& candidate) {
    return candidate.name == name && candidate.overload == overload;
  });
  if (op == table.end()) fail("there is no op {}", name);
  return op->call({name, std::move(arguments)});
}

void end_entry(Capture& capture, const std::string& name, nb::handle inputs, const nb::dict& outputs) {
  Boundary boundary{name, from_python(inputs, As<Tensors>()), std::vector<Output>()};
  const Arguments results("the result", outputs);
  for (const auto [key, value] : outputs) {
    const auto output = nb::cast<std::string>(key);
    boundary.outputs->push_back({output, results.get<Tensor>(output.c_str())});
  }
  capture.end_entry(boundary);
}

template <class Enum>
Enum named(std::span<const std::string_view> names, nb::handle value) {
  const auto found = std::ranges::find(names, from_python(value, As<std::string>()));
  if (found == names.end()) refuse_value("a kind of effect or resource that kiln.Effect lists", value);
  return static_cast<Enum>(found - names.begin());
}

std::vector<Effect> to_effects(nb::handle listed) {
  std::vector<Effect> effects;
  for (const nb::handle effect : listed)
    effects.push_back({named<Effect::Kind>(Effect::kind_names, effect.attr("kind")),
                       {named<Resource::Kind>(Resource::kind_names, effect.attr("resource")),
                        from_python(effect.attr("name"), As<std::string>())},
                       static_cast<int>(from_python(effect.attr("stage"), As<int64_t>())),
                       from_python(effect.attr("whole"), As<bool>())});
  return effects;
}

nb::object custom_op(const std::string& name, nb::handle operands, nb::handle results, nb::handle scalars,
                     nb::handle effects) {
  ops::CustomOp op{name, [&](const Types& /*operands*/) { return from_python(results, As<Types>()); }};
  if (PyCallable_Check(effects.ptr()))
    op.effects_of = [&](const Types&, const std::vector<double>&) { return to_effects(effects()); };
  else if (!effects.is_none())
    op.effects = to_effects(effects);
  return to_python(
      ops::custom(op, from_python(operands, As<Tensors>()), from_python(scalars, As<std::vector<double>>())));
}

void define_mutable_tensor(nb::module_& module) {
  nb::class_<MutableTensor>(module, "MutableTensor")
      .def_static("copy_of", [](nb::handle x) { return MutableTensor(from_python(x, As<Operand>())); })
      .def_static("of_variable", [](const State& variable) { return MutableTensor(variable); })
      .def_static("concat",
                  [](const std::vector<MutableTensor>& pieces, nb::handle axis) {
                    return MutableTensor::concat(pieces, from_python(axis, As<int64_t>()));
                  })
      .def("read", [](const MutableTensor& self) { return to_python(self.read()); })
      .def(
          "write", [](const MutableTensor& self, nb::handle x) { self.write(from_python(x, As<Operand>())); },
          nb::arg().none())
      .def("view", [](const MutableTensor& self, nb::handle select) {
        return self.view(from_python(select, As<std::function<Tensor(const Tensor&)>>()));
      });
}

void define_capture(nb::module_& module) {
  nb::class_<State>(module, "State")
      .def("read", [](const State& self) { return to_python(self.read()); })
      .def("write",
           [](const State& self, nb::handle value) { self.write(from_python(value, As<Operand>())); });

  nb::class_<Capture>(module, "Capture")
      .def("input",
           [](Capture& self, const std::string& name, nb::handle dtype, nb::handle shape) {
             return to_python(
                 self.input(name, from_python(dtype, As<DType>()), from_python(shape, As<Shape>())));
           })
      .def("variable",
           [](Capture& self, const std::string& name, nb::handle initial) {
             return self.variable(name, from_python(initial, As<Array>()));
           })
      .def("end_entry", end_entry);

  // Captures and scopes must end in the order of a stack, which Python's objects cannot promise.
  module.def("record", [](const nb::callable& body) {
    Capture capture;
    body(nb::cast(&capture, nb::rv_policy::reference));
    return SharedModule(capture.finish());
  });
  module.def("with_source", [](const std::string& source, const nb::callable& body) -> nb::object {
    const SourceScope scope(source);
    return body();
  });
}

}  // namespace

void define_tracing(nb::module_& module) {
  define_sizes(module);
  define_capture(module);
  define_mutable_tensor(module);
  const nb::class_<Literal> literal(module, "Literal");
  nb::class_<Tensor>(module, "Tensor")
      .def(nb::init<const Tensor&>())
      .def("_dtype", [](const Tensor& self) { return to_python(self.dtype()); })
      .def("_shape", [](const Tensor& self) { return to_python(self.shape()); })
      .def("__str__", [](const Tensor& self) { return to_string(self.type()); });
  module.def("call_op", call_op);
  module.def("custom_op", custom_op, nb::arg("name"), nb::arg("operands"), nb::arg("results"),
             nb::arg("scalars"), nb::arg("effects").none());
}

}  // namespace kiln::python
