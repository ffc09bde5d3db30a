#include "kiln/compiler/load_model.h"

#include <algorithm>

#include "kiln/capture/generation/decoder.h"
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

Module generating(const std::function<Module(const ImportOptions&)>& import, const ImportOptions& options) {
  Module model = import({});
  // Optimum joins the graphs for the first step and for the others, of which the second also serves for the
  // first.
  if (const std::string choice = "use_cache_branch";
      std::ranges::count(model.entries.front().input_names, choice) > 0)
    model = import({.constants = {{choice, Array::of(DType::boolean, {1}, Ints{1})}}});
  return generation::with_entry_points(generation::decoder_with_past(model), options);
}

Module from_onnx(const std::function<Module(const ImportOptions&)>& import, const ImportOptions& options) {
  if (!options.generation) expect_no_generation(options);
  return completed(options.generation ? generating(import, options) : import(options), options);
}

enum class Format : uint8_t { kir, pt2, gguf, onnx, text };

Format format_of(const std::string& path, std::string_view start) {
  if (is_kir(std::as_bytes(std::span(start))) || path.ends_with(".kir")) return Format::kir;
  if (path.ends_with(".pt2") || start.starts_with("PK\x03\x04")) return Format::pt2;
  if (path.ends_with(".gguf") || start.starts_with("GGUF")) return Format::gguf;
  // ONNX has no signature, but it starts with the tag of its version field, which no text does.
  if (path.ends_with(".onnx") || start.starts_with('\x08')) return Format::onnx;
  return Format::text;
}

std::string_view text_of(const MappedFile& file) {
  return {reinterpret_cast<const char*>(file.bytes().data()), file.bytes().size()};
}

}  // namespace

void expect_no_generation(const ImportOptions& options) {
  if (options.generation) fail("generation has no effect: the model is no ONNX decoder");
  if (options.cache_type)
    fail(
        "cache-type has no effect: it needs a GGUF file, kiln.transformers, or an ONNX decoder with "
        "generation");
}

Module load_model(const std::string& path, const ImportOptions& options) {
  if (is_executable_file(path)) fail("{}: expected a model, got a compiled .kiln file", path);
  const MappedFile file(path);
  refuse_git_lfs_pointer(file.bytes(), path);
  const std::string_view text = text_of(file);
  switch (format_of(path, text)) {
    case Format::kir: return specialize(load_kir(path), options);
    case Format::pt2: expect_no_generation(options); return completed(import_pt2(path, options), options);
    case Format::gguf: return completed(import_gguf(path, options), options);
    case Format::onnx:
      return from_onnx([&](const ImportOptions& own) { return import_onnx(path, own); }, options);
    case Format::text: break;
  }
  if (text.find('\0') != std::string_view::npos)
    fail("{}: expected ONNX, .pt2, GGUF, .kir or GraphIr text, got another kind of file", path);
  return specialize(parse_module(text, path), options);
}

Module load_onnx(std::shared_ptr<const std::string> model, const std::string& path,
                 const ImportOptions& options) {
  return from_onnx([&](const ImportOptions& own) { return import_onnx(model, path, own); }, options);
}

bool is_graphir_file(const std::string& path) {
  const Format format = format_of(path, text_of(MappedFile(path)));
  return format == Format::kir || format == Format::text;
}

bool is_executable_file(const std::string& path) {
  const MappedFile file(path);
  const auto magic = std::as_bytes(std::span(exec_format::file_magic));
  return path.ends_with(".kiln") ||
         (file.bytes().size() >= magic.size() && std::ranges::equal(magic, file.bytes().first(magic.size())));
}

}  // namespace kiln
