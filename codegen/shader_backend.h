// From kernel bodies to SPIR-V, and from that to text.
#pragma once

#include <set>

#include "kiln/target/gpu_schedule.h"

namespace kiln {

/// Shader number `number` of a kernel's schedule.
struct NamedShader {
  std::string name;
  Body body;
  const GpuSchedule* kernel;
  size_t number;

  const ShaderSchedule& schedule() const { return kernel->shaders[number]; }
};
using Shaders = std::vector<NamedShader>;

struct SpirvModule {
  std::vector<uint32_t> words;
  std::set<std::string> features;  // that a device must have for it, beyond those of every image
};
SpirvModule emit_spirv(const NamedShader& shader, const Gpu& gpu);

enum class ShaderLanguage : uint8_t { glsl, metal };
/// The shaders must be those of a level without matrices.
std::string print_shaders(const Shaders& shaders, ShaderLanguage language);

}  // namespace kiln
