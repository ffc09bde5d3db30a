// How a constant's elements are spelled: one by one, or all of them as base64.
#pragma once

#include "kiln/ir/data/array.h"

namespace kiln::text {

/// The shortest spelling that reads back as the same double.
std::string spell(double value);
/// `[1, 2.5, nan]`; nothing if that would lose bits, as it would a NaN's payload.
std::optional<std::string> spell_elements(const Array& array);

/// These throw unless the whole of `spelling` is a value of the type.
double read_double(std::string_view spelling);
int64_t read_integer(std::string_view spelling);
void read_element(std::string_view spelling, Array& into, int64_t position);

void append_base64(std::span<const std::byte> bytes, std::string& text);
Array read_base64(std::string_view text, DType dtype, const Ints& shape);

}  // namespace kiln::text
