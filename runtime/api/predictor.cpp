#include "kiln/runtime/api/predictor.h"

#include "kiln/runtime/execute/dimensions.h"
#include "kiln/support/error.h"

namespace kiln::runtime {

Predictor::Predictor(const Executable& executable, size_t entry)
    : signature_(*kiln_executable_entry(executable.get(), entry)),
      dimensions_(std::make_unique<loader::Dimensions>(signature_)) {}

Predictor::~Predictor() = default;

Prediction Predictor::predict(std::span<const TensorView> inputs) try {
  for (size_t i = 0; i < inputs.size(); ++i) {
    signature_.inputs[i].check("input", detail::to_c(inputs[i]));
    dimensions_->set_input_shape(i, inputs[i].shape);
  }
  dimensions_->solve();
  Prediction prediction{.bytes =
                            static_cast<double>(dimensions_->values()[signature_.description.arena_bytes()])};
  for (size_t i = 0; i < signature_.outputs.size(); ++i) {
    prediction.output_shapes.push_back(dimensions_->output(i).shape);
    prediction.bytes += dimensions_->output(i).bytes;
  }
  return prediction;
} catch (const kiln::Error& error) {
  throw Error(KILN_INVALID_ARGUMENT, error.what());
}

}  // namespace kiln::runtime
