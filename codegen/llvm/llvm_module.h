#pragma once

#include <llvm/IR/Module.h>
#include <llvm/Support/Error.h>
#include <llvm/Target/TargetMachine.h>

#include "kiln/codegen/backend.h"

namespace kiln {

/// The kernels as optimised LLVM IR, with the machine that compiles it.
struct LlvmModule {
  LlvmModule(const Kernels& kernels, const Cpu& cpu);

  std::string compile(llvm::CodeGenFileType type);

  std::unique_ptr<llvm::TargetMachine> machine;
  std::unique_ptr<llvm::LLVMContext> context;
  std::unique_ptr<llvm::Module> module;
};

template <class T>
T value_or_fail(llvm::Expected<T> expected) {
  if (!expected) fail("LLVM: {}", llvm::toString(expected.takeError()));
  return std::move(*expected);
}

}  // namespace kiln
