#include "kiln/runtime/state/safetensors.h"

#include <cstdlib>

#include "kiln/exec_format/container.h"
#include "target.h"

void read_input(std::string_view input) {
  for (const kiln::loader::StoredTensor& tensor : kiln::loader::read_safetensors(bytes_of(input)))
    if (!kiln::exec_format::fits(tensor.offset, tensor.bytes, input.size())) std::abort();
}
