// Writing expressions out. Shared parts would make their text grow exponentially, so long atoms go by names.
#pragma once

#include <functional>

#include "kiln/ir/shape/dim.h"

namespace kiln {

inline bool is_long(const Atom& atom) { return atom.leaves > 16; }

/// Gives what is written for a symbol or a long atom.
using AtomNames = std::function<std::string(const Atom&)>;

std::string spell(Dim dim, const AtomNames& name_of);
/// An atom other than a symbol, written out even if it is long.
std::string spell(const Atom& atom, const AtomNames& name_of);

}  // namespace kiln
