#include "kiln/passes/slicing/pressure.h"

#include <algorithm>
#include <numeric>
#include <ranges>

#include "kiln/ir/primitives/control.h"
#include "kiln/ir/primitives/indexing.h"
#include "kiln/ir/primitives/products.h"
#include "kiln/ir/primitives/state.h"
#include "kiln/ir/primitives/winograd.h"
#include "kiln/passes/attention/stored_keys.h"
#include "kiln/passes/rewrite.h"
#include "kiln/passes/views.h"

namespace kiln::slicing {
namespace {

/// Patches of 6 by 6 overlap, to give tiles of 4 by 4.
constexpr double growth_of_patches = 36.0 / 16;

/// Whether a user, or one behind some views, reads the value from memory. A row kernel computes its operand
/// as it reads it, but no kernel has two anchors.
bool is_read_from_memory(const Value* value, bool follows_anchor) {
  return value->is_output() || std::ranges::any_of(value->users(), [&](const Node* user) {
           if (is_free(user->op()))
             return is_read_from_memory(user->result(), follows_anchor || user->as<Broadcast>());
           if (user->as<Concat>() || user->as<Pad>()) return value->use_count() > 1;
           if (user->op().kind() == OpKind::row_anchor) return follows_anchor;
           if (user->as<Gather>() || user->op().kind() == OpKind::store) return user->operand(0) == value;
           return !is_inlinable(user->op());
         });
}

bool is_only_keys_or_values(const Value* value) {
  return !value->is_output() && std::ranges::all_of(value->users(), [&](const Node* user) {
    if (is_view(user->op())) return is_only_keys_or_values(user->result());
    return user->as<Attention>() && (user->operand(1) == value || user->operand(2) == value);
  });
}

}  // namespace

bool has_patches(const Node& node) {
  constexpr int64_t fewest_channels = 8;
  const auto* conv = node.as<Conv>();
  return conv && conv->groups == 1 && suits_winograd(conv->window) && is_float(node.result()->dtype()) &&
         provably_at_most(fewest_channels, node.operand(0)->shape().back());
}

Storage::Storage(const Graph& graph) {
  std::unordered_set<const Value*> in_epilogue;
  const auto is_in_epilogue = [&](const Value* value) { return in_epilogue.contains(value); };
  for (const Node* node : graph.nodes()) {
    const bool follows_anchor =
        is_anchor(node->op()) || std::ranges::any_of(node->operands(), is_in_epilogue);
    const bool can_pass_on = is_inlinable(node->op()) || is_anchor(node->op());
    for (const Value* result : node->results()) {
      // Attention widens a cache as it reads it.
      if (is_widened_cache(result) && is_stored(before_views(node->operand(0))) &&
          is_only_keys_or_values(result))
        continue;
      const bool is_spread =
          is_anchor(node->op()) && result->only_user() && result->only_user()->as<Broadcast>();
      // Overlapping windows that are merged into rows, as a filter's gradient has them, must be copied.
      const bool is_unfolded =
          node->as<Reshape>() && node->operand(0)->made_by<View>() && !map_of_views(result);
      if (is_unfolded || (!is_free(node->op()) && !node->as<Empty>() &&
                          (!can_pass_on || is_spread || is_read_from_memory(result, follows_anchor))))
        stored_.insert(result);
      else if (follows_anchor)
        in_epilogue.insert(result);
    }
  }

  Values homes = graph.outputs();
  for (const Node* node : graph.nodes()) {
    if (node->as<ReadVariable>()) homes.push_back(node->result());
    if (node->as<WriteVariable>()) homes.push_back(node->operand(0));
  }
  for (const Value* value : homes)
    while (at_home_.insert(value).second && (value->made_by<Reshape>() || value->made_by<Transpose>()))
      value = value->operand(0);
}

void Pressure::add(const Node& node, bool is_stored, const std::function<double(const Value*)>& bytes_of) {
  Step step{.reads = {node.operands().begin(), node.operands().end()}, .is_stored = is_stored};
  for (const Value* result : node.results()) step.makes.push_back({result, is_stored ? bytes_of(result) : 0});
  if (has_patches(node))
    step.inner_bytes = growth_of_patches * (bytes_of(node.operand(0)) + bytes_of(node.result()));
  add(std::move(step));
}

void Pressure::add(const Node& node, const Storage& storage, const LargestSizes& sizes) {
  add(node, node.results().empty() || storage.is_stored(node.result()),
      [&](const Value* value) { return sizes.bytes(value); });
  Step& step = steps_.back();
  for (Tensor& made : step.makes)
    if (storage.has_a_home(made.value)) made.bytes = 0;
  for (const Body& body : bodies_of(node.op()))
    step.inner_bytes = std::max(step.inner_bytes, pressure_of(*body, Storage(*body), sizes).peak());
}

std::unordered_map<const Value*, size_t> Pressure::ends() const {
  std::unordered_map<const Value*, size_t> ends;
  for (size_t i = steps_.size(); i-- > 0;) {
    size_t end = i;
    for (const Tensor& made : steps_[i].makes) {
      const size_t own = ends.try_emplace(made.value, i).first->second;
      if (!steps_[i].is_stored) end = std::max(end, own);
    }
    for (const Value* read : steps_[i].reads) ends[read] = std::max(ends[read], end);
  }
  return ends;
}

std::vector<double> Pressure::live_bytes() const {
  const auto last = ends();
  // Sizes without a bound are so large that adding one and taking it away again would lose the others.
  std::vector<double> live(steps_.size());
  for (size_t i = 0; i < steps_.size(); ++i) {
    live[i] += steps_[i].inner_bytes;
    for (const auto& [value, bytes] : steps_[i].makes)
      for (size_t step = i, end = bytes > 0 ? last.at(value) + 1 : i; step < end; ++step) live[step] += bytes;
  }
  return live;
}

double Pressure::peak() const { return steps_.empty() ? 0 : std::ranges::max(live_bytes()); }

std::vector<Pressure::Tensor> Pressure::live_at(size_t step) const {
  const auto last = ends();
  std::vector<Tensor> live;
  for (const Step& each : steps_ | std::views::take(step + 1))
    std::ranges::copy_if(each.makes, std::back_inserter(live),
                         [&](const Tensor& made) { return made.bytes > 0 && last.at(made.value) >= step; });
  std::ranges::stable_sort(live, std::greater{}, &Tensor::bytes);
  return live;
}

Pressure pressure_of(const Graph& graph, const Storage& storage, const LargestSizes& sizes) {
  Pressure pressure;
  for (const Node* node : graph.nodes()) pressure.add(*node, storage, sizes);
  return pressure;
}

}  // namespace kiln::slicing
