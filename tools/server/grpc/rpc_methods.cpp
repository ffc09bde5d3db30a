#include "kiln/server/grpc/rpc_methods.h"

namespace kiln::server {
namespace {

using Fields = std::vector<Field>;

Fields model_metadata_fields() {
  const Fields tensor{{"name", 1}, {"datatype", 2}, {"shape", 3}};
  return {{"name", 1}, {"versions", 2}, {"platform", 3}, {"inputs", 4, tensor}, {"outputs", 5, tensor}};
}

Fields model_config_fields() {
  Field data_type{"data_type", 2};
  for (const std::string name : {"INVALID", "BOOL", "UINT8", "UINT16", "UINT32", "UINT64", "INT8", "INT16",
                                 "INT32", "INT64", "FP16", "FP32", "FP64", "STRING", "BF16"})
    data_type.enumerators.emplace("TYPE_" + name, data_type.enumerators.size());
  const Field kind{.name = "kind", .number = 4, .enumerators = {{"KIND_GPU", 1}, {"KIND_CPU", 2}}};
  return {{"name", 1},
          {"platform", 2},
          {"max_batch_size", 4},
          {"input", 5, {{"name", 1}, data_type, {"dims", 4}}},
          {"output", 6, {{"name", 1}, data_type, {"dims", 3}}},
          {"instance_group", 7, {{"name", 1}, {"count", 2}, kind}},
          {"dynamic_batching", 11, {{"max_queue_delay_microseconds", 2}}},
          {"sequence_batching", 13, {{"max_sequence_idle_microseconds", 1}}},
          {.name = "parameters", .number = 14, .fields = {{"string_value", 1}}, .is_map = true},
          {"backend", 17},
          {"model_transaction_policy", 19, {{"decoupled", 1}}}};
}

Fields model_statistics_fields() {
  const Fields tally{{"count", 1}, {"ns", 2}};
  return {{"name", 1},
          {"version", 2},
          {"last_inference", 3},
          {"inference_count", 4},
          {"execution_count", 5},
          {"inference_stats",
           6,
           {{"success", 1, tally},
            {"fail", 2, tally},
            {"queue", 3, tally},
            {"compute_input", 4, tally},
            {"compute_infer", 5, tally},
            {"compute_output", 6, tally}}},
          {"batch_stats",
           7,
           {{"batch_size", 1},
            {"compute_input", 2, tally},
            {"compute_infer", 3, tally},
            {"compute_output", 4, tally}}}};
}

std::map<std::string, RpcMethod> all_methods() {
  const std::string service = "/inference.GRPCInferenceService/";
  const Field serving_status{.name = "ready", .number = 1, .enumerators = {{true, 1}, {false, 2}}};
  return {
      {service + "ServerLive", {Method::live, {{"live", 1}}}},
      {service + "ServerReady", {Method::ready, {{"ready", 1}}}},
      {service + "ModelReady", {Method::model_ready, {{"ready", 1}}}},
      {service + "ServerMetadata",
       {Method::server_metadata, {{"name", 1}, {"version", 2}, {"extensions", 3}}}},
      {service + "ModelMetadata", {Method::model_metadata, model_metadata_fields()}},
      {service + "ModelConfig", {Method::model_config, {{"", 1, model_config_fields()}}}},
      {service + "ModelStatistics", {Method::statistics, {{"model_stats", 1, model_statistics_fields()}}}},
      {service + "ModelInfer", {Method::infer}},
      {service + "ModelStreamInfer", {.method = Method::infer, .is_stream = true}},
      {service + "RepositoryIndex",
       {Method::index, {{"", 1, {{"name", 1}, {"version", 2}, {"state", 3}, {"reason", 4}}}}}},
      {service + "RepositoryModelLoad", {Method::load}},
      {service + "RepositoryModelUnload", {Method::unload}},
      {"/grpc.health.v1.Health/Check", {Method::ready, {serving_status}}},
  };
}

}  // namespace

const RpcMethod& method_named(const std::string& path) {
  static const std::map<std::string, RpcMethod> methods = all_methods();
  static const RpcMethod unknown;
  const auto found = methods.find(path);
  return found == methods.end() ? unknown : found->second;
}

}  // namespace kiln::server
