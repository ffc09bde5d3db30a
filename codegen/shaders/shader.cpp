#include "kiln/codegen/shaders/shader.h"

#include "kiln/codegen/emit/vectors.h"
#include "kiln/codegen/spirv/spirv_emitter.h"
#include "kiln/exec_format/shader_abi.h"
#include "kiln/ir/analysis/size_parameters.h"

namespace kiln::emit {
namespace {

using exec_format::PushConstants;

Expr offset_of_arguments() {
  return convert(push_constant(offsetof(PushConstants, arguments)), index_type());
}

Pointer field_of(Pointer header, size_t offset) { return (header.as(DType::u8) + offset).as(DType::u32); }

}  // namespace

ShaderArguments ShaderArguments::read(const Graph& body) {
  // Sizes are computed in the first block, so what they follow from must be there too.
  spirv_emitter().module().is_at_entry = true;
  const Pointer header =
      (pushed_address(offsetof(PushConstants, table), DType::u8) + offset_of_arguments()).as(DType::u64);
  int64_t words_read = sizeof(exec_format::ShaderArguments) / sizeof(uint64_t);
  const auto next_word = [&] { return (header + words_read++).load(); };
  const auto next_buffer = [&](DType dtype) {
    return spirv_emitter().at_address(next_word(), exec_format::shader_buffer_alignment, dtype);
  };
  std::vector<Pointer> buffers;
  for (const Value* value : joined(body.inputs(), body.outputs()))
    buffers.push_back(next_buffer(value->dtype()));
  const Pointer scratch = next_buffer(DType::u8);
  for (const Dim size : size_parameters(body)) emitter().bind(size, convert(next_word(), DType::i64));
  const Expr parts = convert(next_word(), index_type()), round = convert(next_word(), index_type());
  spirv_emitter().module().is_at_entry = false;
  return {header, buffers, scratch, parts, round};
}

Shader::Shader(const KernelBody& body, const GpuSchedule& schedule, const ShaderArguments& arguments)
    : Expressions(body, arguments.buffers),
      arguments_(arguments),
      workgroup_(workgroup_number()),
      invocation_(invocation_number()),
      workgroups_(field_of(arguments.header, offsetof(exec_format::ShaderArguments, workgroups))
                      .as(index_type())
                      .load()),
      parts_(schedule.parts.is_constant() ? Expr(schedule.parts) : arguments.parts) {}

void Shader::run(const Block& family) const {
  when(workgroup_ < workgroups_, [&] {
    family();
    if (spirv_emitter().has_loops()) fail_if_loops_were_cut_short();
  });
}

/// Mesa's lavapipe has had one allowance of 65,535 trips for all the loops of an invocation. Once that is
/// spent, every loop ends after its first trip, and so does this one of two.
void Shader::fail_if_loops_were_cut_short() const {
  when(not_equal(spirv_emitter().specialized(exec_format::SpecializationConstant::is_software), 0), [&] {
    // No compiler can know that there is a workgroup, and so none unrolls the loop.
    const Expr wanted = lesser(workgroups_, 1) + 1;
    const Var made(0);
    loop(0, wanted, [&](Expr /*trip*/) { made.set(made + 1); });
    when(not_equal(made, wanted), [&] { log_fault(exec_format::loop_was_cut_short, {0, 0, 0}); });
  });
}

void Shader::for_each_item(Dim count, const LoopBody& work) const {
  when(is_multiple(count, invocation_count()) ? Expr(1) : in_range(item(), count), [&] { work(item()); });
}

void Shader::fail_when(Expr condition, kiln_kernel_status status,
                       const std::function<Fault()>& describe) const {
  when(condition, [&] { log_fault(status, describe()); });
}

void Shader::log_fault(int64_t status, const Fault& fault) const {
  const Expr own = convert(item(), DType::u32);
  const Expr lowest = offset_of_arguments() + offsetof(exec_format::ShaderArguments, lowest_faulty_item);
  when(own < update_in_table(lowest, Atomic::min, own), [&] {
    const Expr slot = update_in_table(0, Atomic::add, 1);
    when(slot < exec_format::logged_faults, [&] {
      const Exprs fields{status,      push_constant(offsetof(PushConstants, dispatch)),
                         own,         fault.source,
                         fault.value, fault.limit};
      const Pointer record =
          pushed_address(offsetof(PushConstants, fault_log), DType::i64) + slot * fields.size();
      for (size_t i = 0; i < fields.size(); ++i) (record + i).store(fields[i]);
    });
  });
}

Expr Shader::value_in(Expr other, int span, Expr value) const {
  const DType carrier = size_of(value.dtype()) < size_of(DType::u32) ? DType::i32 : value.dtype();
  const Expr words = regroup(convert(value, carrier), DType::u32);
  const Var received(words);
  when(
      subgroup_size() >= span, [&] { received.set(shuffle(words, other)); },
      [&] {
        if (!exchange_) exchange_ = shared_array(DType::u32, quad * invocation_count());
        const auto slot = [&](int word, Expr owner) {
          return *exchange_ + (owner + word % quad * invocation_count());
        };
        Exprs read;
        for (int first = 0; first < words.lanes(); first += quad) {
          const int end = std::min(first + quad, words.lanes());
          for (int i = first; i < end; ++i) slot(i, invocation_).store(lane(words, i));
          barrier();
          for (int i = first; i < end; ++i) read.push_back(slot(i, other).load());
          barrier();
        }
        received.set(vector_of(read));
      });
  return convert(regroup(received, carrier), value.dtype());
}

std::pair<Expr, Expr> part_of(Expr count, Expr part, Expr parts) {
  if (parts.known() == 1) return {0, count};
  const Expr each = divide_up(count, parts), first = part * each;
  return {first, lesser(first + each, count)};
}

}  // namespace kiln::emit
