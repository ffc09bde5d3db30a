// Captured programs, compiled and run behind guard pages.
#pragma once

#include <gmock/gmock.h>

#include "kiln/capture/capture.h"
#include "kiln/capture/ops.h"
#include "kiln/compiler/options/options.h"
#include "kiln/fixtures/error_of.h"
#include "kiln/runtime/api/internal.h"
#include "kiln/schema/executable_generated.h"

namespace kiln {

using Numbers = std::vector<double>;

inline Array floats(const Numbers& values) { return Array::of(DType::f32, {std::ssize(values)}, values); }
inline Array integer(int64_t value) { return Array::of<int64_t>(DType::i64, {}, {value}); }
inline Array flag(bool value) { return Array::of<int64_t>(DType::boolean, {}, {value}); }

/// Ends the entry point with the inputs in the order given.
void end_entry(Capture& capture, const Tensors& inputs, const Tensors& outputs,
               const std::string& name = "main");

class Compiled {
 public:
  explicit Compiled(Module module, const runtime::CustomOps& custom_ops = {},
                    const CompileOptions& options = {});

  /// The elements of each output.
  std::vector<Numbers> run(const std::vector<Array>& inputs);
  std::string error_from(const std::vector<Array>& inputs) {
    return fixtures::error_of([&] { run(inputs); });
  }

  /// Of the selected entry point.
  const fb::Entry& entry() const { return description(context); }
  int count(fb::Action action) const;
  /// How often steps of that kind run in one more run with the same inputs.
  int64_t count_runs(fb::Action action);
  bool has_kernel(std::string_view stem) const;

  runtime::Executable executable;
  runtime::Context context;

 private:
  std::vector<Array> inputs_;
};

}  // namespace kiln
