// The words of one SPIR-V module with one compute shader in it.
#pragma once

#include <spirv/unified1/spirv.hpp>

#include <map>
#include <set>
#include <string>
#include <vector>

#include "kiln/support/dtype.h"

namespace kiln::spirv {

using Id = uint32_t;
using Words = std::vector<uint32_t>;

class Module {
 public:
  Module();

  Id new_id() { return next_id_++; }
  /// `feature` is what a device must have for it, beyond what Kiln asks of every device.
  void require(spv::Capability capability, std::string_view feature = {});
  void require_extension(std::string_view name) { extensions_.emplace(name); }
  void decorate(spv::Op op, const Words& operands);

  // Types and constants are declared once, however often they are asked for.
  Id type(spv::Op op, const Words& operands);
  /// Integers have no sign here: each instruction says how it takes them.
  Id type(DType dtype, int lanes = 1);
  Id array_of(Id element, int64_t count);
  /// A structure of one member. Shading languages point only at such, so drivers and SPIRV-Cross know them
  /// best.
  Id block_of(Id member);
  Id pointer_to(spv::StorageClass storage, Id pointee);
  Id constant(spv::Op op, Id type, const Words& operands);
  Id constant(uint32_t value) { return constant(spv::OpConstant, type(DType::u32), {value}); }
  Id specialization_constant(uint32_t number);
  Id variable(spv::StorageClass storage, Id type, Id initial = 0);
  Id built_in(spv::BuiltIn which, Id type);
  /// The variable that holds them: a structure of `count` u64.
  Id push_constants(size_t count);
  /// The buffer at binding 0: a structure of any number of u32.
  Id bound_words();

  /// These append to the shader's code.
  Id add(spv::Op op, Id type, const Words& operands);
  Id add_glsl(uint32_t function, Id type, const Words& operands);
  void add_statement(spv::Op op, const Words& operands);
  /// While this is set, they append to its first block instead.
  bool is_at_entry = false;

  Words finish(int invocations);
  const std::set<std::string>& features() const { return features_; }

 private:
  Id declare(spv::Op op, Id type, const Words& operands);

  Id next_id_ = 1;
  Id glsl_ = new_id();
  std::set<spv::Capability> capabilities_;
  std::set<std::string> extensions_, features_;
  std::map<Words, Id> declared_;
  std::map<spv::BuiltIn, Id> built_ins_;
  Id push_constants_ = 0, bound_words_ = 0;
  Words decorations_, declarations_, globals_, locals_, entry_, code_;
};

}  // namespace kiln::spirv
