#include "kiln/server/scheduling/batch.h"

#include <algorithm>
#include <functional>
#include <numeric>
#include <utility>
#include <vector>

namespace kiln::server {
namespace {

using runtime::TensorView;

/// In memory, a tensor is one stretch for each position of the axes before `axis`. A joined tensor's stretch
/// is its members' stretches, one after another.
size_t stretch_count(std::span<const int64_t> shape, size_t axis) {
  return std::reduce(shape.begin(), shape.begin() + axis, size_t{1}, std::multiplies());
}

int64_t rows_in(Batch batch) {
  int64_t rows = 0;
  for (const auto& member : batch) rows += member->rows.value_or(1);
  return rows;
}

Tensor joined_input(Batch batch, size_t input, size_t axis, Claim& memory) {
  const Tensor& first = batch.front()->request.inputs[input];
  Tensor joined{.dtype = first.dtype, .shape = first.shape};
  joined.shape[axis] = rows_in(batch);
  const size_t bytes = joined.view().byte_count(),
               stretches = bytes == 0 ? 0 : stretch_count(first.shape, axis);
  memory.add(bytes, "joining the requests");
  joined.data.reserve(bytes);
  for (size_t stretch = 0; stretch < stretches; ++stretch)
    for (const auto& member : batch) {
      const std::string& data = member->request.inputs[input].data;
      joined.data.append(data, stretch * (data.size() / stretches), data.size() / stretches);
    }
  return joined;
}

/// Its members were chosen by their hashes, and a client could aim for another's.
void expect_shared_input(Batch batch, size_t input) {
  for (const auto& member : batch.subspan(1))
    if (member->request.inputs[input].data != batch.front()->request.inputs[input].data)
      throw Refusal("the requests of a batch differ in an input", Status::internal_error);
}

/// A member's part of an output, of which it has `count` rows from `first` on.
Tensor part_of(const TensorView& whole, size_t axis, int64_t first, int64_t count) {
  Tensor part{.dtype = whole.dtype, .shape = {whole.shape.begin(), whole.shape.end()}};
  part.shape[axis] = count;
  if (whole.byte_count() == 0) return part;
  const size_t stretches = stretch_count(whole.shape, axis), stretch_bytes = whole.byte_count() / stretches,
               row_bytes = stretch_bytes / whole.shape[axis];
  part.data.reserve(stretches * count * row_bytes);
  for (size_t stretch = 0; stretch < stretches; ++stretch)
    part.data.append(static_cast<const char*>(whole.data) + stretch * stretch_bytes + first * row_bytes,
                     count * row_bytes);
  return part;
}

Tensor copy_of(const TensorView& view) {
  return {.dtype = view.dtype,
          .shape = {view.shape.begin(), view.shape.end()},
          .data = {static_cast<const char*>(view.data), view.byte_count()}};
}

/// The file's text for an output's size may be a formula, so this looks for the size that joining has
/// changed.
size_t grown_axis(std::span<const int64_t> alone, std::span<const int64_t> joined) {
  const auto is_same = [](int64_t predicted, int64_t size) { return predicted < 0 || predicted == size; };
  const size_t axis = std::ranges::mismatch(alone, joined, is_same).in1 - alone.begin();
  if (axis == alone.size()) throw Refusal("an output lacks the batch dimension", Status::internal_error);
  return axis;
}

/// Takes the memory before the run, after which a sequence has moved on and must be answered.
Response room_for_answer(const Inference& member, MemoryLimit& memory) {
  Response response(memory);
  for (const auto& [index, form] : member.wanted)
    if (const auto& shape = member.prediction.output_shapes[index]; std::ranges::count(shape, -1) == 0)
      response.memory.add(bytes_to_answer({member.entry->outputs[index].dtype, shape}, form), for_answer);
  return response;
}

void take_outputs(const Inference& member, std::optional<int64_t> first_row, const MeteredContext& context,
                  Response& response) {
  double bytes = 0;
  for (const auto& [index, form] : member.wanted) {
    const TensorView whole = context.output(index);
    Tensor tensor = first_row
                        ? part_of(whole, grown_axis(member.prediction.output_shapes[index], whole.shape),
                                  *first_row, *member.rows)
                        : copy_of(whole);
    tensor.name = member.entry->outputs[index].name;
    bytes += bytes_to_answer(tensor.view(), form);
    response.outputs.push_back({std::move(tensor), form});
  }
  // Only now is a size known that depends on data.
  if (!member.version->has_state()) response.memory.raise_to(bytes, for_answer);
}

void run_once(Batch batch, MeteredContext& context, MemoryLimit& memory) {
  const Clock::time_point start = Clock::now();
  const Inference& first = *batch.front();
  const bool is_joined = batch.size() > 1;
  std::vector<Response> responses;
  for (const auto& member : batch) responses.push_back(room_for_answer(*member, memory));
  std::vector<TensorView> inputs = views_of(first.request.inputs);
  std::vector<Tensor> joined(inputs.size());
  Claim for_joined(memory);
  for (size_t i = 0; is_joined && i < inputs.size(); ++i) {
    if (const auto axis = first.entry->batch_axis(first.entry->inputs[i]))
      inputs[i] = (joined[i] = joined_input(batch, i, *axis, for_joined)).view();
    else
      expect_shared_input(batch, i);
  }

  const Clock::time_point prepared = Clock::now();
  context.run(*first.entry, inputs);
  const Clock::time_point computed = Clock::now();

  int64_t rows = 0;
  for (size_t i = 0; i < batch.size(); ++i) {
    take_outputs(*batch[i], is_joined ? std::optional(rows) : std::nullopt, context, responses[i]);
    rows += batch[i]->rows.value_or(1);
  }
  const RunTimes times{prepared - start, computed - prepared, Clock::now() - computed};
  Statistics& statistics = *first.version->statistics();
  statistics.count_run(rows, times);
  for (size_t i = 0; i < batch.size(); ++i) {
    statistics.count_service(batch[i]->rows.value_or(1), start - batch[i]->queued, times);
    batch[i]->outcome = std::move(responses[i]);
  }
}

}  // namespace

void run_batch(Batch batch, MeteredContext& context, MemoryLimit& memory) {
  try {
    return run_once(batch, context, memory);
  } catch (const std::exception&) {
    if (batch.size() == 1) {
      batch.front()->outcome = batch.front()->interruption("while it ran").value_or(Refusal::current());
      return;
    }
  }
  run_batch(batch.first(batch.size() / 2), context, memory);
  run_batch(batch.subspan(batch.size() / 2), context, memory);
}

}  // namespace kiln::server
