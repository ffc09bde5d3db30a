// The kernel language as SPIR-V. spirv_emitter.cpp has numbers and control flow, and spirv_memory.cpp the
// rest.
#pragma once

#include <deque>

#include "kiln/codegen/spirv/scalars.h"
#include "kiln/exec_format/shader_abi.h"
#include "kiln/target/gpu.h"

namespace kiln::emit {

class SpirvEmitter final : public Emitter {
 public:
  SpirvEmitter(const Gpu& gpu, int invocations);

  const Gpu& gpu() const { return gpu_; }
  int invocations() const { return invocations_; }
  spirv::Module& module() { return module_; }
  spirv::Arithmetic& arithmetic() { return arithmetic_; }
  bool has_loops() const { return has_loops_; }
  int64_t shared_bytes() const { return shared_bytes_; }
  Expr specialized(exec_format::SpecializationConstant constant);

  /// One for each lane. A block of a block format is its u16 pieces.
  static const spirv::Scalars& scalars_of(Expr expr) { return *static_cast<spirv::Scalars*>(expr.handle()); }
  Expr expr_of(spirv::Scalars scalars);
  spirv::Id id_of(Expr scalar) { return arithmetic_.id_of(scalars_of(scalar).front()); }

  /// Device memory, from a u64 that is a multiple of `alignment`.
  Pointer at_address(Expr address, int alignment, DType dtype);
  /// Memory that a workgroup shares. It is read and written only as whole, aligned vectors of `lanes`.
  Pointer shared(DType dtype, int64_t count, int lanes);
  /// The SPIR-V pointer to the element, or vector, of an array.
  spirv::Id element_at(Pointer pointer, int64_t number = 0);
  Expr update(spirv::Id pointer, Atomic op, Expr value);

  Expr integer(int64_t value, DType dtype) override;
  Expr real(double value) override;
  std::optional<int64_t> known(Expr scalar) const override;

  Expr unary(Unary op, Expr a) override;
  Expr binary(Binary op, Expr a, Expr b) override;
  Expr compare(Comparison op, Expr a, Expr b) override;
  Expr select(Expr condition, Expr if_true, Expr if_false) override;
  Expr multiply_add(Expr a, Expr b, Expr c) override;
  Expr convert(Expr a, DType to) override;
  Expr convert_saturating(Expr a, DType to) override;
  Expr regroup(Expr a, DType as) override;
  Expr look_up(std::span<const int8_t> table, Expr indices) override;

  std::optional<Expr> extend_f16(Expr bits) override;

  Expr splat(Expr scalar, int lanes) override;
  Expr vector_of(const Exprs& scalars) override;
  Expr lane(Expr vector, Expr index) override;
  Expr pick_lanes(Expr a, Expr b, const std::vector<int>& picks) override;
  Expr any(Expr conditions) override;

  void branch(Expr condition, const Block& then, const Block& otherwise) override;
  void loop_while(const std::function<Expr()>& condition, const Block& body) override;

  Handle new_variable(DType dtype, int lanes) override;
  Expr read(Handle variable, DType dtype, int lanes) override;
  void write(Handle variable, Expr value) override;

  Pointer on_stack(DType dtype, int64_t count) override;
  Pointer table(const std::vector<double>& values, DType dtype, int64_t count) override;
  Pointer advance(Pointer start, Expr elements) override;
  Pointer select(Expr condition, Pointer if_true, Pointer if_false) override;
  Expr load(Pointer from, const Lanes& lanes, bool keeps_order) override;
  Expr gather(Pointer from, Expr offsets, const Lanes& lanes) override;
  void store(Pointer to, Expr value, const Lanes& lanes) override;
  void scatter(Pointer to, Expr offsets, Expr value, const Lanes& lanes) override;
  Expr update(Pointer at, Atomic op, Expr value) override;
  Expr on_entry(const std::function<Expr()>& compute) override;

 private:
  /// SPIR-V can compute on addresses only in device memory. Anything else is a variable that holds an array.
  struct Address {
    spv::StorageClass storage;
    spirv::Scalar base;  // a u64 in device memory; otherwise the variable, with the type of its numbers
    int lanes = 1;       // in each element of that array
    spirv::Scalar offset = spirv::Arithmetic::constant(0, DType::i32);  // in bytes
  };

  /// How some bytes move: as `count` accesses, each of `lanes` numbers.
  struct Accesses {
    DType dtype;
    int lanes;
    int64_t count;
  };

  static const Address& address_of(Pointer pointer) { return *static_cast<Address*>(pointer.handle()); }
  Pointer pointer_of(const Address& address, DType dtype) {
    return {&addresses_.emplace_back(address), dtype};
  }
  Expr expr_of(spirv::Scalars scalars, DType dtype);
  template <class Apply>
  Expr for_each_lane(Expr like, const Apply& apply);
  Expr corrected(Expr estimate, const std::function<Expr()>& correction);
  void start_block(spirv::Id label) { module_.add_statement(spv::OpLabel, {label}); }

  Pointer array(spv::StorageClass storage, DType dtype, int64_t count, int lanes, spirv::Id initial = 0);
  static Accesses accesses_for(Pointer pointer, int lanes);
  spirv::Id access_at(Pointer pointer, const Accesses& accesses, int64_t number);
  static spirv::Words operands_of_access(Pointer pointer, const Accesses& accesses);

  const Gpu& gpu_;
  const int invocations_;
  spirv::Module module_;
  spirv::Arithmetic arithmetic_{module_};
  std::deque<spirv::Scalars> values_;
  std::deque<Address> addresses_;
  std::map<exec_format::SpecializationConstant, spirv::Id> specialized_;
  bool has_loops_ = false;
  int64_t shared_bytes_ = 0;
};

inline SpirvEmitter& spirv_emitter() { return static_cast<SpirvEmitter&>(emitter()); }

}  // namespace kiln::emit
