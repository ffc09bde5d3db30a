#include "kiln/capture/gguf/import.h"

#include <fmt/ranges.h>

#include "kiln/capture/generation/decoder.h"
#include "kiln/capture/gguf/layers.h"

namespace kiln {
namespace {

/// What an application needs to turn text into tokens. Strings stay as they are, and the rest is JSON.
Metadata metadata_for_tokenizers(const gguf::File& file) {
  Metadata kept;
  for (const auto& [key, value] : file.metadata)
    if (key.starts_with("tokenizer.") || key == "general.architecture" || key == "general.name")
      kept[key] = value.is_string() ? value.get<std::string>()
                                    : value.dump(-1, ' ', false, gguf::Metadatum::error_handler_t::replace);
  std::vector<std::string> end_tokens;
  for (const char* key : {"tokenizer.ggml.eos_token_id", "tokenizer.ggml.eot_token_id"})
    if (file.find(key) && file.find(key)->is_number_integer()) end_tokens.push_back(kept.at(key));
  kept["generation.end_tokens"] = fmt::to_string(fmt::join(end_tokens, ","));
  return kept;
}

}  // namespace

Module import_gguf(const std::string& path, const ImportOptions& options) {
  try {
    const gguf::File file = gguf::read_file(path);
    const gguf::Settings settings(file);
    Module decoder =
        gguf::capture_decoder(file, settings, generation::context_for(options, settings.longest_context));
    decoder.metadata = metadata_for_tokenizers(file);
    ImportOptions as_llama_cpp = options;
    if (!options.cache_type) as_llama_cpp.cache_type = DType::f16;
    return generation::with_entry_points(decoder, as_llama_cpp);
  } catch (const Error& error) {
    fail("{}: {}", path, error.what());
  }
}

}  // namespace kiln
