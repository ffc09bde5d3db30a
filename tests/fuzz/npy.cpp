#include "kiln/tools/npy/npy.h"

#include "target.h"
#include "word_mutator.h"

void read_input(std::string_view input) {
  using kiln::DType;
  const std::string path = as_file(input);
  for (const DType wanted : {DType::f32, DType::bf16, DType::i4, DType::q4_0})
    kiln::tools::read_npy(path, wanted);
}
