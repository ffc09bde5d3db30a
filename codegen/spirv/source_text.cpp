// Shaders as GLSL and as Metal, by SPIRV-Cross.

#if KILN_SPIRV_CROSS
#include <spirv_cross_c.h>
#endif

#include "kiln/codegen/shader_backend.h"

namespace kiln {
namespace {

#if KILN_SPIRV_CROSS
/// The first with pointers to device memory.
constexpr unsigned metal_version = SPVC_MAKE_MSL_VERSION(2, 3, 0);

std::string translate(const std::vector<uint32_t>& words, ShaderLanguage language) {
  spvc_context context = nullptr;
  if (spvc_context_create(&context) != SPVC_SUCCESS) throw std::bad_alloc();
  const std::unique_ptr<spvc_context_s, decltype(&spvc_context_destroy)> owner(context, spvc_context_destroy);
  const auto check = [&](spvc_result result) {
    if (result != SPVC_SUCCESS) fail("SPIRV-Cross: {}", spvc_context_get_last_error_string(context));
  };
  const bool is_metal = language == ShaderLanguage::metal;
  spvc_parsed_ir parsed = nullptr;
  spvc_compiler compiler = nullptr;
  spvc_compiler_options options = nullptr;
  check(spvc_context_parse_spirv(context, words.data(), words.size(), &parsed));
  check(spvc_context_create_compiler(context, is_metal ? SPVC_BACKEND_MSL : SPVC_BACKEND_GLSL, parsed,
                                     SPVC_CAPTURE_MODE_TAKE_OWNERSHIP, &compiler));
  check(spvc_compiler_create_compiler_options(compiler, &options));
  check(is_metal
            ? spvc_compiler_options_set_uint(options, SPVC_COMPILER_OPTION_MSL_VERSION, metal_version)
            : spvc_compiler_options_set_bool(options, SPVC_COMPILER_OPTION_GLSL_VULKAN_SEMANTICS, SPVC_TRUE));
  check(spvc_compiler_install_compiler_options(compiler, options));
  const char* source = nullptr;
  check(spvc_compiler_compile(compiler, &source));
  return source;
}
#else
std::string translate(const std::vector<uint32_t>& /*words*/, ShaderLanguage /*language*/) {
  fail("printing shaders needs SPIRV-Cross, and this Kiln was built without it");
}
#endif

}  // namespace

std::string print_shaders(const Shaders& shaders, ShaderLanguage language) {
  Gpu plain = all_gpus().back();
  plain.is_for_source_text = true;
  std::string text;
  for (const NamedShader& shader : shaders) {
    const SpirvModule module = emit_spirv(shader, plain);
    const bool is_beyond_metal =
        language == ShaderLanguage::metal && module.features.contains("shaderFloat64");
    text += fmt::format("// {}: {}\n{}\n", shader.name, shader.schedule().family_name(),
                        is_beyond_metal ? "// This kernel computes in f64, which Metal lacks.\n"
                                        : translate(module.words, language));
  }
  return text;
}

}  // namespace kiln
