#pragma once

#include "kiln/codegen/body/expressions.h"
#include "kiln/codegen/spirv/instructions.h"
#include "kiln/target/gpu_schedule.h"

namespace kiln::emit {

/// What a launch gives a shader, as shader_abi.h lays it out.
struct ShaderArguments {
  /// Reads them, and binds the body's sizes.
  static ShaderArguments read(const Graph& body);

  Pointer header;
  std::vector<Pointer> buffers;  // the body's inputs, then its output
  Pointer scratch;
  Expr parts, round;
};

/// What every family of a GPU has in common: its arguments, and its place among the invocations.
class Shader final : public Expressions {
 public:
  Shader(const KernelBody& body, const GpuSchedule& schedule, const ShaderArguments& arguments);

  /// Emits a family's code, and around it what every shader does.
  void run(const Block& family) const;

  Expr workgroup() const { return workgroup_; }
  /// Within the workgroup, and among all of the launch's.
  Expr invocation() const { return invocation_; }
  Expr item() const { return workgroup_ * invocation_count() + invocation_; }
  /// Runs `work` for each of `count` items, one for each invocation.
  void for_each_item(Dim count, const LoopBody& work) const;

  Pointer scratch(DType dtype) const { return arguments_.scratch.as(dtype); }
  /// As GpuSchedule has them.
  Expr parts() const { return parts_; }
  Expr round() const { return arguments_.round; }

  /// The value of another invocation, which lies in the same aligned run of `span` as this one. The whole
  /// workgroup must call this together.
  Expr value_in(Expr other, int span, Expr value) const;

 private:
  void fail_when(Expr condition, kiln_kernel_status status,
                 const std::function<Fault()>& describe) const override;
  bool ends_at_fault() const override { return false; }
  void log_fault(int64_t status, const Fault& fault) const;
  void fail_if_loops_were_cut_short() const;

  ShaderArguments arguments_;
  Expr workgroup_, invocation_, workgroups_, parts_;
  mutable std::optional<Pointer> exchange_;
};

/// For a `size` that is not negative.
inline Expr divide_up(Expr size, Expr unit) { return split_index(size + (unit - 1), unit).first; }

/// The part of [0, count) that is number `part` of `parts`.
std::pair<Expr, Expr> part_of(Expr count, Expr part, Expr parts);

/// Emits a shader. Each family of ShaderSchedule specialises this, or Kiln does not link.
template <class Family>
void emit_shader(const Shader& shader, const Family& schedule);

}  // namespace kiln::emit
