#include "kiln/tools/npy/file_names.h"

#include <array>
#include <climits>
#include <cstdio>

#include "kiln/exec_format/container.h"

namespace kiln::tools {
namespace {

std::string hexadecimal(unsigned long long value, int digits) {
  std::array<char, 17> text{};
  std::snprintf(text.data(), text.size(), "%0*llX", digits, value);
  return text.data();
}

bool continues_a_character(char byte) { return (byte & 0xc0) == 0x80; }

}  // namespace

std::string npy_file_name(std::string_view tensor_name) {
  const std::string extension = ".npy";
  std::string stem;
  for (const unsigned char c : tensor_name) {
    if (c == '/' || c == '%' || c < ' ' || c == 0x7f || (c == '.' && stem.empty()))
      stem += "%" + hexadecimal(c, 2);
    else
      stem += static_cast<char>(c);
  }
  if (stem.size() + extension.size() <= NAME_MAX) return stem + extension;

  // No escape starts with "%-", so this cannot be the file of a shorter name.
  const std::string ending =
      "%-" + hexadecimal(exec_format::checksum(std::as_bytes(std::span(tensor_name))), 16) + extension;
  size_t kept = NAME_MAX - ending.size();
  while (kept > 0 && continues_a_character(stem[kept])) --kept;
  return stem.substr(0, kept) + ending;
}

}  // namespace kiln::tools
