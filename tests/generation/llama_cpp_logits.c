// Usage: llama_cpp_logits MODEL CONTEXT TOKEN...
// Writes the logits that follow each token to standard output, as f32.
#include <llama.h>
#include <stdio.h>
#include <stdlib.h>

int main(int argc, char** argv) {
  llama_backend_init();
  ggml_backend_dev_t only_the_cpu[] = {NULL};
  struct llama_model_params loading = llama_model_default_params();
  loading.devices = only_the_cpu;
  struct llama_model* model = llama_model_load_from_file(argv[1], loading);
  struct llama_context_params settings = llama_context_default_params();
  settings.n_ctx = (uint32_t)strtol(argv[2], NULL, 10);
  settings.n_threads = settings.n_threads_batch = 1;
  settings.flash_attn_type = LLAMA_FLASH_ATTN_TYPE_DISABLED;
  struct llama_context* context = model ? llama_init_from_model(model, settings) : NULL;
  if (!context) return 1;
  const size_t vocabulary = llama_vocab_n_tokens(llama_model_get_vocab(model));
  for (int i = 3; i < argc; ++i) {
    llama_token token = (llama_token)strtol(argv[i], NULL, 10);
    if (llama_decode(context, llama_batch_get_one(&token, 1)) != 0 ||
        fwrite(llama_get_logits_ith(context, -1), sizeof(float), vocabulary, stdout) != vocabulary)
      return 1;
  }
  return 0;
}
