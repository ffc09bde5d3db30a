#include "kiln/compiler/code_images.h"

#include <algorithm>
#include <future>

namespace kiln {
namespace {

/// One image's code: what is always there, and then that of each overlay.
std::vector<CodeImage> link_code(const Kernels& kernels, const fb::ExecutableT& description, const Cpu& cpu) {
  std::vector<Kernels> parts(description.overlays.size() + 1);
  for (size_t i = 0; i < kernels.size(); ++i) parts[description.kernel_overlays[i] + 1].push_back(kernels[i]);
  std::vector<CodeImage> code(parts.size());
  std::ranges::transform(parts, code.begin(), [&](const Kernels& part) { return link_image(part, cpu); });
  return code;
}

/// The shaders' modules, one after another. Fills in what they need of a device.
CodeImage spirv_image(const Shaders& shaders, const Gpu& gpu, fb::ImageT& description) {
  CodeImage image;
  std::set<std::string> features;
  for (const NamedShader& shader : shaders) {
    SpirvModule module = emit_spirv(shader, gpu);
    image.kernel_offsets.push_back(image.bytes.size());
    std::ranges::copy(std::as_bytes(std::span(module.words)), std::back_inserter(image.bytes));
    features.merge(module.features);
  }
  description.features.assign(features.begin(), features.end());
  return image;
}

Shaders shaders_of(const LoweredProgram& program, size_t image) {
  Shaders shaders;
  for (size_t i = 0; const auto& [kernel, shader] : program.kernels)
    shaders.push_back({program.contents.description.kernel_names[i++], kernel->body,
                       &kernel->gpu_schedules[image], shader});
  return shaders;
}

/// Puts the code of image number `image` in segments.
void attach_code(exec_format::Contents& contents, size_t image, std::vector<CodeImage> code) {
  fb::ImageT& description = *contents.description.images[image];
  std::vector<size_t> next(code.size());
  for (const int overlay : contents.description.kernel_overlays)
    description.kernel_offsets.push_back(code[overlay + 1].kernel_offsets[next[overlay + 1]++]);
  description.segment = static_cast<int>(contents.segments.size());
  for (CodeImage& part : code) {
    const bool is_overlay = &part != code.data();
    if (is_overlay) description.overlay_segments.push_back(contents.segments.size());
    const uint64_t size = part.bytes.size();
    contents.segments.push_back(
        {size, [bytes = std::move(part.bytes)](const exec_format::Append& append) { append(bytes); },
         is_overlay});
  }
}

}  // namespace

Kernels kernels_of(const LoweredProgram& program, size_t image) {
  Kernels kernels;
  for (size_t i = 0; const auto& [kernel, shader] : program.kernels)
    kernels.push_back(
        {program.contents.description.kernel_names[i++], kernel->body, kernel->schedules[image]});
  return kernels;
}

exec_format::Contents with_code(LoweredProgram program, const ScheduleTable& schedules, Monitor& monitor,
                                const std::function<void(double)>& on_progress) {
  const fb::ExecutableT& description = program.contents.description;
  std::vector<std::function<std::vector<CodeImage>()>> jobs;
  for (const Cpu* cpu : schedules.cpus()) {
    const Kernels kernels = kernels_of(program, jobs.size());
    monitor.before_codegen(kernels, *cpu);
    jobs.emplace_back([=, &description] { return link_code(kernels, description, *cpu); });
  }
  for (const Gpu* gpu : schedules.gpus()) {
    const Shaders shaders = shaders_of(program, jobs.size());
    monitor.before_shaders(shaders, *gpu);
    jobs.emplace_back([=, &image = *description.images[jobs.size()]] {
      return std::vector{spirv_image(shaders, *gpu, image)};
    });
  }
  const TimedPhase phase(monitor, "codegen");
  std::vector<std::future<std::vector<CodeImage>>> images(jobs.size());
  for (size_t i = 0; i < jobs.size(); ++i) images[i] = std::async(std::launch::async, jobs[i]);
  for (size_t i = 0; i < images.size(); ++i) {
    on_progress(static_cast<double>(i) / static_cast<double>(images.size()));
    attach_code(program.contents, i, images[i].get());
  }
  return std::move(program.contents);
}

}  // namespace kiln
