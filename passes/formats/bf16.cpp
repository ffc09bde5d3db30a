#include "kiln/passes/formats/formats.h"
#include "kiln/passes/formats/operands.h"
#include "kiln/passes/precision/word_products.h"
#include "kiln/passes/views.h"

namespace kiln {

Value* in_bf16(const Builder& build, const Node& product) {
  if (keeps_its_format(product) || !suits_words(product)) return nullptr;
  const auto rounded = [&](size_t operand) {
    return cast_before_views(build, product.operand(operand), DType::bf16);
  };
  return build.cast(word_product(build, product.op(), rounded(0), rounded(1)), product.result()->dtype());
}

}  // namespace kiln
