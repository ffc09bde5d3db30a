#include "kiln/capture/gguf/import.h"

#include <fmt/ranges.h>

#include <set>

#include "kiln/capture/generation/decoder.h"
#include "kiln/capture/gguf/layers.h"

namespace kiln {
namespace {

/// A file names at most a few of the tokens that end a turn of a chat, so llama.cpp knows the rest by their
/// text.
std::set<int64_t> end_tokens(const gguf::File& file) {
  std::set<int64_t> ends;
  for (const std::string_view kind : {"eos", "eot", "eom"})
    if (const auto* id = file.find(fmt::format("tokenizer.ggml.{}_token_id", kind));
        id && id->is_number_integer())
      ends.insert(id->get<int64_t>());
  const gguf::Metadatum* tokens = file.find("tokenizer.ggml.tokens");
  if (!tokens || !tokens->is_array()) return ends;
  const auto add = [&](const char* text) {
    const auto found = std::find(tokens->begin(), tokens->end(), gguf::Metadatum(text));
    if (found != tokens->end()) ends.insert(found - tokens->begin());
    return found != tokens->end();
  };
  for (const char* text : {"<|endoftext|>", "<|end_of_text|>", "<|im_end|>", "<|eot_id|>", "<|eom_id|>",
                           "<end_of_turn>", "<eos>", "<|call|>"})
    add(text);
  // In gpt-oss, which has the first, the second only ends one message of an answer.
  if (!add("<|return|>")) add("<|end|>");
  return ends;
}

/// What an application needs to turn text into tokens. Strings stay as they are, and the rest is JSON.
Metadata metadata_for_tokenizers(const gguf::File& file) {
  Metadata kept;
  for (const auto& [key, value] : file.metadata)
    if (key.starts_with("tokenizer.") || key == "general.architecture" || key == "general.name")
      kept[key] = value.is_string() ? value.get<std::string>()
                                    : value.dump(-1, ' ', false, gguf::Metadatum::error_handler_t::replace);
  kept["generation.end_tokens"] = fmt::to_string(fmt::join(end_tokens(file), ","));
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
