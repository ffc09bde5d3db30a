#include "kiln/tools/inspect/description.h"

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <concepts>
#include <numeric>
#include <set>

#include "kiln/exec_format/expressions.h"
#include "kiln/exec_format/fields.h"
#include "kiln/exec_format/size_advice.h"
#include "kiln/runtime/load/signature.h"
#include "kiln/support/concat.h"
#include "kiln/support/dimension_names.h"
#include "kiln/support/tensor_bytes.h"
#include "kiln/tools/inspect/step_work.h"
#include "kiln/tools/report/fitting_sizes.h"

namespace kiln::tools {
namespace {

using exec_format::or_empty;

template <class T, class Describe>
Json list_of(const flatbuffers::Vector<T>* items, Describe describe) {
  Json list = Json::array();
  for (const auto* item : or_empty(items)) list.push_back(describe(*item));
  return list;
}

std::string str(const flatbuffers::String& text) { return text.str(); }

/// Reports add up bytes and FLOPs in many ways. No such sum overflows if that of them all does not.
class Amounts {
 public:
  int64_t count(std::integral auto amount) {
    if (amount < 0 ? __builtin_sub_overflow(total_, amount, &total_)
                   : __builtin_add_overflow(total_, amount, &total_))
      refuse({"the executable's sizes add up to more than 64 bits can hold"});
    return static_cast<int64_t>(amount);
  }

 private:
  int64_t total_ = 0;
};

/// Each axis is a number, or the text of an expression.
Json describe(const loader::TensorInfo& tensor) {
  Json shape = Json::array();
  for (size_t axis = 0; axis < tensor.rank; ++axis)
    shape.push_back(tensor.shape[axis] == loader::free_size ? Json(tensor.shape_text[axis])
                                                            : Json(tensor.shape[axis]));
  return {{"name", tensor.name}, {"dtype", kiln_dtype_name(tensor.dtype)}, {"shape", shape}};
}

/// The steps of an entry point's stages, one stage after another.
class Steps {
 public:
  Steps(const fb::Executable& file, const fb::Entry& entry, const DimensionValues& dims, Amounts& amounts)
      : file_(file), route_(entry), amounts_(amounts) {
    for (const auto& stage : route_.stages) {
      const int index = static_cast<int>(stages_.size());
      add(index, choose_dimensions(stage.entry, those_of(stage.entry, dims)));
      if (entry.pipeline()) stages_.back()["cycles"] = entry.pipeline()->stages()->Get(index)->cycles();
    }
  }

  Json describe() const {
    std::map<int, int64_t> arenas;
    for (const Json& stage : stages_)
      arenas[stage["device"]] = std::max<int64_t>(arenas[stage["device"]], stage["arena_bytes"]);
    int64_t arena_bytes = 0;
    for (const auto& [device, bytes] : arenas) arena_bytes += bytes;
    Json launches = Json::array();
    for (const auto& [number, kernel] : kernels_) launches.push_back(kernel);
    const exec_format::Timetable& timetable = route_.timetable;
    return {{"stages", stages_},
            {"schedule",
             {{"name", lower_case(EnumNameSchedule(timetable.schedule))},
              {"period", timetable.period()},
              {"batch", timetable.batch},
              {"round", timetable.round}}},
            {"can_stall", route_.can_stall()},
            {"arena_bytes", arena_bytes},
            {"peak_live_bytes", std::ranges::max(live_bytes_by_step(allocations_))},
            {"scratch_bytes", scratch_bytes_},
            {"allocations", allocations_},
            {"launches", launches}};
  }

 private:
  void add(int stage, const std::vector<int64_t>& symbols) {
    const fb::Entry& entry = route_.stages[stage].entry;
    const std::vector<int64_t> values = exec_format::evaluate(entry, symbols);
    for (const fb::Allocation* buffer : or_empty(entry.allocations())) {
      const fb::Action maker = entry.steps()->Get(buffer->first_step())->action_type();
      allocations_.push_back(
          {{"source", buffer->source()->str()},
           {"offset", amounts_.count(values[buffer->offset()])},
           {"bytes", amounts_.count(values[buffer->bytes()])},
           {"first_step", first_step_ + buffer->first_step()},
           {"last_step", first_step_ + buffer->last_step()},
           {"loaded", maker == fb::Action::Transfer || maker == fb::Action::TransferRows}});
    }
    int64_t launches = 0;
    const std::vector<StepWork> work = work_of_steps(entry, symbols);
    for (uint32_t i = 0; i < work.size(); ++i)
      if (const fb::Launch* launch = entry.steps()->Get(i)->action_as_Launch()) {
        add(*launch, work[i]);
        ++launches;
      }
    first_step_ += entry.steps()->size();
    stages_.push_back({{"device", route_.stages[stage].device},
                       {"steps", entry.steps()->size()},
                       {"launches", launches},
                       {"arena_bytes", amounts_.count(values[entry.arena_bytes()])},
                       {"fifos", describe_fifos(stage, values)}});
  }

  /// A kernel is listed with the sources of its first launch.
  void add(const fb::Launch& launch, StepWork work) {
    const Json first{{"kernel", file_.kernel_names()->Get(launch.kernel())->str()},
                     {"launches", 0},
                     {"flops", 0},
                     {"sources", list_of(launch.sources(), str)}};
    Json& kernel = kernels_.try_emplace(launch.kernel(), first).first->second;
    kernel["launches"] = kernel["launches"].get<int64_t>() + 1;
    kernel["flops"] = kernel["flops"].get<int64_t>() + amounts_.count(work.flops);
    scratch_bytes_ = std::max(scratch_bytes_, work.scratch_bytes);
  }

  /// Those from this stage to later ones.
  Json describe_fifos(int stage, const std::vector<int64_t>& values) const {
    Json fifos = Json::array();
    for (const exec_format::Route::Wire& wire : route_.wires) {
      if (wire.producer != stage || wire.last_consumer == route_.stage_count()) continue;
      std::vector<int64_t> shape;
      for (const uint32_t size : *wire.tensor.shape()) shape.push_back(values[size]);
      const auto bytes = tensor_bytes(exec_format::dtype_of(wire.tensor.type()), shape).value_or(0);
      fifos.push_back({{"to", wire.last_consumer}, {"depth", wire.depth}, {"bytes", amounts_.count(bytes)}});
    }
    return fifos;
  }

  const fb::Executable& file_;
  const exec_format::Route route_;
  Amounts& amounts_;
  Json stages_ = Json::array(), allocations_ = Json::array();
  std::map<uint32_t, Json> kernels_;
  int64_t scratch_bytes_ = 0;
  size_t first_step_ = 0;
};

using SizeRules = std::map<std::string, std::set<std::string>>;

/// What the checks that nobody could read ask of each dimension, as far as sizes beside `good` show.
SizeRules rules_near(const fb::Entry& entry, const std::vector<int64_t>& good) {
  constexpr size_t most_dimensions = 16;
  std::vector<int64_t> values(entry.expressions()->size());
  SizeRules rules;
  for (size_t symbol = 0; symbol < std::min(good.size(), most_dimensions); ++symbol)
    for (const int64_t step : {int64_t{1}, int64_t{5}, int64_t{17}, -good[symbol]}) {
      const fb::Symbol& bounds = *entry.symbols()->Get(symbol);
      const int64_t size =
          std::max<int64_t>({std::min(good[symbol], bounds.max() - std::abs(step)) + step, bounds.min(), 1});
      std::vector<int64_t> tried = good;
      tried[symbol] = size;
      if (!exec_format::try_to_evaluate(entry, tried, values)) continue;
      const auto& checks = or_empty(entry.checks());
      const auto failed = std::find_if(checks.begin(), checks.end(), [&](const fb::Check* check) {
        return !exec_format::holds(*check, values);
      });
      const auto advice = failed == checks.end() || exec_format::is_readable(**failed)
                              ? std::nullopt
                              : exec_format::advise(entry, **failed, tried);
      if (advice && advice->is_general)
        rules[std::string(declared_name(entry.symbols()->Get(advice->symbol)->name()->str()))].insert(
            advice->rule);
    }
  return rules;
}

/// A check that ties two dimensions gives one a limit that moves with the other. That is no rule of its own,
/// so only what is found at two different sizes counts.
Json size_rules(const fb::Entry& entry, const std::vector<int64_t>& planned) {
  std::vector<int64_t> others;
  for (const fb::Symbol* symbol : *entry.symbols()) {
    const int64_t size = planned[others.size()];
    others.push_back(size <= symbol->max() / 2 ? 2 * size : std::max(size / 2, symbol->min()));
  }
  SizeRules elsewhere = rules_near(entry, fitting_sizes(entry, others, {}));
  Json rules = Json::object();
  for (const auto& [name, found] : rules_near(entry, fitting_sizes(entry, planned, {})))
    for (const std::string& rule : found)
      if (elsewhere[name].contains(rule)) rules[name].push_back(rule);
  return rules;
}

Json describe_entry(const fb::Entry& entry, const DimensionValues& dims) {
  const std::vector<int64_t> symbols = choose_dimensions(entry, dims);
  const auto tensor = [&](const fb::TensorSpec& spec) { return describe(loader::TensorInfo(entry, spec)); };
  const auto feed = [&](const fb::TensorSpec& spec) {
    Json described = tensor(spec);
    described.update({{"depth", spec.depth()}, {"keep_last", spec.keeps_last()}});
    return described;
  };
  auto value = symbols.begin();
  const auto dimension = [&](const fb::Symbol& symbol) -> Json {
    return {{"name", symbol.name()->str()},
            {"min", symbol.min()},
            {"max", symbol.max() == INT64_MAX ? Json() : Json(symbol.max())},
            {"assumed", *value++}};
  };
  const auto check = [](const fb::Check& check) -> Json {
    return {{"text", check.text()->str()},
            {"reason", check.reason()->str()},
            {"source", check.source()->str()},
            {"is_readable", exec_format::is_readable(check)}};
  };
  return {
      {"entry", entry.name()->str()},
      {"inputs", list_of(entry.inputs(), tensor)},
      {"outputs", list_of(entry.outputs(), tensor)},
      {"streamed_inputs", list_of(entry.streamed_inputs(), feed)},
      {"streamed_outputs", list_of(entry.streamed_outputs(), feed)},
      {"dimensions", list_of(entry.symbols(), dimension)},
      {"batch_dimension",
       entry.batch_symbol() < 0 ? Json() : Json(entry.symbols()->Get(entry.batch_symbol())->name()->str())},
      {"checks", list_of(entry.checks(), check)},
      {"size_rules", size_rules(entry, symbols)}};
}

Json describe_file(const exec_format::Reader& reader, Amounts& amounts) {
  const fb::Executable& file = reader.description();
  const auto variable = [](const fb::Variable& variable) { return describe(loader::TensorInfo(variable)); };
  const auto image = [](const fb::Image& image) -> Json {
    return {{"target", image.target()->str()},
            {"architecture", image.architecture()->str()},
            {"features", list_of(image.features(), str)},
            {"segment", image.segment()},
            {"overlay_segments", std::vector(or_empty(image.overlay_segments()).begin(),
                                             or_empty(image.overlay_segments()).end())}};
  };
  const auto segment = [](const fb::Segment& segment) -> Json {
    return {{"bytes", segment.bytes()},
            {"stored_bytes", segment.stored_bytes()},
            {"compressed", segment.compression() != fb::Compression::None},
            {"remote", segment.is_remote()}};
  };
  const auto buffer = [&](const fb::RemoteBuffer& buffer) -> Json {
    return {{"name", buffer.name()->str()}, {"bytes", amounts.count(buffer.bytes())}};
  };
  const auto memory_item = [&](const fb::MemoryItem& item) -> Json {
    return {{"kind", item.kind()->str()},
            {"source", item.source()->str()},
            {"bytes", amounts.count(item.bytes())}};
  };
  const auto limit = [](uint64_t value) { return value > 0 ? Json(value) : Json(); };
  Json metadata = Json::object();
  for (const fb::MetadataItem* item : or_empty(file.metadata()))
    metadata[item->key()->str()] = item->value()->str();
  const Json options = Json::parse(file.options()->str(), nullptr, /*allow_exceptions=*/false);
  return {{"entries", list_of(file.entries(), [](const fb::Entry& entry) { return entry.name()->str(); })},
          {"variables", list_of(file.variables(), variable)},
          {"kernels", list_of(file.kernel_names(), str)},
          {"images", list_of(file.images(), image)},
          {"is_for_gpu", exec_format::is_for_gpu(file)},
          {"has_gpu_program", file.gpu_program() != nullptr},
          {"segments", list_of(file.segments(), segment)},
          {"overlays", list_of(file.overlays(), str)},
          {"remote_buffers", list_of(file.remote_buffers(), buffer)},
          {"io_workers", file.io_workers()},
          {"replicas", file.replicas()},
          {"worker_limit", limit(file.worker_limit())},
          {"memory_budget", limit(file.memory_budget())},
          {"memory_uses", list_of(file.memory_uses(), memory_item)},
          {"memory_savings", list_of(file.memory_savings(), memory_item)},
          {"metadata", metadata},
          {"file_bytes", reader.file_bytes()},
          {"compiler_version", file.compiler_version()->str()},
          {"options", options.is_discarded() ? Json() : options}};
}

const fb::Entry& find_entry(const fb::Executable& file, const std::string& name) {
  std::vector<const char*> names;
  for (const fb::Entry* entry : *file.entries()) {
    if (name.empty() || entry->name()->str() == name) return *entry;
    names.push_back(entry->name()->c_str());
  }
  loader::refuse_name("entry point", name, names);
}

}  // namespace

Json describe_executable(const exec_format::Reader& file, const std::string& entry,
                         const DimensionValues& dims) {
  const fb::Entry& chosen = find_entry(file.description(), entry);
  Json description = describe_entry(chosen, dims);
  Amounts amounts;
  description.update(Steps(file.description(), chosen, dims, amounts).describe());
  description.update(describe_file(file, amounts));
  return description;
}

std::vector<Json> largest_first(std::vector<Json> items, const char* key) {
  std::ranges::stable_sort(items, std::greater<>(),
                           [&](const Json& item) { return item[key].get<int64_t>(); });
  return items;
}

size_t step_count(const Json& description) {
  size_t steps = 0;
  for (const Json& stage : description["stages"]) steps += stage["steps"].get<size_t>();
  return steps;
}

std::vector<std::vector<std::string>> stage_rows(const Json& description) {
  double cycles = 1;
  for (const Json& stage : description["stages"]) cycles += stage["cycles"].get<double>();
  std::vector<std::vector<std::string>> rows{{"stage", "device", "work", "arena", "passes on", "FIFO depth"}};
  for (const Json& stage : description["stages"]) {
    int64_t bytes = 0, depth = 0;
    for (const Json& fifo : stage["fifos"]) {
      bytes += fifo["bytes"].get<int64_t>();
      depth = std::max<int64_t>(depth, fifo["depth"]);
    }
    rows.push_back({std::to_string(rows.size() - 1), plain(stage["device"]),
                    fmt::format("{:.0f}%", 100 * stage["cycles"].get<double>() / cycles),
                    size_text(stage["arena_bytes"]), depth > 0 ? size_text(bytes) : "",
                    depth > 0 ? std::to_string(depth) : ""});
  }
  return rows;
}

std::vector<int64_t> live_bytes_by_step(const Json& allocations) {
  std::vector<int64_t> live(1);
  for (const Json& buffer : allocations) {
    const size_t first = buffer["first_step"], end = buffer["last_step"].get<size_t>() + 1;
    live.resize(std::max(live.size(), end + 1));
    live[first] += buffer["bytes"].get<int64_t>();
    live[end] -= buffer["bytes"].get<int64_t>();
  }
  std::partial_sum(live.begin(), live.end(), live.begin());
  return live;
}

}  // namespace kiln::tools
