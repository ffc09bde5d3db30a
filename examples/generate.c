/* Continues a prompt with any language model, and prints each token as it is drawn.
   It links the loader and nothing else, and never looks at a logit. */
#include <kiln/runtime.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

static kiln_executable* executable;
static kiln_context* context;

static void check(kiln_status status) {
  if (status == KILN_OK) return;
  fprintf(stderr, "generate: %s\n", kiln_last_error());
  exit(1);
}

/* The result stays valid until that entry point runs again. */
static kiln_tensor run(const char* entry, const kiln_tensor* inputs, size_t count) {
  size_t index;
  check(kiln_executable_find_entry(executable, entry, &index));
  check(kiln_context_select_entry(context, index));
  for (size_t i = 0; i < count; ++i) check(kiln_context_set_input(context, i, &inputs[i]));
  check(kiln_context_run(context));
  kiln_tensor result;
  check(kiln_context_get_output(context, 0, &result));
  return result;
}

static kiln_tensor integer(const int64_t* value) { return (kiln_tensor){KILN_I64, 0, NULL, value}; }
static kiln_tensor number(const float* value) { return (kiln_tensor){KILN_F32, 0, NULL, value}; }

/* The file lists them with commas. */
static bool ends_text(int64_t token) {
  const char* list = kiln_executable_metadata(executable, "generation.end_tokens", NULL);
  for (char* end; list && *list; list = *end ? end + 1 : end)
    if (strtoll(list, &end, 10) == token) return true;
  return false;
}

int main(int argc, char** argv) {
  if (argc < 5) {
    fprintf(stderr, "usage: generate model.kiln TEMPERATURE SEED TOKEN...\n");
    return 2;
  }
  const float temperature = strtof(argv[2], NULL), top_p = 0.95F;
  const int64_t seed = strtoll(argv[3], NULL, 10), top_k = 40, length = argc - 4;
  int64_t prompt[length];
  for (int64_t i = 0; i < length; ++i) prompt[i] = strtoll(argv[4 + i], NULL, 10);

  check(kiln_executable_load(argv[1], NULL, &executable));
  check(kiln_context_create(executable, NULL, &context));
  int64_t position = 0;
  kiln_tensor logits = run("prefill", (kiln_tensor[]){{KILN_I64, 1, &length, prompt}, integer(&position)}, 2);
  const char* room = kiln_executable_metadata(executable, "generation.context", NULL);
  for (position = length;; ++position) {
    const kiln_tensor settings[] = {logits,         number(&temperature), integer(&top_k),
                                    number(&top_p), integer(&seed),       integer(&position)};
    const int64_t token = *(const int64_t*)run("sample", settings, 6).data;
    if (ends_text(token)) break;
    printf("%lld\n", (long long)token);
    fflush(stdout);
    if (position == strtoll(room, NULL, 10)) break;
    logits = run("decode", (kiln_tensor[]){integer(&token), integer(&position)}, 2);
  }

  kiln_context_destroy(context);
  kiln_executable_destroy(executable);
  return 0;
}
