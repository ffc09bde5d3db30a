#include "kiln/codegen/llvm/llvm_module.h"

#include <fmt/ranges.h>
#include <llvm/IR/LegacyPassManager.h>
#include <llvm/IR/Verifier.h>
#include <llvm/MC/TargetRegistry.h>
#include <llvm/Pass.h>
#include <llvm/Support/TargetSelect.h>
#include <llvm/Transforms/Scalar.h>
#include <llvm/Transforms/Utils.h>

#include <mutex>

#include "kiln/codegen/families/kernel.h"
#include "kiln/codegen/llvm/llvm_emitter.h"
#include "kiln/ir/analysis/size_parameters.h"
#include "kiln/ir/module.h"

namespace kiln {
namespace {

/// LLVM 21 began to take a Triple where earlier versions take its text.
auto triple_argument(const std::string& triple) {
#if LLVM_VERSION_MAJOR >= 21
  return llvm::Triple(triple);
#else
  return triple;
#endif
}

std::unique_ptr<llvm::TargetMachine> make_machine(const Cpu& cpu) {
  static std::once_flag initialised;
  std::call_once(initialised, [] {
    llvm::InitializeAllTargetInfos();
    llvm::InitializeAllTargets();
    llvm::InitializeAllTargetMCs();
    llvm::InitializeAllAsmPrinters();
  });
  const auto triple = triple_argument(fmt::format("{}-unknown-linux-gnu", cpu.architecture));
  std::string problem;
  const llvm::Target* target = llvm::TargetRegistry::lookupTarget(triple, problem);
  if (target == nullptr) fail("this LLVM cannot compile for {}: {}", cpu.name, problem);
  // Windows, macOS and Android keep x18 for themselves. On x86, LLVM would split each vpdpwssd in two to
  // shorten a chain of sums, though a tile has enough chains to hide it.
  const std::string features = fmt::format("+{}{}", fmt::join(cpu.features, ",+"),
                                           cpu.architecture == "aarch64" ? ",+reserve-x18" : ",+fast-dpwssd");
  return std::unique_ptr<llvm::TargetMachine>(
      target->createTargetMachine(triple, cpu.llvm_name, features, {}, llvm::Reloc::PIC_));
}

llvm::Function& declare_kernel(llvm::Module& module, const std::string& name, const Cpu& cpu) {
  llvm::IRBuilder<> types(module.getContext());
  llvm::Type* pointer = types.getPtrTy();
  llvm::Type* index = types.getInt64Ty();
  auto* type =
      llvm::FunctionType::get(types.getInt32Ty(), {pointer, pointer, index, index, pointer, pointer}, false);
  auto* function = llvm::Function::Create(type, llvm::Function::ExternalLinkage, name, module);
  function->setVisibility(llvm::GlobalValue::HiddenVisibility);
  function->addFnAttr(llvm::Attribute::NoUnwind);
  function->addFnAttr("no-builtins");
  function->addFnAttr("min-legal-vector-width", std::to_string(8 * cpu.vector_bytes));
  function->addFnAttr("prefer-vector-width", std::to_string(8 * cpu.vector_bytes));
  return *function;
}

void emit_kernel(llvm::Function& function, const Graph& graph, const KernelSchedule& schedule,
                 const Cpu& cpu) {
  using namespace emit;
  LlvmEmitter emitter(function, cpu);
  llvm::IRBuilder<> entry(emitter.entry_end());
  const auto element = [&](int argument, llvm::Type* type, size_t i) -> llvm::Value* {
    return entry.CreateLoad(type, entry.CreateConstGEP1_64(type, function.getArg(argument), i));
  };
  std::vector<Pointer> buffers;
  for (const Value* value : joined(graph.inputs(), graph.outputs()))
    buffers.push_back(pointer_of(element(0, entry.getPtrTy(), buffers.size()), value->dtype()));
  for (size_t i = 0; const Dim size : size_parameters(graph))
    emitter.bind(size, expr_of(element(1, entry.getInt64Ty(), i++), DType::i64));

  const KernelBody body(graph);
  Kernel kernel(body, {.buffers = buffers,
                       .begin = expr_of(function.getArg(2), DType::i64),
                       .end = expr_of(function.getArg(3), DType::i64),
                       .scratch = pointer_of(function.getArg(4), DType::u8),
                       .fault = pointer_of(function.getArg(5), DType::i64)});
  std::visit([&](const auto& family) { emit_family(kernel, family); }, schedule.family);
  builder().CreateRet(entry.getInt32(KILN_KERNEL_OK));
}

/// The IR is already tiled and vectorised, so it only needs tidying before the back end.
void tidy(llvm::Module& module) {
  llvm::legacy::PassManager passes;
  passes.add(llvm::createPromoteMemoryToRegisterPass());
  passes.add(llvm::createEarlyCSEPass());
  passes.add(llvm::createCFGSimplificationPass());
  passes.add(llvm::createLICMPass());
  passes.add(llvm::createEarlyCSEPass());
  passes.add(llvm::createDeadCodeEliminationPass());
  passes.run(module);
}

}  // namespace

LlvmModule::LlvmModule(const Kernels& kernels, const Cpu& cpu)
    : machine(make_machine(cpu)),
      context(std::make_unique<llvm::LLVMContext>()),
      module(std::make_unique<llvm::Module>("kernels", *context)) {
  module->setDataLayout(machine->createDataLayout());
  module->setTargetTriple(triple_argument(machine->getTargetTriple().str()));
  for (const NamedKernel& kernel : kernels)
    emit_kernel(declare_kernel(*module, kernel.name, cpu), *kernel.body, kernel.schedule, cpu);
  std::string problems;
  llvm::raw_string_ostream stream(problems);
  if (llvm::verifyModule(*module, &stream))
    throw std::logic_error("Kiln emitted invalid LLVM IR: " + problems);
  tidy(*module);
}

std::string LlvmModule::compile(llvm::CodeGenFileType type) {
  llvm::SmallString<0> bytes;
  llvm::raw_svector_ostream stream(bytes);
  llvm::legacy::PassManager passes;
  machine->addPassesToEmitFile(passes, stream, nullptr, type);
  passes.run(*module);
  return std::string(bytes);
}

std::string print_llvm_ir(const Kernels& kernels, const Cpu& cpu) {
  std::string text;
  llvm::raw_string_ostream stream(text);
  LlvmModule(kernels, cpu).module->print(stream, nullptr);
  return text;
}

std::string print_assembly(const Kernels& kernels, const Cpu& cpu) {
  return LlvmModule(kernels, cpu).compile(llvm::CodeGenFileType::AssemblyFile);
}

}  // namespace kiln
