#include <lld/Common/Driver.h>
#include <llvm/Object/ELF.h>
#include <llvm/Support/FileSystem.h>
#include <llvm/Support/MemoryBuffer.h>

#include <array>
#include <csignal>
#include <future>
#include <list>
#include <mutex>

#include "kiln/codegen/llvm/llvm_module.h"

LLD_HAS_DRIVER(elf)

namespace kiln {
namespace {

class TemporaryFile {
 public:
  explicit TemporaryFile(std::string_view contents = {}) {
    int descriptor = -1;
    std::error_code error = llvm::sys::fs::createTemporaryFile("kiln", "tmp", descriptor, path_);
    if (!error) {
      llvm::raw_fd_ostream stream(descriptor, true);
      stream << contents;
      stream.close();
      error = stream.error();
      stream.clear_error();
    }
    if (error) fail("cannot write a temporary file for the linker: {}", error.message());
  }
  TemporaryFile(const TemporaryFile&) = delete;
  TemporaryFile& operator=(const TemporaryFile&) = delete;
  ~TemporaryFile() { std::remove(path()); }

  const char* path() { return path_.c_str(); }

 private:
  llvm::SmallString<128> path_;
};

/// LLD installs signal handlers and a stack for them, which the program that embeds the compiler has not
/// asked for.
class KeptSignalHandlers {
 public:
  KeptSignalHandlers() {
    for (int signal = 1; signal < NSIG; ++signal) sigaction(signal, nullptr, &actions_[signal]);
    sigaltstack(nullptr, &stack_);
  }
  KeptSignalHandlers(const KeptSignalHandlers&) = delete;
  KeptSignalHandlers& operator=(const KeptSignalHandlers&) = delete;
  ~KeptSignalHandlers() {
    for (int signal = 1; signal < NSIG; ++signal) sigaction(signal, &actions_[signal], nullptr);
    sigaltstack(&stack_, nullptr);
  }

 private:
  std::array<struct sigaction, NSIG> actions_{};
  stack_t stack_{};
};

/// The kernels are compiled in a fixed number of parts, so that the bytes do not depend on the core count.
std::vector<std::string> compile_objects(const Kernels& kernels, const Cpu& cpu) {
  constexpr size_t most_parts = 4;
  std::vector<Kernels> parts(std::min(kernels.size() / 4 + 1, most_parts));
  for (size_t i = 0; i < kernels.size(); ++i) parts[i % parts.size()].push_back(kernels[i]);
  std::vector<std::future<std::string>> pending(parts.size());
  for (size_t i = 0; i < parts.size(); ++i)
    pending[i] = std::async(std::launch::async, [&, i] {
      return LlvmModule(parts[i], cpu).compile(llvm::CodeGenFileType::ObjectFile);
    });
  std::vector<std::string> objects(parts.size());
  std::ranges::transform(pending, objects.begin(), &std::future<std::string>::get);
  return objects;
}

std::unique_ptr<llvm::MemoryBuffer> link(const std::vector<std::string>& objects) {
  // One section that starts on a page boundary, so that offsets within pages survive loading.
  TemporaryFile script("SECTIONS { .image 0x10000 : { *(.text .text.*) *(.rodata .rodata.*) } }"), output;
  std::list<TemporaryFile> inputs(objects.begin(), objects.end());
  static std::mutex one_at_a_time;
  const std::scoped_lock lock(one_at_a_time);
  const KeptSignalHandlers handlers;
  std::string messages;
  llvm::raw_string_ostream stream(messages);
  std::vector<const char*> arguments{"ld.lld",      "-shared", "--no-undefined", "--threads=1", "-T",
                                     script.path(), "-o",      output.path()};
  for (TemporaryFile& input : inputs) arguments.push_back(input.path());
  if (lld::lldMain(arguments, stream, stream, {{lld::Gnu, &lld::elf::link}}).retCode != 0)
    fail("cannot link the kernels: {}", messages);
  return value_or_fail(llvm::errorOrToExpected(llvm::MemoryBuffer::getFile(output.path())));
}

}  // namespace

CodeImage link_image(const Kernels& kernels, const Cpu& cpu) {
  const auto file = link(compile_objects(kernels, cpu));
  const auto elf = value_or_fail(llvm::object::ELF64LEFile::create(file->getBuffer()));
  CodeImage image;
  uint64_t start = 0;
  std::map<llvm::StringRef, uint64_t> addresses;
  for (const auto& section : value_or_fail(elf.sections())) {
    if (section.sh_type == llvm::ELF::SHT_RELA) throw std::logic_error("a code image needs relocating");
    if (value_or_fail(elf.getSectionName(section)) == ".image") {
      const auto contents = value_or_fail(elf.getSectionContents(section));
      const auto bytes = std::as_bytes(std::span(contents.data(), contents.size()));
      image.bytes.assign(bytes.begin(), bytes.end());
      start = section.sh_addr;
    }
    if (section.sh_type != llvm::ELF::SHT_SYMTAB) continue;
    const llvm::StringRef names = value_or_fail(elf.getStringTableForSymtab(section));
    for (const auto& symbol : value_or_fail(elf.symbols(&section)))
      addresses[value_or_fail(symbol.getName(names))] = symbol.st_value;
  }
  for (const NamedKernel& kernel : kernels) image.kernel_offsets.push_back(addresses.at(kernel.name) - start);
  return image;
}

}  // namespace kiln
