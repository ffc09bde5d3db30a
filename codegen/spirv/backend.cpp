#include "kiln/codegen/shader_backend.h"
#include "kiln/codegen/shaders/shader.h"
#include "kiln/codegen/spirv/spirv_emitter.h"

namespace kiln {

SpirvModule emit_spirv(const NamedShader& named, const Gpu& gpu) {
  const ShaderSchedule& schedule = named.schedule();
  emit::SpirvEmitter emitter(gpu, schedule.invocations);
  const KernelBody body(*named.body);
  const emit::Shader shader(body, *named.kernel, emit::ShaderArguments::read(body.graph));
  shader.run([&] { std::visit([&](const auto& family) { emit_shader(shader, family); }, schedule.family); });
  if (emitter.shared_bytes() > exec_format::most_shared_bytes ||
      schedule.invocations > exec_format::most_invocations)
    throw std::logic_error(
        fmt::format("the workgroups of {} are larger than a device must allow", named.name));
  return {emitter.module().finish(schedule.invocations), emitter.module().features()};
}

}  // namespace kiln
