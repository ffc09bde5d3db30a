#include "kiln/server/scheduling/inference.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

namespace kiln::server {
namespace {

/// As in Triton, the ids 0 and "" stand for none.
std::string sequence_id_in(const Parameters& parameters) {
  constexpr size_t longest_id = 128;
  const json* id = parameters.find("sequence_id");
  if (!id) return "";
  if (!id->is_number_unsigned() &&
      !(id->is_string() && id->get_ref<const std::string&>().size() <= longest_id))
    throw Refusal(fmt::format(
        "expected 'sequence_id', as an unsigned integer or a string of at most {} bytes", longest_id));
  const bool is_none = id->is_string() ? id->get_ref<const std::string&>().empty() : *id == 0;
  return is_none ? "" : to_text(*id);
}

std::vector<Inference::Wanted> wanted_by(const Request& request, const EntryPoint& entry) {
  std::vector<Inference::Wanted> wanted;
  for (const auto& [name, form] : request.outputs) {
    const size_t index = entry.entry.find_output(name);
    if (std::ranges::count(wanted, index, &Inference::Wanted::index) > 0)
      throw Refusal("output '" + name + "' is asked for twice");
    wanted.push_back({index, form});
  }
  if (wanted.empty())
    for (size_t i = 0; i < entry.outputs.size(); ++i) wanted.push_back({i, request.form});
  for (const auto& [index, form] : wanted)
    if (const kiln_tensor_info& info = entry.outputs[index]; form == Form::text && !is_plain(info.dtype))
      throw Refusal(fmt::format("output '{}': {} has no form in JSON; ask for binary data", info.name,
                                datatype_of(info.dtype)));
  return wanted;
}

std::vector<size_t> likeness_of(const std::vector<Tensor>& inputs, const EntryPoint& entry) {
  std::vector<size_t> likeness;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const std::optional<size_t> batch_axis = entry.batch_axis(entry.inputs[i]);
    for (size_t axis = 0; axis < inputs[i].shape.size(); ++axis)
      if (axis != batch_axis) likeness.push_back(inputs[i].shape[axis]);
    if (!batch_axis) likeness.push_back(std::hash<std::string>()(inputs[i].data));
  }
  return likeness;
}

}  // namespace

Inference::Inference(Job job)
    : Job(std::move(job)),
      sequence{sequence_id_in(request.parameters), request.parameters.flag("sequence_start"),
               request.parameters.flag("sequence_end")} {
  if (sequence.id.empty() && (sequence.starts || sequence.ends))
    throw Refusal("a request that starts or ends a sequence must name it with 'sequence_id'");
}

void Inference::bind() {
  expect_version();
  entry = &version->entry(entry_name);
  entry->put_in_order(request.inputs);
  wanted = wanted_by(request, *entry);
  prediction = entry->predict(views_of(request.inputs));
  version->expect_within_limit(prediction);
  if (const auto size = entry->rows_of(request.inputs); size > 0 && !version->has_state()) {
    rows = size;
    likeness = likeness_of(request.inputs, *entry);
  }
}

void Inference::finish() {
  if (auto* response = std::get_if<Response>(&outcome)) return call->answer(std::move(*response));
  call->refuse(std::get<Refusal>(outcome));
}

}  // namespace kiln::server
