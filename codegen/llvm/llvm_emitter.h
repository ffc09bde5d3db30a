// The kernel language as LLVM IR. Only the sources of this folder see LLVM's headers.
#pragma once

#include <llvm/IR/IRBuilder.h>

#include "kiln/codegen/emit/emitter.h"
#include "kiln/target/cpu.h"

namespace kiln::emit {

class LlvmEmitter final : public Emitter {
 public:
  LlvmEmitter(llvm::Function& function, const Cpu& cpu);

  const Cpu& cpu() const { return cpu_; }
  llvm::IRBuilder<>& builder() { return builder_; }
  llvm::BasicBlock* new_block(const char* name) const;
  /// Stack slots and sizes go before this.
  llvm::Instruction* entry_end() const { return entry_end_; }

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
  std::optional<Expr> round_to_f16(Expr value) override;
  std::optional<Expr> round_to_bytes(Expr numbers, int zero) override;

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
  void prefetch(Pointer line) override;

 private:
  Expr on_entry(const std::function<Expr()>& compute) override;
  llvm::Value* allocate(llvm::Type* type) const;

  llvm::Function& function_;
  const Cpu& cpu_;
  llvm::IRBuilder<> builder_;
  llvm::Instruction* entry_end_;
};

inline LlvmEmitter& llvm_emitter() { return static_cast<LlvmEmitter&>(emitter()); }
inline llvm::IRBuilder<>& builder() { return llvm_emitter().builder(); }

/// As it is held in registers: bool is one bit.
llvm::Type* llvm_type(DType dtype, int lanes = 1);

inline llvm::Value* value_of(Expr expr) { return static_cast<llvm::Value*>(expr.handle()); }
inline llvm::Value* value_of(Pointer pointer) { return static_cast<llvm::Value*>(pointer.handle()); }
Expr expr_of(llvm::Value* value, DType dtype);
inline Pointer pointer_of(llvm::Value* address, DType dtype) { return {address, dtype}; }

}  // namespace kiln::emit
