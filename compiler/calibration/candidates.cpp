#include "kiln/compiler/calibration/candidates.h"

#include <algorithm>
#include <cmath>
#include <ranges>
#include <unordered_set>

#include "kiln/compiler/precision.h"
#include "kiln/ir/interpret/interpreter.h"
#include "kiln/ir/primitives/control.h"
#include "kiln/ir/primitives/state.h"
#include "kiln/ir/shape/dim_walk.h"
#include "kiln/passes/bodies.h"
#include "kiln/passes/formats/formats.h"
#include "kiln/passes/rewrite.h"
#include "kiln/target/cost_model.h"
#include "kiln/target/format_cost.h"

namespace kiln {
namespace {

/// The most exact first.
constexpr std::array<std::pair<DType, double>, 7> usual_errors{{{DType::f32, 0},
                                                                {DType::i16, 2e-4},
                                                                {DType::bf16, 2e-3},
                                                                {DType::q8_0, 7e-3},
                                                                {DType::i8, 1e-2},
                                                                {DType::q6_K, 2e-2},
                                                                {DType::q4_K, 7e-2}}};
/// The cost model cannot tell smaller gains from none.
constexpr double least_gain = 0.04;

/// A node, how often a call runs it, and the sizes there.
struct Visit {
  const Node* node;
  double times;
  FormatCosts::Sizes size;
};

void add_visits(const Graph& graph, double times, const FormatCosts::Sizes& size,
                std::vector<Visit>& visits) {
  constexpr double usual_trips = 16;
  for (const Node* node : graph.nodes()) {
    visits.push_back({node, times, size});
    const double trips = node->as<Repeat>()    ? size(node->as<Repeat>()->count)
                         : is_loop(node->op()) ? usual_trips
                                               : 1;
    for (const Body& body : bodies_of(node->op())) add_visits(*body, times * trips, size, visits);
  }
}

/// Each symbol at its mean over the samples of that entry point.
FormatCosts::Sizes sizes_of(const Entry& entry, const Samples& own) {
  SymbolValues totals;
  for (const Sample* sample : own)
    for (const auto& [name, value] : bind_symbols(entry, sample->inputs)) totals[name] += value;
  const auto value_of =
      std::make_shared<DimFold<int64_t>>(evaluation([totals, count = std::ssize(own)](Dim symbol) {
        const auto found = totals.find(*symbol.symbol_name());
        return found == totals.end() ? typical_value(symbol) : (found->second + count / 2) / count;
      }));
  return [value_of](Dim dim) { return static_cast<double>(std::max<int64_t>((*value_of)(dim), 0)); };
}

std::vector<Visit> visits_of(const Module& module, const Samples& samples) {
  std::vector<Visit> visits;
  for (size_t entry = 0; entry < module.entries.size(); ++entry) {
    Samples own = samples;
    std::erase_if(own, [&](const Sample* sample) { return sample->entry != entry; });
    if (!own.empty())
      add_visits(module.entries[entry].graph,
                 static_cast<double>(own.size()) / static_cast<double>(samples.size()),
                 sizes_of(module.entries[entry], own), visits);
  }
  return visits;
}

/// Whether the format's rule takes the product, tried on a graph of its own.
bool suits(const Node& product, const Candidate& candidate, const Targets& targets) {
  // Statistics has checked what int8 asks of the weights, which takes long to find out again.
  if (candidate.format == DType::i8) return candidate.channels && suits_int8(product);
  Graph graph;
  const std::function<Value*(const Value*)> copy_of = [&](const Value* value) {
    const Node* node = value->producer();
    if (!node) return graph.add_input(value->type());
    if (!is_view(node->op()) && !node->as<Constant>() && node->op().kind() != OpKind::table &&
        !unpacks(node->op()))
      return graph.add(Empty{value->dtype(), value->shape()}, {}, node->source())->result();
    Values operands;
    for (const Value* operand : node->operands()) operands.push_back(copy_of(operand));
    return graph.add(node->op(), operands, node->source())->result();
  };
  Values operands;
  for (const Value* operand : product.operands()) operands.push_back(copy_of(operand));
  const Node& alone = *graph.add(product.op(), operands, product.source());
  return in_format(Builder(graph, alone), alone, candidate.format, nullptr, targets) != nullptr;
}

std::vector<Candidate> kinds_for(const Node& product, const Statistics& statistics) {
  std::vector<Candidate> kinds;
  for (const DType format : usual_errors | std::views::keys) {
    kinds.push_back({format, format == DType::i8 ? statistics.for_rows(product)
                             : is_block(format)  ? statistics.for_blocks(product)
                                                 : std::nullopt});
    // In a matmul, whose rows are long and few, fixed steps add three times the error to save next to
    // nothing.
    if (format == DType::i8 && product.as<Conv>())
      kinds.push_back({format, statistics.for_fixed_steps(product)});
  }
  return kinds;
}

}  // namespace

double usual_error(DType format) {
  return std::ranges::find(usual_errors, format, &std::pair<DType, double>::first)->second;
}

Candidates::Candidates(const Module& module, const Samples& samples, const Statistics& statistics,
                       const PrecisionOptions& options, const Targets& targets) {
  const std::vector<Visit> visits = visits_of(module, samples);
  int64_t weight_bytes = 0;
  std::map<std::string, double> times_run;  // a body may be called from several places
  for (const auto& [node, times, size] : visits) {
    if (!is_float_product(*node)) continue;
    weight_bytes += static_cast<int64_t>(size(before_broadcast(node->operand(1))->type().bytes()));
    multiply_adds += times * size(node->arithmetic().multiply_adds);
    times_run[node->source()] += times;
  }
  std::unordered_set<const Node*> outermost;
  for (const Entry& entry : module.entries)
    outermost.insert(entry.graph.nodes().begin(), entry.graph.nodes().end());
  const std::vector<FormatCosts> machines = FormatCosts::for_each(targets, weight_bytes);
  std::vector<double> totals(machines.size(), 1);
  for (const auto& [node, times, size] : visits)
    for (size_t i = 0; i < machines.size(); ++i)
      totals[i] += times * (is_float_product(*node) ? machines[i].of_product(*node, size)
                                                    : machines[i].of_other(*node, size));

  for (const auto& [node, times, size] : visits) {
    if (!is_float_product(*node) || is_exempt(*node, options) || !times_run.contains(node->source()))
      continue;
    const double in_all = times_run.extract(node->source()).mapped() / static_cast<double>(machines.size());
    Product& product =
        products.emplace_back(Product{.name = node->source(), .is_in_a_body = !outermost.contains(node)});
    for (Candidate& candidate : kinds_for(*node, statistics)) {
      bool is_slower = false;
      for (size_t i = 0; i < machines.size(); ++i) {
        const double cycles =
            machines[i].of_product(*node, size, candidate.format, candidate.has_fixed_steps());
        is_slower |= cycles > machines[i].of_product(*node, size);
        candidate.time += in_all * cycles / totals[i];
      }
      if (product.candidates.empty() ||
          (!is_slower && candidate.time < (1 - least_gain) * product.candidates.back().time &&
           suits(*node, candidate, targets.leading())))
        product.candidates.push_back(std::move(candidate));
    }
  }
}

void Candidates::leave_untested(size_t product) {
  const double rest = 1 - products[product].candidates[0].time;
  products[product].candidates = {Candidate{}};
  products[product].is_untested = true;
  for (Product& other : products)
    for (Candidate& candidate : other.candidates) candidate.time /= rest;
}

double Candidates::time_with(const Choices& choices) const {
  double time = 1;
  for (size_t i = 0; i < products.size(); ++i)
    time += products[i].candidates[choices[i]].time - products[i].candidates[0].time;
  return time;
}

PrecisionOptions Candidates::options_for(const Choices& choices) const {
  PrecisionOptions options;
  for (size_t i = 0; i < products.size(); ++i) {
    const Candidate& chosen = products[i].candidates[choices[i]];
    if (chosen.format != DType::f32) options.formats[products[i].name] = chosen.format;
    if (chosen.channels) options.channels[products[i].name] = *chosen.channels;
  }
  return options;
}

Module Candidates::switchboard(const Module& module, const Targets& targets) const {
  std::map<std::string, int64_t> positions;
  for (const Product& product : products) positions.emplace(product.name, positions.size());
  Module all = clone(module);
  const Variable switches =
      all.variables.emplace_back(Variable{"kiln.choices", Array(DType::i32, {std::ssize(products)})});
  const Rule with_every_candidate = [&](const Builder& build, const Node& node) -> Value* {
    if (!is_float_product(node) || !positions.contains(node.source())) return nullptr;
    const int64_t position = positions.at(node.source());
    const Shape& shape = node.result()->shape();
    Value* choice = build.slice(
        build.add(ReadVariable{switches.name, DType::i32, switches.initial.type().shape}), 0, position, 1);
    Value* const exact = build.add_unfolded(node.op(), node.operands());
    Value* result = exact;
    const auto offer = [&](int64_t number, Value* offered) {
      Value* is_chosen =
          build.add(Fn::equal, {choice, build.filled(choice->type(), static_cast<double>(number))});
      result =
          build.add(Fn::select, {build.broadcast(is_chosen, shape), build.reshape(offered, shape), result});
    };
    offer(spoiled, build.add(Fn::mul, {exact, build.filled(exact->type(), -0.5)}));
    for (int64_t i = 1; i < std::ssize(products[position].candidates); ++i) {
      const auto& candidate = products[position].candidates[i];
      Value* lowered = in_format(build, node, candidate.format,
                                 candidate.channels ? &*candidate.channels : nullptr, targets.leading());
      // A format that refuses these weights after all is then beyond any bound.
      offer(i, lowered ? lowered : build.filled(exact->type(), NAN));
    }
    return result;
  };
  for (Entry& entry : all.entries)
    apply_throughout(entry.graph, [&](Graph& graph) { return rewrite(graph, with_every_candidate); });
  return all;
}

}  // namespace kiln
