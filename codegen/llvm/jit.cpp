#include <llvm/ExecutionEngine/Orc/LLJIT.h>

#include "kiln/codegen/llvm/llvm_module.h"

namespace kiln {

JitCode jit_compile(const Kernels& kernels, const Cpu& cpu) {
  LlvmModule ir(kernels, cpu);
  llvm::orc::JITTargetMachineBuilder machine(ir.machine->getTargetTriple());
  machine.setCPU(std::string(cpu.llvm_name))
      .setFeatures(ir.machine->getTargetFeatureString())
      .setRelocationModel(llvm::Reloc::PIC_)
      .setCodeModel(llvm::CodeModel::Small);
  // With none of the process's symbols, a library call fails here as it would in a linked image.
  const std::shared_ptr<llvm::orc::LLJIT> jit =
      value_or_fail(llvm::orc::LLJITBuilder()
                        .setJITTargetMachineBuilder(std::move(machine))
                        .setLinkProcessSymbolsByDefault(false)
                        .setPlatformSetUp(llvm::orc::setUpInactivePlatform)
                        .create());
  if (llvm::Error error = jit->addIRModule({std::move(ir.module), std::move(ir.context)}))
    fail("LLVM: {}", llvm::toString(std::move(error)));
  JitCode code{{}, jit};
  for (const NamedKernel& kernel : kernels)
    code.kernels.push_back(value_or_fail(jit->lookup(kernel.name)).toPtr<kiln_kernel>());
  return code;
}

}  // namespace kiln
