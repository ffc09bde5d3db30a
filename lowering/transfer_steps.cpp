// A transfer on an IO worker is two steps: it starts at its node, and is waited for at an `io_tile_copy`.

#include "kiln/lowering/steps.h"
#include "kiln/scheduler/aliases.h"

namespace kiln::lowering {

template <>
void GraphSteps::lower(const RemoteLoad& load, const Node& node) {
  transfer(node, node.result(), remote_place(load.entry, node.result()));
}

template <>
void GraphSteps::lower(const RemoteStore& store, const Node& node) {
  transfer(node, node.operand(0), remote_place(store.entry, node.operand(0)));
  entry_.written_variables.push_back(entry_.module.variable_number(store.entry.buffer));
}

template <>
void GraphSteps::lower(const Fetch& fetch, const Node& node) {
  const ExpressionTable::Id offset = expression(TensorType{node.result()->dtype(), {fetch.offset}}.bytes());
  transfer(node, node.result(), past(place_of(node.operand(0)), offset));
}

template <>
void GraphSteps::lower(const FetchRows& fetch, const Node& node) {
  fb::TransferRowsT& step = emit(fb::TransferRowsT{});
  step.memory = boxed(place_of(node.result()));
  step.remote = boxed(place_of(node.operand(0)));
  step.indices = boxed(place_of(node.operand(1)));
  step.count = amount(expression(node.operand(1)->type().elements()));
  step.rows = expression(fetch.rows);
  step.row_bytes = expression(TensorType{node.result()->dtype(), {fetch.width}}.bytes());
  step.wraps = fetch.wraps;
  step.source = node.source();
}

template <>
void GraphSteps::lower(const IoTileCopy& /*op*/, const Node& node) {
  const auto oldest = unfinished_.lower_bound(viewed_value(node.operand(0)));
  emit(fb::WaitT{.transfer = unfinished_.extract(oldest).mapped()});
}

template <>
void GraphSteps::lower(const RemoteCodeLoad& load, const Node& /*node*/) {
  if (const int overlay = entry_.module.overlay_number(load.overlay); overlay != no_overlay)
    emit(fb::LoadCodeT{.overlay = static_cast<uint32_t>(overlay)});
}

void GraphSteps::transfer(const Node& node, const Value* moved, const Place& remote) {
  if (is_on_io_tiles(node.op())) {
    unfinished_.emplace(viewed_value(moved), step_count());
    entry_.module.has_io_work = true;
  }
  fb::TransferT& step = emit(fb::TransferT{});
  step.memory = boxed(place_of(moved));
  step.remote = boxed(remote);
  step.bytes = amount(expression(moved->type().bytes()));
  step.is_store = node.as<RemoteStore>() != nullptr;
  step.on_io_worker = is_on_io_tiles(node.op());
  step.source = node.source();
}

Place GraphSteps::remote_buffer_place(const std::string& name) {
  return entry_.start_of(fb::Space::Remote, entry_.module.remote_buffer_number(name));
}

Place GraphSteps::remote_place(const RemoteEntry& entry, const Value* moved) {
  return past(remote_buffer_place(entry.buffer),
              expression(entry.index * entry.type_for(moved->type()).bytes()));
}

}  // namespace kiln::lowering
