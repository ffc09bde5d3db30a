// A transfer on an IO worker is two steps: it starts at its node, and is waited for at an `io_tile_copy`.

#include "kiln/codegen/lowering/steps.h"
#include "kiln/scheduler/aliases.h"

namespace kiln::lowering {

void GraphSteps::lower_transfers(const Node& node) {
  if (const auto* load = node.as<RemoteLoad>())
    transfer(node, node.result(), remote_place(load->entry, node.result()));
  if (const auto* store = node.as<RemoteStore>()) {
    transfer(node, node.operand(0), remote_place(store->entry, node.operand(0)));
    entry_.written_variables.push_back(entry_.module.variable_number(store->entry.buffer));
  }
  if (const auto* fetch = node.as<Fetch>())
    transfer(node, node.result(),
             past(place_of(node.operand(0)),
                  expression(TensorType{node.result()->dtype(), {fetch->offset}}.bytes())));
  if (const auto* fetch = node.as<FetchRows>()) {
    fb::TransferRowsT& step = emit(fb::TransferRowsT{});
    step.memory = boxed(place_of(node.result()));
    step.remote = boxed(place_of(node.operand(0)));
    step.indices = boxed(place_of(node.operand(1)));
    step.count = amount(expression(node.operand(1)->type().elements()));
    step.rows = expression(fetch->rows);
    step.row_bytes = expression(TensorType{node.result()->dtype(), {fetch->width}}.bytes());
    step.wraps = fetch->wraps;
    step.source = node.source();
  }
  if (node.as<IoTileCopy>()) {
    const auto oldest = unfinished_.lower_bound(viewed_value(node.operand(0)));
    emit(fb::WaitT{{}, unfinished_.extract(oldest).mapped()});
  }
  if (const auto* load = node.as<RemoteCodeLoad>())
    emit(fb::LoadCodeT{{}, static_cast<uint32_t>(entry_.module.overlay_number(load->overlay))});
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
  return {
      {fb::Space::Remote, static_cast<uint32_t>(entry_.module.remote_buffer_number(name)), expression(0)}};
}

Place GraphSteps::remote_place(const RemoteEntry& entry, const Value* moved) {
  return past(remote_buffer_place(entry.buffer), expression(entry.index * moved->type().bytes()));
}

}  // namespace kiln::lowering
