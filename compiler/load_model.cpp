#include "kiln/compiler/load_model.h"

#include <algorithm>

#include "kiln/capture/gguf/import.h"
#include "kiln/capture/onnx/import.h"
#include "kiln/capture/torch/import.h"
#include "kiln/compiler/specialize/frozen_inputs.h"
#include "kiln/exec_format/container.h"
#include "kiln/ir/kir.h"
#include "kiln/ir/text.h"
#include "kiln/os/mapped_file.h"
#include "kiln/support/git_lfs.h"

namespace kiln {

namespace {

/// The importers have applied the dimensions and the constants, to one entry point.
Module completed(Module imported, const ImportOptions& options) {
  for (const auto& [input, value] : options.constants) note_frozen(imported.entries.front(), input, value);
  expect_kept(imported, options.kept_inputs);
  return imported;
}

}  // namespace

Module load_model(const std::string& path, const ImportOptions& options) {
  if (is_executable_file(path)) fail("{}: expected a model, got a compiled .kiln file", path);
  const MappedFile file(path);
  refuse_git_lfs_pointer(file.bytes(), path);
  if (is_kir(file.bytes()) || path.ends_with(".kir")) return specialize(load_kir(path), options);
  const std::string_view text(reinterpret_cast<const char*>(file.bytes().data()), file.bytes().size());
  if (path.ends_with(".pt2") || text.starts_with("PK\x03\x04"))
    return completed(import_pt2(path, options), options);
  if (path.ends_with(".gguf") || text.starts_with("GGUF"))
    return completed(import_gguf(path, options), options);
  // ONNX has no signature, but it starts with the tag of its version field, which no text does.
  if (path.ends_with(".onnx") || text.starts_with('\x08'))
    return completed(import_onnx(path, options), options);
  if (text.find('\0') != std::string_view::npos)
    fail("{}: expected ONNX, .pt2, GGUF, .kir or GraphIr text, got another kind of file", path);
  return specialize(parse_module(text, path), options);
}

Module load_onnx(std::shared_ptr<const std::string> model, const std::string& path,
                 const ImportOptions& options) {
  return completed(import_onnx(std::move(model), path, options), options);
}

bool is_executable_file(const std::string& path) {
  const MappedFile file(path);
  const auto magic = std::as_bytes(std::span(exec_format::file_magic));
  return path.ends_with(".kiln") ||
         (file.bytes().size() >= magic.size() && std::ranges::equal(magic, file.bytes().first(magic.size())));
}

}  // namespace kiln
