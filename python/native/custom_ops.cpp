#include "kiln/python/native/custom_ops.h"

#include <algorithm>

#include "kiln/python/native/gil.h"
#include "kiln/runtime/load/signature.h"
#include "kiln/support/concat.h"

namespace kiln::python {
namespace {

void call_python(nb::handle function, const runtime::CustomCall& call) {
  nb::list arguments;
  for (size_t i = 0; i < call.input_count(); ++i)
    arguments.append(OwnedArray::copy_of(call.input(i)).to_numpy());
  for (const double scalar : call.scalars()) arguments.append(scalar);
  const nb::object returned = function(*arguments);
  const nb::tuple results = returned.is_none()                    ? nb::tuple()
                            : nb::isinstance<nb::tuple>(returned) ? nb::borrow<nb::tuple>(returned)
                                                                  : nb::tuple(nb::make_tuple(returned));
  if (results.size() != call.output_count())
    refuse({"expected ", call.output_count(), " results, got ", results.size()});
  for (size_t i = 0; i < call.output_count(); ++i) {
    const runtime::TensorView wanted = call.output(i);
    const BorrowedArray result(results[i], wanted.dtype);
    const runtime::TensorView& given = result.view();
    if (given.dtype != wanted.dtype || !std::ranges::equal(given.shape, wanted.shape))
      refuse({"expected result ", i, " to be ", loader::type_text(wanted.dtype, wanted.shape), ", got ",
              loader::type_text(given.dtype, given.shape)});
    std::ranges::copy(given.bytes(), static_cast<std::byte*>(const_cast<void*>(wanted.data)));
  }
}

/// Fails the run. Ctrl-C must stay what it is, so it is made due again.
[[noreturn]] void report(const nb::python_error& error) {
  const nb::str text = nb::repr(error.value());
  if (error.matches(PyExc_KeyboardInterrupt)) PyErr_SetInterrupt();
  refuse({text.c_str()});
}

void release(PyObject* function) {
  if (!nb::is_alive()) return;
  const GilHeld locked;
  Py_DECREF(function);
}

/// `embedding` has a dense `table`, which it keeps alive, and a `notify`.
runtime::CustomFunction serve_embedding(const std::shared_ptr<PyObject>& embedding) {
  const nb::object array = nb::handle(embedding.get()).attr("table");
  const BorrowedArray table(array);
  const runtime::TensorView& view = table.view();
  return runtime::host_embedding(
      view.dtype, const_cast<void*>(view.data), view.shape[0], view.shape[1], [embedding] {
        const GilHeld locked;
        try {
          if (const nb::object notify = nb::handle(embedding.get()).attr("notify"); !notify.is_none())
            notify();
        } catch (const nb::python_error& error) {
          report(error);
        }
      });
}

}  // namespace

runtime::CustomOps to_custom_ops(const nb::dict& functions) {
  runtime::CustomOps ops;
  for (const auto [name, function] : functions) {
    const std::shared_ptr<PyObject> owned(function.inc_ref().ptr(), release);
    if (!PyCallable_Check(function.ptr())) {
      ops[nb::str(name).c_str()] = serve_embedding(owned);
      continue;
    }
    ops[nb::str(name).c_str()] = [owned](const runtime::CustomCall& call) {
      const GilHeld locked;
      try {
        call_python(owned.get(), call);
      } catch (const nb::python_error& error) {
        report(error);
      }
    };
  }
  return ops;
}

}  // namespace kiln::python
