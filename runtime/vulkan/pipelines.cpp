#include "kiln/runtime/vulkan/pipelines.h"

#include <spirv/unified1/spirv.hpp>

#include <array>
#include <cstring>

#include "kiln/exec_format/fields.h"
#include "kiln/runtime/vulkan/pipeline_cache.h"

namespace kiln::vulkan {
namespace {

/// Vulkan lets a device take subnormal numbers for zeros unless a shader asks it not to, and a shader may ask
/// only a device that can oblige. So the request is added here.
void ask_to_keep_subnormals(std::vector<uint32_t>& words) {
  constexpr size_t header_words = 5;
  for (size_t at = header_words; at + 1 < words.size();
       at += std::max(words[at] >> spv::WordCountShift, 1U)) {
    if ((words[at] & spv::OpCodeMask) != spv::OpExecutionMode) continue;
    const uint32_t shader = words[at + 1];
    words.insert(words.begin() + static_cast<ptrdiff_t>(at), {4 << spv::WordCountShift | spv::OpExecutionMode,
                                                              shader, spv::ExecutionModeDenormPreserve, 32});
    words.insert(words.begin() + header_words,
                 {2 << spv::WordCountShift | spv::OpCapability, spv::CapabilityDenormPreserve});
    return;
  }
}

Owned<VkPipeline, vkDestroyPipeline> compile(const Device& device, VkPipelineCache cache,
                                             std::span<const std::byte> code) {
  std::vector<uint32_t> words(code.size() / sizeof(uint32_t));
  std::memcpy(words.data(), code.data(), words.size() * sizeof(uint32_t));
  if (device.physical().can_keep_subnormals) ask_to_keep_subnormals(words);
  const VkShaderModuleCreateInfo module_info{.sType = VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO,
                                             .codeSize = words.size() * sizeof(uint32_t),
                                             .pCode = words.data()};
  const Owned<VkShaderModule, vkDestroyShaderModule> module(device, vkCreateShaderModule, module_info,
                                                            "load a shader");

  // In the order of exec_format::SpecializationConstant.
  const std::array<uint32_t, 2> values{device.physical().subgroup_size,
                                       device.physical().is_software() ? 1U : 0U};
  std::array<VkSpecializationMapEntry, values.size()> entries{};
  for (uint32_t i = 0; i < entries.size(); ++i)
    entries[i] = {i, i * uint32_t{sizeof(uint32_t)}, sizeof(uint32_t)};
  const VkSpecializationInfo constants{entries.size(), entries.data(), sizeof values, values.data()};
  const VkComputePipelineCreateInfo info{
      .sType = VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO,
      .stage = {.sType = VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO,
                .flags = VK_PIPELINE_SHADER_STAGE_CREATE_REQUIRE_FULL_SUBGROUPS_BIT,
                .stage = VK_SHADER_STAGE_COMPUTE_BIT,
                .module = module,
                .pName = "main",
                .pSpecializationInfo = &constants},
      .layout = device.layout()};
  const auto create = [cache](VkDevice on, const VkComputePipelineCreateInfo* one,
                              const VkAllocationCallbacks* allocator, VkPipeline* made) {
    return vkCreateComputePipelines(on, cache, 1, one, allocator, made);
  };
  return {device, create, info, "compile a shader"};
}

}  // namespace

Pipelines::Pipelines(const Device& device, const fb::Image& image, std::span<const std::byte> code) {
  const PipelineCache cache(device, code);
  const auto& offsets = exec_format::or_empty(image.kernel_offsets());
  for (uint32_t i = 0; i < offsets.size(); ++i) {
    const uint64_t end = i + 1 < offsets.size() ? offsets[i + 1] : code.size();
    if (end <= offsets[i]) throw Failure(KILN_BAD_FILE, {"invalid executable: its shaders are out of order"});
    pipelines_.push_back(compile(device, cache.handle(), code.subspan(offsets[i], end - offsets[i])));
  }
  cache.save();
}

}  // namespace kiln::vulkan
