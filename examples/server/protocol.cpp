#include "protocol.h"

#include <optional>
#include <vector>

#include "non_finite.h"
#include "refusal.h"
#include "tensors.h"

namespace server {
namespace {

using kiln::runtime::Context;
using kiln::runtime::Entry;
using kiln::runtime::TensorView;

struct Input {
  kiln_dtype dtype;
  std::vector<int64_t> shape;
  std::vector<std::byte> bytes;
};

struct WantedOutput {
  size_t index;
  bool is_binary;
};

json describe(const char* name, kiln_dtype dtype, std::span<const int64_t> shape) {
  return {
      {"name", name}, {"datatype", datatype_of(dtype)}, {"shape", json::array_t(shape.begin(), shape.end())}};
}

json describe(const std::vector<kiln_tensor_info>& tensors) {
  json list = json::array();
  for (const kiln_tensor_info& info : tensors)
    list.push_back(describe(info.name, info.dtype, {info.shape, info.rank}));
  return list;
}

const json& field(const json& object, const char* key, json::value_t type) {
  if (!object.contains(key) || object[key].type() != type)
    throw Refusal(std::string("expected '") + key + "', as a JSON " + json(type).type_name());
  return object[key];
}

bool has(const json& object, const char* key) { return object.contains(key) && !object[key].is_null(); }

/// Null if it is not given. Triton's other parameters would change what a request means.
const json* parameter(const json& object, const char* key, json::value_t type) {
  if (!has(object, "parameters")) return nullptr;
  const json& parameters = field(object, "parameters", json::value_t::object);
  for (const char* unsupported : {"classification", "priority", "shared_memory_region"})
    if (parameters.contains(unsupported))
      throw Refusal(std::string("the parameter '") + unsupported + "' is not supported");
  return has(parameters, key) ? &field(parameters, key, type) : nullptr;
}

bool flag(const json& object, const char* key, bool otherwise) {
  const json* given = parameter(object, key, json::value_t::boolean);
  return given ? given->get<bool>() : otherwise;
}

/// The loader takes C strings, so what follows a NUL would go unnoticed.
std::string name_of(const json& tensor) {
  std::string name = field(tensor, "name", json::value_t::string);
  if (name.find('\0') != std::string::npos) throw Refusal("a name has a NUL in it");
  return name;
}

/// A request can ask for less time than the server gives, in microseconds.
Clock::time_point deadline_of(const json& request, const Model& model) {
  using std::chrono::microseconds;
  const uint64_t most = std::chrono::ceil<microseconds>(model.timeout()).count();
  const json* given = parameter(request, "timeout", json::value_t::number_unsigned);
  return Clock::now() + microseconds(given && *given != 0 ? std::min(given->get<uint64_t>(), most) : most);
}

/// As in Triton, the ids 0 and "" stand for none.
std::string sequence_id_of(const json& request) {
  constexpr size_t longest_id = 128;
  if (!has(request, "parameters") || !has(request["parameters"], "sequence_id")) return "";
  const json& id = request["parameters"]["sequence_id"];
  if (!id.is_number_unsigned() && !(id.is_string() && id.get_ref<const std::string&>().size() <= longest_id))
    throw Refusal("expected 'sequence_id', as an unsigned integer or a string of at most " +
                  std::to_string(longest_id) + " bytes");
  const bool is_none = id.is_string() ? id.get_ref<const std::string&>().empty() : id == 0;
  return is_none ? "" : to_text(id);
}

SequencePart sequence_part_of(const json& request) {
  SequencePart part{sequence_id_of(request), flag(request, "sequence_start", false),
                    flag(request, "sequence_end", false)};
  if (part.id.empty() && (part.starts || part.ends))
    throw Refusal("a request that starts or ends a sequence must name it with 'sequence_id'");
  return part;
}

/// Takes the tensor's bytes, if it has any, off the front of `binary`.
Input read_input(const json& given, const kiln_tensor_info& info, std::string_view& binary) try {
  const std::string datatype = field(given, "datatype", json::value_t::string);
  if (datatype != datatype_of(info.dtype))
    throw Refusal("expected " + datatype_of(info.dtype) + ", got " + datatype);
  std::vector<int64_t> shape;
  for (const json& size : field(given, "shape", json::value_t::array)) {
    if (!size.is_number_integer()) throw Refusal("expected integers as its shape");
    shape.push_back(size);
  }
  if (shape.size() != info.rank)
    throw Refusal("expected " + std::to_string(info.rank) + " axes, got " + std::to_string(shape.size()));
  const json* size = parameter(given, "binary_data_size", json::value_t::number_unsigned);
  if (!size)
    return {info.dtype, shape,
            elements_from_json(field(given, "data", json::value_t::array), info.dtype, shape)};
  if (size->get<size_t>() > binary.size()) throw Refusal("the request ends within its binary data");
  const std::string_view own = binary.substr(0, *size);
  binary.remove_prefix(own.size());
  return {info.dtype, shape, elements_from_bytes(own, info.dtype, shape)};
} catch (const Refusal& refusal) {
  throw Refusal(std::string("input '") + info.name + "': " + refusal.what());
}

/// Every one must be given, since a context would otherwise keep that of an earlier request.
std::vector<Input> read_inputs(const json& request, const Entry& entry, std::string_view binary) {
  const std::vector<kiln_tensor_info> infos = entry.inputs();
  std::vector<std::optional<Input>> found(infos.size());
  for (const json& given : field(request, "inputs", json::value_t::array)) {
    const std::string name = name_of(given);
    const size_t index = entry.find_input(name);
    if (found[index]) throw Refusal("input '" + name + "' is given twice");
    found[index] = read_input(given, infos[index], binary);
  }
  if (!binary.empty()) throw Refusal("the request has binary data that belongs to no input");
  std::vector<Input> inputs;
  for (size_t i = 0; i < found.size(); ++i) {
    if (!found[i]) throw Refusal(std::string("input '") + infos[i].name + "' is missing");
    inputs.push_back(std::move(*found[i]));
  }
  return inputs;
}

std::vector<WantedOutput> read_outputs(const json& request, const Entry& entry) {
  const bool are_binary = flag(request, "binary_data_output", false);
  const std::vector<kiln_tensor_info> infos = entry.outputs();
  std::vector<WantedOutput> wanted;
  if (has(request, "outputs"))
    for (const json& given : field(request, "outputs", json::value_t::array)) {
      const std::string name = name_of(given);
      const size_t index = entry.find_output(name);
      if (std::ranges::count(wanted, index, &WantedOutput::index) > 0)
        throw Refusal("output '" + name + "' is asked for twice");
      wanted.push_back({index, flag(given, "binary_data", are_binary)});
    }
  if (wanted.empty())
    for (size_t i = 0; i < infos.size(); ++i) wanted.push_back({i, are_binary});
  // After the run it would be too late to refuse, since that may have changed a sequence.
  for (const auto& [index, is_binary] : wanted)
    if (!is_binary) expect_form_in_json(infos[index].dtype);
  return wanted;
}

/// A bound on what the JSON library allocates, with the tensors that come from it.
double bytes_to_read(const Message<std::string_view>& request) {
  constexpr double for_each_item = 64, for_each_container = 128, copies = 3;
  const auto count = [&](char mark) { return std::ranges::count(request.header, mark); };
  return for_each_item * count(',') + for_each_container * (count('[') + count('{') + count('"')) +
         copies * request.header.size() + request.binary.size();
}

/// The same for an answer. An output whose size depends on data counts only once it is known.
template <class Output>
double bytes_to_write(const std::vector<WantedOutput>& wanted, const Output& output) {
  constexpr double for_each_number = 100, copies = 3;
  double bytes = 0;
  for (const auto& [index, is_binary] : wanted)
    if (const TensorView tensor = output(index); std::ranges::count(tensor.shape, -1) == 0)
      bytes += is_binary ? copies * tensor.byte_count() : for_each_number * tensor.element_count();
  return bytes;
}

json parse(std::string_view text) try {
  const std::optional<std::string> quoted = quote_non_finite(text);
  return json::parse(quoted ? *quoted : text);
} catch (const json::exception& error) {
  throw Refusal(std::string("the request is not valid JSON: ") + error.what());
}

/// The text of an object with one more field, whose value is text already.
std::string with_field(const json& object, std::string_view key, std::string_view value) {
  std::string text = to_text(object);
  text.back() = ',';
  text.append(to_text(key)).append(":").append(value).append("}");
  return text;
}

/// Gives the output's entry in the answer, and appends any bytes to `binary`.
std::string write_output(const char* name, const TensorView& tensor, bool is_binary, std::string& binary) {
  json output = describe(name, tensor.dtype, tensor.shape);
  if (!is_binary) return with_field(output, "data", elements_to_text(tensor));
  output["parameters"]["binary_data_size"] = tensor.byte_count();
  binary.append(static_cast<const char*>(tensor.data), tensor.byte_count());
  return to_text(output);
}

}  // namespace

json server_metadata() {
  return {{"name", "kiln"},
          {"version", kiln_version()},
          {"extensions", {"binary_tensor_data", "sequence", "sequence(string_id)"}}};
}

json model_metadata(const std::string& name, const Version& version) {
  return {{"name", name},
          {"versions", {version.name()}},
          {"platform", "kiln"},
          {"inputs", describe(version.entry().inputs())},
          {"outputs", describe(version.entry().outputs())}};
}

void Target::expect(const Version& actual) const {
  if (version && version != actual.name())
    throw Refusal("the model '" + name + "' is at version " + actual.name(), Status::not_found);
}

Message<std::string> infer(const Target& target, const Message<std::string_view>& request) {
  MemoryLimit::Claim for_request(target.model.memory()), for_answer(target.model.memory());
  for_request.raise_to(bytes_to_read(request), "reading the request");
  const json asked = parse(request.header);
  Model::Call call(target.model, sequence_part_of(asked), deadline_of(asked, target.model));
  target.expect(call.version());
  const Entry entry = call.version().entry();
  const std::vector<Input> inputs = read_inputs(asked, entry, request.binary);
  const std::vector<WantedOutput> wanted = read_outputs(asked, entry);
  json answer{{"model_name", target.name}, {"model_version", call.version().name()}};
  if (has(asked, "id")) answer["id"] = field(asked, "id", json::value_t::string);

  const Context& context = call.run([&](Context& chosen) {
    for (size_t i = 0; i < inputs.size(); ++i)
      chosen.set_input(i, {inputs[i].dtype, inputs[i].shape, inputs[i].bytes.data()});
    for_answer.raise_to(bytes_to_write(wanted, [&](size_t i) { return chosen.predict_output(i); }),
                        "the answer");
  });
  // A sequence has moved on by now, so its request is answered come what may.
  if (!call.version().has_state())
    for_answer.raise_to(bytes_to_write(wanted, [&](size_t i) { return context.output(i); }), "the answer");

  const std::vector<kiln_tensor_info> infos = entry.outputs();
  std::string outputs = "[", binary;
  for (const auto& [index, is_binary] : wanted)
    outputs.append(outputs.size() > 1 ? "," : "")
        .append(write_output(infos[index].name, context.output(index), is_binary, binary));
  return {with_field(answer, "outputs", outputs += ']'), std::move(binary)};
}

std::string to_text(const json& value) { return value.dump(-1, ' ', false, json::error_handler_t::replace); }

}  // namespace server
