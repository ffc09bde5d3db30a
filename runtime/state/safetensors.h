// The safetensors format: the size of a JSON header as a u64, that header, and the tensors' bytes.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "kiln/support/dtype.h"

namespace kiln::loader {

struct StoredTensor {
  std::string name;
  std::string dtype;  // as the format spells it
  std::vector<int64_t> shape;
  size_t offset = 0;  // in the file
  size_t bytes = 0;
  std::string stands_for;  // Kiln's name of a type that the format lacks, which the metadata records
};

/// Such as "F32" or "F8_E4M3". Empty if the format has no type that holds these elements in the same bytes.
std::string safetensors_name(DType dtype);

/// Kiln's own name in capitals, which is the format's too from "BOOL" to "F64".
std::string capital_name(DType dtype);

/// Gives the tensors their offsets, in this order, and returns what comes before the first.
std::string lay_out_safetensors(std::vector<StoredTensor>& tensors);

/// Throws an Error that says what is wrong with the file.
std::vector<StoredTensor> read_safetensors(std::span<const std::byte> file);

}  // namespace kiln::loader
