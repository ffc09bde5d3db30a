// A model's names for its free dimensions are only hints: ONNX Runtime never compares the axes that share
// one, and callers rely on that. So a first import gives each axis a symbol of its own, and the checks that
// this leaves show which of them the graph ties. A second import gives those one symbol, which makes for
// simpler and faster code.
#pragma once

#include "kiln/capture/import_options.h"
#include "kiln/capture/onnx/file/proto.h"
#include "kiln/ir/graph.h"

namespace kiln::onnx {

/// The name of an axis of an input, unless its size is fixed.
std::optional<std::string> free_dimension(const ValueInfoProto& input, size_t axis);

/// The symbols of the inputs' free axes.
class FreeAxes {
 public:
  explicit FreeAxes(const std::map<std::string, Bounds>& bounds) : bounds_(bounds) {}

  /// For the next free axis, which has this name. Each import must ask in the same order.
  Dim next_symbol(const std::string& name);

  /// During the first import: notes the ties in the main graph, or those that hold only while a branch runs.
  void observe(const Graph& graph, const GraphProto* branch = nullptr);
  /// Ends the first import. False if it has found no tie, and so needs no second.
  bool apply_ties();
  /// Ends a first import that has failed, by taking the names at their word. False if that changes nothing.
  bool trust_names();

  /// The symbols that a branch ties to others, and those others.
  std::vector<std::pair<Dim, Dim>> ties_in(const GraphProto& branch) const;

 private:
  using Tie = std::pair<size_t, size_t>;
  struct Axis {
    std::string name;
    Dim symbol;
  };

  Dim symbol(const std::string& name, size_t number) const;
  void find_ties(const Graph& graph, std::vector<Tie>& ties) const;
  /// For each axis, the first that the ties connect it with.
  std::vector<size_t> leaders(const std::vector<Tie>& ties) const;

  const std::map<std::string, Bounds>& bounds_;
  std::vector<Axis> axes_;
  std::map<std::string, size_t> counts_;
  std::map<const GraphProto*, std::vector<Tie>> ties_;
  std::optional<size_t> next_;  // in the second import
};

}  // namespace kiln::onnx
