#pragma once

#include "kiln/ir/graph.h"

namespace kiln {

/// An input of the source model that has become a constant. A value that is given for it is refused.
struct FrozenInput {
  std::string name;
  /// Of the value that the user gave it. 0 if it has the model's own default.
  int64_t fingerprint = 0;
};

/// A graph that an application can call. Each of its symbols is a whole axis of some input, or is
/// defined by a node.
struct Entry {
  std::string name = "main";
  std::vector<std::string> input_names;
  std::vector<std::string> output_names;
  Graph graph;
  std::vector<FrozenInput> frozen_inputs;
};

/// State that a context keeps between runs.
struct Variable {
  std::string name;
  Literal initial;
  /// If it is partitioned, each replica has only a part: an equal run of the elements of a tensor of this
  /// shape, padded to divide. The application sees the whole.
  std::optional<Shape> whole;
};

/// What a model says about itself, such as its labels. It reaches the executable unchanged.
using Metadata = std::map<std::string, std::string>;

/// A whole program in GraphIr.
struct Module {
  std::vector<Entry> entries;
  std::vector<Variable> variables;
  Metadata metadata;
};

/// What an output is called when nobody names it: output0, output1 and so on.
std::string default_output_name(size_t position);

/// The symbols that are whole axes of the graph's inputs, in order of appearance.
std::vector<Dim> input_symbols(const Graph& graph);
/// Every symbol that the graph mentions, in order of appearance.
std::vector<Dim> all_symbols(const Graph& graph);

/// Throws an Error that names the first fault in the module's structure, types or names.
void verify(const Module& module);

/// A copy, with the named symbols replaced.
Graph clone(const Graph& graph, const std::map<std::string, Dim>& replacements = {});
Module clone(const Module& module, const std::map<std::string, Dim>& replacements = {});

/// Appends a copy of `graph`'s nodes and checks to `into`, applied to `arguments`; returns its outputs.
Values copy_into(Graph& into, const Graph& graph, const Values& arguments,
                 const std::map<std::string, Dim>& replacements = {});

}  // namespace kiln
