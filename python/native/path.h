// A file's name as an argument. Python holds the bytes of one that is not UTF-8 as surrogates, which
// nanobind's std::string refuses.
#pragma once

#include <nanobind/nanobind.h>

#include <string>

namespace kiln::python {

struct Path : std::string {};

}  // namespace kiln::python

template <>
struct nanobind::detail::type_caster<kiln::python::Path> {
  NB_TYPE_CASTER(kiln::python::Path, const_name("str"))

  bool from_python(handle source, uint32_t /*flags*/, cleanup_list* /*cleanup*/) noexcept {
    const bytes encoded =
        steal<bytes>(isinstance<str>(source) ? PyUnicode_EncodeFSDefault(source.ptr()) : nullptr);
    if (!encoded.is_valid()) {
      PyErr_Clear();
      return false;
    }
    value.assign(encoded.c_str(), encoded.size());
    return true;
  }
};
