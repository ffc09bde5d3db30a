#pragma once

#include <exception>
#include <optional>
#include <span>
#include <vector>

#include "kiln/runtime/execute/dimensions.h"
#include "kiln/runtime/execute/output_room.h"
#include "kiln/runtime/execute/program.h"

namespace kiln::loader {

/// One entry point of one context: the tensors that the caller has bound to it, and its latest results.
/// It redoes only the preparation that a change calls for.
class Call final : private CallMemory {
 public:
  Call(const Executable& executable, const Signature& signature, Workspace& workspace,
       Ports* ports = nullptr);

  const Signature& signature() const { return signature_; }
  std::span<const int64_t> values() const { return dimensions_.values(); }

  void set_input(size_t index, const kiln_tensor& tensor);
  void set_output_buffer(size_t index, std::span<std::byte> buffer);
  void set_output_room(OutputRoom* room) { room_ = room; }
  kiln_tensor predict_output(size_t index);
  kiln_tensor get_output(size_t index) const;

  /// As Program has them.
  void run(Team& team, Journal& journal, std::span<StepTime> times);
  void spoil_variables(const std::exception_ptr& cause) { program_.spoil_variables(cause); }

  /// Checks what is bound as `run` does, but leaves the rest to `work`, which takes `input`s and gives each
  /// output to `deliver`.
  template <class Work>
  void run_by(const Work& work) {
    attempt([&] {
      solve_dimensions();
      place_inputs();
      place_outputs();
      work();
    });
  }
  kiln_tensor input(size_t index) const;
  void deliver(size_t output, const kiln_tensor& tensor);

 private:
  /// What must be worked out again before a run. Each includes those before it.
  enum class Stale { nothing, addresses, sizes };

  struct Input {
    std::optional<const void*> data;
    Buffer guarded_copy{guarded_allocator};
  };

  struct Output {
    Buffer own;
    std::span<std::byte> callers;
    std::vector<int64_t> shape;  ///< In the latest run.
  };

  template <class Work>
  void attempt(const Work& work) {
    has_run_ = true;
    failure_ = nullptr;
    try {
      work();
    } catch (const std::exception&) {
      failure_ = std::current_exception();
      throw;
    }
  }

  void mark(Stale stale) { stale_ = std::max(stale_, stale); }
  void solve_dimensions();
  void place_inputs();
  void place_outputs();
  void reserve_output(size_t index, size_t bytes) override;
  void note_late_shapes();
  void require_clear_of_inputs(size_t output, std::span<const std::byte> bytes) const;
  void prepare();

  const Signature& signature_;
  Workspace& workspace_;
  bool has_guard_pages_;
  std::vector<Input> inputs_;
  std::vector<Output> outputs_;
  OutputRoom* room_ = nullptr;
  Dimensions dimensions_;
  Program program_;
  Stale stale_ = Stale::sizes;
  bool has_run_ = false;
  std::exception_ptr failure_;  // Of the latest run.
};

}  // namespace kiln::loader
