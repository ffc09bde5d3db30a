#pragma once

#include <atomic>
#include <deque>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <vector>

#include "kiln/server/calls/environment.h"
#include "kiln/server/models/entry_point.h"

namespace kiln::server {

class LanguageModel;
class Version;

/// A context whose memory is counted.
class MeteredContext {
 public:
  /// Its variables have their initial values.
  explicit MeteredContext(Version& version);

  /// Gives the entry point's inputs, in order, and runs it.
  void run(const EntryPoint& entry, std::span<const runtime::TensorView> inputs);
  runtime::TensorView output(size_t index) const { return context_.output(index); }

  /// Any thread may call these.
  void cancel() { context_.cancel(); }
  void resume() { context_.resume(); }

 private:
  Version& version_;
  MemoryLimit::Allowance allowance_;
  runtime::Context context_;
};

/// One load of a file. The requests and the sequences that began on it keep it alive, so a reload drops none
/// of them.
class Version {
 public:
  /// Throws if the file cannot be served.
  Version(Environment& environment, const std::string& path, const std::string& model, std::string name);
  ~Version();

  const std::string& name() const { return name_; }
  const runtime::Executable& executable() const { return executable_; }
  bool has_state() const { return has_state_; }
  const std::shared_ptr<Statistics>& statistics() const { return statistics_; }

  /// The first, if the name is empty. Throws a Refusal if there is no such, or if it cannot be served.
  const EntryPoint& entry(const std::string& name) const;
  std::vector<std::string> entry_names() const;
  /// Whether the name stands for generation, which looks to clients like one more entry point.
  bool generates_as(const std::string& name) const;
  /// Null unless the file has the entry points for generation.
  LanguageModel* language_model() const { return language_model_.get(); }

  /// Throws a Refusal if a call would need more memory than one request may take.
  void expect_within_limit(const runtime::Prediction& prediction) const;

  /// The requests to a model without state share their contexts, and generations share a cache. One that has
  /// been given back is freed when memory runs short.
  std::unique_ptr<MeteredContext> borrow_context();
  void give_back(std::unique_ptr<MeteredContext> context);

  /// Whether a run has found that someone has written into the file.
  bool is_overwritten() const { return is_overwritten_; }

 private:
  friend MeteredContext;

  Environment& environment_;
  const std::string name_;
  const runtime::Executable executable_;
  const bool has_state_;
  const runtime::Context random_source_;  // It never runs. All contexts count their draws with it.
  std::deque<EntryPoint> entries_;
  std::shared_ptr<Statistics> statistics_;
  std::unique_ptr<LanguageModel> language_model_;
  std::atomic<bool> is_overwritten_ = false;
  std::mutex mutex_;
  // The last is used next, since its arena is in the cache.
  std::vector<std::unique_ptr<MeteredContext>> idle_;
  MemoryLimit::Reclaimer reclaimer_;
};

}  // namespace kiln::server
