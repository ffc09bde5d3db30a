// The LLVM state behind the emit language.
#pragma once

#include <llvm/IR/IRBuilder.h>

#include <unordered_map>

#include "kiln/codegen/emit/expr.h"
#include "kiln/ir/shape/dim_walk.h"
#include "kiln/target/cpu.h"

namespace kiln::emit {

/// Makes `function` the one that this thread emits into, for as long as it lives.
struct Session {
  Session(llvm::Function& function, const Cpu& cpu);
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;
  ~Session();

  llvm::BasicBlock* new_block(const char* name) const;

  llvm::Function& function;
  const Cpu& cpu;
  llvm::IRBuilder<> builder;
  llvm::Instruction* entry_end;  // stack slots and dimensions go before this
  std::unordered_map<Dim, Expr> dims;
  std::optional<DimFold<Expr>> dim_fold;
};

Session& session();
inline llvm::IRBuilder<>& builder() { return session().builder; }

/// As it is held in registers: bool is one bit.
llvm::Type* llvm_type(DType dtype, int lanes = 1);

}  // namespace kiln::emit
