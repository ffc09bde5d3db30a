#include "kiln/server/service/descriptions.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <vector>

namespace kiln::server {
namespace {

using Infos = std::vector<kiln_tensor_info>;

struct Signature {
  Infos inputs, outputs;
  const EntryPoint* entry = nullptr;  ///< Null for generation.
};

Signature signature_of(const Target& target, const Version& version) {
  if (version.generates_as(target.entry))
    return {version.language_model()->inputs(), {LanguageModel::output()}};
  const EntryPoint& entry = version.entry(target.entry);
  return {entry.inputs, entry.outputs, &entry};
}

json::array_t sizes_of(const kiln_tensor_info& info, size_t first_axis = 0) {
  return {info.shape + first_axis, info.shape + info.rank};
}

json tensor_metadata(const Infos& infos) {
  json list = json::array();
  for (const kiln_tensor_info& info : infos)
    list.push_back({{"name", info.name}, {"datatype", datatype_of(info.dtype)}, {"shape", sizes_of(info)}});
  return list;
}

json tensor_configs(const Infos& infos, size_t first_axis) {
  json list = json::array();
  for (const kiln_tensor_info& info : infos)
    list.push_back(
        {{"name", info.name},
         {"data_type", info.dtype <= KILN_F64 ? "TYPE_" + datatype_of(info.dtype) : "TYPE_INVALID"},
         {"dims", sizes_of(info, first_axis)}});
  return list;
}

/// Triton can state a batch only as the first axis of every tensor, which its `dims` then leave out.
bool has_leading_batch(const EntryPoint& entry) {
  const auto leads = [&](const kiln_tensor_info& info) { return entry.batch_axis(info) == 0; };
  return entry.batch_dim && std::ranges::all_of(entry.inputs, leads) &&
         std::ranges::all_of(entry.outputs, leads);
}

json tally(const Statistics::Tally& tally) {
  return {{"count", tally.count}, {"ns", std::chrono::nanoseconds(tally.total).count()}};
}

json with_parts(json object, const Statistics::RunTally& runs) {
  object.update({{"compute_input", tally(runs.input)},
                 {"compute_infer", tally(runs.infer)},
                 {"compute_output", tally(runs.output)}});
  return object;
}

}  // namespace

json server_metadata() {
  return {{"name", "kiln"},
          {"version", kiln_version()},
          {"extensions",
           {"binary_tensor_data", "generate", "model_configuration", "model_repository", "sequence",
            "sequence(string_id)", "statistics"}}};
}

json model_metadata(const std::string& name, const Target& target, const Version& version) {
  const Signature signature = signature_of(target, version);
  json versions = json::array();
  for (const auto& each : target.model->versions_in_service()) versions.push_back(each->name());
  return {{"name", name},
          {"versions", versions},
          {"platform", "kiln"},
          {"inputs", tensor_metadata(signature.inputs)},
          {"outputs", tensor_metadata(signature.outputs)}};
}

json model_config(const std::string& name, const Target& target, const Version& version,
                  const Settings& settings) {
  const auto [inputs, outputs, entry] = signature_of(target, version);
  const bool states_batch = entry && has_leading_batch(*entry);
  const json instances{{"name", target.model->name()},
                       {"kind", version.executable().gpu().empty() ? "KIND_CPU" : "KIND_GPU"},
                       {"count", entry ? settings.contexts : 1}};
  json config{{"name", name},
              {"platform", "kiln"},
              {"backend", "kiln"},
              {"max_batch_size", states_batch ? std::min<int64_t>(entry->batch_dim->max, INT32_MAX) : 0},
              {"input", tensor_configs(inputs, states_batch)},
              {"output", tensor_configs(outputs, states_batch)},
              {"instance_group", json::array({instances})}};
  const auto add_parameter = [&](const char* key, const std::string& value) {
    config["parameters"][key]["string_value"] = value;
  };
  add_parameter("entry_points", fmt::to_string(fmt::join(version.entry_names(), ",")));
  add_parameter("target", version.executable().target());

  if (!entry) {
    config["model_transaction_policy"]["decoupled"] = true;
    add_parameter("context", std::to_string(version.language_model()->context_length));
    add_parameter("slots", std::to_string(version.language_model()->slots));
  } else if (version.has_state()) {
    config["sequence_batching"]["max_sequence_idle_microseconds"] =
        static_cast<uint64_t>(settings.sequence_timeout * 1e6);
  } else if (entry->batch_dim && settings.most_joined > 1) {
    config["dynamic_batching"]["max_queue_delay_microseconds"] = 0;
    add_parameter("batch_dimension", entry->batch_dim->name);
  }
  return config;
}

json model_statistics(const Statistics& statistics) {
  const Statistics::Counts counts = statistics.counts();
  json by_size = json::array();
  for (const auto& [size, runs] : counts.runs_by_size)
    by_size.push_back(with_parts({{"batch_size", size}}, runs));
  return {{"name", statistics.model},
          {"version", statistics.version},
          {"last_inference",
           std::chrono::floor<std::chrono::milliseconds>(counts.last_request.time_since_epoch()).count()},
          {"inference_count", counts.rows},
          {"execution_count", counts.runs},
          {"inference_stats", with_parts({{"success", tally(counts.successes)},
                                          {"fail", tally(counts.failures)},
                                          {"queue", tally(counts.waits)}},
                                         counts.runs_by_request)},
          {"batch_stats", by_size}};
}

}  // namespace kiln::server
