// The C API of kiln/runtime.h, which documents it, with ownership and exceptions. Needs C++20.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <memory_resource>
#include <optional>
#include <span>
#include <stdexcept>
#include <string>
#include <type_traits>
#include <vector>

#include "kiln/runtime.h"

namespace kiln::runtime {

class Error : public std::runtime_error {
 public:
  Error(kiln_status status, const std::string& message) : std::runtime_error(message), status_(status) {}
  kiln_status status() const { return status_; }

 private:
  kiln_status status_;
};

template <class T>
constexpr kiln_dtype dtype_of() {
  if constexpr (std::is_same_v<T, bool>)
    return KILN_BOOL;
  else if constexpr (std::is_same_v<T, int8_t>)
    return KILN_I8;
  else if constexpr (std::is_same_v<T, int16_t>)
    return KILN_I16;
  else if constexpr (std::is_same_v<T, int32_t>)
    return KILN_I32;
  else if constexpr (std::is_same_v<T, int64_t>)
    return KILN_I64;
  else if constexpr (std::is_same_v<T, uint8_t>)
    return KILN_U8;
  else if constexpr (std::is_same_v<T, uint16_t>)
    return KILN_U16;
  else if constexpr (std::is_same_v<T, uint32_t>)
    return KILN_U32;
  else if constexpr (std::is_same_v<T, uint64_t>)
    return KILN_U64;
  else if constexpr (std::is_same_v<T, float>)
    return KILN_F32;
  else if constexpr (std::is_same_v<T, double>)
    return KILN_F64;
  else
    static_assert(sizeof(T) == 0, "Kiln has no such element type");
}

/// Owns neither its shape nor its data.
struct TensorView {
  kiln_dtype dtype = KILN_F32;
  std::span<const int64_t> shape;
  const void* data = nullptr;

  template <class T>
  static TensorView of(const T* data, std::span<const int64_t> shape) {
    return {dtype_of<T>(), shape, data};
  }

  size_t element_count() const {
    size_t count = 1;
    for (const int64_t size : shape) count *= static_cast<size_t>(size);
    return count;
  }
  size_t byte_count() const { return element_count() * kiln_dtype_size(dtype); }
  std::span<const std::byte> bytes() const { return {static_cast<const std::byte*>(data), byte_count()}; }

  template <class T>
  std::span<const T> as() const {
    if (dtype != dtype_of<T>())
      throw Error(KILN_INVALID_ARGUMENT, std::string("expected a tensor of ") +
                                             kiln_dtype_name(dtype_of<T>()) + ", got " +
                                             kiln_dtype_name(dtype));
    return {static_cast<const T*>(data), element_count()};
  }
};

/// What a custom op's function is given.
class CustomCall {
 public:
  explicit CustomCall(const kiln_custom_call& call) : call_(call) {}

  size_t input_count() const { return call_.input_count; }
  size_t output_count() const { return call_.output_count; }
  TensorView input(size_t index) const { return view(call_.inputs, input_count(), index); }
  TensorView output(size_t index) const { return view(call_.outputs, output_count(), index); }
  /// An output's elements, to be filled.
  template <class T>
  std::span<T> output_as(size_t index) const {
    const size_t count = output(index).as<T>().size();
    return {static_cast<T*>(call_.outputs[index].data), count};
  }
  std::span<const double> scalars() const { return {call_.scalars, call_.scalar_count}; }
  const char* text() const { return call_.text; }
  const char* source() const { return call_.source; }
  const kiln_custom_call* get() const { return &call_; }

 private:
  template <class Tensor>
  static TensorView view(const Tensor* tensors, size_t count, size_t index) {
    if (index >= count) throw Error(KILN_INVALID_ARGUMENT, "the op has no tensor " + std::to_string(index));
    return {tensors[index].dtype, {tensors[index].shape, tensors[index].rank}, tensors[index].data};
  }

  const kiln_custom_call& call_;
};

/// One that throws fails the run with that message.
using CustomFunction = std::function<void(const CustomCall&)>;
using CustomOps = std::map<std::string, CustomFunction>;

/// A function that serves a table of [rows, width] in the application's memory.
inline CustomFunction host_embedding(kiln_dtype dtype, void* data, int64_t rows, int64_t width,
                                     std::function<void()> notify = {}) {
  return [=, notify = std::move(notify)](const CustomCall& call) {
    const std::array shape{rows, width};
    bool is_notified = false;
    kiln_embedding embedding{
        {dtype, 2, shape.data(), data}, [](void* flag) { *static_cast<bool*>(flag) = true; }, &is_notified};
    if (const char* problem = kiln_serve_embedding(call.get(), &embedding))
      throw Error(KILN_RUN_FAILED, problem);
    if (is_notified && notify) notify();
  };
}

struct Options {
  int threads = 0;     ///< 0: as many as this process may use.
  std::string target;  ///< Empty: the best code image for this machine.
  CustomOps custom_ops;
  bool mpi = false;
  std::pmr::memory_resource* allocator = nullptr;  ///< Null: pages from the system. It must be thread-safe.
  std::string gpu;  ///< A Vulkan device's number, or a part of its name. Empty: the best.
};

struct StreamOptions {
  int depth = 3;
  bool keep_last = false;
  bool low_latency = false;
};

namespace detail {

inline void check(kiln_status status) {
  if (status != KILN_OK) throw Error(status, kiln_last_error());
}

/// Calls a function whose last parameter receives its result.
template <class Result, class Function, class... Arguments>
Result result_of(Function function, Arguments... arguments) {
  Result result{};
  check(function(arguments..., &result));
  return result;
}

template <class Owner, class Info>
std::vector<Info> list(const Owner* owner, const Info* (*item)(const Owner*, size_t)) {
  std::vector<Info> items;
  while (const Info* info = item(owner, items.size())) items.push_back(*info);
  return items;
}

struct Destroy {
  void operator()(kiln_options* options) const { kiln_options_destroy(options); }
  void operator()(kiln_executable* executable) const { kiln_executable_destroy(executable); }
  void operator()(kiln_context* context) const { kiln_context_destroy(context); }
  void operator()(kiln_stream* stream) const { kiln_stream_destroy(stream); }
};

template <class T>
using Handle = std::unique_ptr<T, Destroy>;

inline const char* call_custom_function(const kiln_custom_call* call, void* function) noexcept {
  thread_local std::string message;
  try {
    (*static_cast<CustomFunction*>(function))(CustomCall(*call));
    return nullptr;
  } catch (const std::exception& error) {
    return (message = error.what()).c_str();
  } catch (...) {
    return "it threw an exception";
  }
}

/// A memory resource is told the alignment again on release, so every request asks for the same.
inline constexpr size_t resource_alignment = 64;

inline void* allocate_from(size_t bytes, size_t /*alignment*/, void* resource) noexcept try {
  return static_cast<std::pmr::memory_resource*>(resource)->allocate(bytes, resource_alignment);
} catch (...) {
  return nullptr;
}

inline void release_to(void* memory, size_t bytes, void* resource) noexcept {
  static_cast<std::pmr::memory_resource*>(resource)->deallocate(memory, bytes, resource_alignment);
}

inline Handle<kiln_options> to_c(const Options& options) {
  Handle<kiln_options> handle(result_of<kiln_options*>(kiln_options_create));
  check(kiln_options_set_threads(handle.get(), options.threads));
  check(kiln_options_set_target(handle.get(), options.target.c_str()));
  check(kiln_options_set_gpu(handle.get(), options.gpu.c_str()));
  check(kiln_options_set_mpi(handle.get(), options.mpi));
  if (options.allocator)
    check(kiln_options_set_allocator(handle.get(), allocate_from, release_to, options.allocator));
  for (const auto& [name, function] : options.custom_ops)
    check(kiln_options_register_custom_op(handle.get(), name.c_str(), call_custom_function,
                                          new CustomFunction(function),
                                          [](void* owned) { delete static_cast<CustomFunction*>(owned); }));
  return handle;
}

inline Handle<kiln_options> to_c(const StreamOptions& options) {
  Handle<kiln_options> handle = to_c(Options{});
  check(kiln_options_set_queue_depth(handle.get(), options.depth));
  check(kiln_options_set_keep_last(handle.get(), options.keep_last));
  check(kiln_options_set_low_latency(handle.get(), options.low_latency));
  return handle;
}

inline kiln_tensor to_c(const TensorView& view) {
  return {view.dtype, view.shape.size(), view.shape.data(), view.data};
}

inline TensorView from_c(const kiln_tensor& tensor) {
  return {tensor.dtype, {tensor.shape, tensor.rank}, tensor.data};
}

}  // namespace detail

/// An entry point's signature, valid as long as its executable or one of that executable's contexts.
class Entry {
 public:
  explicit Entry(const kiln_entry* entry) : entry_(entry) {}

  std::string name() const { return kiln_entry_name(entry_); }
  std::vector<kiln_tensor_info> inputs() const { return detail::list(entry_, kiln_entry_input); }
  std::vector<kiln_tensor_info> outputs() const { return detail::list(entry_, kiln_entry_output); }
  std::vector<kiln_dim_info> dims() const { return detail::list(entry_, kiln_entry_dim); }
  /// Null unless whole calls are independent along some dimension.
  const kiln_dim_info* batch_dim() const { return kiln_entry_batch_dim(entry_); }
  std::vector<kiln_tensor_info> streamed_inputs() const {
    return detail::list(entry_, kiln_entry_streamed_input);
  }
  std::vector<kiln_tensor_info> streamed_outputs() const {
    return detail::list(entry_, kiln_entry_streamed_output);
  }
  bool can_stall() const { return kiln_entry_can_stall(entry_); }

  size_t find_input(const std::string& name) const {
    return detail::result_of<size_t>(kiln_entry_find_input, entry_, name.c_str());
  }
  size_t find_output(const std::string& name) const {
    return detail::result_of<size_t>(kiln_entry_find_output, entry_, name.c_str());
  }

 private:
  const kiln_entry* entry_;
};

class Executable {
 public:
  /// Takes ownership.
  explicit Executable(kiln_executable* handle) : handle_(handle) {}

  static Executable load(const std::string& path, const Options& options = {}) {
    return Executable(
        detail::result_of<kiln_executable*>(kiln_executable_load, path.c_str(), detail::to_c(options).get()));
  }

  /// `bytes` must outlive the executable and its contexts.
  static Executable load_memory(std::span<const std::byte> bytes, const Options& options = {}) {
    return Executable(detail::result_of<kiln_executable*>(kiln_executable_load_memory, bytes.data(),
                                                          bytes.size(), detail::to_c(options).get()));
  }

  std::string target() const { return kiln_executable_target(get()); }
  /// The name of the device; empty if it runs on the CPU.
  std::string gpu() const {
    const char* name = kiln_executable_gpu(get());
    return name ? name : "";
  }

  std::map<std::string, std::string> metadata() const {
    std::map<std::string, std::string> items;
    for (size_t i = 0; const char* key = kiln_executable_metadata_key(get(), i); ++i) {
      size_t size = 0;
      const char* value = kiln_executable_metadata(get(), key, &size);
      items[key].assign(value, size);
    }
    return items;
  }

  std::vector<Entry> entries() const {
    std::vector<Entry> entries;
    while (const kiln_entry* entry = kiln_executable_entry(get(), entries.size()))
      entries.emplace_back(entry);
    return entries;
  }
  std::vector<kiln_tensor_info> variables() const { return detail::list(get(), kiln_executable_variable); }
  bool has_state() const { return detail::result_of<bool>(kiln_executable_has_state, get()); }

  size_t find_entry(const std::string& name) const {
    return detail::result_of<size_t>(kiln_executable_find_entry, get(), name.c_str());
  }
  size_t find_variable(const std::string& name) const {
    return detail::result_of<size_t>(kiln_executable_find_variable, get(), name.c_str());
  }

  const kiln_executable* get() const { return handle_.get(); }

 private:
  detail::Handle<kiln_executable> handle_;
};

class Context {
 public:
  /// `threads` is as in Options.
  explicit Context(const Executable& executable, int threads = 0)
      : Context(executable, Options{threads, {}, {}, false, nullptr}) {}
  Context(const Executable& executable, const Options& options)
      : handle_(detail::result_of<kiln_context*>(kiln_context_create, executable.get(),
                                                 detail::to_c(options).get())) {}

  int mpi_rank() const { return kiln_context_mpi_rank(get()); }

  void select_entry(size_t index) { detail::check(kiln_context_select_entry(get(), index)); }
  Entry entry() const { return Entry(kiln_context_entry(get())); }

  void set_input(size_t index, const TensorView& view) {
    const kiln_tensor tensor = detail::to_c(view);
    detail::check(kiln_context_set_input(get(), index, &tensor));
  }
  void set_input(const std::string& name, const TensorView& view) {
    set_input(entry().find_input(name), view);
  }

  TensorView predict_output(size_t index) {
    return detail::from_c(detail::result_of<kiln_tensor>(kiln_context_predict_output, get(), index));
  }
  void set_output_buffer(size_t index, std::span<std::byte> buffer) {
    detail::check(kiln_context_set_output_buffer(get(), index, buffer.data(), buffer.size()));
  }

  void run() { detail::check(kiln_context_run(get())); }
  void cancel() { kiln_context_cancel(get()); }
  void resume() { kiln_context_resume(get()); }

  TensorView output(size_t index) const {
    return detail::from_c(detail::result_of<kiln_tensor>(kiln_context_get_output, get(), index));
  }
  TensorView output(const std::string& name) const { return output(entry().find_output(name)); }

  TensorView variable(size_t index) const {
    return detail::from_c(detail::result_of<kiln_tensor>(kiln_context_get_variable, get(), index));
  }
  void set_variable(size_t index, const TensorView& view) {
    const kiln_tensor tensor = detail::to_c(view);
    detail::check(kiln_context_set_variable(get(), index, &tensor));
  }
  void reset_variable(size_t index) { detail::check(kiln_context_reset_variable(get(), index)); }
  void share_random_counter(const Context& other) {
    detail::check(kiln_context_share_random_counter(get(), other.get()));
  }
  void save_variables(const std::string& path) const {
    detail::check(kiln_context_save_variables(get(), path.c_str()));
  }
  void load_variables(const std::string& path) {
    detail::check(kiln_context_load_variables(get(), path.c_str()));
  }

  kiln_context* get() { return handle_.get(); }
  const kiln_context* get() const { return handle_.get(); }

 private:
  detail::Handle<kiln_context> handle_;
};

/// A time-out, in seconds, throws an Error with KILN_TIMED_OUT.
class Stream {
 public:
  static constexpr double forever = -1;

  explicit Stream(Context& context, const StreamOptions& options = {})
      : Stream(detail::result_of<kiln_stream*>(kiln_stream_open, context.get(), detail::to_c(options).get()),
               context.entry()) {}
  /// Takes ownership.
  Stream(kiln_stream* handle, const Entry& entry) : handle_(handle), output_count_(entry.outputs().size()) {}

  /// All of the entry point's own inputs.
  void push(const std::vector<TensorView>& inputs, double timeout = forever) {
    std::vector<kiln_tensor> tensors(inputs.size());
    for (size_t i = 0; i < inputs.size(); ++i) tensors[i] = detail::to_c(inputs[i]);
    detail::check(kiln_stream_push(get(), nullptr, tensors.data(), tensors.size(), timeout));
  }
  void push(const std::string& feed, const TensorView& view, double timeout = forever) {
    const kiln_tensor tensor = detail::to_c(view);
    detail::check(kiln_stream_push(get(), feed.c_str(), &tensor, 1, timeout));
  }

  /// All of its own outputs; nothing at the end of the stream.
  std::optional<std::vector<TensorView>> pop(double timeout = forever) {
    return pop(nullptr, output_count_, timeout);
  }
  std::optional<TensorView> pop(const std::string& feed, double timeout = forever) {
    const auto element = pop(feed.c_str(), 1, timeout);
    return element ? std::optional(element->front()) : std::nullopt;
  }

  void close() { kiln_stream_close(get()); }
  void cancel() { kiln_stream_cancel(get()); }

  kiln_stream* get() const { return handle_.get(); }

 private:
  std::optional<std::vector<TensorView>> pop(const char* feed, size_t count, double timeout) {
    std::vector<kiln_tensor> tensors(count);
    const kiln_status status = kiln_stream_pop(get(), feed, tensors.data(), count, timeout);
    if (status == KILN_END_OF_STREAM) return std::nullopt;
    detail::check(status);
    std::vector<TensorView> views(count);
    for (size_t i = 0; i < count; ++i) views[i] = detail::from_c(tensors[i]);
    return views;
  }

  detail::Handle<kiln_stream> handle_;
  size_t output_count_;
};

}  // namespace kiln::runtime
