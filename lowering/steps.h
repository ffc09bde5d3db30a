#pragma once

#include "kiln/ir/primitives/control.h"
#include "kiln/ir/primitives/remote.h"
#include "kiln/lowering/tables.h"

namespace kiln::lowering {

/// Where one graph's boundary and arena lie.
struct Surroundings {
  std::vector<Place> inputs;
  std::vector<Place> outputs;
  fb::Address arena;
  bool is_body = false;
  int overlay = no_overlay;  // that its kernels belong to
};

/// Appends the steps of one planned graph to an entry point.
class GraphSteps {
 public:
  GraphSteps(EntryTables& entry, const Graph& graph, const Plan& plan, Surroundings surroundings);

  /// Gives the first step of each node of the plan, and then that of the graph's return.
  std::vector<uint32_t> lower();

 private:
  template <class Action>
  Action& emit(Action action) {
    fb::ActionUnion& added = append(entry_.out.steps).action;
    added.Set(std::move(action));
    return *static_cast<Action*>(added.value);
  }
  uint32_t step_count() const { return entry_.out.steps.size(); }
  static std::unique_ptr<fb::Address> boxed(const Place& place) {
    return std::make_unique<fb::Address>(place.address);
  }

  ExpressionTable::Id expression(Dim dim) { return entry_.expression(dim); }
  ExpressionTable::Id amount(ExpressionTable::Id size);
  Place past(const Place& place, ExpressionTable::Id offset);
  Place variable_place(const std::string& name);
  Place place_of(size_t buffer);
  Place place_of(const Value* value) { return place_of(plan_.buffer_of.at(value)); }
  std::vector<Place> places_of(const Values& values);
  void reserve(const Place& place, Dim bytes);
  void copy(const Place& from, const Place& to, Dim bytes);
  void copy(const Value* from, const Place& to) { copy(place_of(from), to, from->type().bytes()); }

  void lower_node(const Node& node);
  /// Each primitive that is a step, or control flow, specialises this in one of the *_steps.cpp files, or
  /// Kiln does not link.
  template <Primitive P>
  void lower(const P& op, const Node& node);
  void reserve_results(const Node& node);
  void preserve(const Node& node);
  void deliver_outputs();

  // These are in compute_steps.cpp. `here` turns the sizes of a schedule into those of this node.
  fb::LaunchT& emit_launch(const Node& node, const ScheduledKernel& scheduled, size_t shader,
                           DimFold<Dim>& here);
  fb::Work work_of(const Node& node, Dim items, Dim scratch_bytes);
  void launch_shaders(const Node& node, const ScheduledKernel& scheduled, DimFold<Dim>& here);

  // These are in control_steps.cpp.
  void lower_body(const Node& node, size_t body, std::vector<Place> inputs);
  uint32_t define_sizes(const Node& node);
  void set_sizes(const Node& node, uint32_t first_symbol, const Values& results);
  /// `emit_loop` adds the step that governs the body, and gives the field that counts the body's steps.
  void lower_loop(const Node& node, const std::function<uint32_t&()>& emit_loop);
  Subroutine subroutine_for(const Invoke& call, const Node& node);

  // These are in transfer_steps.cpp.
  void transfer(const Node& node, const Value* moved, const Place& remote);
  Place remote_buffer_place(const std::string& name);
  Place remote_place(const RemoteEntry& entry, const Value* moved);

  // This is in port_steps.cpp.
  void feed(const std::string& stream, const Value* element, bool is_outfeed);

  EntryTables& entry_;
  const Graph& graph_;
  const Plan& plan_;
  const Surroundings surroundings_;
  const ArenaLayout& layout_;
  const uint32_t first_slot_;
  const fb::StepT* last_feed_ = nullptr;
  std::multimap<const Value*, uint32_t> unfinished_;  // the steps of transfers on IO workers, oldest first
};

}  // namespace kiln::lowering
