#include "kiln/server/models/version.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <utility>

#include "kiln/server/models/language_model.h"

namespace kiln::server {

MeteredContext::MeteredContext(Version& version)
    : version_(version),
      allowance_(version.environment_.memory),
      context_(version.executable_,
               {.threads = version.environment_.settings.threads, .allocator = &allowance_}) {
  context_.share_random_counter(version.random_source_);
}

void MeteredContext::run(const EntryPoint& entry, std::span<const runtime::TensorView> inputs) {
  const size_t most_bytes = version_.environment_.settings.most_run_bytes;
  context_.select_entry(entry.index);
  for (size_t i = 0; i < inputs.size(); ++i) context_.set_input(i, inputs[i]);
  allowance_.renew(most_bytes);
  try {
    context_.run();
  } catch (const runtime::Error& error) {
    if (allowance_.was_exceeded())
      throw Refusal(
          fmt::format("the request needs more memory than the {} bytes that one may take", most_bytes),
          Status::too_large);
    if (error.status() != KILN_BAD_FILE) throw;
    version_.is_overwritten_ = true;
    throw Refusal("the model's file has been overwritten", Status::unavailable);
  }
}

Version::Version(Environment& environment, const std::string& path, const std::string& model,
                 std::string name)
    : environment_(environment),
      name_(std::move(name)),
      executable_(runtime::Executable::load(path, {.threads = environment.settings.threads})),
      has_state_(executable_.has_state()),
      random_source_(executable_, environment.settings.threads),
      reclaimer_(environment.memory, [this] {
        const std::scoped_lock lock(mutex_);
        idle_.clear();
      }) {
  for (size_t i = 0; i < kiln_executable_entry_count(executable_.get()); ++i)
    entries_.emplace_back(executable_, i);
  if (std::ranges::all_of(entries_, &EntryPoint::is_streamed))
    throw std::runtime_error(path + ": it has streamed inputs or outputs, which a request cannot carry");
  language_model_ = LanguageModel::of(*this);
  statistics_ = environment.monitor.statistics_of(model, name_);
}

Version::~Version() = default;

const EntryPoint& Version::entry(const std::string& name) const {
  const auto found = std::ranges::find_if(
      entries_, [&](const EntryPoint& each) { return name.empty() || name == each.entry.name(); });
  if (found == entries_.end())
    throw Refusal(
        fmt::format("the model has no entry point '{}'; it has {}", name, fmt::join(entry_names(), ", ")),
        Status::not_found);
  if (found->is_streamed)
    throw Refusal("the entry point has streamed inputs or outputs, which a request cannot carry");
  return *found;
}

std::vector<std::string> Version::entry_names() const {
  std::vector<std::string> names;
  names.reserve(entries_.size() + 1);
  for (const EntryPoint& each : entries_) names.push_back(each.entry.name());
  if (language_model_) names.emplace_back(LanguageModel::entry_name);
  return names;
}

bool Version::generates_as(const std::string& name) const {
  return language_model_ && name == LanguageModel::entry_name;
}

void Version::expect_within_limit(const runtime::Prediction& prediction) const {
  const size_t most_bytes = environment_.settings.most_run_bytes;
  if (prediction.bytes > most_bytes)
    throw Refusal(
        fmt::format("inputs of these shapes need {:.0f} bytes of memory, and one request may take {}",
                    prediction.bytes, most_bytes),
        Status::too_large);
}

std::unique_ptr<MeteredContext> Version::borrow_context() {
  if (const std::scoped_lock lock(mutex_); !idle_.empty()) {
    std::unique_ptr<MeteredContext> context = std::move(idle_.back());
    idle_.pop_back();
    return context;
  }
  return std::make_unique<MeteredContext>(*this);
}

void Version::give_back(std::unique_ptr<MeteredContext> context) {
  const std::scoped_lock lock(mutex_);
  idle_.push_back(std::move(context));
}

}  // namespace kiln::server
