#include "kiln/runtime/load/program_choice.h"

#include <cstdlib>

#include "kiln/exec_format/fields.h"
#include "kiln/exec_format/shader_abi.h"
#include "kiln/os/cpu_features.h"
#include "kiln/os/optional_library.h"
#include "kiln/runtime/failure.h"

namespace kiln::loader {
namespace {

using exec_format::text_of;

/// Something that the image needs and this CPU lacks.
std::optional<std::string_view> unmet_need(const fb::Image& image) {
  if (text_of(image.architecture()) != host_architecture) return text_of(image.architecture());
  for (const flatbuffers::String* feature : *image.features())
    if (!host_has_feature(text_of(feature))) return text_of(feature);
  return std::nullopt;
}

std::string describe(const fb::Image* image) {
  const std::optional<std::string_view> need =
      exec_format::is_for_gpu(*image) ? std::nullopt : unmet_need(*image);
  return need ? concat({text_of(image->target()), " (needs ", *need, ")"}) : image->target()->str();
}

/// What an option says, or else an environment variable.
struct Wish {
  Wish(const std::string& option, const char* variable) : value(option) {
    if (const char* text = option.empty() ? std::getenv(variable) : nullptr; text && *text) {
      value = text;
      origin = concat({variable, "="});
    }
  }

  std::string_view value;
  std::string origin;
};

[[noreturn]] void refuse_target(const exec_format::Reader& file, const Wish& target, const char* where) {
  const fb::Executable* gpu_program = file.description().gpu_program();
  throw Failure(
      KILN_UNSUPPORTED_CPU,
      {file.name(), ": no code", target.value.empty() ? "" : " for ", target.origin, target.value, where,
       "; the file has ", comma_separated(*file.description().images(), describe), gpu_program ? ", " : "",
       gpu_program ? comma_separated(*gpu_program->images(), describe) : ""});
}

uint32_t choose_cpu_image(const exec_format::Reader& file, const Wish& target) {
  const bool takes_any = target.value.empty() || target.value == "host";
  const auto& images = *file.description().images();
  for (uint32_t i = 0; i < images.size(); ++i)
    if ((takes_any || text_of(images[i]->target()) == target.value) && !unmet_need(*images[i])) return i;
  refuse_target(file, target, " that this CPU can run");
}

std::unique_ptr<Gpu> open_gpu(const GpuRequest& request) {
  const LibraryFunction found =
      find_in_optional_library("libkiln_vulkan.so", "kiln_open_vulkan", "libvulkan.so.1");
  if (!found.address)
    throw Failure(KILN_NO_GPU, {"libkiln_vulkan.so and Vulkan's own loader are needed: ", found.problem});
  return std::unique_ptr<Gpu>(reinterpret_cast<OpenVulkan*>(found.address)(request));
}

}  // namespace

ProgramChoice choose_program(exec_format::Reader& file, const LoadOptions& options) {
  const Wish target(options.target, "KILN_TARGET"), device(options.gpu, "KILN_GPU");
  const fb::Executable* program = exec_format::gpu_program_of(file.description());
  const bool names_gpu = target.value.starts_with(exec_format::gpu_target);
  if (!program && names_gpu) refuse_target(file, target, "");
  if (!options.gpu.empty() && (!program || (!target.value.empty() && !names_gpu)))
    throw Failure(KILN_INVALID_ARGUMENT,
                  {file.name(), ": a GPU is named, but ",
                   program ? "the target is a CPU" : "the file has no code for vulkan"});
  if (!program || (!target.value.empty() && !names_gpu)) return {choose_cpu_image(file, target)};

  const bool must_use_gpu = names_gpu || !device.value.empty() || program == &file.description();
  try {
    std::unique_ptr<Gpu> gpu =
        open_gpu({kiln_version(), *program, names_gpu ? target.value : exec_format::gpu_target, device.value,
                  must_use_gpu});
    file.describe_gpu_program();
    return {gpu->image_index, std::move(gpu)};
  } catch (const Failure& failure) {
    if (must_use_gpu)
      throw Failure(failure.status(), {file.name(), ": cannot run on a GPU: ", failure.what()});
  }
  return {choose_cpu_image(file, target)};
}

}  // namespace kiln::loader
