#pragma once

#include "kiln/capture/tensor.h"
#include "kiln/ir/builder.h"

namespace kiln {

/// The graph that a Capture is building, as op functions and importers see it.
class Recording {
 public:
  /// Becomes the thread's current recording until it is destroyed.
  Recording();
  Recording(const Recording&) = delete;
  Recording& operator=(const Recording&) = delete;
  ~Recording();
  static Recording& current();

  /// A graph that is being recorded: an entry point, or a body within it.
  struct Level {
    std::shared_ptr<Graph> graph = std::make_shared<Graph>();
    /// The tensors of the enclosing graph that it uses, and the inputs that stand for them.
    std::vector<std::pair<Tensor, Value*>> captures;
    std::unordered_map<const Value*, Value*> imports;
  };

  /// The innermost one.
  Graph& graph() { return *levels_.back().graph; }
  Builder builder() { return {graph(), source()}; }
  /// Leaves the graph to the tensors that refer to it.
  void start_graph();
  /// Gives what `record` adds to a new innermost graph.
  Level record_body(const std::function<void()>& record);
  bool is_in_body() const { return levels_.size() > 1; }
  std::vector<Body>& called_bodies() { return called_bodies_; }

  /// The op that uses each stream that has been declared, and the type of its elements.
  std::map<std::string, std::pair<Op, TensorType>>& streams() { return streams_; }

  /// One that differs from all others, and from any constant.
  Dim new_symbol(std::string_view stem, Bounds bounds = {});
  /// Whether `size` depends on such a symbol.
  bool is_late(Dim size) const { return is_newer(size, 0); }
  /// The same, leaving out those that had been made when there were `symbol_count`.
  bool is_newer(Dim size, size_t symbol_count) const;
  size_t symbol_count() const { return late_symbols_.size(); }

  Tensor add_input(const std::string& name, TensorType type);
  bool is_input(const Value* value) const;
  const std::string& name_of(const Value* input) const { return input_names_[input->index()]; }

  Tensor tensor_of(Value* value) const { return {levels_.back().graph, value}; }
  /// Brings the tensor of an enclosing graph into the innermost. An error for that of any other.
  Value* value_of(const Tensor& tensor);
  /// The value of an enclosing graph that a body's input stands for; any other value itself.
  const Value* origin_of(const Value* value) const;

  /// The name of the innermost SourceScope, or else the file and line of the latest call.
  std::string source() const;
  /// Ignores the calls that op functions make to one another.
  void note_call(std::source_location where);
  std::optional<std::string> exchange_source_name(std::optional<std::string> name);

 private:
  Value* import(Value* outer, size_t level);

  Recording* outer_;
  std::vector<Level> levels_;
  std::vector<Body> called_bodies_;
  std::map<std::string, std::pair<Op, TensorType>> streams_;
  std::unordered_map<Dim, size_t> late_symbols_;  // with their numbers
  std::vector<std::string> input_names_;
  std::source_location call_;
  std::optional<std::string> source_name_;
};

/// Erases the nodes that have no users and change nothing.
void erase_dead_nodes(Graph& graph);

}  // namespace kiln
