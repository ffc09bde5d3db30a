/* Loads and runs .kiln files. docs/embedding.md is the manual.

   A .kiln file holds native code: loading one is trusting it like a shared library.

   A function that returns kiln_status checks its arguments, and on failure leaves a one-line message for
   kiln_last_error. Any other function needs a valid handle, except that NULL may be destroyed. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

typedef enum kiln_status {
  KILN_OK = 0,
  KILN_INVALID_ARGUMENT = 1, /* a wrong name, type, shape or pointer; nothing has run */
  KILN_BAD_FILE = 2,         /* missing, foreign, truncated, damaged or too new */
  KILN_UNSUPPORTED_CPU = 3,  /* no code image, or not the requested one, can run here */
  KILN_RUN_FAILED = 4,       /* a step failed, or the value asked for comes from a run that did */
  KILN_OUT_OF_MEMORY = 5,
  KILN_SYSTEM_ERROR = 6,
  KILN_MISSING_CUSTOM_OP = 7, /* the file calls one that the options do not register */
  KILN_TIMED_OUT = 8,         /* a push or a pop has changed nothing, and can be tried again */
  KILN_END_OF_STREAM = 9,
  KILN_CANCELLED = 10,
  KILN_NO_GPU = 11 /* there is no driver, or no device has what the file needs */
} kiln_status;

/* Why this thread's latest failed call failed. Valid until its next failure. */
const char* kiln_last_error(void);

const char* kiln_version(void);

/* ---- Tensors ---- */

typedef enum kiln_dtype {
  KILN_BOOL = 0, /* one byte, 0 or 1 */
  KILN_I8 = 1,
  KILN_I16 = 2,
  KILN_I32 = 3,
  KILN_I64 = 4,
  KILN_U8 = 5,
  KILN_U16 = 6,
  KILN_U32 = 7,
  KILN_U64 = 8,
  KILN_F16 = 9,
  KILN_BF16 = 10,
  KILN_F32 = 11,
  KILN_F64 = 12,
  /* One byte each, whose unused high bits are zero. */
  KILN_F8E4M3FN = 13,
  KILN_F8E4M3FNUZ = 14,
  KILN_F8E5M2 = 15,
  KILN_F8E5M2FNUZ = 16,
  KILN_F4E2M1 = 17,
  KILN_I4 = 18,
  KILN_I2 = 19,
  KILN_U4 = 20,
  KILN_U2 = 21,
  /* ggml's formats. An element is a whole block, and needs no alignment. */
  KILN_Q4_0 = 22,
  KILN_Q4_1 = 23,
  KILN_Q5_0 = 24,
  KILN_Q5_1 = 25,
  KILN_Q8_0 = 26,
  KILN_Q2_K = 27,
  KILN_Q3_K = 28,
  KILN_Q4_K = 29,
  KILN_Q5_K = 30,
  KILN_Q6_K = 31,
  KILN_IQ4_NL = 32,
  KILN_IQ4_XS = 33,
  KILN_Q4_F32 = 34
} kiln_dtype;

const char* kiln_dtype_name(kiln_dtype dtype); /* such as "f32"; "unknown" for no type */
size_t kiln_dtype_size(kiln_dtype dtype);      /* 0 for no type */

/* A view of a dense, row-major tensor, aligned to its element. */
typedef struct kiln_tensor {
  kiln_dtype dtype;
  size_t rank;
  const int64_t* shape;
  const void* data;
} kiln_tensor;

/* ---- Custom ops ---- */

typedef struct kiln_mutable_tensor {
  kiln_dtype dtype;
  size_t rank;
  const int64_t* shape;
  void* data;
} kiln_mutable_tensor;

/* All of it is valid only until the function returns. Later versions may add fields at the end. */
typedef struct kiln_custom_call {
  const kiln_tensor* inputs;
  size_t input_count;
  const kiln_mutable_tensor* outputs; /* to be filled; they overlap nothing else */
  size_t output_count;
  const double* scalars; /* these and `text` are what the op was given in capture */
  size_t scalar_count;
  const char* text;
  const char* source; /* the node's name */
} kiln_custom_call;

/* Runs on the thread that runs the context or one of its devices, so perhaps on several at once. Returns
   NULL, or a message that fails the run and is copied at once. */
typedef const char* (*kiln_custom_function)(const kiln_custom_call* call, void* user_data);

/* A table that stays in the application's memory. Register `kiln_serve_embedding` under the table's name,
   with one of these as its data. */
typedef struct kiln_embedding {
  kiln_mutable_tensor table;       /* [rows, width]; f32 if the program updates it */
  void (*notify)(void* user_data); /* may be NULL */
  void* user_data;
} kiln_embedding;

const char* kiln_serve_embedding(const kiln_custom_call* call, void* embedding);

/* ---- Options. A load, a context and a stream each take those that concern them. NULL means the defaults.
 * ---- */

typedef struct kiln_options kiln_options;

kiln_status kiln_options_create(kiln_options** options);
void kiln_options_destroy(kiln_options* options);

/* The most threads that a load or a run uses, the caller's included. The default, 0, is as many as the
   affinity mask and the cgroup's quota allow. */
kiln_status kiln_options_set_threads(kiln_options* options, int threads);

/* The code image to load, such as "x86-64-v2" or "vulkan". By default it is the one that the environment
   variable KILN_TARGET names. Otherwise the loader takes a real GPU that can run the file, or else the best
   image that this CPU can run. */
kiln_status kiln_options_set_target(kiln_options* options, const char* target);

/* The Vulkan device to run on: its number, counted from 0, or a part of its name. By default it is the one
   that the environment variable KILN_GPU names, or else the best. */
kiln_status kiln_options_set_gpu(kiln_options* options, const char* device);

/* For the executables that are loaded with these options. `release` may be NULL; otherwise it is called
   once when the options, those executables and their contexts are gone, or if this call fails. */
kiln_status kiln_options_register_custom_op(kiln_options* options, const char* name,
                                            kiln_custom_function function, void* user_data,
                                            void (*release)(void* user_data));

/* `alignment` is 64, and divides `bytes`. Gives NULL if it cannot. Both may be called on any of Kiln's
 * threads, and on several at once. */
typedef void* (*kiln_allocate_function)(size_t bytes, size_t alignment, void* user_data);
typedef void (*kiln_free_function)(void* memory, size_t bytes, void* user_data);

/* Where an executable, or a context and its streams, get all memory that holds tensors. A context that is
   given none uses its executable's. It must last as long as they do. */
kiln_status kiln_options_set_allocator(kiln_options* options, kiln_allocate_function allocate,
                                       kiln_free_function deallocate, void* user_data);

/* Makes a context one rank of an MPI job, which starts MPI if the application has not. Every rank must then
   make the same calls with the same inputs, and gets the same outputs. */
kiln_status kiln_options_set_mpi(kiln_options* options, bool mpi);

/* For a stream: how many elements can wait on either side of it; by default 3. */
kiln_status kiln_options_set_queue_depth(kiln_options* options, int depth);
/* A new element's outputs replace those that wait, so a slow consumer holds nothing up. */
kiln_status kiln_options_set_keep_last(kiln_options* options, bool keep_last);
/* Whoever waits spins for half a millisecond before sleeping. */
kiln_status kiln_options_set_low_latency(kiln_options* options, bool low_latency);

/* ---- Executables: immutable, and shared freely between threads ---- */

typedef struct kiln_executable kiln_executable;

/* Maps the file. To update it while it is loaded, rename another over it. If someone writes into it instead,
   runs give their old results or KILN_BAD_FILE. */
kiln_status kiln_executable_load(const char* path, const kiln_options* options, kiln_executable** executable);

/* The bytes must stay as they are until the executable and its contexts are destroyed. If they are
   aligned to 64 bytes, the weights are used where they lie. */
kiln_status kiln_executable_load_memory(const void* bytes, size_t size, const kiln_options* options,
                                        kiln_executable** executable);

/* Its contexts stay usable. */
void kiln_executable_destroy(kiln_executable* executable);

/* The code image that was loaded. */
const char* kiln_executable_target(const kiln_executable* executable);

/* The name of the Vulkan device that it runs on, or NULL if it runs on the CPU. */
const char* kiln_executable_gpu(const kiln_executable* executable);

/* What the source model says about itself, such as its labels. The executable owns the texts. An index past
   the last, or an unknown key, gives NULL. A value ends in a NUL; if it may hold others, pass `size`. */
size_t kiln_executable_metadata_count(const kiln_executable* executable);
const char* kiln_executable_metadata_key(const kiln_executable* executable, size_t index);
const char* kiln_executable_metadata(const kiln_executable* executable, const char* key, size_t* size);

/* ---- Signatures. The executable owns these structs, and later versions may add fields at their ends.
        An index past the last gives NULL. ---- */

typedef struct kiln_entry kiln_entry;

typedef struct kiln_tensor_info {
  const char* name;
  kiln_dtype dtype;
  size_t rank;
  const int64_t* shape;          /* -1 where the size depends on free dimensions or on data */
  const char* const* shape_text; /* "3", "batch", "2*n + 1", or "?" if that would be long */
} kiln_tensor_info;

/* A free dimension, which each run takes from its inputs' shapes. */
typedef struct kiln_dim_info {
  const char* name;
  int64_t min;
  int64_t max; /* INT64_MAX if it has no bound */
} kiln_dim_info;

size_t kiln_executable_entry_count(const kiln_executable* executable);
const kiln_entry* kiln_executable_entry(const kiln_executable* executable, size_t index);
size_t kiln_executable_variable_count(const kiln_executable* executable);
const kiln_tensor_info* kiln_executable_variable(const kiln_executable* executable, size_t index);

/* Whether a run can leave something behind for later runs of its context, in a variable or a remote buffer.
   The count of random draws is no such state. */
kiln_status kiln_executable_has_state(const kiln_executable* executable, bool* has_state);

const char* kiln_entry_name(const kiln_entry* entry);
size_t kiln_entry_input_count(const kiln_entry* entry);
const kiln_tensor_info* kiln_entry_input(const kiln_entry* entry, size_t index);
size_t kiln_entry_output_count(const kiln_entry* entry);
const kiln_tensor_info* kiln_entry_output(const kiln_entry* entry, size_t index);
size_t kiln_entry_streamed_input_count(const kiln_entry* entry);
const kiln_tensor_info* kiln_entry_streamed_input(const kiln_entry* entry, size_t index);
size_t kiln_entry_streamed_output_count(const kiln_entry* entry);
const kiln_tensor_info* kiln_entry_streamed_output(const kiln_entry* entry, size_t index);
size_t kiln_entry_dim_count(const kiln_entry* entry);
const kiln_dim_info* kiln_entry_dim(const kiln_entry* entry, size_t index);

/* The dimension along which the compiler has proved whole calls independent, or NULL. It is one whole axis of
   each output and of each input that has it. Calls that agree in their other sizes and their other inputs can
   be joined along it, and each gets its own results, up to rounding. Axes that the model calls by the same
   name count as this dimension, and must be equal. */
const kiln_dim_info* kiln_entry_batch_dim(const kiln_entry* entry);

/* Whether, in a stream, an element's outputs can wait until later elements are pushed or the stream is
 * closed. */
bool kiln_entry_can_stall(const kiln_entry* entry);

/* From a name to an index. The error lists the names that exist. */
kiln_status kiln_executable_find_entry(const kiln_executable* executable, const char* name, size_t* index);
kiln_status kiln_executable_find_variable(const kiln_executable* executable, const char* name, size_t* index);
kiln_status kiln_entry_find_input(const kiln_entry* entry, const char* name, size_t* index);
kiln_status kiln_entry_find_output(const kiln_entry* entry, const char* name, size_t* index);

/* ---- Contexts: one caller's working memory and variables, for one thread at a time ---- */

typedef struct kiln_context kiln_context;

kiln_status kiln_context_create(const kiln_executable* executable, const kiln_options* options,
                                kiln_context** context);
void kiln_context_destroy(kiln_context* context);

/* Chooses the entry point that the functions below act on; at first it is number 0. Each entry point keeps
   its own inputs and outputs, and all share the variables. */
kiln_status kiln_context_select_entry(kiln_context* context, size_t index);
const kiln_entry* kiln_context_entry(const kiln_context* context);

/* 0 without MPI. */
int kiln_context_mpi_rank(const kiln_context* context);

/* Copies the shape, but not the data, which each later run reads afresh. */
kiln_status kiln_context_set_input(kiln_context* context, size_t index, const kiln_tensor* tensor);
kiln_status kiln_context_set_named_input(kiln_context* context, const char* name, const kiln_tensor* tensor);

/* What a run with the present inputs would give, without its data. The inputs' data may still be NULL.
   A size that depends on data is -1. */
kiln_status kiln_context_predict_output(kiln_context* context, size_t index, kiln_tensor* tensor);

/* Makes later runs write this output to `data`, which overlaps no input and no other output. An output that
   is only a copy of an input may be given that input's own memory, and is then not copied. NULL goes back to
   the default, a buffer of the context's. */
kiln_status kiln_context_set_output_buffer(kiln_context* context, size_t index, void* data, size_t capacity);

/* Allocates nothing, unless it needs more memory than every run before it. */
kiln_status kiln_context_run(kiln_context* context);

/* From now until it is resumed, the context's runs give KILN_CANCELLED. One that is under way stops and
   changes nothing, unless it has begun to commit its writes: then it succeeds. Any thread, and a signal
   handler, may call these. */
void kiln_context_cancel(kiln_context* context);
void kiln_context_resume(kiln_context* context);

/* The latest run's result, valid until the entry point's next run; or the reason why that run failed. */
kiln_status kiln_context_get_output(const kiln_context* context, size_t index, kiln_tensor* tensor);

/* A run that fails leaves every variable as it was. Only if the system cuts a write short, as a full disk
   does, do the variables that the run writes report that failure until they are set or reset. */
kiln_status kiln_context_get_variable(const kiln_context* context, size_t index, kiln_tensor* tensor);
kiln_status kiln_context_set_variable(kiln_context* context, size_t index, const kiln_tensor* tensor);
kiln_status kiln_context_reset_variable(kiln_context* context, size_t index);

/* Makes `context` count its random draws together with `other`, a context of the same executable that any
   thread may be using. The contexts of a pool then never repeat each other's numbers, and still run at the
   same time. */
kiln_status kiln_context_share_random_counter(kiln_context* context, const kiln_context* other);

/* A checkpoint: every variable under its name, in a safetensors file. An earlier file at the path stays whole
   until the new one is. Loading changes nothing unless the file has exactly these variables. */
kiln_status kiln_context_save_variables(const kiln_context* context, const char* path);
kiln_status kiln_context_load_variables(kiln_context* context, const char* path);

/* ---- Streams: an entry point that runs over and over, between queues. Any thread may push, pop, close and
        cancel. docs/streams.md is the manual. ---- */

typedef struct kiln_stream kiln_stream;

/* Starts the selected entry point. The context runs nothing else until the stream is destroyed, and its
   variables can be reached once the stream has ended. */
kiln_status kiln_stream_open(kiln_context* context, const kiln_options* options, kiln_stream** stream);
/* Cancels it, and waits for its threads. No other call on it may be under way. */
void kiln_stream_destroy(kiln_stream* stream);

/* `feed` names a streamed input or output, whose element is one tensor. With NULL, an element is all of the
   entry point's own inputs or outputs. Both wait up to `timeout` seconds, or for ever if that is negative.

   A push copies the element. One that is refused changes nothing. */
kiln_status kiln_stream_push(kiln_stream* stream, const char* feed, const kiln_tensor* tensors, size_t count,
                             double timeout);
/* The tensors are valid until the feed's next pop. After the last element comes KILN_END_OF_STREAM, or the
   failure that ended the stream. */
kiln_status kiln_stream_pop(kiln_stream* stream, const char* feed, kiln_tensor* tensors, size_t count,
                            double timeout);

/* Says that no more will be pushed. What has been pushed still comes out. */
void kiln_stream_close(kiln_stream* stream);
/* Drops what is under way: each element changes the variables wholly or not at all. Every push and pop, now
 * or later, gives KILN_CANCELLED. */
void kiln_stream_cancel(kiln_stream* stream);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
