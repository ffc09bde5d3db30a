#include "kiln/codegen/spirv/module.h"

#include <cstring>

#include "kiln/ir/shape/type.h"

namespace kiln::spirv {
namespace {

/// From version 1.6 on, a driver may give a shader subgroups of any size that it likes.
constexpr uint32_t version_1_5 = 0x00010500;

void append(Words& section, spv::Op op, const Words& operands) {
  section.push_back(static_cast<uint32_t>(operands.size() + 1) << spv::WordCountShift | op);
  section.insert(section.end(), operands.begin(), operands.end());
}

Words words_of(std::string_view text) {
  Words words(text.size() / sizeof(uint32_t) + 1);
  std::memcpy(words.data(), text.data(), text.size());
  return words;
}

}  // namespace

Module::Module()
    : capabilities_{spv::CapabilityShader,
                    spv::CapabilityInt64,
                    spv::CapabilityGroupNonUniform,
                    spv::CapabilityVulkanMemoryModel,
                    spv::CapabilityPhysicalStorageBufferAddresses,
                    spv::CapabilitySignedZeroInfNanPreserve} {}

void Module::require(spv::Capability capability, std::string_view feature) {
  capabilities_.insert(capability);
  if (!feature.empty()) features_.emplace(feature);
}

void Module::decorate(spv::Op op, const Words& operands) { append(decorations_, op, operands); }

Id Module::declare(spv::Op op, Id type, const Words& operands) {
  const auto [found, is_new] = declared_.try_emplace(joined<uint32_t>({op, type}, operands), next_id_);
  if (is_new)
    append(declarations_, op, joined(type != 0 ? Words{type, new_id()} : Words{new_id()}, operands));
  return found->second;
}

Id Module::type(spv::Op op, const Words& operands) { return declare(op, 0, operands); }

Id Module::type(DType dtype, int lanes) {
  if (lanes > 1) return type(spv::OpTypeVector, {type(dtype), static_cast<uint32_t>(lanes)});
  if (dtype == DType::boolean) return type(spv::OpTypeBool, {});
  const auto bits = static_cast<uint32_t>(8 * size_of(dtype));
  if (dtype == DType::f64) require(spv::CapabilityFloat64, "shaderFloat64");
  if (dtype == DType::f16) require(spv::CapabilityFloat16, "shaderFloat16");
  if (is_float(dtype)) return type(spv::OpTypeFloat, {bits});
  if (bits == 8) require(spv::CapabilityInt8, "shaderInt8");
  if (bits == 16) require(spv::CapabilityInt16, "shaderInt16");
  return type(spv::OpTypeInt, {bits, 0});
}

Id Module::array_of(Id element, int64_t count) {
  return type(spv::OpTypeArray, {element, constant(static_cast<uint32_t>(std::max<int64_t>(count, 1)))});
}

Id Module::block_of(Id member) {
  const Id next = next_id_, block = type(spv::OpTypeStruct, {member});
  if (block != next) return block;
  decorate(spv::OpDecorate, {block, spv::DecorationBlock});
  decorate(spv::OpMemberDecorate, {block, 0, spv::DecorationOffset, 0});
  return block;
}

Id Module::pointer_to(spv::StorageClass storage, Id pointee) {
  return type(spv::OpTypePointer, {storage, pointee});
}

Id Module::constant(spv::Op op, Id type, const Words& operands) { return declare(op, type, operands); }

Id Module::specialization_constant(uint32_t number) {
  const Id integer = type(DType::u32), id = new_id();
  append(declarations_, spv::OpSpecConstant, {integer, id, 1});
  decorate(spv::OpDecorate, {id, spv::DecorationSpecId, number});
  return id;
}

Id Module::variable(spv::StorageClass storage, Id type, Id initial) {
  Words operands{pointer_to(storage, type), new_id(), storage};
  if (initial != 0) operands.push_back(initial);
  const bool is_local = storage == spv::StorageClassFunction;
  append(is_local ? locals_ : declarations_, spv::OpVariable, operands);
  if (!is_local) globals_.push_back(operands[1]);
  return operands[1];
}

Id Module::built_in(spv::BuiltIn which, Id type) {
  Id& id = built_ins_[which];
  if (id == 0)
    decorate(spv::OpDecorate, {id = variable(spv::StorageClassInput, type), spv::DecorationBuiltIn, which});
  return id;
}

Id Module::push_constants(size_t count) {
  if (push_constants_ != 0) return push_constants_;
  const Id block = type(spv::OpTypeStruct, Words(count, type(DType::u64)));
  decorate(spv::OpDecorate, {block, spv::DecorationBlock});
  for (uint32_t i = 0; i < count; ++i)
    decorate(spv::OpMemberDecorate, {block, i, spv::DecorationOffset, i * uint32_t{sizeof(uint64_t)}});
  return push_constants_ = variable(spv::StorageClassPushConstant, block);
}

Id Module::bound_words() {
  if (bound_words_ != 0) return bound_words_;
  const Id words = type(spv::OpTypeRuntimeArray, {type(DType::u32)});
  decorate(spv::OpDecorate, {words, spv::DecorationArrayStride, sizeof(uint32_t)});
  bound_words_ = variable(spv::StorageClassStorageBuffer, block_of(words));
  for (const spv::Decoration place : {spv::DecorationDescriptorSet, spv::DecorationBinding})
    decorate(spv::OpDecorate, {bound_words_, place, 0});
  return bound_words_;
}

Id Module::add(spv::Op op, Id type, const Words& operands) {
  const Id result = new_id();
  add_statement(op, joined({type, result}, operands));
  return result;
}

Id Module::add_glsl(uint32_t function, Id type, const Words& operands) {
  return add(spv::OpExtInst, type, joined({glsl_, function}, operands));
}

void Module::add_statement(spv::Op op, const Words& operands) {
  append(is_at_entry ? entry_ : code_, op, operands);
}

Words Module::finish(int invocations) {
  const Id nothing = type(spv::OpTypeVoid, {}), signature = type(spv::OpTypeFunction, {nothing});
  const Id main = new_id(), first_block = new_id();
  Words words{spv::MagicNumber, version_1_5, /*generator=*/0, next_id_, /*schema=*/0};
  const auto append_all = [&](const Words& section) {
    words.insert(words.end(), section.begin(), section.end());
  };
  for (const spv::Capability capability : capabilities_) append(words, spv::OpCapability, {capability});
  for (const std::string& extension : extensions_) append(words, spv::OpExtension, words_of(extension));
  append(words, spv::OpExtInstImport, joined({glsl_}, words_of("GLSL.std.450")));
  append(words, spv::OpMemoryModel, {spv::AddressingModelPhysicalStorageBuffer64, spv::MemoryModelVulkan});
  append(words, spv::OpEntryPoint,
         joined(joined<uint32_t>({spv::ExecutionModelGLCompute, main}, words_of("main")), globals_));
  append(words, spv::OpExecutionMode,
         {main, spv::ExecutionModeLocalSize, static_cast<uint32_t>(invocations), 1, 1});
  append(words, spv::OpExecutionMode, {main, spv::ExecutionModeSignedZeroInfNanPreserve, 32});
  if (capabilities_.contains(spv::CapabilityFloat64))
    append(words, spv::OpExecutionMode, {main, spv::ExecutionModeSignedZeroInfNanPreserve, 64});
  append_all(decorations_);
  append_all(declarations_);
  append(words, spv::OpFunction, {nothing, main, spv::FunctionControlMaskNone, signature});
  append(words, spv::OpLabel, {first_block});
  for (const Words* section : {&locals_, &entry_, &code_}) append_all(*section);
  append(words, spv::OpReturn, {});
  append(words, spv::OpFunctionEnd, {});
  return words;
}

}  // namespace kiln::spirv
