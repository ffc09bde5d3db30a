// The C API: checks pointers, forwards, and turns exceptions into statuses.
#include <array>
#include <cmath>
#include <cstdio>
#include <new>

#include "kiln/exec_format/container.h"
#include "kiln/exec_format/fields.h"
#include "kiln/runtime.h"
#include "kiln/runtime/api/handles.h"
#include "kiln/runtime/failure.h"
#include "kiln/runtime/state/checkpoint.h"

namespace {

using namespace kiln::loader;

constexpr int max_threads = 1024;

// Of fixed size, because reporting an error must not fail.
thread_local std::array<char, 2048> last_error;

kiln_status report(kiln_status status, const char* message) {
  std::snprintf(last_error.data(), last_error.size(), "%s", message);
  return status;
}

kiln_status report_current_exception(kiln_status status_of_plain_error) {
  try {
    throw;
  } catch (const Failure& failure) {
    return report(failure.status(), failure.what());
  } catch (const kiln::Error& error) {
    return report(status_of_plain_error, error.what());
  } catch (const std::bad_alloc&) {
    return report(KILN_OUT_OF_MEMORY, "out of memory");
  } catch (const std::exception& error) {
    return report(KILN_SYSTEM_ERROR, error.what());
  }
}

struct RequiredPointer {
  template <class T>
  RequiredPointer(T* pointer) : is_null(pointer == nullptr) {}
  bool is_null;
};

/// Runs `body` if none of the `required` pointers is null.
template <class Body>
kiln_status attempt(std::initializer_list<RequiredPointer> required, Body body,
                    kiln_status status_of_plain_error = KILN_INVALID_ARGUMENT) {
  for (const RequiredPointer pointer : required)
    if (pointer.is_null) return report(KILN_INVALID_ARGUMENT, "a required argument is NULL");
  try {
    body();
    return KILN_OK;
  } catch (const std::exception&) {
    return report_current_exception(status_of_plain_error);
  }
}

kiln_executable* load(FileBytes file, const kiln_options* options) {
  return new kiln_executable{
      std::make_shared<const Executable>(std::move(file), options ? *options : kiln_options{})};
}

template <class Item>
const Item* item_or_null(const std::vector<Item>& items, size_t index) {
  return index < items.size() ? &items[index] : nullptr;
}

Monitor::Deadline deadline_after(double seconds) {
  constexpr double a_lifetime = 3e9;
  if (std::isnan(seconds)) kiln::refuse({"the time-out is not a number"});
  if (seconds < 0 || seconds > a_lifetime) return std::nullopt;
  return std::chrono::steady_clock::now() +
         std::chrono::duration_cast<std::chrono::nanoseconds>(std::chrono::duration<double>(seconds));
}

template <class Tensor>
std::span<Tensor> element_of(Tensor* tensors, size_t count) {
  if (!tensors && count > 0) kiln::refuse({"a required argument is NULL"});
  return {tensors, count};
}

bool is_known(kiln_dtype dtype) { return static_cast<unsigned>(dtype) < kiln::dtype_count; }

}  // namespace

const char* kiln_last_error() { return last_error.data(); }

const char* kiln_version() { return KILN_VERSION; }

const char* kiln_dtype_name(kiln_dtype dtype) {
  // NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage): the names are string literals.
  return is_known(dtype) ? to_string(static_cast<kiln::DType>(dtype)).data() : "unknown";
}

size_t kiln_dtype_size(kiln_dtype dtype) {
  return is_known(dtype) ? size_of(static_cast<kiln::DType>(dtype)) : 0;
}

// Options

kiln_status kiln_options_create(kiln_options** options) {
  return attempt({options}, [&] { *options = new kiln_options; });
}

void kiln_options_destroy(kiln_options* options) { delete options; }

kiln_status kiln_options_set_threads(kiln_options* options, int threads) {
  return attempt({options}, [&] {
    if (threads < 0 || threads > max_threads)
      kiln::refuse({"expected 0 to ", max_threads, " threads, got ", threads});
    options->threads = threads;
  });
}

kiln_status kiln_options_set_target(kiln_options* options, const char* target) {
  return attempt({options, target}, [&] { options->target = target; });
}

kiln_status kiln_options_set_gpu(kiln_options* options, const char* device) {
  return attempt({options, device}, [&] { options->gpu = device; });
}

kiln_status kiln_options_register_custom_op(kiln_options* options, const char* name,
                                            kiln_custom_function function, void* user_data,
                                            void (*release)(void* user_data)) {
  // Ownership comes first, so that the data is released whatever fails.
  return attempt({}, [&] {
    std::shared_ptr<void> owned(user_data, release ? release : [](void* /*unowned*/) {});
    if (!options || !name || !function) kiln::refuse({"a required argument is NULL"});
    options->custom_ops.push_back({name, function, std::move(owned)});
  });
}

kiln_status kiln_options_set_allocator(kiln_options* options, kiln_allocate_function allocate,
                                       kiln_free_function deallocate, void* user_data) {
  return attempt({options, allocate, deallocate},
                 [&] { options->allocator = {allocate, deallocate, user_data}; });
}

kiln_status kiln_options_set_mpi(kiln_options* options, bool mpi) {
  return attempt({options}, [&] { options->mpi = mpi; });
}

kiln_status kiln_options_set_queue_depth(kiln_options* options, int depth) {
  return attempt({options}, [&] {
    if (depth < 1 || depth > kiln::exec_format::deepest_queue)
      kiln::refuse({"expected a depth from 1 to ", kiln::exec_format::deepest_queue, ", got ", depth});
    options->stream.depth = depth;
  });
}

kiln_status kiln_options_set_keep_last(kiln_options* options, bool keep_last) {
  return attempt({options}, [&] { options->stream.keep_last = keep_last; });
}

kiln_status kiln_options_set_low_latency(kiln_options* options, bool low_latency) {
  return attempt({options}, [&] { options->stream.low_latency = low_latency; });
}

// Executables

kiln_status kiln_executable_load(const char* path, const kiln_options* options,
                                 kiln_executable** executable) {
  return attempt(
      {path, executable}, [&] { *executable = load(FileBytes::map(path), options); }, KILN_BAD_FILE);
}

kiln_status kiln_executable_load_memory(const void* bytes, size_t size, const kiln_options* options,
                                        kiln_executable** executable) {
  const auto* start = static_cast<const std::byte*>(bytes);
  return attempt(
      {bytes, executable},
      [&] {
        *executable =
            load(FileBytes::borrow({start, size}, options ? options->allocator : Allocator{}), options);
      },
      KILN_BAD_FILE);
}

void kiln_executable_destroy(kiln_executable* executable) { delete executable; }

const char* kiln_executable_gpu(const kiln_executable* executable) {
  const Gpu* gpu = executable->shared->gpu();
  return gpu ? gpu->device_name.c_str() : nullptr;
}

const char* kiln_executable_target(const kiln_executable* executable) {
  return executable->shared->image().target()->c_str();
}

size_t kiln_executable_metadata_count(const kiln_executable* executable) {
  return kiln::exec_format::or_empty(executable->shared->description().metadata()).size();
}

const char* kiln_executable_metadata_key(const kiln_executable* executable, size_t index) {
  const auto& items = kiln::exec_format::or_empty(executable->shared->description().metadata());
  return index < items.size() ? items[index]->key()->c_str() : nullptr;
}

const char* kiln_executable_metadata(const kiln_executable* executable, const char* key, size_t* size) {
  for (const auto* item : kiln::exec_format::or_empty(executable->shared->description().metadata())) {
    if (key == nullptr || std::string_view(item->key()->c_str()) != key) continue;
    if (size != nullptr) *size = item->value()->size();
    return item->value()->c_str();
  }
  return nullptr;
}

// Signatures

size_t kiln_executable_entry_count(const kiln_executable* executable) {
  return executable->shared->entries().size();
}

const kiln_entry* kiln_executable_entry(const kiln_executable* executable, size_t index) {
  return item_or_null(executable->shared->entries(), index);
}

size_t kiln_executable_variable_count(const kiln_executable* executable) {
  return executable->shared->variables().size();
}

const kiln_tensor_info* kiln_executable_variable(const kiln_executable* executable, size_t index) {
  return item_or_null(executable->shared->variables(), index);
}

kiln_status kiln_executable_has_state(const kiln_executable* executable, bool* has_state) {
  return attempt({executable, has_state}, [&] { *has_state = executable->shared->has_state(); });
}

const char* kiln_entry_name(const kiln_entry* entry) { return entry->name; }

size_t kiln_entry_input_count(const kiln_entry* entry) { return entry->inputs.size(); }

const kiln_tensor_info* kiln_entry_input(const kiln_entry* entry, size_t index) {
  return item_or_null(entry->inputs, index);
}

size_t kiln_entry_output_count(const kiln_entry* entry) { return entry->outputs.size(); }

const kiln_tensor_info* kiln_entry_output(const kiln_entry* entry, size_t index) {
  return item_or_null(entry->outputs, index);
}

size_t kiln_entry_streamed_input_count(const kiln_entry* entry) { return entry->streamed_inputs.size(); }

const kiln_tensor_info* kiln_entry_streamed_input(const kiln_entry* entry, size_t index) {
  return item_or_null(entry->streamed_inputs, index);
}

size_t kiln_entry_streamed_output_count(const kiln_entry* entry) { return entry->streamed_outputs.size(); }

const kiln_tensor_info* kiln_entry_streamed_output(const kiln_entry* entry, size_t index) {
  return item_or_null(entry->streamed_outputs, index);
}

bool kiln_entry_can_stall(const kiln_entry* entry) { return entry->route.can_stall(); }

size_t kiln_entry_dim_count(const kiln_entry* entry) { return entry->symbols.size(); }

const kiln_dim_info* kiln_entry_dim(const kiln_entry* entry, size_t index) {
  return item_or_null(entry->symbols, index);
}

const kiln_dim_info* kiln_entry_batch_dim(const kiln_entry* entry) {
  return kiln_entry_dim(entry, static_cast<size_t>(entry->description.batch_symbol()));
}

kiln_status kiln_executable_find_entry(const kiln_executable* executable, const char* name, size_t* index) {
  return attempt({executable, name, index},
                 [&] { *index = find_by_name("entry point", executable->shared->entries(), name); });
}

kiln_status kiln_executable_find_variable(const kiln_executable* executable, const char* name,
                                          size_t* index) {
  return attempt({executable, name, index},
                 [&] { *index = find_by_name("variable", executable->shared->variables(), name); });
}

kiln_status kiln_entry_find_input(const kiln_entry* entry, const char* name, size_t* index) {
  return attempt({entry, name, index}, [&] { *index = entry->find_input(name); });
}

kiln_status kiln_entry_find_output(const kiln_entry* entry, const char* name, size_t* index) {
  return attempt({entry, name, index}, [&] { *index = find_by_name("output", entry->outputs, name); });
}

// Contexts

kiln_status kiln_context_create(const kiln_executable* executable, const kiln_options* options,
                                kiln_context** context) {
  return attempt({executable, context}, [&] {
    const auto made = std::make_shared<kiln_context>(executable->shared, options ? *options : kiln_options{});
    *context = (made->self = made).get();
  });
}

void kiln_context_destroy(kiln_context* context) {
  const std::shared_ptr<kiln_context> share = context ? std::move(context->self) : nullptr;
}

int kiln_context_mpi_rank(const kiln_context* context) { return context->rank(); }

kiln_status kiln_context_select_entry(kiln_context* context, size_t index) {
  return attempt({context}, [&] { context->select_entry(index); });
}

const kiln_entry* kiln_context_entry(const kiln_context* context) { return &context->call().signature(); }

kiln_status kiln_context_set_input(kiln_context* context, size_t index, const kiln_tensor* tensor) {
  return attempt({context, tensor}, [&] { context->call().set_input(index, *tensor); });
}

kiln_status kiln_context_set_named_input(kiln_context* context, const char* name, const kiln_tensor* tensor) {
  return attempt({context, name, tensor}, [&] {
    Call& call = context->call();
    call.set_input(call.signature().find_input(name), *tensor);
  });
}

kiln_status kiln_context_predict_output(kiln_context* context, size_t index, kiln_tensor* tensor) {
  return attempt({context, tensor}, [&] { *tensor = context->call().predict_output(index); });
}

kiln_status kiln_context_set_output_buffer(kiln_context* context, size_t index, void* data, size_t capacity) {
  return attempt({context}, [&] {
    context->call().set_output_buffer(index, {static_cast<std::byte*>(data), data ? capacity : 0});
  });
}

kiln_status kiln_context_run(kiln_context* context) {
  return attempt({context}, [&] { context->run(); });
}

void kiln_context_cancel(kiln_context* context) { context->set_cancelled(true); }

void kiln_context_resume(kiln_context* context) { context->set_cancelled(false); }

kiln_status kiln_context_get_output(const kiln_context* context, size_t index, kiln_tensor* tensor) {
  return attempt({context, tensor}, [&] { *tensor = context->call().get_output(index); });
}

kiln_status kiln_context_get_variable(const kiln_context* context, size_t index, kiln_tensor* tensor) {
  return attempt({context, tensor}, [&] { *tensor = context->self->get_variable(index); });
}

kiln_status kiln_context_set_variable(kiln_context* context, size_t index, const kiln_tensor* tensor) {
  return attempt({context, tensor}, [&] { context->set_variable(index, *tensor); });
}

kiln_status kiln_context_save_variables(const kiln_context* context, const char* path) {
  return attempt({context, path}, [&] { save_variables(*context->self, path); }, KILN_SYSTEM_ERROR);
}

kiln_status kiln_context_load_variables(kiln_context* context, const char* path) {
  return attempt({context, path}, [&] { load_variables(*context, path); }, KILN_BAD_FILE);
}

kiln_status kiln_context_reset_variable(kiln_context* context, size_t index) {
  return attempt({context}, [&] { context->reset_variable(index); });
}

kiln_status kiln_context_share_random_counter(kiln_context* context, const kiln_context* other) {
  return attempt({context, other}, [&] { context->share_random_counter(*other); });
}

// Streams

kiln_status kiln_stream_open(kiln_context* context, const kiln_options* options, kiln_stream** stream) {
  return attempt({context, stream}, [&] {
    auto handle = std::make_unique<kiln_stream>(kiln_stream{context->self});
    handle->stream = &context->open_stream(options ? options->stream : StreamOptions{});
    *stream = handle.release();
  });
}

void kiln_stream_destroy(kiln_stream* stream) {
  if (stream) stream->context->destroy_stream();
  delete stream;
}

kiln_status kiln_stream_push(kiln_stream* stream, const char* feed, const kiln_tensor* tensors, size_t count,
                             double timeout) {
  return attempt({stream},
                 [&] { stream->stream->push(feed, element_of(tensors, count), deadline_after(timeout)); });
}

kiln_status kiln_stream_pop(kiln_stream* stream, const char* feed, kiln_tensor* tensors, size_t count,
                            double timeout) {
  return attempt({stream},
                 [&] { stream->stream->pop(feed, element_of(tensors, count), deadline_after(timeout)); });
}

void kiln_stream_close(kiln_stream* stream) { stream->stream->close(); }

void kiln_stream_cancel(kiln_stream* stream) { stream->stream->cancel(); }
