#include "kiln/runtime/streams/lane.h"

#include <algorithm>
#include <cstring>

#include "kiln/runtime/failure.h"

namespace kiln::loader {
namespace {

constexpr size_t default_packed_bytes = 4096;

int collective_channel(int stage) { return 3 * stage; }
int wire_channel(int stage) { return 3 * stage + 1; }
int vote_channel(int stage) { return 3 * stage + 2; }

std::vector<size_t> numbers_of(const std::vector<TensorInfo>& own, const std::vector<TensorInfo>& all) {
  std::vector<size_t> numbers(own.size());
  for (size_t i = 0; i < own.size(); ++i) numbers[i] = find_by_name("stream", all, own[i].name);
  return numbers;
}

}  // namespace

Lane::Lane(const Executable& executable, const Signature& signature, Devices& devices, int replica)
    : signature_(signature),
      route_(signature.route),
      devices_(devices),
      replica_(replica),
      packed_bytes_(signature.stages.empty() ? default_packed_bytes
                                             : signature.description.pipeline()->packed_bytes()),
      journals_(
          executable.description(), signature,
          devices.hosts(devices.rank(), replica) ? &devices.workspace(replica, 0).variables() : nullptr) {
  for (size_t i = 0; i < route_.wires.size(); ++i) wires_.emplace_back(devices.allocator());
  for (int index = 0; index < route_.stage_count(); ++index) {
    Stage& stage = stages_.emplace_back(*this, index);
    const Signature& own = signature.stage(index);
    stage.infeeds = numbers_of(own.streamed_inputs, signature.streamed_inputs);
    stage.outfeeds = numbers_of(own.streamed_outputs, signature.streamed_outputs);
    if (const int device = route_.stages[index].device; devices.is_local(replica, device))
      stage.call = std::make_unique<Call>(executable, own, devices.workspace(replica, device), &stage);
  }
  for (int other = 0; journals_.writes_state() && other < devices.replicas(); ++other)
    if (const int stage = journals_.commit_stage(); other != replica)
      stages_[stage].votes.push_back({devices.peer(other, route_.stages[stage].device), vote_channel(stage)});
  for (int rank = 0; rank < devices.rank_count(); ++rank)
    if (rank != devices.rank() && is_followed_by(rank, replica, signature, devices))
      listeners_.push_back(rank);
}

void Lane::Stage::feed(const fb::Feed& step, const Memory& memory, const Frame* frame) {
  lane.feeds->move(lane.replica_, step, step.is_outfeed() ? outfeeds : infeeds, memory, frame);
}

void Lane::Stage::exchange(std::span<Message> sends, std::span<Message> receives) {
  const int device = lane.route_.stages[index].device;
  for (const std::span<Message> some : {sends, receives})
    for (Message& message : some)
      message = {lane.devices_.peer(message.peer, device), collective_channel(index), message.bytes};
  trade(sends, receives);
}

void Lane::Stage::agree_to_commit() {
  if (!votes.empty()) trade(votes, votes);
}

void Lane::Stage::trade(std::span<const Message> sends, std::span<const Message> receives) const {
  lane.devices_.exchange(lane.devices_.peer(lane.replica_, lane.route_.stages[index].device),
                         lane.position_of(element, journal->is_sealed()), sends, receives);
}

/// A commit counts with the element before, so that a late cancel of its own element cannot cut it short.
int64_t Lane::position_of(int64_t element, bool is_committed) const {
  if (signature_.description.is_independent()) element = element * devices_.replicas() + replica_;
  return is_committed ? element - 1 : element;
}

void Lane::advance(int stage, int64_t element, Team& team, std::span<StepTime> times) try {
  call(stage) ? run(stage, element, team, times) : receive(stage, element);
} catch (const std::exception& error) {
  const Journal* journal = stages_[stage].journal;
  devices_.fail(position_of(element, journal && journal->is_sealed()), error.what());
  // To a stage, a size that an earlier one found out is a bad argument.
  rethrow_as_run_failure();
}

/// A stage writes its outputs straight into their slots, unless their size depends on data.
void Lane::run(int stage, int64_t element, Team& team, std::span<StepTime> times) {
  Stage& own = stages_[stage];
  Journal& journal = journals_.start(stage, element);
  own.element = element;
  own.journal = &journal;
  if (!journal.is_sealed()) devices_.workspace(replica_, route_.stages[stage].device).stop_if_interrupted();
  Call& program = *own.call;
  const exec_format::Route::Stage& wiring = route_.stages[stage];
  const size_t outputs = program.signature().outputs.size();
  const auto is_late = [](const kiln_tensor& tensor) {
    return std::count(tensor.shape, tensor.shape + tensor.rank, free_size) > 0;
  };
  for (size_t i = 0; i < wiring.inputs.size(); ++i)
    program.set_input(i, wires_[wiring.inputs[i]][element].tensor());
  for (size_t i = 0; i < outputs; ++i)
    if (const kiln_tensor output = program.predict_output(i); !is_late(output))
      program.set_output_buffer(i, wires_[wiring.first_output + i][element].prepare(output));
  program.run(team, journal, times);
  for (size_t i = 0; i < outputs; ++i)
    if (is_late(program.predict_output(i)))
      wires_[wiring.first_output + i][element].copy(program.get_output(i));
  if (stage == journals_.commit_stage() && !journal.is_sealed()) own.agree_to_commit();
}

template <class Visit>
void Lane::for_each_wire_to(int rank, int stage, const Visit& visit) const {
  const bool delivers = replica_ == 0 || signature_.description.is_independent();
  for (uint32_t wire = route_.stages[stage].first_output;
       wire < wires_.size() && route_.wires[wire].producer == stage; ++wire) {
    const auto reads_there = [&](const exec_format::Route::Stage& reader) {
      return devices_.rank_of(replica_, reader.device) == rank && std::ranges::count(reader.inputs, wire) > 0;
    };
    if ((delivers && route_.wires[wire].last_consumer == route_.stage_count()) ||
        std::ranges::any_of(route_.stages, reads_there))
      visit(wire);
  }
}

size_t Lane::packet_bytes(int stage) const {
  size_t axes = 0;
  for (const TensorInfo& output : signature_.stage(stage).outputs) axes += output.rank;
  return axes * sizeof(int64_t) + packed_bytes_;
}

void Lane::send(int stage, int64_t element) try {
  std::vector<std::byte>& packet = stages_[stage].packet;
  std::vector<Message>& messages = stages_[stage].messages;
  const auto append = [&](const void* data, size_t bytes) {
    packet.insert(packet.end(), static_cast<const std::byte*>(data),
                  static_cast<const std::byte*>(data) + bytes);
  };
  for (const int rank : listeners_) {
    packet.clear();
    messages.resize(1);
    size_t room = packed_bytes_;
    for_each_wire_to(rank, stage, [&](uint32_t wire) {
      const kiln_tensor tensor = wires_[wire][element].tensor();
      const size_t bytes = byte_count(tensor);
      append(tensor.shape, tensor.rank * sizeof(int64_t));
      if (bytes > room)
        return messages.push_back(
            {rank, wire_channel(stage), {static_cast<std::byte*>(const_cast<void*>(tensor.data)), bytes}});
      append(tensor.data, bytes);
      room -= bytes;
    });
    messages.front() = {rank, wire_channel(stage), packet};
    devices_.exchange(devices_.rank(), position_of(element), messages, {});
  }
} catch (const std::exception& error) {
  devices_.fail(position_of(element), error.what());
  throw;
}

void Lane::receive(int stage, int64_t element) {
  Stage& own = stages_[stage];
  const int sender = devices_.rank_of(replica_, route_.stages[stage].device);
  own.packet.resize(packet_bytes(stage));
  own.messages.assign(1, {sender, wire_channel(stage), own.packet});
  devices_.exchange(devices_.rank(), position_of(element), {}, own.messages);
  own.messages.clear();
  const std::byte* next = own.packet.data();
  const auto take = [&](std::span<std::byte> into) {
    std::copy_n(next, into.size(), into.data());
    next += into.size();
  };
  size_t room = packed_bytes_;
  for_each_wire_to(devices_.rank(), stage, [&](uint32_t wire) {
    const fb::TensorSpec& spec = route_.wires[wire].tensor;
    own.shape.resize(spec.shape()->size());
    take(std::as_writable_bytes(std::span(own.shape)));
    const std::span<std::byte> bytes = wires_[wire][element].prepare(
        {static_cast<kiln_dtype>(spec.type()), own.shape.size(), own.shape.data()});
    if (bytes.size() > room) return own.messages.push_back({sender, wire_channel(stage), bytes});
    take(bytes);
    room -= bytes.size();
  });
  devices_.exchange(devices_.rank(), position_of(element), {}, own.messages);
}

}  // namespace kiln::loader
