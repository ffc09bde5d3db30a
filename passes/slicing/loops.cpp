// A sweep's loop carries its halos, the tensors that it fills, and its totals. A trip does this for each
// node:
//
//   slice  = the node, on the rows of its operands that the slice needs
//   window = concat(halo, slice)       if its users reach back
//   halo   = the window's last rows
//   put the slice in its ring          if they reach far back
//   store, spill or add up the slice   if it is a sink

#include "kiln/passes/slicing/loops.h"

#include <algorithm>

#include "kiln/ir/analysis/walk.h"
#include "kiln/ir/primitives/control.h"
#include "kiln/ir/primitives/remote.h"
#include "kiln/ir/slices/maps.h"
#include "kiln/passes/passes.h"
#include "kiln/passes/rebuilder.h"
#include "kiln/passes/rewrite.h"
#include "kiln/passes/slicing/bands.h"

namespace kiln::slicing {
namespace {

/// A spilled tensor lies with its rows first, so that a slice is one range of the file.
struct SpillLayout {
  SpillLayout(const Value* value, const Cut& cut)
      : outer(product(part(value->shape(), 0, cut.axis)) * cut.groups),
        inner(cut.span * product(part(value->shape(), cut.axis + 1))),
        whole{value->dtype(), {cut.rows_in(value->shape()).bounds().max, outer, inner}} {}

  RemoteEntry run_from(Dim start, const std::string& buffer) const {
    return {buffer, whole.shape[0].constant(), start, /*is_run=*/true};
  }

  Dim outer, inner;
  TensorType whole;
};

using Buffers = std::unordered_map<const Value*, std::string>;

class LoopBuilder {
 public:
  LoopBuilder(const Region& region, const Sweeps& sweeps, const Sweep& sweep, Bands bands, Rebuilder& outer,
              const Buffers& buffers)
      : region_(region),
        sweeps_(sweeps),
        sweep_(sweep),
        bands_(std::move(bands)),
        outer_(outer),
        buffers_(buffers) {}

  void run() {
    for (const Node* node : sweep_.nodes) {
      const History history = bands_.history_of(*node);
      if (history.halo > 0) halos_[node] = carry_rows(*node, *history.halo);
      if (history.trips_in_ring > 0) rings_[node] = carry_rows(*node, bands_.rows_in_ring(*node));
    }
    for (const Node* sink : sweep_.sinks)
      if (!sweeps_.spilled.contains(sink->result())) carry_result(*sink);
    next_ = body_.inputs();
    for (const Node* node : sweep_.nodes) {
      for (const Band& band : bands_[node].computed) compute(*node, band);
      if (const auto halo = bands_.history_of(*node).halo) open_window(*node, *halo);
      if (rings_.contains(node)) put_in_ring(*node);
      if (std::ranges::count(sweep_.sinks, node) > 0) deliver(*node);
    }
    body_.set_outputs(next_);
    remove_dead_code(body_);

    const Repeat repeat{std::make_shared<Graph>(bands_.with_definitions(body_)), bands_.trips(),
                        bands_.index()};
    const Node* loop = outer_.graph().add(repeat, operands_, sweep_.sinks.back()->source());
    for (const auto& [sink, position] : results_)
      outer_[sink->result()] =
          Builder(outer_.graph(), sink->source()).cast(loop->result(position), sink->result()->dtype());
  }

 private:
  struct Slice {
    Cut cut;
    Rows rows;
    Value* value;
  };

  const Member& member(const Node& node) const { return *region_.find(&node); }

  size_t add_operand(Value* outer) {
    operands_.push_back(outer);
    return body_.add_input(outer->type())->index();
  }

  size_t carry_rows(const Node& node, Dim rows) {
    const Empty none{node.result()->dtype(), member(node).cut->with_rows(node.result()->shape(), rows)};
    return add_operand(Builder(outer_.graph(), node.source()).add(none));
  }

  void carry_result(const Node& sink) {
    const Builder build(outer_.graph(), sink.source());
    const auto& [dtype, shape] = sink.result()->type();
    const SliceRule& rule = member(sink).rule;
    Value* start = nullptr;
    switch (rule.joining) {
      using enum SliceRule::Joining;
      case side_by_side: start = build.add(Empty{dtype, shape}); break;
      case in_turn: start = outer_[sink.operand(0)]; break;
      case reduced:
        start = build.broadcast(
            build.constant(identity_of(rule.reduction, is_half(dtype) ? DType::f32 : dtype)), shape);
    }
    results_.emplace_back(&sink, add_operand(start));
  }

  size_t position_of_result(const Node& sink) const {
    return std::ranges::find(results_, &sink, &Result::first)->second;
  }

  Value* known_slice(const Value* value, const Cut& cut, Rows rows) {
    for (const Slice& slice : slices_[value])
      if (slice.cut == cut && slice.rows == rows) return slice.value;
    return nullptr;
  }

  Value* remember(const Value* value, const Cut& cut, Rows rows, Value* slice) {
    return slices_[value].emplace_back(cut, rows, slice).value;
  }

  /// Only a member that runs in this sweep takes slices as they are made.
  Value* build_slice(const Node& node, const std::optional<Cut>& cut, const SliceRule& rule, const Band& band,
                     bool is_member) {
    const Shape& shape = node.result()->shape();
    SliceOf slice{band.rows, cut ? cut->with_rows(shape, band.rows.count) : shape};
    for (size_t i = 0; i < node.operands().size(); ++i) {
      const Value* operand = node.operand(i);
      if (const std::optional<Need>& need = rule.needs[i]) {
        const Band needed = bands_.needed(band, *need, need->cut.rows_in(operand->shape()));
        slice.operands.push_back({is_member && region_.streams(node, i) ? streamed(operand, needed)
                                                                        : rows_of(operand, need->cut, needed),
                                  needed.rows, needed.before, needed.after});
      } else {
        const bool goes_on = i == 0 && rule.joining == SliceRule::Joining::in_turn;
        slice.operands.push_back({goes_on ? body_.inputs()[position_of_result(node)] : whole(operand)});
      }
    }
    const Builder build(body_, node.source());
    return build.reshape(rule.build(build, slice), slice.shape);
  }

  void compute(const Node& node, const Band& band) {
    const auto& [cut, rule, rows, rate] = member(node);
    newest_[&node] = build_slice(node, cut, rule, band, /*is_member=*/true);
    if (cut && bands_[&node].reaches.empty()) remember(node.result(), *cut, band.rows, newest_[&node]);
  }

  Value* joined_rows(const Node& node, Values runs) {
    const Builder build(body_, node.source());
    const Cut& cut = *member(node).cut;
    Dim rows = 0;
    for (Value*& run : runs) {
      rows += cut.rows_in(run->shape());
      run = build.reshape(run, cut.apart(run->shape()));
    }
    return build.reshape(build.add(Concat{cut.apart_axis()}, runs),
                         cut.with_rows(node.result()->shape(), rows));
  }

  void open_window(const Node& node, int64_t halo) {
    Value*& window = windows_[&node] = newest_.at(&node);
    if (halo == 0) return;
    const Builder build(body_, node.source());
    const Cut& cut = *member(node).cut;
    const Dim count = bands_[&node].computed[0].rows.count;
    Value*& earlier = next_[halos_.at(&node)];
    window = joined_rows(node, {earlier, window});
    earlier = take_rows(build, window, cut, {count, halo});
    // Read from there, the slice need not be stored anywhere else.
    newest_[&node] = take_rows(build, window, cut, {halo, count});
  }

  void put_in_ring(const Node& node) {
    const Rows rows = bands_[&node].computed[0].rows;
    Value*& ring = next_[rings_.at(&node)];
    ring = put_rows(Builder(body_, node.source()), ring, *member(node).cut,
                    {bands_.places_in_ring(node, rows)[0].start, rows.count}, newest_.at(&node));
  }

  Value* from_history(const Node& node, const Band& band) {
    const Builder build(body_, node.source());
    const Cut& cut = *member(node).cut;
    const Band& newest = bands_[&node].computed[0];
    if (const History history = bands_.history_of(node); history.is_in_window(band.reach_behind(newest)))
      return take_rows(build, windows_.at(&node), cut,
                       {bands_.start_in_window(band, newest.rows, *history.halo), band.rows.count});
    Value* ring = next_[rings_.at(&node)];
    const auto [first, rest] = bands_.places_in_ring(node, band.rows);
    return joined_rows(node, {take_rows(build, ring, cut, first), take_rows(build, ring, cut, rest)});
  }

  void deliver(const Node& sink) {
    const Builder build(body_, sink.source());
    const auto& [cut, rule, all_rows, rate] = member(sink);
    const Rows rows = bands_[&sink].computed[0].rows;
    Value* slice = newest_.at(&sink);
    if (sweeps_.spilled.contains(sink.result())) {
      const SpillLayout layout(sink.result(), *cut);
      slice = build.transpose(build.reshape(slice, {layout.outer, rows.count, layout.inner}), {1, 0, 2});
      body_.add(RemoteStore{layout.run_from(rows.start, buffers_.at(sink.result()))}, {slice}, sink.source());
      return;
    }
    Value*& result = next_[position_of_result(sink)];
    switch (rule.joining) {
      using enum SliceRule::Joining;
      case side_by_side: result = put_rows(build, result, *cut, rows, slice); break;
      case reduced: result = build.add(combiner(rule.reduction), {result, slice}); break;
      case in_turn: result = slice;
    }
  }

  /// Rows of a member, which this sweep or an earlier one has computed.
  Value* streamed(const Value* value, const Band& band) {
    const Node& node = *value->producer();
    const Cut& cut = *member(node).cut;
    if (Value* known = known_slice(value, cut, band.rows)) return known;
    if (sweep_.computes.contains(&node)) return remember(value, cut, band.rows, from_history(node, band));
    if (!sweeps_.spilled.contains(value)) return rows_of(value, cut, band);
    const Builder build(body_, node.source());
    const SpillLayout layout(value, cut);
    Value* loaded = build.add(RemoteLoad{layout.run_from(band.rows.start, buffers_.at(value)),
                                         value->dtype(),
                                         {band.rows.count, layout.outer, layout.inner}});
    return remember(
        value, cut, band.rows,
        build.reshape(build.transpose(loaded, {1, 0, 2}), cut.with_rows(value->shape(), band.rows.count)));
  }

  /// Rows of a value that is there before the loop.
  Value* rows_of(const Value* value, const Cut& cut, const Band& band) {
    if (Value* known = known_slice(value, cut, band.rows)) return known;
    const Node* node = value->producer();
    // A view of an input reads its rows from where they lie, which may be in a small part of that input.
    if (const auto* view = value->made_by<View>(); view && !value->operand(0)->producer())
      if (const auto map = map_of_slice(view->map, cut, band.rows))
        return remember(value, cut, band.rows,
                        body_.add(View{*map}, {whole(value->operand(0))}, node->source())->result());
    const auto rule = sweeps_.is_made_in_passing(value) ? rule_for_result(*node, cut) : std::nullopt;
    return remember(
        value, cut, band.rows,
        rule ? build_slice(*node, cut, *rule, band, /*is_member=*/false)
             : take_rows(Builder(body_, node ? node->source() : "an input"), whole(value), cut, band.rows));
  }

  Value* whole(const Value* value) {
    if (const auto known = wholes_.find(value); known != wholes_.end()) return known->second;
    if (!sweeps_.is_made_in_passing(value)) {
      const size_t position = add_operand(outer_[value]);
      return wholes_[value] = body_.inputs()[position];
    }
    const Node& node = *value->producer();
    Values operands;
    for (const Value* operand : node.operands()) operands.push_back(whole(operand));
    return wholes_[value] = body_.add(node.op(), operands, node.source())->result();
  }

  using Result = std::pair<const Node*, size_t>;

  const Region& region_;
  const Sweeps& sweeps_;
  const Sweep& sweep_;
  Bands bands_;
  Rebuilder& outer_;
  const Buffers& buffers_;
  Graph body_;
  Values operands_;
  Values next_;                                            // the carried values, as far as the trip has come
  std::unordered_map<const Node*, size_t> halos_, rings_;  // their positions among the carried values
  std::vector<Result> results_;
  std::unordered_map<const Node*, Value*> newest_, windows_;
  std::unordered_map<const Value*, std::vector<Slice>> slices_;
  std::unordered_map<const Value*, Value*> wholes_;
};

/// For each spilled value, the last sweep that reads it.
std::vector<std::vector<const Value*>> last_reads(const Sweeps& sweeps) {
  std::vector<std::vector<const Value*>> values(sweeps.all.size());
  std::unordered_set<const Value*> seen;
  for (size_t i = sweeps.all.size(); i-- > 0;)
    for (const Node* node : sweeps.all[i].nodes)
      for (const Value* operand : node->operands())
        if (sweeps.spilled.contains(operand) && seen.insert(operand).second) values[i].push_back(operand);
  return values;
}

}  // namespace

Names::Names(const Module& module, bool merges_buffers) : buffers(module, merges_buffers) {
  for_each_node(module, [&](const Node& node) {
    if (const auto* repeat = node.as<Repeat>()) taken_.insert(*repeat->index.symbol_name());
  });
}

std::string Names::next_loop() {
  std::string name;
  while (name.empty() || taken_.contains(name)) name = fmt::format("slice#{}", loops_++);
  return name;
}

Graph with_loops(const Graph& graph, const Region& region, const Sweeps& sweeps, const Shape& steps,
                 Names& names) {
  Rebuilder outer(graph);
  Buffers buffers;
  const auto type_in_file = [&](const Value* value) {
    return SpillLayout(value, *region.find(value->producer())->cut).whole;
  };
  const auto done_with = last_reads(sweeps);
  for (size_t i = 0; i < sweeps.all.size(); ++i) {
    const Sweep& sweep = sweeps.all[i];
    for (const Node* node : sweep.before) outer.copy(*node);
    if (sweep.sinks.empty()) continue;
    for (const Node* sink : sweep.sinks)
      if (sweeps.spilled.contains(sink->result()))
        buffers[sink->result()] = names.buffers.take(type_in_file(sink->result()));
    Bands bands(region, sweep, steps[i], names.next_loop());
    LoopBuilder(region, sweeps, sweep, std::move(bands), outer, buffers).run();
    for (const Value* value : done_with[i]) names.buffers.give_back(buffers.at(value), type_in_file(value));
  }
  // A later loop may come to lie between these.
  names.buffers.start_entry();
  Graph sliced = outer.finish();
  remove_dead_code(sliced);
  return sliced;
}

}  // namespace kiln::slicing
