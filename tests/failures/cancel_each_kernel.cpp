// cancel_each_kernel FILE ENTRY INPUT_FOLDER cancels a run in its first kernel, the next run in its second,
// and so on. Each must leave the variables as they were, or else finish. It prints how many did which.

#include <array>
#include <atomic>
#include <iostream>
#include <utility>

#include "kiln/runtime/api/handles.h"
#include "kiln/runtime/api/internal.h"
#include "kiln/schema/executable_generated.h"
#include "kiln/tools/run/run.h"

namespace kiln::runtime {
namespace {

constexpr size_t most_kernels = 256;

const loader::Executable* original = nullptr;
Context* victim = nullptr;
std::atomic<int64_t> countdown = -1;

template <size_t number>
int32_t counted_kernel(auto... arguments) {
  if (countdown-- == 0) victim->cancel();
  return original->kernel(number)(arguments...);
}

template <size_t... numbers>
std::vector<kiln_kernel> counted_kernels(std::index_sequence<numbers...> /*all*/) {
  return {[](auto... arguments) { return counted_kernel<numbers>(arguments...); }...};
}

Executable with_counted_kernels(const Executable& executable) {
  original = executable.get()->shared.get();
  LoadOptions options;
  options.kernels = counted_kernels(std::make_index_sequence<most_kernels>());
  options.kernels.resize(original->description().kernel_names()->size());
  return load_owned({original->file().begin(), original->file().end()}, std::move(options));
}

std::vector<std::byte> state_of(const Context& context) {
  std::vector<std::byte> state;
  for (size_t i = 0; i < original->variables().size(); ++i)
    std::ranges::copy(context.variable(i).bytes(), std::back_inserter(state));
  return state;
}

int cancel_each_kernel(const tools::CallOptions& options) {
  const Executable plain = tools::load_file(options), counted = with_counted_kernels(plain);
  Context unharmed = tools::make_context(plain, options), context = tools::make_context(counted, options);
  victim = &context;
  const std::vector<tools::Array> inputs = tools::read_inputs(context, options);
  for (size_t i = 0; i < inputs.size(); ++i)
    for (Context* each : {&unharmed, &context}) each->set_input(i, inputs[i].view());

  int undone = 0, finished = 0;
  for (int64_t kernel = 0; countdown < 0; ++kernel) {
    countdown = kernel;
    const kiln_status status = kiln_context_run(context.get());
    context.resume();
    if (status == KILN_OK) unharmed.run();
    if ((status != KILN_OK && status != KILN_CANCELLED) || state_of(context) != state_of(unharmed)) {
      std::cerr << "a cancel in kernel " << kernel << " has changed the state: " << kiln_last_error() << '\n';
      return 1;
    }
    ++(status == KILN_OK ? finished : undone);
  }
  std::cout << undone << ' ' << finished << '\n';
  return 0;
}

}  // namespace
}  // namespace kiln::runtime

int main(int count, char** arguments) try {
  if (count != 4) return 2;
  return kiln::runtime::cancel_each_kernel(
      {.file = arguments[1], .input_folder = arguments[3], .entry = arguments[2], .threads = 1});
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
